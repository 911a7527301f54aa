//! Times kernel variants side by side, for work on the kernels and the cost model.
//!
//! Each argument is a tuning, such as `tensor-cores=0,pair-blocks=2`. With `+` after it, every tuning that differs
//! from it in one setting runs too. Each line has a run's microseconds, and then those of each kind of launch.
//! If `PLANS` is set, only the plans whose names it contains run. If `LAUNCHES` is, each launch is listed.

use std::collections::BTreeMap;
use std::env;
use std::error::Error;
use std::thread;

use comte_ckks::bootstrap::BootstrapRequest;
use comte_ckks::circuit::{Circuit, Op, Plain};
use comte_ckks::{Parameters, Request, Security, Slots};
use comte_cuda::{Cuda, Options, ProfileRow, Tuning, Workload};
use comte_plan::testing::{Case, Ciphertext, Generator, Switching, ring};
use comte_plan::{Backend, Cost, Direction, Home, Passes, Plan, Schedule};

type Named = (&'static str, fn() -> Case);

const KINDS: [&str; 7] =
    ["inverse rows", "conversions", "key products", "forward rows", "matrix products", "sums", "column transforms"];

const PLANS: [Named; 11] = [
    ("forward/47", || transforms(Direction::Forward)),
    ("inverse/47", || transforms(Direction::Inverse)),
    ("multiply/23", || synthetic(23, 12, multiply)),
    ("multiply/47", || synthetic(47, 12, multiply)),
    ("whole diagonals", || linear(5, 18, 8, 0)),
    ("periodic/32x6", || linear(4, 32, 6, 11)),
    ("periodic/64x12", || linear(4, 64, 12, 9)),
    ("periodic/32x48", || linear(5, 32, 48, 7)),
    ("polynomial", || real(true, true)),
    ("small bootstrap", || real(true, false)),
    ("full bootstrap", || real(false, false)),
];

fn transforms(direction: Direction) -> Case {
    synthetic(47, 0, |generator, x, _| [generator.transform(direction, &x[0]), vec![]])
}

fn linear(limbs: usize, babies: usize, giants: usize, shift: u32) -> Case {
    synthetic(limbs, limbs, |generator, x, switching| generator.linear_transform(&x, switching, babies, giants, shift))
}

fn multiply(generator: &mut Generator, x: Ciphertext, switching: Switching) -> Ciphertext {
    let y = generator.ciphertext(x[0].len());
    generator.multiply(&x, &y, switching, 0, 1)
}

fn synthetic(
    limbs: usize,
    auxiliary: usize,
    operation: impl Fn(&mut Generator, Ciphertext, Switching) -> Ciphertext,
) -> Case {
    let mut generator = Generator::new(ring(16, limbs + auxiliary), 0);
    let input = generator.ciphertext(limbs);
    let output = operation(&mut generator, input, Switching { auxiliary, digit: auxiliary });
    generator.output(&output);
    generator.finish()
}

/// A bootstrap, or a ReLU's polynomial after one, on random words. The small ones are a deep network's.
fn real(small: bool, polynomial: bool) -> Case {
    let (scale_bits, depth, precision_bits, ratio_bits) = if small { (30, 8, 11, Some(4)) } else { (40, 13, 20, None) };
    let bootstrap = Some(BootstrapRequest { precision_bits, ratio_bits });
    let request = Request { log_degree: 16, scale_bits, depth, bootstrap, security: Security::default() };
    let parameters = Parameters::generate(&request).expect("a valid request");
    let level = if polynomial { parameters.top() } else { parameters.bootstrap_level().expect("one was requested") };
    let mut circuit = Circuit::default();
    let input = circuit.push(Op::Input, level);
    let op = if polynomial {
        let coefficient = |power: u32| {
            let channels = (0..32).map(|channel| 1.0 / f64::from(power + channel + 2));
            Plain::vector(channels.collect()).filter(|_| power.is_multiple_of(2) || power == 1)
        };
        Op::Polynomial { input, coefficients: (0..127).map(coefficient).collect() }
    } else {
        Op::Bootstrap {
            input,
            slots: Slots::new(1 << (15 - u32::from(small))).expect("a power of two"),
            real: small,
            bound: 1.0,
        }
    };
    let output = circuit.push(op, level);
    circuit.outputs.push(output);
    let plans = circuit.keys(&parameters).and_then(|keys| circuit.plans(&parameters, &keys)).expect("a valid circuit");
    let plan = plans.into_iter().map(|(plan, _)| plan).max_by_key(|plan| plan.steps.len()).expect("one plan");
    let (mut inputs, mut rng): (Vec<_>, _) =
        (plan.inputs.iter().map(|&words| vec![0; words]).collect(), fastrand::Rng::with_seed(0));
    for info in &plan.limbs {
        if let Home::Input { buffer, offset } = info.home {
            let q = plan.ring.modulus(info.prime).value();
            inputs[buffer as usize][offset as usize..][..plan.ring.degree() >> info.shift].fill_with(|| rng.u32(0..q));
        }
    }
    Case { plan, inputs }
}

fn in_parallel<T: Send, R: Send>(items: impl IntoIterator<Item = T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(|| work(item))).collect();
        threads.into_iter().map(|thread| thread.join().expect("no panic")).collect()
    })
}

