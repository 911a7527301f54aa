//! The service of docs/service.md: compiled models over HTTP, for many clients' keys. It never sees a secret key.
//!
//! This crate is internal; its routes are what is public. It uses only the documented interface of `comte`.
//!
//! A request passes through the modules in this order:
//!
//! | module | job |
//! | --- | --- |
//! | `connections` | accepts it |
//! | `access` | finds its client by the token |
//! | `routes` | reads it, and finds its model's version in `models` and its files in `store` |
//! | `places` | lets it into the queue, within its client's share |
//! | `devices` | gives it a turn on a device, and evaluates it |
#![forbid(unsafe_code)]

mod access;
mod body;
mod connections;
mod devices;
mod metrics;
mod models;
mod names;
mod places;
mod refusal;
mod routes;
mod store;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use comte::{Device, ErrorKind, PreparedProgram, Program};

use self::access::Access;
pub use self::access::{Client, Tokens};
pub use self::body::Pace;
pub use self::connections::Listening;
use self::devices::Pool;
use self::metrics::Metrics;
use self::models::{Catalogue, Version};
pub use self::names::check_name;
use self::places::Places;
use self::store::Store;

/// To make room for a new version, replaced ones are retired this many times sooner: after a minute, for an hour.
const RETIREMENT_SPEEDUP: u32 = 60;

/// How a service runs. docs/service.md explains each under the option of `comte serve` that sets it.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The folder of keys and data.
    pub store: PathBuf,
    /// The bytes that all clients together may store.
    pub max_stored: u64,
    /// The bytes that keys and stored inputs may take on each device. By default, half of what the models leave.
    pub key_memory: Option<u64>,
    /// The requests that may wait or run, and the uploads that may be under way.
    pub queue: NonZeroUsize,
    /// How many waiting requests of one key set run together.
    pub batch: NonZeroUsize,
    /// The most open connections.
    pub max_connections: NonZeroUsize,
    /// How slowly a client may send.
    pub pace: Pace,
    /// How long a replaced version of a model is kept after its last request.
    pub keep_replaced: Duration,
    /// The model of the routes that name none.
    pub default_model: Option<String>,
}

/// All that the routes share.
pub struct Service {
    settings: Settings,
    access: Access,
    models: Catalogue,
    store: Arc<Store>,
    /// A place for each request that waits or runs.
    queue: Places,
    uploads: Places,
    pool: Arc<Pool>,
    metrics: Arc<Metrics>,
}

impl Service {
    /// A service with no model yet. Without `tokens`, it answers anyone who calls it by a loopback name.
    pub fn new(settings: Settings, devices: Vec<Device>, tokens: Option<Tokens>) -> Result<Self> {
        let store = Store::open(settings.store.clone(), settings.max_stored)
            .map_err(|error| anyhow!("cannot use {}: {error}; give another --store", settings.store.display()))?;
        let metrics = Arc::new(Metrics::new()?);
        Ok(Self {
            access: Access::new(tokens),
            models: Catalogue::default(),
            store: Arc::new(store),
            queue: Places::new(settings.queue),
            uploads: Places::new(settings.queue),
            pool: Arc::new(Pool::new(devices, &settings, metrics.clone())),
            metrics,
            settings,
        })
    }

    /// Prepares a program, and then makes it the newest version of a model. Requests go on meanwhile.
    pub fn offer(&self, name: &str, program: &Program) -> Result<()> {
        let spec = program.client_spec();
        let (stored, in_use) = (spec.message_bytes().keys, models::key_memory(spec));
        ensure!(
            stored <= self.settings.max_stored,
            "one client's keys take {stored} bytes, more than may be stored; raise --max-stored"
        );
        ensure!(
            self.settings.key_memory.is_none_or(|budget| in_use <= budget),
            "one client's keys take {in_use} bytes in use; raise --key-memory"
        );
        let id = Version::id_of(spec)?;
        let version = match self.models.find(&id) {
            Some(version) => version,
            None => Arc::new(Version::new(program, self.prepare(program)?)?),
        };
        self.models.publish(name, version);
        tracing::info!(model = ?name, version = %id, "serving");
        Ok(())
    }

    /// Where memory is short, replaced versions do not keep a new one out for all of their time.
    fn prepare(&self, program: &Program) -> comte::Result<Vec<Option<PreparedProgram>>> {
        match self.pool.prepare(program) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                self.pool.tend(&self.models.retire(self.settings.keep_replaced / RETIREMENT_SPEEDUP));
                self.pool.prepare(program)
            }
            outcome => outcome,
        }
    }

    /// Takes no further requests for a model. Those that it has taken are answered.
    pub fn withdraw(&self, name: &str) {
        self.models.withdraw(name);
        tracing::info!(model = ?name, "withdrawn");
    }

    /// Accepts these tokens from now on, and no others.
    pub fn set_tokens(&self, tokens: Tokens) {
        self.access.replace(tokens);
    }

    /// The work between requests: frees the versions that nobody uses any more, and checks the idle devices.
    fn tend(&self) {
        let live = self.models.retire(self.settings.keep_replaced);
        self.pool.tend(&live);
    }
}

/// No lock here guards anything that a panic could leave half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
