use comte_ckks::circuit::{Circuit, Matrix, Op, Plain, Split};
use comte_ckks::client::SecretKey;
use comte_ckks::{Complex, Level, Slots};
use comte_math::chebyshev;
use comte_plan::{Cost, Passes};

use crate::{assert_bits, parameters, random, real, run};

const SCALES: [u32; 4] = [30, 35, 40, 45];

#[test]
fn both_kinds_of_encryption_round_trip_at_every_slot_count() {
    let parameters = parameters(8, 40, 2, None);
    let secret = SecretKey::insecure_from_seed(parameters.clone(), 1);
    let public = secret.public_key().unwrap();
    for slots in (0..8).map(Slots::from_log) {
        let values = random(slots.count(), 1);
        for level in (0..=2).map(Level) {
            assert_bits(&secret.decrypt(&secret.encrypt(&values, level).unwrap(), slots).unwrap(), &values, 32.0);
            assert_bits(&secret.decrypt(&public.encrypt(&values, level).unwrap(), slots).unwrap(), &values, 31.0);
        }
    }
}

#[test]
fn values_decode_at_each_level_of_a_1700_bit_chain() {
    let secret = SecretKey::insecure_from_seed(parameters(6, 40, 42, None), 1);
    for level in (0..=42).map(Level) {
        let values = [0.0, 1.1, 2.2, 3.3].map(Complex::from);
        assert_bits(
            &secret.decrypt(&secret.encrypt(&values, level).unwrap(), Slots::from_log(2)).unwrap(),
            &values,
            34.0,
        );
    }
    let huge = [Complex::from(-3e150)];
    let decrypted = secret.decrypt(&secret.encrypt(&huge, Level(42)).unwrap(), Slots::ONE).unwrap();
    assert!((decrypted[0] / huge[0] - 1.0).norm() < 1e-14);
}

#[test]
fn products_with_operands_from_any_higher_level_keep_their_precision_down_the_whole_chain() {
    for scale in SCALES {
        let parameters = parameters(8, scale, 10, None);
        let (x, w) = (random(128, 1), random(16, 2));
        let y: Vec<Complex> = random(128, 3).iter().map(|value| Complex::cis(3.0 * value.re)).collect();
        let mut circuit = Circuit::default();
        let (first, factor) = (circuit.push(Op::Input, Level(10)), circuit.push(Op::Input, Level(10)));
        let (mut wire, mut expected) = (first, x.clone());
        for level in (1..=10).rev().map(Level) {
            let scaled = vec![(Plain::vector(w.clone()).unwrap(), first)];
            wire = circuit.push(
                Op::Multiply { products: vec![(-1, wire, factor)], scaled, offset: Some(Plain::Constant(0.25)) },
                level,
            );
            expected = (0..128).map(|j| -expected[j] * y[j] + w[j % 16] * x[j] + 0.25).collect();
        }
        circuit.outputs.push(wire);
        assert_bits(&run(&parameters, &circuit, &[&x, &y])[0], &expected, f64::from(scale) - 14.0);
    }
}

#[test]
fn rotations_and_conjugation_work_at_every_level() {
    for scale in SCALES {
        let parameters = parameters(8, scale, 6, None);
        let x = random(128, 1);
        let mut circuit = Circuit::default();
        let input = circuit.push(Op::Input, Level(6));
        for level in (0..=6).map(Level) {
            let sum = circuit.push(Op::Rotate { input, steps: vec![0, 3, -70] }, level);
            let output = circuit.push(Op::Conjugate { input: sum }, level);
            circuit.outputs.push(output);
        }
        let expected: Vec<Complex> = (0..128).map(|j| (x[j] + x[(j + 3) % 128] + x[(j + 58) % 128]).conj()).collect();
        run(&parameters, &circuit, &[&x])
            .iter()
            .for_each(|output| assert_bits(output, &expected, f64::from(scale) - 11.0));
    }
}

