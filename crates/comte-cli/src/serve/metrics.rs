//! Figures in Prometheus's text format. None names a client.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::sync::atomic::Ordering;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::routes::Service;

#[derive(Default)]
pub struct Metrics(Mutex<Counts>);

#[derive(Clone, Default)]
struct Counts {
    /// By route and status.
    answers: BTreeMap<(String, u16), u64>,
    evaluations: u64,
    evaluating: Duration,
}

impl Metrics {
    pub fn answered(&self, route: String, status: u16) {
        *self.counts().answers.entry((route, status)).or_default() += 1;
    }

    pub fn evaluated(&self, time: Duration) {
        let mut counts = self.counts();
        counts.evaluations += 1;
        counts.evaluating += time;
    }

    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub fn render(service: &Service) -> String {
    let Counts { answers, evaluations, evaluating } = service.metrics.counts().clone();
    let (stored_sets, stored_bytes) = service.store.usage();
    let figures: [(&str, &str, &dyn Display); 8] = [
        ("evaluations_total", "Evaluations finished.", &evaluations),
        ("evaluation_seconds_total", "Time spent evaluating.", &evaluating.as_secs_f64()),
        ("key_loads_total", "Key sets moved from disk to the device.", &service.resident.loads.load(Ordering::Relaxed)),
        ("queued_requests", "Requests that wait or run.", &(service.queue_length - service.queue.available_permits())),
        ("stored_key_sets", "Key sets on disk.", &stored_sets),
        ("stored_bytes", "Their size.", &stored_bytes),
        ("resident_key_sets", "Key sets on the device.", &service.resident.count()),
        ("device_bytes", "Memory in use on the device.", &service.device.used_bytes()),
    ];
    let heading = |name: &str, help: &str| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        format!("# HELP comte_{name} {help}\n# TYPE comte_{name} {kind}\n")
    };
    let mut text = heading("requests_total", "Requests answered.");
    for ((route, status), count) in answers {
        let _ = writeln!(text, "comte_requests_total{{route=\"{route}\",status=\"{status}\"}} {count}");
    }
    for (name, help, value) in figures {
        let _ = writeln!(text, "{}comte_{name} {value}", heading(name, help));
    }
    text
}
