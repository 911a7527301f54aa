//! Accepts connections, drops those that stall, and stops cleanly.

use std::io;
use std::net::{Shutdown, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;
use tokio_io_timeout::TimeoutStream;

use crate::{Service, routes};

/// After a failure to accept, such as for want of file handles.
const PAUSE: Duration = Duration::from_millis(100);
/// How long a finished connection waits for its client to close it.
const LINGER: Duration = Duration::from_secs(5);
/// How often the service does its work between requests.
const TENDING: Duration = Duration::from_secs(1);
/// How long a stopped server waits for work whose client has left.
const LAST_WORK: Duration = Duration::from_secs(5);

/// An upload holds a thread for as long as it lasts. These are left for the devices, even if every connection has one.
const SPARE_THREADS: usize = 256;

/// A service at an address. Connections wait until it is run.
pub struct Listening {
    service: Arc<Service>,
    listener: TcpListener,
    runtime: Runtime,
}

impl Listening {
    /// Takes over a bound socket.
    pub fn new(service: Arc<Service>, listener: std::net::TcpListener) -> io::Result<Self> {
        // One thread only moves bytes. Checking, storing and evaluating have threads of their own.
        let threads = service.settings.max_connections.get() + SPARE_THREADS;
        let runtime =
            tokio::runtime::Builder::new_current_thread().max_blocking_threads(threads).enable_all().build()?;
        listener.set_nonblocking(true)?;
        let listener = runtime.block_on(async { TcpListener::from_std(listener) })?;
        Ok(Self { service, listener, runtime })
    }

    /// Serves until SIGINT or SIGTERM, and then until the requests under way are answered or a second signal comes.
    /// `announce` is called once a signal would be handled in that way.
    pub fn run_until_signal(self, announce: impl FnOnce(SocketAddr) -> io::Result<()>) -> io::Result<()> {
        let Self { service, listener, runtime } = self;
        let served = runtime.block_on(async {
            let mut signals = Signals::new()?;
            announce(listener.local_addr()?)?;
            let open = GracefulShutdown::new();
            tokio::select! {
                () = serve(service, listener, &open) => {}
                () = signals.next() => tracing::info!("stopping once the requests under way are answered"),
            }
            tokio::select! {
                () = open.shutdown() => Ok(()),
                () = signals.next() => Err(io::Error::other("it was stopped with requests under way")),
            }
        });
        runtime.shutdown_timeout(LAST_WORK);
        served
    }

    /// Serves for as long as the process lives, and leaves its signals alone.
    pub fn run(self) {
        self.runtime.block_on(serve(self.service, self.listener, &GracefulShutdown::new()));
    }
}

async fn serve(service: Arc<Service>, listener: TcpListener, open: &GracefulShutdown) {
    let (most, timeout) = (service.settings.max_connections.get(), service.settings.pace.timeout);
    tokio::join!(accept(listener, routes::router(service.clone()), open, most, timeout), tend(service));
}

async fn tend(service: Arc<Service>) {
    loop {
        tokio::time::sleep(TENDING).await;
        let service = service.clone();
        let _ = tokio::task::spawn_blocking(move || service.tend()).await;
    }
}

async fn accept(listener: TcpListener, router: Router, open: &GracefulShutdown, most: usize, timeout: Duration) {
    let places = Arc::new(Semaphore::new(most));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(timeout);
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((stream, spare)) = listener.accept().await.and_then(|(stream, _)| doubled(stream)) else {
            tokio::time::sleep(PAUSE).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let mut stream = TimeoutStream::new(stream);
        stream.set_write_timeout(Some(timeout));
        let service = TowerToHyperService::new(router.clone());
        let connection = open.watch(http.serve_connection(TokioIo::new(Box::pin(stream)), service));
        tokio::spawn(async move {
            // A connection's failure concerns its client alone.
            let _ = connection.await;
            let _ = tokio::time::timeout(LINGER, linger(spare)).await;
            drop(place);
        });
    }
}

fn doubled(stream: TcpStream) -> io::Result<(TcpStream, std::net::TcpStream)> {
    let spare = stream.into_std()?;
    Ok((TcpStream::from_std(spare.try_clone()?)?, spare))
}

/// Discards what a client still sends. Closing at once would reset the connection, and a client or a proxy in the
/// middle of a refused body would never read the refusal.
async fn linger(stream: std::net::TcpStream) -> io::Result<()> {
    stream.shutdown(Shutdown::Write)?;
    let (stream, mut discarded) = (TcpStream::from_std(stream)?, vec![0; 1 << 16]);
    loop {
        stream.readable().await?;
        if stream.try_read(&mut discarded).map_or_else(|error| error.kind() != io::ErrorKind::WouldBlock, |n| n == 0) {
            return Ok(());
        }
        tokio::task::yield_now().await;
    }
}

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn new() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
