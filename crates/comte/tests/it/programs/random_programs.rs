//! On random programs, the encrypted and the simulated results stay within the expected error of the exact ones.

use comte::{ErrorKind, Options, Tensor, Trace};
use fastrand::Rng;

use super::{distance, encrypted, random};

/// Seeds that have found a fault: 170 has an output that no input affects, and 701 a function whose error
/// matters only to the next one's range.
const ONCE_FAILED: [u64; 2] = [170, 701];

/// One random operation on `x`, and perhaps on another tensor of the pool.
fn grow(rng: &mut Rng, x: &Tensor, pool: &[Tensor]) -> Tensor {
    let shape = x.shape().unwrap();
    let (axis, last) = (rng.usize(..shape.len()), shape[shape.len() - 1]);
    let fitting: Vec<&Tensor> =
        pool.iter().filter(|other| (x + *other).shape().is_ok_and(|s| s.iter().product::<usize>() < 2000)).collect();
    let other = rng.choice(fitting).unwrap_or(x);
    match rng.u8(..20) {
        0 => x + other,
        1 => x - other * 0.7,
        2 | 3 => x * other,
        4 => x * random(rng, &[last], -2.0, 2.0) + rng.f64(),
        5 => x.sum(&[axis]).insert_axis(axis),
        6 => x - x.mean(&[axis]).insert_axis(axis),
        7 => x.variance(&[axis]).insert_axis(0),
        8 => x.roll(axis, rng.i64(-9..9)),
        9 => x.slice(axis, rng.usize(..shape[axis])..shape[axis]),
        10 => x.transpose(&(0..shape.len()).rev().collect::<Vec<_>>()),
        11 => x.concatenate(axis, [x * 2.0]),
        12 => x.reshape(&[shape.iter().product()]),
        13 => {
            let columns = rng.usize(1..10);
            x.matmul(random(rng, &[last, columns], -1.0, 1.0))
        }
        14 => x.take(axis, &(0..5).map(|_| rng.usize(..shape[axis])).collect::<Vec<_>>()),
        15 => x.tanh(),
        16 => x.maximum(other),
        17 => x.relu(),
        18 => (x * x + 1.0).inverse_sqrt(),
        _ => x.pad(&shape.iter().map(|_| (rng.usize(..2), rng.usize(..2))).collect::<Vec<_>>(), 0.5),
    }
}

/// The bits by which the expected error exceeds the real one, unless the compiler refuses the program.
fn slack(seed: u64) -> Option<f64> {
    let (trace, mut rng) = (Trace::new(), Rng::with_seed(seed));
    let shape: Vec<usize> = (0..rng.usize(1..4)).map(|_| rng.choice([1, 2, 3, 4, 5, 8, 11]).unwrap()).collect();
    let ports = [(&shape[..], -2.0, 2.0), (&shape[shape.len() - 1..], 0.5, 3.0)];
    let mut pool: Vec<Tensor> =
        ports.iter().zip(["a", "b"]).map(|(&(shape, low, high), name)| trace.input(name, shape, low..=high)).collect();
    pool.reverse();
    for step in 0..rng.usize(2..9) {
        trace.label(&format!("step {step}"));
        pool.push(grow(&mut rng, &pool[pool.len() - 1], &pool));
    }
    let model = trace.finish(&[("last", &pool[pool.len() - 1]), ("other", &pool[rng.usize(..pool.len())])]).unwrap();
    let mut options = Options::new().insecure_ring(rng.u32(7..10));
    options = if rng.bool() { options.max_depth(10) } else { options };
    let calibrate = rng.bool();
    let mut sample = || ports.iter().map(|&(shape, low, high)| random(&mut rng, shape, low, high)).collect::<Vec<_>>();
    options = if calibrate { options.samples((0..256).map(|_| sample()).collect()) } else { options };

    let program = match model.compile(&options) {
        Err(error) if error.kind() == ErrorKind::Parameters => return None,
        program => program.unwrap_or_else(|error| panic!("seed {seed}: {error}")),
    };
    let inputs = sample();
    let (exact, expected) = (model.evaluate(&inputs).unwrap(), program.report().expected_errors());
    let errors = [program.simulate(&inputs), encrypted(&program, &inputs)].map(|results| {
        let results = results.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        let errors: Vec<f64> = results.iter().zip(&exact).map(|(result, exact)| distance(result, exact)).collect();
        assert!(
            errors.iter().zip(expected).all(|(error, most)| error <= most),
            "seed {seed}: {errors:?} for {expected:?}\n{program}"
        );
        errors[0]
    });
    Some((expected[0] / errors[1]).log2())
}

#[test]
fn the_expected_error_bounds_the_real_one_closely() {
    let count = std::env::var("COMTE_RANDOM_PROGRAMS").map_or(60, |count| count.parse().unwrap());
    let mut slacks: Vec<f64> = (0..count).chain(ONCE_FAILED).filter_map(slack).collect();
    slacks.sort_by(f64::total_cmp);
    println!("{} of {count} compiled; quartiles {:.1?}", slacks.len(), [1, 2, 3].map(|q| slacks[slacks.len() * q / 4]));
    assert!(slacks.len() as u64 >= count * 9 / 10 && slacks[slacks.len() * 3 / 4] < 6.0);
}