/// Microseconds by kind of launch.
fn by_kind(rows: &[ProfileRow], seconds: fn(&ProfileRow) -> f64) -> String {
    let mut totals = BTreeMap::new();
    rows.iter().for_each(|row| *totals.entry(row.kind).or_insert(0.0) += seconds(row));
    KINDS.map(|kind| format!("{:8.1}", totals.get(kind).unwrap_or(&0.0) * 1e6)).concat()
}

fn list(cuda: &Cuda, plan: &Plan, rows: &[ProfileRow]) {
    let schedule = Schedule::new(plan, Passes::default(), cuda.limits());
    for (launch, row) in schedule.launches.iter().zip(rows) {
        let Cost { transforms, conversion_products, products, bytes, seconds, .. } = Cost::of_launch(&schedule, launch);
        let (wave, tasks, limbs) = (launch.wave, launch.tasks.len(), bytes >> 18);
        println!(
            "#{wave:4} {:14} {:18}{tasks:5} tasks{transforms:5} transforms{conversion_products:6} conversion\
            {products:6} products{limbs:6} limbs{:8.1} floor{:8.1} model{:8.1}",
            row.phase,
            row.kind,
            row.floor_seconds * 1e6,
            seconds * 1e6,
            row.seconds * 1e6,
        );
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut tunings: Vec<Tuning> = Vec::new();
    for argument in env::args().skip(1) {
        let tuning: Tuning = argument.trim_end_matches('+').parse()?;
        tunings.push(tuning);
        tunings.extend(tuning.neighbours().filter(|_| argument.ends_with('+')));
    }
    let (cuda, wanted) = (Cuda::new(0, Options::default())?, env::var("PLANS").ok());
    let plans = PLANS.into_iter().filter(|(name, _)| wanted.as_ref().is_none_or(|names| names.contains(name)));
    let prepared = in_parallel(plans, |(name, make)| {
        let workload = Workload::new(&cuda, &make()).expect("room on the GPU");
        let executables =
            in_parallel(&tunings, |&tuning| cuda.with(Passes::default(), tuning).prepare(workload.plan.clone()));
        (name, workload, executables)
    });
    println!("total | {}", KINDS.join(", "));
    for (name, workload, executables) in prepared {
        let runs = (3e-3 / Cost::of(&workload.plan, Passes::default()).seconds).clamp(2.0, 50.0) as u32;
        let mut expected = None;
        for (tuning, executable) in tunings.iter().zip(executables) {
            let executable = executable?;
            let words = cuda.download(&workload.run(&*executable)?[0])?;
            let seconds = workload.seconds(&cuda, &*executable, runs)?;
            let profile = || {
                cuda.start_profile();
                workload.run(&*executable).and_then(|_| cuda.finish_profile_by_launch())
            };
            let rows = profile().and_then(|_| profile())?;
            if expected.is_none() {
                println!("{name}, {} launches\n   floor |{}", rows.len(), by_kind(&rows, |row| row.floor_seconds));
                env::var_os("LAUNCHES").inspect(|_| list(&cuda, &workload.plan, &rows));
            }
            let verdict = if *expected.get_or_insert_with(|| words.clone()) == words { "" } else { " DIFFERS" };
            println!("{:8.1} |{} | {tuning}{verdict}", seconds * 1e6, by_kind(&rows, |row| row.seconds));
        }
    }
    Ok(())
}
