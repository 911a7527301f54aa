//! Figures for Prometheus. None names a client.

use std::time::Duration;

use prometheus::core::Collector;
use prometheus::{Counter, IntCounter, IntCounterVec, IntGauge, Opts, Registry, Result, TextEncoder};

use crate::Service;

/// The counters. Gauges are read from the service at each scrape.
pub struct Metrics {
    requests: IntCounterVec,
    evaluations: IntCounter,
    batched_evaluations: IntCounter,
    evaluation_seconds: Counter,
    pub key_loads: IntCounter,
    pub data_loads: IntCounter,
}

impl Metrics {
    pub fn new() -> Result<Self> {
        Ok(Self {
            requests: IntCounterVec::new(Opts::new("requests_total", "Requests answered."), &["route", "status"])?,
            evaluations: IntCounter::new("evaluations_total", "Evaluations finished.")?,
            batched_evaluations: IntCounter::new("batched_evaluations_total", "Evaluations that ran with others.")?,
            evaluation_seconds: Counter::new("evaluation_seconds_total", "Time spent evaluating.")?,
            key_loads: IntCounter::new("key_loads_total", "Key sets moved from disk to a device.")?,
            data_loads: IntCounter::new("data_loads_total", "Stored inputs moved from disk to a device.")?,
        })
    }

    pub fn answered(&self, route: &str, status: &str) {
        self.requests.with_label_values(&[route, status]).inc();
    }

    /// So many requests have run together.
    pub fn evaluated(&self, count: usize, time: Duration) {
        self.evaluations.inc_by(count as u64);
        self.evaluation_seconds.inc_by(time.as_secs_f64());
        if count > 1 {
            self.batched_evaluations.inc_by(count as u64);
        }
    }
}

/// All the figures, in Prometheus's text format.
pub fn render(service: &Service) -> Result<String> {
    let Metrics { requests, evaluations, batched_evaluations, evaluation_seconds, key_loads, data_loads } =
        &*service.metrics;
    let (stored, pool) = (service.store.usage(), &service.pool);
    let figures: [Box<dyn Collector>; _] = [
        Box::new(requests.clone()),
        Box::new(evaluations.clone()),
        Box::new(batched_evaluations.clone()),
        Box::new(evaluation_seconds.clone()),
        Box::new(key_loads.clone()),
        Box::new(data_loads.clone()),
        gauge("queued_requests", "Requests that wait or run.", service.queue.taken() as u64)?,
        gauge("model_versions", "Versions of models that are served.", service.models.count_versions() as u64)?,
        gauge("stored_key_sets", "Key sets on disk.", stored.key_sets)?,
        gauge("stored_data", "Encrypted inputs and results on disk.", stored.data)?,
        gauge("stored_bytes", "The size of the key sets and data on disk.", stored.bytes)?,
        gauge("resident_key_sets", "Key sets on the devices.", pool.resident_key_sets() as u64)?,
        gauge("device_bytes", "Memory in use on the devices.", pool.used_bytes())?,
        gauge("failed_devices", "Devices that have failed.", pool.failed_devices() as u64)?,
    ];
    let registry = Registry::new_custom(Some("comte".into()), None)?;
    figures.into_iter().try_for_each(|figure| registry.register(figure))?;
    TextEncoder::new().encode_to_string(&registry.gather())
}

fn gauge(name: &str, help: &str, value: u64) -> Result<Box<IntGauge>> {
    let gauge = IntGauge::new(name, help)?;
    gauge.set(value as i64);
    Ok(Box::new(gauge))
}
