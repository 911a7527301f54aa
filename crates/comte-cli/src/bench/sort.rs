//! Sorting 2^14 encrypted numbers through a bitonic network of 105 stages.

use anyhow::{Result, ensure};
use comte::{Options, Trace};

use super::Bench;
use crate::model::Loaded;
use crate::session::Agreement;

const COUNT: usize = 1 << 14;
const TOLERANCE: f64 = 1e-3;
const RUNS: usize = 3;

pub fn run(bench: &Bench) -> Result<()> {
    let trace = Trace::new();
    let model = trace.finish(&[("sorted", &trace.input("x", &[COUNT], -0.5..=0.5).sort(0))])?;
    let loaded = Loaded::plain(model, Options::new().target_error(TOLERANCE).ring(16));

    let mut values: Vec<f64> = (0..COUNT).map(|_| fastrand::f64() - 0.5).collect();
    let (record, found) = bench.program("sort", &loaded, &[values.clone().into()], RUNS, 1)?;
    values.sort_by(f64::total_cmp);
    let error = Agreement::of(&found, &values.into()).worst_error;
    ensure!(error <= TOLERANCE, "a value is off by {error:.1e}, where the rule allows {TOLERANCE}; run `comte doctor`");
    bench.report(record.with("worst_error", error))
}
