//! The devices of one machine, and the requests that wait for them.

mod job;
mod resident;
mod schedule;
mod worker;

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::thread;

use axum::http::StatusCode;
use comte::{Device, PreparedProgram, Program};
use tokio::sync::oneshot;

use self::job::Failure;
pub use self::job::{Evaluated, Job, Part};
use self::resident::Source;
use self::schedule::{Assignment, Fit, Schedule, Task};
use self::worker::Worker;
use crate::metrics::Metrics;
use crate::refusal::{Answer, Refusal};
use crate::store::KeySet;
use crate::{Settings, lock};

pub struct Pool {
    workers: Vec<Worker>,
    schedule: Mutex<Schedule<Ticket>>,
    batch: usize,
}

/// A job, and the way back to its request.
struct Ticket {
    job: Job,
    keys: Source,
    reply: oneshot::Sender<Answer<Evaluated>>,
}

impl Task for Ticket {
    type Keys = Source;

    fn keys(&self) -> &Source {
        &self.keys
    }

    fn client(&self) -> Option<&str> {
        self.job.set.client.name.as_deref()
    }

    fn cost(&self) -> f64 {
        self.job.version.cost
    }
}

/// It frees a device's place when dropped, even by a panic.
struct Working {
    pool: Arc<Pool>,
    assignment: Assignment<Source>,
}

impl Drop for Working {
    fn drop(&mut self) {
        lock(&self.pool.schedule).finish(&self.assignment);
        self.pool.dispatch();
    }
}

impl Pool {
    pub fn new(devices: Vec<Device>, settings: &Settings, metrics: Arc<Metrics>) -> Self {
        let worker = |(index, device)| Worker::new(index, device, settings.key_memory, metrics.clone());
        let workers: Vec<Worker> = devices.into_iter().enumerate().map(worker).collect();
        Self { schedule: Mutex::new(Schedule::new(workers.len())), workers, batch: settings.batch.get() }
    }

    /// Prepares a program on every device at once. It is enough that one of them can take it.
    pub fn prepare(&self, program: &Program) -> comte::Result<Vec<Option<PreparedProgram>>> {
        let outcomes: Vec<_> = thread::scope(|scope| {
            let threads: Vec<_> = self.workers.iter().map(|worker| scope.spawn(|| worker.prepare(program))).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        });
        let is_served = outcomes.iter().any(Result::is_ok);
        let settle = |(device, outcome)| match outcome {
            Err(error) if is_served => {
                tracing::warn!(device, "a model will not run on this device: {error}");
                Ok(None)
            }
            outcome => outcome.map(Some),
        };
        outcomes.into_iter().enumerate().map(settle).collect()
    }

    /// If the future is dropped while the job waits, the job never runs.
    pub async fn evaluate(self: &Arc<Self>, job: Job) -> Answer<Evaluated> {
        let (reply, answer) = oneshot::channel();
        lock(&self.schedule).add(Ticket { keys: job.source(job.set.key_file()), job, reply });
        self.dispatch();
        answer.await.map_err(|_| Refusal::internal("an evaluation was broken off"))?
    }

    /// Takes a key set with its inputs off the devices, or just one of its inputs.
    pub fn forget(&self, set: &KeySet, name: Option<&str>) {
        let paths = name.map_or_else(|| vec![set.key_file(), set.data_folder()], |name| vec![set.data_file(name)]);
        for worker in &self.workers {
            worker.residents.remove_if(|source| paths.iter().any(|path| source.file.starts_with(path)));
        }
    }

    /// Frees what was held for versions that are no longer served, and looks for idle devices that have failed.
    pub fn tend(&self, live_versions: &HashSet<String>) {
        for worker in &self.workers {
            worker.residents.remove_if(|source| !live_versions.contains(&source.version));
            let is_idle = lock(&self.schedule).is_idle(worker.index);
            if is_idle {
                worker.check();
            }
        }
    }

    pub fn failed_devices(&self) -> usize {
        self.workers.iter().filter(|worker| worker.has_failed()).count()
    }

    pub fn resident_key_sets(&self) -> usize {
        self.workers.iter().map(|worker| worker.residents.key_sets()).sum()
    }

    pub fn used_bytes(&self) -> u64 {
        self.workers.iter().filter(|worker| !worker.has_failed()).map(|worker| worker.device.used_bytes()).sum()
    }

    /// Starts all the work for which the devices have room. It is called whenever a job arrives or ends.
    fn dispatch(self: &Arc<Self>) {
        let mut schedule = lock(&self.schedule);
        let has_no_device = |ticket: &Ticket| (0..self.workers.len()).all(|device| self.fit(ticket, device).is_none());
        let hopeless = schedule.remove_if(|ticket| ticket.reply.is_closed() || has_no_device(ticket));
        let work: Vec<_> = std::iter::from_fn(|| schedule.next(|ticket, device| self.fit(ticket, device))).collect();
        drop(schedule);
        for ticket in hopeless {
            let message = "the server's device has failed; have its operator restart it";
            let _ = ticket.reply.send(Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, message)));
        }
        for (assignment, tickets) in work {
            let pool = self.clone();
            tokio::task::spawn_blocking(move || {
                let working = Working { pool, assignment };
                working.pool.work(&working.pool.workers[working.assignment.device], tickets);
            });
        }
    }

    fn fit(&self, ticket: &Ticket, device: usize) -> Option<Fit> {
        let worker = &self.workers[device];
        (!worker.has_failed() && ticket.job.version.prepared[device].is_some()).then(|| Fit {
            has_keys: worker.residents.holds(&ticket.keys),
            batch: if worker.can_batch(&ticket.job) { self.batch } else { 1 },
        })
    }

    fn work(&self, worker: &Worker, tickets: Vec<Ticket>) {
        let jobs: Vec<&Job> = tickets.iter().map(|ticket| &ticket.job).collect();
        if jobs.len() > 1
            && let Some(evaluated) = worker.run_batch(&jobs)
        {
            tickets.into_iter().zip(evaluated).for_each(|(ticket, evaluated)| drop(ticket.reply.send(Ok(evaluated))));
            return;
        }
        for ticket in tickets {
            let outcome = worker.run(&ticket.job);
            if let Err(Failure::Device(_)) = outcome {
                worker.check();
                if worker.has_failed() {
                    // Another device takes it, if there is one.
                    lock(&self.schedule).add(ticket);
                    continue;
                }
            }
            let _ = ticket.reply.send(outcome.map_err(Refusal::from));
        }
    }
}
