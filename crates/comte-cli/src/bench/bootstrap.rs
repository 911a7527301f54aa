//! `bootstrap`: 2^15 complex slots at N = 2^16, from the lowest level that it accepts.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use comte::ckks::{Evaluator, KeyRequest, Parameters, SecretKey};

use super::{Bench, Record, precision, random_slots};

/// What a bootstrap must leave.
struct Goal {
    name: &'static str,
    scale_bits: u32,
    levels: usize,
    mean_bits: f64,
    worst_bits: f64,
}

pub fn run(bench: &Bench) -> Result<()> {
    measure(bench, &Goal { name: "bootstrap", scale_bits: 40, levels: 13, mean_bits: 21.5, worst_bits: 19.5 })
}

/// The levels and the precision that Cheddar reaches at scale 2^35.
pub fn run_at_scale_35(bench: &Bench) -> Result<()> {
    measure(bench, &Goal { name: "bootstrap/35", scale_bits: 35, levels: 16, mean_bits: 19.6, worst_bits: 16.8 })
}

fn measure(bench: &Bench, goal: &Goal) -> Result<()> {
    let start = Instant::now();
    let request = Parameters::builder().log_degree(16).scale_bits(goal.scale_bits).depth(goal.levels);
    let parameters = request.bootstrap(goal.mean_bits.ceil() as u32 - 2).build()?;
    let lowest = parameters.bootstrap_level().context("the parameters have no bootstrap")?;
    let secret = SecretKey::generate(&parameters)?;
    let keys = secret.evaluation_keys(&KeyRequest::new().bootstrap(parameters.slots()))?;
    let (server, key_bytes, log_pq) = (Evaluator::new(&keys, &bench.device)?, keys.stored_bytes(), keys.log_pq());
    drop(keys);
    let values = random_slots(parameters.slots());
    let input = server.lower(&secret.encrypt_complex(&values, -1.0..=1.0)?, lowest)?;
    server.bootstrap(&input)?;
    bench.device.synchronize()?;
    let setup_seconds = start.elapsed().as_secs_f64();
    let (timing, output) = bench.time(|| Ok(server.bootstrap(&input)?))?;
    let (mean_bits, worst_bits) =
        precision(secret.decrypt_complex(&output)?.iter().zip(&values).map(|(a, b)| (a - b).norm()));
    let levels_left = output.level() - lowest;
    ensure!(
        mean_bits >= goal.mean_bits && worst_bits >= goal.worst_bits && levels_left >= goal.levels,
        "the result is not good enough: {mean_bits:.1} bits mean, {worst_bits:.1} worst, {levels_left} levels left"
    );
    let record = Record::new(goal.name, timing, setup_seconds, key_bytes)
        .with("mean_bits", mean_bits)
        .with("worst_bits", worst_bits);
    bench.report(record.with("levels_left", levels_left).with("log_pq", log_pq))
}
