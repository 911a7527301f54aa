//! Tensors of any shape and size give NumPy's results. Padding never shows.

use comte::{Array, Options, Tensor, Trace};

use super::{agree, distance, encrypted, model, quick, random};

/// Checks a function of a vector within `bound` of zero against values worked out by hand, at secure parameters.
#[track_caller]
fn gives(input: &[f64], bound: f64, function: impl FnOnce(Tensor) -> Tensor, expected: &[f64], tolerance: f64) {
    let program =
        model(&[input.len()], -bound, bound, function).compile(&Options::new().target_error(tolerance)).unwrap();
    let result = encrypted(&program, &[input.to_vec().into()]).unwrap().remove(0);
    let error = distance(&result.reshape(&[expected.len()]).unwrap(), &expected.to_vec().into());
    assert!(error <= tolerance, "{result:?} is not {expected:?}\n{program}");
}

#[test]
fn a_length_that_is_no_power_of_two_rolls_and_sums() {
    let five = [1.0, 2.0, 3.0, 4.0, 5.0];
    gives(&five, 5.0, |x| x.roll(0, 1), &[5.0, 1.0, 2.0, 3.0, 4.0], 1e-4);
    gives(&five, 5.0, |x| x.sum(&[0]), &[15.0], 1e-4);
    gives(&five, 5.0, |x| x.mean(&[0]), &[3.0], 1e-4);
}

#[test]
fn any_amount_rolls_cyclically() {
    let eight: Vec<f64> = (1..=8).map(f64::from).collect();
    for shift in [-3i64, 0, 1, 8, 9, -9] {
        let mut rolled = eight.clone();
        rolled.rotate_right(shift.rem_euclid(8) as usize);
        gives(&eight, 8.0, |x| x.roll(0, shift), &rolled, 1e-3);
    }
}

#[test]
fn padding_stays_out_of_a_sum() {
    gives(&[1.0, 2.0, 3.0], 5.0, |x| (x + 1.0).sum(&[0]), &[9.0], 1e-4);
    gives(&[0.0; 11], 1.0, |x| x.exp().sum(&[0]), &[11.0], 1e-3);
    gives(&[0.5; 11], 1.0, |x| x.greater(0.0).sum(&[0]), &[11.0], 1e-2);
}

#[test]
fn times_zero_is_zero() {
    gives(&[1.0, 2.0, 3.0], 5.0, |x| x * 0.0 + 1.0, &[1.0; 3], 1e-6);
    gives(&[1.0, 2.0, 3.0], 5.0, |x| (&x - &x).relu() * x, &[0.0; 3], 1e-3);
    gives(&[1.0], 5.0, |x| x.trace().constant([2.0, -7.0]), &[2.0, -7.0], 1e-4);
}

#[test]
fn large_values_and_constants_come_out_right() {
    gives(&[1.0], 1.0, |x| x * 4000.0 * 4000.0, &[1.6e7], 1.0);
    gives(&[100.0], 100.0, |x| x.pow(4.0), &[1e8], 100.0);
    gives(&[0.5], 1.0, |x| x + 1e9, &[1_000_000_000.5], 1e-3);
    gives(&[0.5], 1.0, |x| x * 1e9, &[5e8], 100.0);
    gives(&[1e-305], 1.0, |x| x, &[0.0], 1e-4);
}

#[test]
fn operands_at_different_levels_meet() {
    gives(&[2.0, 12.0], 12.0, |v| v.slice(0, 0..1).pow(3.0) + v.slice(0, 1..2), &[20.0], 1e-3);
}

#[test]
fn large_values_survive_a_bootstrap() {
    let model = model(&[3], 0.0, 2000.0, |x| (0..5).fold(x.clone(), |y, _| y * &x / 2000.0));
    let program = agree(&model, &quick().max_depth(3).target_error(0.5), &[[1000.0, 1500.0, 2000.0].into()]);
    assert!(program.report().bootstraps() > 0);
}

#[test]
fn a_vector_may_fill_many_ciphertexts() {
    let trace = Trace::new();
    let x = trace.input("x", &[100_000], -1.0..=1.0);
    let model = trace.finish(&[("rolled", &(x.roll(0, 7) * &x)), ("dot", &x.matmul(&x))]).unwrap();
    let program =
        agree(&model, &Options::new().ring(13), &[random(&mut fastrand::Rng::with_seed(1), &[100_000], -1.0, 1.0)]);
    assert_eq!(program.operations()[0].ciphertexts(), 25);
}

#[test]
fn matrices_may_be_larger_than_a_ciphertext() {
    let mut rng = fastrand::Rng::with_seed(2);
    for shape in [[784, 3314], [192, 784]] {
        let model = model(&shape[..1], -1.0, 1.0, |x| x.matmul(random(&mut rng, &shape, -1.0, 1.0)));
        agree(&model, &Options::new().ring(13), &[random(&mut rng, &shape[..1], -1.0, 1.0)]);
    }
}

#[test]
fn two_encrypted_matrices_multiply() {
    let (trace, mut rng) = (Trace::new(), fastrand::Rng::with_seed(3));
    let (a, b) = (trace.input("a", &[2, 5, 12], -1.0..=1.0), trace.input("b", &[12, 7], 0.0..=3.0));
    let _unused = trace.input("c", &[], 0.0..=1.0);
    let model = trace.finish(&[("product", &a.matmul(&b)), ("b", &b.transpose(&[1, 0]))]).unwrap();
    agree(
        &model,
        &quick(),
        &[random(&mut rng, &[2, 5, 12], -1.0, 1.0), random(&mut rng, &[12, 7], 0.0, 3.0), 0.5.into()],
    );
}

#[test]
fn a_shallow_job_gets_a_small_ring_and_few_keys() {
    let report = model(&[100], -1.0, 1.0, |x| &x * &x + 1.0).compile(&Options::new()).unwrap().report().clone();
    assert!(report.log_degree() <= 13 && report.security_bits() == 128 && report.keys() == 1, "{report}");
}

/// A table of 569 rows with centred columns, and the model of its means, variances and logistic scores.
fn table(rng: &mut fastrand::Rng) -> (Array, comte::Model) {
    let trace = Trace::new();
    let x = trace.input("x", &[569, 30], -15.0..=15.0);
    let scores = (x.matmul(random(rng, &[30], -1.2, 1.2)) + 0.2).sigmoid();
    let outputs = [("scores", &scores), ("means", &x.mean(&[0])), ("variances", &x.variance(&[0]))];
    let centred = model(&[569, 30], -2.0, 2.0, |x| &x - x.mean(&[0])).evaluate(&[random(rng, &[569, 30], -2.0, 2.0)]);
    (centred.unwrap().remove(0), trace.finish(&outputs).unwrap())
}

#[test]
fn statistics_and_scores_of_a_table_need_small_keys() {
    let (table, model) = table(&mut fastrand::Rng::with_seed(4));
    let report = agree(&model, &Options::new().target_error(1e-3), &[table]).report().clone();
    assert!(report.key_bytes() < 60_000_000 && report.bootstraps() == 0, "{report}");
}

#[test]
fn sums_that_cancel_on_the_samples_need_not_cancel_on_other_data() {
    let mut rng = fastrand::Rng::with_seed(5);
    let (sample, model) = table(&mut rng);
    let options = Options::new().target_error(1e-3).samples(vec![vec![sample]]);
    let report = agree(&model, &options, &[random(&mut rng, &[569, 30], -2.0, 2.0)]).report().clone();
    assert!(report.key_bytes() < 60_000_000, "{report}");
}
