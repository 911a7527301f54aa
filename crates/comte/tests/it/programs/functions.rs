//! Each non-linear function meets the target over the whole of its range.

use comte::{Array, Tensor, Trace};

use super::{agree, distance, encrypted, model, quick, ramp, random};

#[track_caller]
fn meets(low: f64, high: f64, target: f64, function: impl FnOnce(Tensor) -> Tensor, exact: impl Fn(f64) -> f64) {
    let program = model(&[500], low, high, function).compile(&quick().target_error(target)).unwrap();
    let x = ramp(500, low, high);
    let expected: Array = x.data().iter().map(|&x| exact(x)).collect::<Vec<_>>().into();
    let error = distance(&encrypted(&program, &[x]).unwrap()[0], &expected);
    assert!(
        error <= program.report().expected_error() && program.report().expected_error() <= target,
        "{error:e}\n{program}"
    );
}

#[test]
fn smooth_functions() {
    meets(-40.0, 25.0, 1e-4, |x| x.sigmoid(), |x| 1.0 / (1.0 + (-x).exp()));
    meets(-4.0, 4.0, 1e-6, |x| x.tanh(), f64::tanh);
    meets(-9.0, 9.0, 1e-4, |x| x.silu(), |x| x / (1.0 + (-x).exp()));
    meets(-6.0, 6.0, 1e-4, |x| x.gelu() - &x * (&x / 2f64.sqrt()).erf() / 2.0, |x| x / 2.0);
    meets(-3.0, 5.0, 1e-3, |x| x.exp(), f64::exp);
    meets(-20.0, 20.0, 1e-5, |x| x.map("sine", f64::sin), f64::sin);
}

#[test]
fn functions_with_a_singularity_at_zero() {
    for (low, high) in [(2.0, 10.0), (-10.0, -2.0), (3.0, 5.0), (0.01, 10.0)] {
        meets(low, high, 1e-4 / f64::min(low * low, 1.0), |x| 1.0 / x, f64::recip);
    }
    meets(0.1, 50.0, 1e-4, |x| x.log(), f64::ln);
    meets(0.0, 4.0, 1e-2, |x| x.sqrt(), f64::sqrt);
    meets(0.5, 100.0, 1e-4, |x| x.inverse_sqrt(), |x| x.powf(-0.5));
}

#[test]
fn functions_with_kinks() {
    meets(-3.0, 8.0, 0.05, |x| x.relu(), |x| x.max(0.0));
    meets(-3.0, 8.0, 1e-4, |x| x.relu(), |x| x.max(0.0));
    meets(-1.0, 1.0, 1e-3, |x| x.abs(), f64::abs);
    meets(-2.0, 2.0, 1e-3, |x| x.leaky_relu(0.1), |x| x.max(0.1 * x));
    meets(-5.0, 9.0, 1e-3, |x| x.clip(0.0, 6.0), |x| x.clamp(0.0, 6.0));
    meets(-5.0, 4.0, 1e-3, |x| x.clip(0.0, 6.0), |x| x.clamp(0.0, 6.0));
    meets(1.0, 4.0, 1e-5, |x| x.relu(), |x| x);
    meets(-2.0, 2.0, 1e-3, |x| x.minimum(&x * &x), |x| x.min(x * x));
}

#[test]
fn comparisons_decide_differences_above_their_resolution() {
    let trace = Trace::new();
    let (a, b) = (trace.input("a", &[4], -10.0..=10.0), trace.input("b", &[4], -10.0..=10.0));
    let model = trace.finish(&[("sign", &a.sign()), ("chosen", &a.less(&b).select(&a * 2.0, -1.0))]).unwrap();
    let inputs = [[-10.0, 0.002, 3.0, 3.002].into(), [10.0, -4.0, 3.002, 3.0].into()];
    agree(&model, &quick().resolution(1e-3).target_error(1e-2), &inputs);
}

#[test]
fn softmax_and_maxima_work_along_any_axis() {
    let x = [random(&mut fastrand::Rng::with_seed(1), &[5, 3], -12.0, 12.0)];
    agree(&model(&[5, 3], -12.0, 12.0, |x| x.softmax(0)), &quick().target_error(1e-3), &x);
    agree(&model(&[5, 3], -12.0, 12.0, |x| x.max(&[1]) - x.min(&[0, 1])), &quick().target_error(0.05), &x);
}

#[test]
fn a_layer_norm_compiles_from_samples() {
    let mut rng = fastrand::Rng::with_seed(2);
    let norm = |x: Tensor| (&x - x.mean(&[1]).insert_axis(1)) * (x.variance(&[1]) + 1e-5).inverse_sqrt().insert_axis(1);
    let mut sample = || vec![random(&mut rng, &[6, 16], -3.0, 3.0)];
    agree(&model(&[6, 16], -3.0, 3.0, norm), &quick().samples((0..64).map(|_| sample()).collect()), &sample());
}

#[test]
fn encrypted_values_come_back_sorted() {
    let program = model(&[27], -0.5, 0.5, |x| x.sort(0)).compile(&quick().target_error(1e-3).max_depth(18)).unwrap();
    let x = random(&mut fastrand::Rng::with_seed(2), &[27], -0.5, 0.5);
    let mut sorted = x.data().to_vec();
    sorted.sort_by(f64::total_cmp);
    assert!(distance(&sorted.into(), &encrypted(&program, &[x]).unwrap()[0]) < 1e-3);
    assert!((1..=15).contains(&program.report().bootstraps()), "{program}");
}