#[test]
fn a_sum_of_slots_divides_its_first_half_only_once() {
    let (parameters, level) = (parameters(8, 40, 3, None), Level(3));
    let sum_of = |rounds: u32| {
        let mut circuit = Circuit::default();
        let input = circuit.push(Op::Input, level);
        let output = (0..rounds)
            .fold(input, |input, round| circuit.push(Op::Rotate { input, steps: vec![0, 1 << round] }, level));
        circuit.outputs.push(output);
        circuit
    };
    let transforms = |circuit: Circuit| {
        let plans = circuit.plans(&parameters, &circuit.keys(&parameters).unwrap()).unwrap();
        Cost::of(&plans[0].0, Passes::default()).transforms
    };
    assert!(4 * transforms(sum_of(7)) < 3 * 7 * transforms(sum_of(1)));
    let x = random(128, 1);
    assert_bits(&run(&parameters, &sum_of(7), &[&x])[0], &[x.iter().sum()], 28.0);
}

#[test]
fn matrix_products_work_at_the_lowest_level_and_with_any_split() {
    let parameters = parameters(8, 40, 4, None);
    let (x, y) = (random(128, 1), random(32, 2));
    let rotations = [-33, -32, -1, 0, 1, 2, 31, 64, 65];
    let diagonal = |rotation: i64| random(if rotation == 1 { 1 } else { 64 }, rotation as u64);
    let chosen = Split::choose(&parameters, Level(1), &rotations);
    for split in [
        chosen,
        Split::BABIES_ONLY,
        Split { modulus: 1, offset: 0 },
        Split { modulus: 2, offset: 0 },
        Split { modulus: 32, offset: 16 },
    ] {
        for level in [Level(1), Level(2), Level(4)] {
            let matrix =
                Matrix { diagonals: rotations.map(|k| (k, Plain::vector(diagonal(k)).unwrap())).into(), split };
            let skip = Matrix { diagonals: vec![(0, Plain::Constant(0.5))], split };
            let mut circuit = Circuit::default();
            let inputs = [level, Level(4)].map(|level| circuit.push(Op::Input, level));
            let output = circuit.push(
                Op::Linear { terms: vec![(inputs[0], matrix), (inputs[1], skip)], offset: Plain::vector(y.clone()) },
                level,
            );
            circuit.outputs.push(output);
            let row = |j: usize| {
                let term = |&k: &i64| diagonal(k)[j % diagonal(k).len()] * x[(j as i64 + k).rem_euclid(128) as usize];
                rotations.iter().map(term).sum::<Complex>() + 1.5 * y[j % 32]
            };
            assert_bits(&run(&parameters, &circuit, &[&x, &y])[0], &(0..128).map(row).collect::<Vec<_>>(), 29.0);
        }
    }
}

#[test]
fn polynomials_of_every_shape_take_the_optimal_depth() {
    let x = real(&random(64, 1));
    for (scale, degree, even) in [
        (40, 0, false),
        (40, 1, false),
        (35, 2, false),
        (40, 7, false),
        (45, 8, false),
        (40, 31, false),
        (30, 127, false),
        (30, 126, true),
        (35, 100, true),
    ] {
        let depth = chebyshev::depth(degree);
        let parameters = parameters(7, scale, depth, None);
        // Each of four channels has its own coefficients.
        let coefficient = |k: usize, channel: usize| {
            if even && k > 1 && k % 2 == 1 { 0.0 } else { random(4, k as u64)[channel].re / (1 + k * k) as f64 }
        };
        let plain = |k| {
            Plain::vector((0..4).map(|channel| coefficient(k, channel)).collect()).filter(|_| coefficient(k, 0) != 0.0)
        };
        let mut circuit = Circuit::default();
        let input = circuit.push(Op::Input, Level(depth));
        let output =
            circuit.push(Op::Polynomial { input, coefficients: (0..=degree).map(plain).collect() }, Level(depth));
        circuit.outputs.push(output);
        let value = |j: usize| {
            chebyshev::evaluate(&(0..=degree).map(|k| coefficient(k, j % 4)).collect::<Vec<_>>(), x[j].re).into()
        };
        assert_bits(
            &run(&parameters, &circuit, &[&x])[0],
            &(0..64).map(value).collect::<Vec<_>>(),
            f64::from(scale) - 12.0,
        );
    }
}
