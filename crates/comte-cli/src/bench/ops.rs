//! `ops`: single operations at N = 2^16 and scale 2^40, with 23 and with 47 limbs.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use comte::ckks::{Ciphertext, Complex, Evaluator, KeyRequest, Parameters, SecretKey};
use comte_ckks::keys::KeyKind;
use comte_ckks::parameters::{Description, auxiliary_primes};
use comte_ckks::{Level, Security};
use comte_math::chain::{Chain, Counts, Rung};
use comte_plan::{Backend, Direction, PlanBuilder, Reference};

use super::{Bench, Record, Timing, precision, random_slots};

pub const PARTS: &[&str] = &[
    "ntt/23",
    "intt/23",
    "add/23",
    "rescale/23",
    "rotate/23",
    "multiply/23",
    "ntt/47",
    "intt/47",
    "add/47",
    "rescale/47",
    "rotate/47",
    "multiply/47",
];

/// A figure is the time of this many calls, one after another, and one synchronisation.
const CALLS: usize = 50;
/// The worst slot of a right result has more bits than this.
const LEAST_BITS: f64 = 18.0;

pub fn run(bench: &Bench) -> Result<()> {
    for top in [Level(16), Level(28)] {
        let parameters = parameters(top)?;
        let limbs = parameters.window(top).limbs();
        let wanted = |operation: &str| Some(format!("{operation}/{limbs}")).filter(|name| bench.wants(name));
        for (operation, direction) in [("ntt", Direction::Forward), ("intt", Direction::Inverse)] {
            if let Some(name) = wanted(operation) {
                transform(bench, &name, &parameters, direction)?;
            }
        }
        for operation in ["add", "rescale", "rotate", "multiply"] {
            if let Some(name) = wanted(operation) {
                homomorphic(bench, &name, operation, &parameters)?;
            }
        }
    }
    Ok(())
}

/// The shape of Cheddar's chain: a 50-bit base, 16 levels of 40 bits, 8 of 58, 2 of 60 and 2 of 50.
fn parameters(top: Level) -> Result<Arc<comte_ckks::Parameters>> {
    let mut rungs = Rung::ladder(50, [40; 16])?;
    for (levels, main, terminal, bits) in [(8, 2, 0, 58.0), (2, 2, 0, 60.0), (2, 0, 2, 50.0)] {
        for _ in 0..levels {
            let below = rungs[rungs.len() - 1].counts;
            rungs.push(Rung { counts: Counts { main: below.main + main, terminal: below.terminal + terminal }, bits });
        }
    }
    let chain = Chain::generate(16, &rungs)?;
    let (auxiliary, security) = (auxiliary_primes(16, &chain), Security::Bits128);
    Ok(comte_ckks::Parameters::new(Description {
        log_degree: 16,
        security,
        scale_bits: 40,
        chain,
        auxiliary,
        top,
        bootstrap: None,
        master: None,
    })?)
}

fn time_calls<T>(bench: &Bench, mut call: impl FnMut() -> Result<T>) -> Result<(Timing, T)> {
    let (timing, output) = bench.time(|| {
        (1..CALLS).try_for_each(|_| call().map(drop))?;
        call()
    })?;
    Ok((timing.per(CALLS), output))
}

/// One polynomial's transform, checked against the reference back end.
fn transform(bench: &Bench, name: &str, parameters: &comte_ckks::Parameters, direction: Direction) -> Result<()> {
    let (start, backend, window) = (Instant::now(), bench.device.backend(), parameters.window(parameters.top()));
    let mut builder = PlanBuilder::new(parameters.ring().clone());
    let outputs: Vec<_> =
        builder.inputs(window.primes()).into_iter().map(|limb| builder.transform(direction, limb)).collect();
    builder.output(outputs);
    let plan = builder.finish();
    let moduli =
        window.primes().flat_map(|prime| std::iter::repeat_n(parameters.ring().modulus(prime), parameters.degree()));
    let words: Vec<u32> = moduli.map(|modulus| fastrand::u32(..modulus.value())).collect();
    let (executable, input) = (backend.prepare(plan.clone())?, backend.upload(words.clone())?);
    let setup_seconds = start.elapsed().as_secs_f64();
    let (timing, output) = time_calls(bench, || Ok(executable.run(&[&input])?))?;
    let expected = Reference.prepare(plan)?.run(&[&Reference.upload(words)?])?;
    ensure!(
        backend.download(&output[0])? == Reference.download(&expected[0])?,
        "{name} differs from the reference back end"
    );
    bench.report(Record::new(name, timing, setup_seconds, 0).with("exact", true))
}

fn homomorphic(bench: &Bench, name: &str, operation: &str, parameters: &Arc<comte_ckks::Parameters>) -> Result<()> {
    let start = Instant::now();
    let secret = SecretKey::generate(&Parameters::from_internal(parameters.clone()))?;
    let keys = secret.evaluation_keys(&KeyRequest::new().rotations((operation == "rotate").then_some(1)))?;
    let server = Evaluator::new(&keys, &bench.device)?;
    let (x, y) = (random_slots(parameters.slots().count()), random_slots(parameters.slots().count()));
    let (a, b) = (secret.encrypt_complex(&x, -1.0..=1.0)?, secret.encrypt_complex(&y, -1.0..=1.0)?);
    let call = || -> Result<Ciphertext> {
        let result = match operation {
            "add" => server.add(&a, &b),
            "rescale" => server.lower(&a, a.level() - 1),
            "rotate" => server.rotate(&a, 1),
            _ => server.multiply(&a, &b),
        }?;
        // A result that is dropped while it is deferred would never be computed.
        bench.device.flush()?;
        Ok(result)
    };
    let expected = |slot: usize| -> Complex {
        match operation {
            "add" => x[slot] + y[slot],
            "rescale" => x[slot],
            "rotate" => x[(slot + 1) % x.len()],
            _ => x[slot] * y[slot],
        }
    };
    call()?;
    let setup_seconds = start.elapsed().as_secs_f64();
    let (timing, output) = time_calls(bench, call)?;
    let errors =
        secret.decrypt_complex(&output)?.into_iter().enumerate().map(|(slot, value)| (value - expected(slot)).norm());
    let (mean_bits, worst_bits) = precision(errors);
    ensure!(worst_bits >= LEAST_BITS, "{name} gave a wrong result: its worst slot has {worst_bits:.1} bits");
    let window = parameters.window(parameters.top());
    let key = keys.specs().into_iter().find(|key| match key.kind {
        KeyKind::Relinearization => operation == "multiply" && key.gadget.window().covers(window),
        _ => operation == "rotate",
    });
    let key_bytes = key.as_ref().map_or(0, |key| key.stored_bytes(parameters));
    let mut record =
        Record::new(name, timing, setup_seconds, key_bytes).with("mean_bits", mean_bits).with("worst_bits", worst_bits);
    if let Some(key) = key {
        record = record
            .with("digits", key.gadget.restrict(window).digits().len())
            .with("auxiliary_primes", key.gadget.auxiliary)
            .with("log_pq", key.modulus_bits(parameters));
    }
    bench.report(record)
}
