//! How the service uses its devices, with CPUs that a test can hold up or make fail. The server runs in this process.

use std::num::{NonZeroU64, NonZeroUsize};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use comte::{Device, ErrorKind, Options};
use comte_plan::{Backend, BackendError, Buffer, Executable, MemoryUse, Plan};
use comte_server::{Listening, Pace, Service, Settings};

use super::running::{Http, assert_answer, eventually};
use super::visitor::{Visitor, assert_refused};
use super::{Place, WEIGHT, program};

struct Steered {
    cpu: Device,
    /// An evaluation cannot fetch its results while a test holds this.
    gate: Mutex<()>,
    uploads: AtomicUsize,
    downloads: AtomicUsize,
    is_broken: AtomicBool,
    /// Plans that are prepared while this is set find no memory.
    is_full: AtomicBool,
}

impl Steered {
    fn new() -> Arc<Self> {
        let (gate, uploads, downloads, is_broken, is_full) = Default::default();
        Arc::new(Self { cpu: Device::cpu_with_threads(1).unwrap(), gate, uploads, downloads, is_broken, is_full })
    }

    fn working(&self) -> Result<&dyn Backend, BackendError> {
        if self.is_broken.load(SeqCst) {
            Err(BackendError::Device("it is lost".into()))
        } else {
            Ok(&**self.cpu.backend())
        }
    }
}

impl Backend for Steered {
    fn name(&self) -> String {
        self.cpu.name()
    }

    fn upload(&self, words: Vec<u32>) -> Result<Buffer, BackendError> {
        self.uploads.fetch_add(1, SeqCst);
        self.working()?.upload(words)
    }

    fn download(&self, buffer: &Buffer) -> Result<Vec<u32>, BackendError> {
        self.downloads.fetch_add(1, SeqCst);
        drop(self.gate.lock());
        self.working()?.download(buffer)
    }

    fn prepare(&self, plan: Plan) -> Result<Box<dyn Executable>, BackendError> {
        if self.is_full.load(SeqCst) {
            return Err(BackendError::OutOfMemory { device: self.name(), needed: 1, free: 0 });
        }
        self.working()?.prepare(plan)
    }

    fn synchronize(&self) -> Result<(), BackendError> {
        self.working()?.synchronize()
    }

    fn memory(&self) -> MemoryUse {
        self.cpu.backend().memory()
    }
}

/// With one model. A replaced version is kept for a minute.
fn service(place: &Place, devices: &[Arc<Steered>]) -> Arc<Service> {
    let count = |count| NonZeroUsize::new(count).unwrap();
    let settings = Settings {
        store: place.at("store"),
        max_stored: 1 << 30,
        key_memory: Some(1 << 30),
        queue: count(32),
        batch: count(4),
        max_connections: count(64),
        pace: Pace { timeout: Duration::from_secs(60), least_rate: NonZeroU64::MIN },
        keep_replaced: Duration::from_secs(60),
        default_model: Some("model".into()),
    };
    let devices = devices.iter().map(|device| Device::from_backend(device.clone())).collect();
    let service = Arc::new(Service::new(settings, devices, None).unwrap());
    service.offer("model", &program(WEIGHT, Options::new().insecure_ring(8))).unwrap();
    service
}

fn serve(place: &Place, devices: &[Arc<Steered>]) -> Http {
    listen(service(place, devices))
}

fn listen(service: Arc<Service>) -> Http {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || Listening::new(service, listener).unwrap().run());
    Http { address }
}

/// Sends nine requests that all wait at once, of which one may be under a stranger's key.
fn crowd(server: &Http, device: &Steered, visitor: &Visitor, stranger: Option<&Visitor>) {
    thread::scope(|scope| {
        let _held = device.gate.lock().unwrap();
        for seed in 0..9 {
            scope.spawn(move || match stranger.filter(|_| seed == 4) {
                Some(stranger) => {
                    let outcome = visitor.remote.run(&visitor.keys, &stranger.encrypt(seed));
                    assert_refused(outcome, ErrorKind::Remote, "the keys differ");
                }
                None => visitor.check(WEIGHT, seed),
            });
            eventually(|| server.metric("queued_requests") > seed as f64);
        }
    });
}

