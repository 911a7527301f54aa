//! Times kernel variants side by side on synthetic plans, for work on the kernels.
//!
//! Each argument is a tuning, such as `tensor-cores=0,pair-blocks=2`. With `+` after it, every tuning that differs
//! from it in one setting runs too. Each cell is a run's microseconds, and then those of each kind of launch.
//! If `PLANS` is set, only the plans whose names it contains run.

use std::error::Error;
use std::thread;

use comte_cuda::{Cuda, Options, Tuning, Workload};
use comte_plan::testing::{Case, Ciphertext, Generator, Switching, ring};
use comte_plan::{Backend, Direction, Passes};

type Operation = fn(&mut Generator, Ciphertext, Switching) -> Ciphertext;

const MULTIPLY: Operation = |generator, input, switching| {
    let other = generator.ciphertext(input[0].len());
    generator.multiply(&input, &other, switching, 0, 1)
};

/// A name, the limbs, the auxiliary limbs, and what is done.
const PLANS: [(&str, usize, usize, Operation); 10] = [
    ("ntt/47", 47, 0, |generator, input, _| [generator.transform(Direction::Forward, &input[0]), vec![]]),
    ("intt/47", 47, 0, |generator, input, _| [generator.transform(Direction::Inverse, &input[0]), vec![]]),
    ("multiply/23", 23, 12, MULTIPLY),
    ("multiply/47", 47, 12, MULTIPLY),
    ("rotate/47", 47, 12, |generator, input, switching| generator.rotate(&input, switching)),
    ("6 squares/12", 12, 6, |generator, input, switching| {
        (0..6).fold(input, |value, _| generator.multiply(&value, &value, switching, 1, 1))
    }),
    ("2x3 squares/36", 36, 18, |generator, input, switching| {
        let [first, second] = [generator.ciphertext(36), input]
            .map(|input| (0..3).fold(input, |value, _| generator.multiply(&value, &value, switching, 1, 2)));
        generator.output(&first);
        second
    }),
    ("8x4 periodic/36", 36, 12, |generator, input, switching| generator.linear_transform(&input, switching, 8, 4, 5)),
    ("32x1 whole/36", 36, 36, |generator, input, switching| generator.linear_transform(&input, switching, 32, 1, 0)),
    ("18x16 whole/5", 5, 5, |generator, input, switching| generator.linear_transform(&input, switching, 18, 16, 0)),
];

fn case(limbs: usize, auxiliary: usize, operation: Operation) -> Case {
    let mut generator = Generator::new(ring(16, limbs + auxiliary), 0);
    let input = generator.ciphertext(limbs);
    let output = operation(&mut generator, input, Switching { auxiliary, digit: auxiliary });
    generator.output(&output);
    generator.finish()
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut tunings: Vec<Tuning> = Vec::new();
    for argument in std::env::args().skip(1) {
        let tuning: Tuning = argument.trim_end_matches('+').parse()?;
        tunings.push(tuning);
        tunings.extend(tuning.neighbours().filter(|_| argument.ends_with('+')));
    }
    let cuda = Cuda::new(0, Options::default())?;
    let prepare = |(_, limbs, auxiliary, operation)| {
        let workload = Workload::new(&cuda, &case(limbs, auxiliary, operation)).expect("room on the GPU");
        let prepare = |&tuning| cuda.with(Passes::default(), tuning).prepare(workload.plan.clone());
        let executables = thread::scope(|scope| {
            let threads: Vec<_> = tunings.iter().map(|tuning| scope.spawn(move || prepare(tuning))).collect();
            threads.into_iter().map(|thread| thread.join().expect("no panic")).collect::<Result<Vec<_>, _>>()
        });
        (workload, executables)
    };
    let wanted = std::env::var("PLANS").ok();
    let plans = PLANS.into_iter().filter(|plan| wanted.as_ref().is_none_or(|names| names.contains(plan.0)));
    let prepared: Vec<_> = thread::scope(|scope| {
        let threads: Vec<_> = plans.map(|plan| (plan.0, scope.spawn(move || prepare(plan)))).collect();
        threads.into_iter().map(|(name, thread)| (name, thread.join())).collect()
    });
    for (name, prepared) in prepared {
        let (workload, executables) = prepared.expect("no panic");
        let mut expected = None;
        for (tuning, executable) in tunings.iter().zip(executables?) {
            let words = cuda.download(&workload.run(&*executable)?[0])?;
            let seconds =
                workload.seconds(&cuda, &*executable, if workload.plan.steps.len() > 1000 { 10 } else { 50 })?;
            cuda.start_profile();
            (0..10).try_for_each(|_| workload.run(&*executable).map(drop))?;
            let rows = cuda.finish_profile()?;
            if expected.is_none() {
                let floors = rows.iter().map(|row| format!("{} {:.0}", row.kind, row.floor_seconds * 1e5));
                println!("{name}; floors: {}", floors.collect::<Vec<_>>().join(", "));
            }
            let verdict = if *expected.get_or_insert_with(|| words.clone()) == words { "" } else { " DIFFERS" };
            let times: String = rows.iter().map(|row| format!("{:7.1}", row.seconds * 1e5)).collect();
            println!("{:7.1} |{times} | {tuning}{verdict}", seconds * 1e6);
        }
    }
    Ok(())
}
