//! One device, and how a job runs on it.
//!
//! Two threads work on a device at once. Each first moves its job's keys and inputs there, and then waits for its turn
//! to evaluate, so one job's transfers overlap with the other's evaluation.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock};
use std::time::Instant;

use axum::http::StatusCode;
use comte::{Device, Encrypted, ErrorKind, PreparedProgram, Program, Resident, Server, Stored};

use super::job::{Evaluated, Failure, Job, Part};
use super::resident::{Held, Residents, Room};
use crate::metrics::Metrics;
use crate::refusal::{Refusal, log_failure};
use crate::{lock, models, store};

/// Whether the device's other thread may be at work too.
#[derive(Clone, Copy, PartialEq)]
enum Access {
    Shared,
    Exclusive,
}

pub struct Worker {
    pub index: usize,
    pub device: Device,
    pub residents: Residents,
    /// The bytes that the residents may take. By default it is fixed at the first request, when the models are loaded.
    budget: OnceLock<u64>,
    evaluating: Mutex<()>,
    /// Read by each job, and written by one that needs the device's memory to itself.
    memory: RwLock<()>,
    /// The versions for which a batch has run out of memory.
    too_large_to_batch: Mutex<HashSet<String>>,
    failed: AtomicBool,
    metrics: Arc<Metrics>,
}

impl Worker {
    pub fn new(index: usize, device: Device, budget: Option<u64>, metrics: Arc<Metrics>) -> Self {
        Self {
            index,
            device,
            residents: Residents::new(),
            budget: budget.map(OnceLock::from).unwrap_or_default(),
            evaluating: Mutex::default(),
            memory: RwLock::default(),
            too_large_to_batch: Mutex::default(),
            failed: AtomicBool::new(false),
            metrics,
        }
    }

    pub fn has_failed(&self) -> bool {
        self.failed.load(Ordering::Relaxed)
    }

    /// A GPU that has faulted or been lost fails every later call, so one that still synchronises is sound.
    pub fn check(&self) {
        if !self.has_failed()
            && let Err(error) = self.device.synchronize()
        {
            self.failed.store(true, Ordering::Relaxed);
            log_failure(format_args!("device {} has failed, and gets no more requests: {error}", self.index));
            self.residents.remove_if(|_| true);
        }
    }

    pub fn can_batch(&self, job: &Job) -> bool {
        !lock(&self.too_large_to_batch).contains(&job.version.id)
    }

    /// Keys and inputs make way for a model, as they can be loaded again.
    pub fn prepare(&self, program: &Program) -> comte::Result<PreparedProgram> {
        loop {
            match PreparedProgram::new(program, &self.device) {
                Err(error) if error.kind() == ErrorKind::OutOfMemory && self.residents.evict_oldest(|_| true) => {}
                outcome => return outcome,
            }
        }
    }

    /// Runs jobs of one version and key set together. If that fails, the caller runs each on its own.
    pub fn run_batch(&self, jobs: &[&Job]) -> Option<Vec<Evaluated>> {
        let outcome = self.attempt(jobs, Access::Shared);
        if let Err(Failure::OutOfMemory(error)) = &outcome {
            tracing::warn!(device = self.index, version = %jobs[0].version.id, "no more batches: {error}");
            lock(&self.too_large_to_batch).insert(jobs[0].version.id.clone());
        }
        outcome.ok()
    }

    /// Runs one job. If memory is short, it waits to have the device to itself, and evicts what others have there.
    pub fn run(&self, job: &Job) -> Result<Evaluated, Failure> {
        let mut access = Access::Shared;
        loop {
            match self.attempt(&[job], access) {
                Err(Failure::OverBudget | Failure::OutOfMemory(_)) if access == Access::Shared => {
                    access = Access::Exclusive;
                }
                Err(Failure::OutOfMemory(_)) if self.residents.evict_oldest(|source| !job.needs(source)) => {}
                outcome => return outcome.map(|mut evaluated| evaluated.remove(0)),
            }
        }
    }

