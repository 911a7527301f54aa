//! `comte serve`: the options and the files of the service, which is the crate `comte-server`.

mod models;
mod tokens;
mod watch;

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::num::{NonZeroU16, NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use comte::Device;
use comte_server::{Listening, Pace, Service, Settings};

use self::models::ModelFiles;
use self::tokens::TokenSources;
use self::watch::Watcher;
use crate::device::DeviceArgs;
use crate::files::{LimitArgs, TokenArgs};
use crate::model::size;
use crate::show;

/// So many inputs fill a large GPU. A CPU gains nothing from running several together.
const GPU_BATCH: NonZeroUsize = NonZeroUsize::new(4).unwrap();

#[derive(clap::Args)]
pub struct Args {
    /// Compiled models, or folders of them. NAME.comte is served at /models/NAME, and a first file at / too
    #[arg(required = true, value_name = "MODEL")]
    models: Vec<PathBuf>,
    /// The address to listen on. Any but loopback needs a token
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8417")]
    listen: String,
    #[command(flatten)]
    token: TokenArgs,
    /// A file with a line for each client: NAME TOKEN [QUOTA]. Each sees only its own keys and data
    #[arg(long, value_name = "FILE")]
    clients: Option<PathBuf>,
    /// Follow changes to the models and to the file of clients, without dropping a request
    #[arg(long)]
    watch: bool,
    /// How long a replaced version of a model is kept after its last request
    #[arg(long, value_name = "SECONDS", default_value = "3600")]
    keep_replaced: u32,
    /// The folder that keeps clients' keys and data [default: the first model's name, ending in .store]
    #[arg(long, value_name = "DIR")]
    store: Option<PathBuf>,
    /// The most that all stored keys and data may take on disk
    #[arg(long, value_name = "SIZE", default_value = "64GiB", value_parser = size)]
    max_stored: u64,
    /// The most that keys and stored inputs may take on each device [default: half of what is free]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    key_memory: Option<u64>,
    /// The requests that may wait or run at once, and the uploads. Beyond its share of them, a client is answered 429
    #[arg(long, value_name = "N", default_value = "32")]
    queue: NonZeroU16,
    /// How many waiting requests of one key set run together [default: 4 on a GPU, 1 on the CPU]
    #[arg(long, value_name = "N")]
    batch: Option<NonZeroU16>,
    /// The most open connections
    #[arg(long, value_name = "N", default_value = "256")]
    max_connections: NonZeroU16,
    /// How long a connection may stall
    #[arg(long, value_name = "SECONDS", default_value = "30")]
    timeout: NonZeroU16,
    /// The least that a client must send each second
    #[arg(long, value_name = "SIZE", default_value = "16KiB", value_parser = size)]
    min_rate: u64,
    #[command(flatten)]
    device: DeviceArgs,
    #[command(flatten)]
    limits: LimitArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let token_sources = TokenSources::new(args.token.read()?, args.clients.clone())?;
    let files = ModelFiles::new(args.models.clone(), args.limits.options());
    let mut watcher = Watcher::new(&files, &token_sources);
    let tokens = token_sources.at_start()?;
    let address = address(&args.listen, tokens.is_some())?;
    let programs = files.load_all()?;
    let listener = TcpListener::bind(address)
        .map_err(|error| anyhow!("cannot listen on {address}: {error}; give another --listen"))?;
    let (devices, settings) = args.open_devices(&files)?;
    let service = Arc::new(Service::new(settings, devices, tokens)?);
    for (name, program) in programs {
        let _spinner = show::progress("preparing a model", None);
        service.offer(&name, &program).with_context(|| format!("model {name:?}"))?;
    }
    if args.watch {
        let service = service.clone();
        std::thread::spawn(move || watcher.follow(&files, &token_sources, &service));
    }
    let announce = |address| show::line(format!("listening on http://{address}"));
    Listening::new(service, listener).and_then(|server| server.run_until_signal(announce)).context("the server failed")
}

impl Args {
    fn open_devices(&self, files: &ModelFiles) -> Result<(Vec<Device>, Settings)> {
        let (devices, are_gpus) = self.device.open_all()?;
        let settings = Settings {
            store: self.store.clone().map_or_else(|| files.default_store(), Ok)?,
            max_stored: self.max_stored,
            key_memory: self.key_memory,
            queue: self.queue.into(),
            batch: self.batch.map_or(if are_gpus { GPU_BATCH } else { NonZeroUsize::MIN }, NonZeroUsize::from),
            max_connections: self.max_connections.into(),
            pace: Pace {
                timeout: Duration::from_secs(self.timeout.get().into()),
                least_rate: NonZeroU64::new(self.min_rate).unwrap_or(NonZeroU64::MIN),
            },
            keep_replaced: Duration::from_secs(self.keep_replaced.into()),
            default_model: files.default_model(),
        };
        Ok((devices, settings))
    }
}

fn address(listen: &str, has_token: bool) -> Result<SocketAddr> {
    let address = listen.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    let address = address.with_context(|| format!("{listen:?} is no address; give one such as 127.0.0.1:8417"))?;
    ensure!(
        has_token || address.ip().to_canonical().is_loopback(),
        "{address} is open to other machines, which needs a token; set COMTE_TOKEN, or give --token-file or --clients"
    );
    Ok(address)
}

#[cfg(test)]
mod tests {
    use super::address;

    #[test]
    fn only_loopback_goes_without_a_token() {
        for open in ["0.0.0.0:1", "[::]:1"] {
            assert!(address(open, false).unwrap_err().to_string().contains("needs a token"));
            assert!(address(open, true).is_ok());
        }
        assert!(["127.0.0.1:1", "[::1]:1"].iter().all(|loopback| address(loopback, false).is_ok()));
    }
}