#[test]
fn the_next_inputs_move_to_the_device_during_an_evaluation() {
    let (place, device) = (Place::new(), Steered::new());
    let visitor = Visitor::join(serve(&place, std::slice::from_ref(&device)).remote());
    visitor.check(WEIGHT, 0);
    thread::scope(|scope| {
        let _held = device.gate.lock().unwrap();
        for counter in [&device.downloads, &device.uploads] {
            let before = counter.load(SeqCst);
            scope.spawn(|| visitor.check(WEIGHT, 1));
            eventually(|| counter.load(SeqCst) > before);
        }
    });
}

#[test]
fn waiting_requests_run_together_and_a_bad_one_harms_no_other() {
    let (place, device) = (Place::new(), Steered::new());
    let server = serve(&place, std::slice::from_ref(&device));
    let [visitor, stranger] = [(); 2].map(|()| Visitor::join(server.remote()));
    crowd(&server, &device, &visitor, None);
    assert!(server.metric("batched_evaluations_total") >= 4.0);
    crowd(&server, &device, &visitor, Some(&stranger));
    assert_eq!(server.metric("evaluations_total"), 17.0);
}

#[test]
fn requests_run_one_by_one_where_a_batch_has_no_room() {
    let (place, device) = (Place::new(), Steered::new());
    let server = serve(&place, std::slice::from_ref(&device));
    device.is_full.store(true, SeqCst);
    crowd(&server, &device, &Visitor::join(server.remote()), None);
    assert_eq!(["evaluations_total", "batched_evaluations_total"].map(|name| server.metric(name)), [9.0, 0.0]);
}

#[test]
fn all_devices_work_at_once_and_the_others_take_over_from_one_that_fails() {
    let (place, devices) = (Place::new(), [(); 3].map(|()| Steered::new()));
    // The model does not fit on this one, which must not keep the server from starting.
    devices[2].is_full.store(true, SeqCst);
    let server = serve(&place, &devices);
    let visitors = [(); 2].map(|()| Visitor::join(server.remote()));
    thread::scope(|scope| {
        let _held = devices.each_ref().map(|device| device.gate.lock().unwrap());
        visitors.iter().for_each(|visitor| _ = scope.spawn(|| visitor.check(WEIGHT, 0)));
        eventually(|| devices[..2].iter().all(|device| device.downloads.load(SeqCst) > 0));
        assert_answer(server.ask("GET /health", ""), 200, "ok");
        devices[0].is_broken.store(true, SeqCst);
    });
    assert_answer(server.ask("GET /health", ""), 503, "a device has failed");
    visitors.iter().for_each(|visitor| visitor.check(WEIGHT, 1));

    // An idle device's failure is found with no request.
    devices[1].is_broken.store(true, SeqCst);
    eventually(|| server.metric("failed_devices") == 2.0);
    let Visitor { remote, keys, .. } = &visitors[0];
    assert_refused(remote.run(keys, &visitors[0].encrypt(0)), ErrorKind::Remote, "device has failed");
}

#[test]
fn an_idle_replaced_version_makes_way_for_a_new_one_that_finds_no_room() {
    let (place, device) = (Place::new(), Steered::new());
    let service = service(&place, std::slice::from_ref(&device));
    let server = listen(service.clone());
    let [second, third] = [1.0, 2.0].map(|weight| program(weight, Options::new().insecure_ring(8)));
    service.offer("model", &second).unwrap();
    thread::sleep(Duration::from_secs(1));
    assert_eq!(server.metric("model_versions"), 2.0);
    device.is_full.store(true, SeqCst);
    assert!(service.offer("model", &third).unwrap_err().to_string().contains("out of memory"));
    assert_eq!(server.metric("model_versions"), 1.0);
    Visitor::join(server.remote()).check(1.0, 0);
}
