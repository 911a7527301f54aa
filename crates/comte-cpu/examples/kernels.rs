//! Times the CPU back end on plans shaped like CKKS operations at N = 2^16, with every SIMD instruction set at hand.
//!
//!     cargo run --release -p comte-cpu --example kernels -- [THREADS [NAME]]

use std::error::Error;
use std::time::{Duration, Instant};

use comte_cpu::{Cpu, InstructionSet};
use comte_plan::testing::{self, Case, Ciphertext, Generator, Switching};
use comte_plan::{Backend, Direction};

const SWITCHING: Switching = Switching { auxiliary: 12, digit: 12 };

type Operation = fn(&mut Generator, &Ciphertext) -> Ciphertext;

const OPERATIONS: [(&str, usize, Operation); 9] = [
    ("ntt/23", 23, |generator, [a, _]| [generator.transform(Direction::Forward, a), vec![]]),
    ("intt/23", 23, |generator, [a, _]| [generator.transform(Direction::Inverse, a), vec![]]),
    ("rescale/23", 23, |generator, value| generator.rescale(value, 2)),
    ("rotate/23", 23, |generator, value| generator.rotate(value, SWITCHING)),
    ("rotate/47", 47, |generator, value| generator.rotate(value, SWITCHING)),
    ("multiply/23", 23, multiply),
    ("multiply/47", 47, multiply),
    ("linear/47", 47, |generator, value| generator.linear_transform(value, SWITCHING, 8, 2, 4)),
    ("linear/8", 8, |generator, value| {
        generator.linear_transform(value, Switching { auxiliary: 8, digit: 8 }, 48, 12, 6)
    }),
];

fn multiply(generator: &mut Generator, value: &Ciphertext) -> Ciphertext {
    let other = generator.ciphertext(value[0].len());
    generator.multiply(value, &other, SWITCHING, 0, 2)
}

/// The least time of at least five runs, which is the figure that other work on the machine disturbs least.
fn least_time(case: &Case, cpu: &Cpu) -> Result<Duration, Box<dyn Error>> {
    let (inputs, executable) = (case.upload(cpu)?, cpu.prepare(case.plan.clone())?);
    let (inputs, mut times): (Vec<_>, Vec<Duration>) = (inputs.iter().collect(), Vec::new());
    while times.len() < 5 || times.iter().sum::<Duration>() < Duration::from_millis(300) {
        let start = Instant::now();
        executable.run(&inputs)?;
        times.push(start.elapsed());
    }
    Ok(times.into_iter().min().unwrap_or_default())
}

fn main() -> Result<(), Box<dyn Error>> {
    let threads = std::env::args().nth(1).map(|threads| threads.parse()).transpose()?;
    let (filter, ring) = (std::env::args().nth(2).unwrap_or_default(), testing::ring(16, 59));
    for (name, limbs, operation) in OPERATIONS.into_iter().filter(|(name, ..)| name.starts_with(&filter)) {
        let mut generator = Generator::new(ring.clone(), 0);
        let input = generator.ciphertext(limbs);
        let output = operation(&mut generator, &input);
        generator.output(&output);
        let case = generator.finish();
        for instructions in InstructionSet::available().filter(|&set| set != InstructionSet::SCALAR) {
            let cpu = Cpu::with_instructions(threads, instructions)?;
            println!("{name:12} {:8.2} ms  {}", least_time(&case, &cpu)?.as_secs_f64() * 1e3, cpu.name());
        }
    }
    Ok(())
}
