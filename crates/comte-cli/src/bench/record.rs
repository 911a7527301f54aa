//! One figure, as JSON and as a line of a table.

use comte::{Device, Program};
use comte_cuda::ProfileRow;
use serde_json::{Value, json};

use crate::show;

/// The time of one run.
pub struct Timing {
    pub seconds: f64,
    runs: usize,
    pub(super) profile: Vec<ProfileRow>,
}

impl Timing {
    pub fn median(mut times: Vec<f64>) -> Self {
        times.sort_by(f64::total_cmp);
        let runs = times.len();
        Self { seconds: (times[(runs - 1) / 2] + times[runs / 2]) / 2.0, runs, profile: Vec::new() }
    }

    /// The time of one call, for a run of so many.
    pub fn per(mut self, calls: usize) -> Self {
        self.seconds /= calls as f64;
        for row in &mut self.profile {
            row.launches /= calls as u64;
            row.seconds /= calls as f64;
            row.floor_seconds /= calls as f64;
        }
        self
    }

    /// The profile's rows, then their sums for each phase, for each kind and in all.
    fn profile_table(&self) -> String {
        let total = |phase: Option<&str>, kind: Option<&str>| {
            let matches =
                |row: &&ProfileRow| phase.is_none_or(|p| p == row.phase) && kind.is_none_or(|k| k == row.kind);
            let sum = |field: fn(&ProfileRow) -> f64| self.profile.iter().filter(matches).map(field).sum::<f64>();
            let [time, floor] = [sum(|row| row.seconds), sum(|row| row.floor_seconds)].map(show::seconds);
            let [phase, kind] = [phase, kind].map(|name| name.unwrap_or("all").to_owned());
            vec!["  ".to_owned(), phase, kind, sum(|row| row.launches as f64).to_string(), time, floor]
        };
        let distinct = |field: fn(&ProfileRow) -> &'static str| {
            let mut seen = std::collections::HashSet::new();
            self.profile.iter().map(field).filter(|name| seen.insert(*name)).collect::<Vec<_>>()
        };
        let (phases, kinds) = (distinct(|row| row.phase), distinct(|row| row.kind));
        let mut rows = vec![["", "phase", "kind", "launches", "time", "floor"].map(String::from).to_vec()];
        for &phase in phases.iter().filter(|_| phases.len() > 1) {
            let own = self.profile.iter().filter(|row| row.phase == phase).map(|row| Some(row.kind));
            rows.extend(own.chain([None]).map(|kind| total(Some(phase), kind)));
        }
        rows.extend(kinds.into_iter().map(Some).chain([None]).map(|kind| total(None, kind)));
        show::table(&rows)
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

    /// A compiled program's figure, with what the compiler chose.
    pub fn of_program(name: &str, timing: Timing, setup_seconds: f64, program: &Program) -> Self {
        let report = program.report();
        let record = Self::new(name, timing, setup_seconds, report.key_bytes()).with("bootstraps", report.bootstraps());
        record
            .with("log_degree", report.log_degree())
            .with("scale_bits", report.scale_bits())
            .with("log_pq", report.log_pq())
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
        let row = |&ProfileRow { phase, kind, launches, seconds, floor_seconds }: &ProfileRow| json!({"phase": phase, "kind": kind, "launches": launches, "seconds": seconds, "floor_seconds": floor_seconds});
        let profile = &self.timing.profile;
        let profile = (!profile.is_empty()).then(|| ("profile", profile.iter().map(row).collect()));
        crate::output::json_object(common.iter().chain(&self.details).chain(&profile))
    }

    pub(super) fn text(&self, device: &Device, with_heading: bool) -> String {
        let row = |[name, time, setup, keys, peak, rest]: [&str; 6]| {
            format!("{name:<18} {time:>9} {setup:>9} {keys:>9} {peak:>9}  {rest}").trim_end().to_owned()
        };
        let detail = |(key, value): &(&str, Value)| match value.as_f64().filter(|_| value.is_f64()) {
            Some(number) if number.abs() < 0.01 => format!("{key}={number:.1e}"),
            Some(number) if (0.999..1.0).contains(&number) => format!("{key}={number:.6}"),
            Some(number) if number.abs() < 10.0 => format!("{key}={number:.3}"),
            Some(number) => format!("{key}={number:.1}"),
            None => format!("{key}={value}"),
        };
        let details: Vec<String> = self.details.iter().map(detail).collect();
        let [time, setup] = [self.timing.seconds, self.setup_seconds].map(show::seconds);
        let [keys, peak] = [self.key_bytes, device.peak_bytes()].map(show::bytes);
        let heading = with_heading.then(|| row(["workload", "time", "set-up", "keys", "peak", ""]) + "\n");
        let profile = (!self.timing.profile.is_empty()).then(|| format!("\n{}\n", self.timing.profile_table()));
        let figures = row([&self.name, &time, &setup, &keys, &peak, &details.join(" ")]);
        heading.unwrap_or_default() + &figures + &profile.unwrap_or_default()
    }
}