    fn attempt(&self, jobs: &[&Job], access: Access) -> Result<Vec<Evaluated>, Failure> {
        let _shared = (access == Access::Shared).then(|| self.memory.read().unwrap_or_else(PoisonError::into_inner));
        let _alone = (access == Access::Exclusive).then(|| self.memory.write().unwrap_or_else(PoisonError::into_inner));
        let server = self.server(jobs[0], access)?;
        let mut in_use = Vec::new();
        let mut inputs = Vec::new();
        for job in jobs {
            let parts = self.parts(job, &server, access)?;
            inputs.push(server.join(&parts.iter().map(Arc::as_ref).collect::<Vec<_>>())?);
            in_use.push(parts);
        }

        // The device has one queue, so results that were fetched after the turn would wait for the next evaluation.
        let _turn = lock(&self.evaluating);
        let start = Instant::now();
        let outputs = server.evaluate_many(&inputs)?;
        let time = start.elapsed();
        self.metrics.evaluated(jobs.len(), time);
        let fetch = |outputs| Ok(Evaluated { results: server.download(outputs)?, time: time / jobs.len() as u32 });
        outputs.iter().map(fetch).collect()
    }

    fn server(&self, job: &Job, access: Access) -> Result<Arc<Server>, Failure> {
        let source = job.source(job.set.key_file());
        if let Some(Held::Keys(server)) = self.residents.get(&source) {
            return Ok(server);
        }
        let prepared = job.version.prepared[self.index].as_ref();
        let prepared = prepared.ok_or_else(|| Refusal::internal("a request reached a device without its model"))?;
        let room = self.room(job, models::key_memory(&job.version.spec), access)?;
        self.metrics.key_loads.inc();
        let server = prepared.server_from_key_file(&source.file);
        let server = Arc::new(server.map_err(|error| loading_failed(error, |error| job.set.unusable(error)))?);
        room.fill(source, Held::Keys(server.clone()));
        Ok(server)
    }

    /// All of a job's inputs, on the device.
    fn parts(&self, job: &Job, server: &Server, access: Access) -> Result<Vec<Arc<Resident>>, Failure> {
        let parts = job.parts.iter().map(|part| match part {
            Part::Stored(name) => self.stored_input(job, name, server, access),
            Part::Sent(inputs) => Ok(Arc::new(server.upload(inputs)?)),
        });
        parts.collect()
    }

    fn stored_input(&self, job: &Job, name: &str, server: &Server, access: Access) -> Result<Arc<Resident>, Failure> {
        let source = job.source(job.set.data_file(name));
        let file = File::open(&source.file).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Refusal::missing_data(StatusCode::CONFLICT, name),
            _ => Refusal::internal(error),
        })?;
        let checksum = store::checksum(&file).map_err(|error| damaged_data(name, error))?;
        match self.residents.get(&source) {
            Some(Held::Input(input, known)) if known == checksum => return Ok(input),
            Some(_) => self.residents.remove_if(|other| *other == source),
            None => {}
        }
        // Half of a fresh ciphertext is stored as a seed.
        let room = self.room(job, 2 * file.metadata().map_err(Refusal::internal)?.len(), access)?;
        self.metrics.data_loads.inc();
        let input = Encrypted::read_from(&file).map_err(|error| damaged_data(name, error))?;
        let input = server.upload(&input).map_err(|error| loading_failed(error, |error| unsuitable_data(name, error)));
        let input = Arc::new(input?);
        room.fill(source, Held::Input(input.clone(), checksum));
        Ok(input)
    }

    /// The old leave before the new arrive. What one job needs is let in whatever the budget, once the job is alone.
    fn room(&self, job: &Job, bytes: u64, access: Access) -> Result<Room<'_>, Failure> {
        let budget = *self.budget.get_or_init(|| self.device.free_bytes().unwrap_or(0) / 2);
        let (room, fits) = self.residents.make_room(bytes, budget, |source| !job.needs(source));
        if fits || access == Access::Exclusive { Ok(room) } else { Err(Failure::OverBudget) }
    }
}

/// A fault of the device's is the same whatever was on its way there. Any other is the file's.
fn loading_failed(error: comte::Error, refuse: impl FnOnce(comte::Error) -> Refusal) -> Failure {
    match error.kind() {
        ErrorKind::OutOfMemory | ErrorKind::Device => error.into(),
        _ => refuse(error).into(),
    }
}

fn unsuitable_data(name: &str, error: comte::Error) -> Refusal {
    Refusal::new(StatusCode::CONFLICT, format!("what is stored as {name:?} is no use here: {error}"))
}

/// It is kept, as it may be the only copy.
fn damaged_data(name: &str, error: impl std::fmt::Display) -> Refusal {
    log_failure(format_args!("stored data cannot be read: {error}"));
    Refusal::new(StatusCode::CONFLICT, format!("what is stored as {name:?} is damaged; store it again"))
}
