//! One figure, as JSON and as a line of a table.

use comte::Device;
use serde_json::Value;

use crate::show;

/// The time of one run.
pub struct Timing {
    pub seconds: f64,
    runs: usize,
}

impl Timing {
    pub fn median(mut times: Vec<f64>) -> Self {
        times.sort_by(f64::total_cmp);
        let runs = times.len();
        Self { seconds: (times[(runs - 1) / 2] + times[runs / 2]) / 2.0, runs }
    }

    /// The time of one call, for a run of so many.
    pub fn per(mut self, calls: usize) -> Self {
        self.seconds /= calls as f64;
        self
    }
}

pub struct Record {
    name: String,
    timing: Timing,
    setup_seconds: f64,
    key_bytes: u64,
    details: Vec<(&'static str, Value)>,
}

impl Record {
    pub fn new(name: impl Into<String>, timing: Timing, setup_seconds: f64, key_bytes: u64) -> Self {
        Self { name: name.into(), timing, setup_seconds, key_bytes, details: Vec::new() }
    }

    /// Adds what was checked, or a parameter.
    pub fn with(mut self, field: &'static str, value: impl Into<Value>) -> Self {
        self.details.push((field, value.into()));
        self
    }

    pub(super) fn json(&self, device: &Device) -> String {
        let common: [(&str, Value); 7] = [
            ("name", self.name.as_str().into()),
            ("device", device.name().into()),
            ("seconds", self.timing.seconds.into()),
            ("runs", self.timing.runs.into()),
            ("setup_seconds", self.setup_seconds.into()),
            ("key_bytes", self.key_bytes.into()),
            ("peak_bytes", device.peak_bytes().into()),
        ];
        // Written by hand to keep the fields in this order.
        let fields: Vec<String> =
            common.iter().chain(&self.details).map(|(key, value)| format!("{key:?}:{value}")).collect();
        format!("{{{}}}", fields.join(","))
    }

    pub(super) fn text(&self, device: &Device, with_heading: bool) -> String {
        let row = |[name, time, setup, keys, peak, rest]: [&str; 6]| {
            format!("{name:<18} {time:>9} {setup:>9} {keys:>9} {peak:>9}  {rest}").trim_end().to_owned()
        };
        let detail = |(key, value): &(&str, Value)| match value.as_f64().filter(|_| value.is_f64()) {
            Some(number) if number.abs() < 0.01 => format!("{key}={number:.1e}"),
            Some(number) if number.abs() < 10.0 => format!("{key}={number:.3}"),
            Some(number) => format!("{key}={number:.1}"),
            None => format!("{key}={value}"),
        };
        let details: Vec<String> = self.details.iter().map(detail).collect();
        let [time, setup] = [self.timing.seconds, self.setup_seconds].map(show::seconds);
        let [keys, peak] = [self.key_bytes, device.peak_bytes()].map(show::bytes);
        let heading = with_heading.then(|| row(["workload", "time", "set-up", "keys", "peak", ""]) + "\n");
        heading.unwrap_or_default() + &row([&self.name, &time, &setup, &keys, &peak, &details.join(" ")])
    }
}
