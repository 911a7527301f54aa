//! The eager CKKS layer, on small insecure rings.

use comte::ckks::{Ciphertext, Complex, Evaluator, KeyRequest, Matrix, Parameters, Polynomial, SecretKey};
use comte::{Device, ErrorKind, Result};

struct Fixture {
    secret: SecretKey,
    server: Evaluator,
}

impl Fixture {
    fn new(depth: usize, request: KeyRequest) -> Self {
        Self::with(Parameters::builder().insecure_ring(8).depth(depth).build().unwrap(), request, 1)
    }

    fn bootstrapping() -> Self {
        let parameters = Parameters::builder().insecure_ring(9).depth(2).bootstrap(20).build().unwrap();
        Self::with(parameters, KeyRequest::new().bootstrap(256), 1)
    }

    fn with(parameters: Parameters, request: KeyRequest, seed: u64) -> Self {
        let secret = SecretKey::insecure_from_seed(&parameters, seed);
        let server = Evaluator::new(&secret.evaluation_keys(&request).unwrap(), &Device::cpu().unwrap()).unwrap();
        Self { secret, server }
    }

    fn encrypt(&self, values: &[f64], bound: f64) -> Ciphertext {
        self.secret.encrypt(values, -bound..=bound).unwrap()
    }

    #[track_caller]
    fn assert_close(&self, result: Result<Ciphertext>, expected: &[f64], tolerance: f64) {
        let values = self.secret.decrypt(&result.unwrap()).unwrap();
        assert_eq!(values.len(), expected.len());
        let worst = values.iter().zip(expected).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
        assert!(worst <= tolerance, "off by {worst:e}");
    }
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, kind: ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(words) && !error.to_string().contains('\n'), "{error}");
}

#[test]
fn operands_at_different_levels_need_no_manual_rescale() {
    let f = Fixture::new(3, KeyRequest::new());
    let (x, y) = (f.encrypt(&[2.0], 4.0), f.encrypt(&[12.0], 16.0));
    let cube = f.server.multiply(&f.server.multiply(&x, &x).unwrap(), &x).unwrap();
    f.assert_close(f.server.add(&cube, &y), &[20.0], 1e-8);
    f.assert_close(f.server.subtract(&y, &f.server.negate(&cube).unwrap()), &[20.0], 1e-8);
}

#[test]
fn running_out_of_depth_is_an_error_with_the_levels_needed_and_left() {
    let f = Fixture::new(2, KeyRequest::new());
    let x = f.encrypt(&[0.5], 1.0);
    let cube = f.server.multiply(&f.server.multiply(&x, &x).unwrap(), &x).unwrap();
    assert_refused(f.server.multiply(&cube, &x), ErrorKind::Depth, "needs 1 level, and its operand has 0 left");
}

#[test]
fn running_out_of_depth_bootstraps_where_there_are_keys() {
    let f = Fixture::bootstrapping();
    let x = f.encrypt(&[0.9, -1.0, 0.5], 1.0);
    let power = (1..9).try_fold(x.clone(), |power, _| f.server.multiply(&power, &x));
    f.assert_close(power, &[0.9f64.powi(9), -1.0, 0.5f64.powi(9)], 2e-6);
}

#[test]
fn a_result_that_could_overflow_its_level_is_refused_and_is_right_with_a_level_to_spare() {
    let product = |f: &Fixture| {
        let (one, large) = (f.encrypt(&[1.0], 1.0), f.encrypt(&[4000.0], 4000.0));
        f.server.multiply(&f.server.multiply(&one, &large)?, &large)
    };
    assert_refused(product(&Fixture::new(2, KeyRequest::new())), ErrorKind::Range, "could reach 1.600e7");
    let f = Fixture::new(3, KeyRequest::new());
    f.assert_close(product(&f), &[1.6e7], 1e-3);
}

#[test]
fn decryption_notices_an_overflow_behind_a_false_assumption() {
    let f = Fixture::new(1, KeyRequest::new());
    let values: Vec<f64> = (0..128).map(|j| 1000.0 * f64::from(j % 7)).collect();
    let x = f.encrypt(&values, 1e4).assume_bounds(-1.0..=1.0).unwrap();
    assert_refused(f.secret.decrypt(&f.server.multiply(&x, &x).unwrap()), ErrorKind::Range, "overflowed");
}

#[test]
fn large_and_zero_constants_are_exact() {
    let f = Fixture::new(3, KeyRequest::new());
    let x = f.encrypt(&[0.5], 1.0);
    f.assert_close(f.server.add_plain(&x, 1e9), &[1_000_000_000.5], 1e-6);
    f.assert_close(f.server.multiply_plain(&x, 1e9), &[5e8], 1e-2);
    f.assert_close(f.server.multiply_plain(&x, 1e9 + 0.5), &[5e8 + 0.25], 1e-2);
    let zero = f.server.multiply_plain(&f.encrypt(&[1.0, 2.0, 3.0], 4.0), 0.0).unwrap();
    f.assert_close(f.server.add_plain(&zero, 1.0), &[1.0; 3], 1e-11);
}

#[test]
fn values_that_cannot_be_encoded_are_named_by_index() {
    let f = Fixture::new(2, KeyRequest::new());
    let x = f.encrypt(&[0.0, 1.0], 1.0);
    for bad in [f64::NAN, f64::INFINITY, -8.7e306] {
        assert_refused(f.secret.encrypt([0.0, bad], -1.0..=1.0), ErrorKind::Range, "value 1 is");
        assert_refused(f.secret.encrypt([0.0, bad], -1e307..=1e307), ErrorKind::Range, "value 1 is");
        assert_refused(f.server.add_plain(&x, [0.0, bad]), ErrorKind::Range, "value 1 is");
        assert_refused(f.server.multiply_plain(&x, [0.0, bad]), ErrorKind::Range, "value 1 is");
    }
    f.assert_close(f.secret.encrypt(1e-305, -1.0..=1.0), &[0.0], 1e-10);
    assert_refused(f.secret.encrypt(vec![0.0; 129], 0.0..=0.0), ErrorKind::Input, "holds 1 to 128");
    assert_refused(f.server.add_plain(&x, [0.0; 3]), ErrorKind::Input, "2 and 3 values");
}

#[test]
fn complex_constants_add_multiply_and_conjugate() {
    let f = Fixture::new(1, KeyRequest::new().conjugation());
    let x = f.secret.public_key().unwrap().encrypt(0.25, -1.0..=1.0).unwrap();
    for constant in [(1.5, 2.0), (1.5, -2.0), (-1.5, 2.0), (-1.5, -2.0)].map(|(re, im)| Complex::new(re, im)) {
        let sum = f.server.add_plain(&x, constant).unwrap();
        assert!((f.secret.decrypt_complex(&sum).unwrap()[0] - (constant + 0.25)).norm() < 1e-10);
        let product = f.server.conjugate(&f.server.multiply_plain(&sum, constant).unwrap()).unwrap();
        assert!((f.secret.decrypt_complex(&product).unwrap()[0] - ((constant + 0.25) * constant).conj()).norm() < 1e-9);
        assert_refused(f.secret.decrypt(&sum), ErrorKind::Input, "decrypt_complex");
    }
}

#[test]
fn approximations_hold_on_intervals_off_centre_and_are_refused_outside_them() {
    let f = Fixture::new(6, KeyRequest::new());
    for (low, high, depth) in [(2.0, 10.0, 6), (-10.0, -2.0, 6), (3.0, 5.0, 5)] {
        let inverse = Polynomial::approximate(f64::recip, low..=high, 31).unwrap();
        let values: Vec<f64> = (0..=20).map(|j| low + (high - low) * f64::from(j) / 20.0).collect();
        let result = f.server.polynomial(&f.secret.encrypt(&values, low..=high).unwrap(), &inverse);
        assert_eq!((inverse.depth(), result.as_ref().unwrap().level()), (depth, 6 - depth));
        f.assert_close(result, &values.iter().map(|x| 1.0 / x).collect::<Vec<_>>(), 1e-9);
        assert_refused(
            f.server.polynomial(&f.encrypt(&values, 10.0), &inverse),
            ErrorKind::Range,
            "anywhere in [-10.0, 10.0]",
        );
    }
}

#[test]
fn large_values_are_bootstrapped_within_their_declared_range() {
    let f = Fixture::bootstrapping();
    let values = [1000.0, 1500.0, 2000.0];
    f.assert_close(f.server.bootstrap(&f.encrypt(&values, 2000.0)), &values, 2048.0 * 2f64.powi(-20));
    assert_refused(f.server.bootstrap(&f.encrypt(&values, 1e20)), ErrorKind::Range, "a bootstrap takes");
}

#[test]
fn structured_data_and_few_slots_keep_their_precision_through_a_bootstrap() {
    let f = Fixture::bootstrapping();
    let patterns: [fn(usize) -> f64; 3] = [|_| 1.0, |j| f64::from(u8::from(j == 5)), |j| 1.0 - 2.0 * (j % 2) as f64];
    let structured = patterns.map(|pattern| (0..256).map(pattern).collect::<Vec<_>>());
    for values in structured.into_iter().chain((0..9).map(|log| vec![0.5; 1 << log])) {
        f.assert_close(f.server.bootstrap(&f.encrypt(&values, 1.0)), &values, 2f64.powi(-20));
    }
    let complex = [Complex::new(0.5, -1.0), Complex::new(-0.25, 0.75)];
    let refreshed = f.server.bootstrap(&f.secret.encrypt_complex(complex, -1.0..=1.0).unwrap()).unwrap();
    assert!(f.secret.decrypt_complex(&refreshed).unwrap().iter().zip(complex).all(|(a, b)| (a - b).norm() < 1e-6));
}

#[test]
fn rotations_are_cyclic_and_composed_from_the_keys_at_hand() {
    let values: Vec<f64> = (1..=8).map(f64::from).collect();
    for (keys, steps) in [(vec![1, 2, 4], vec![-3, 0, 1, 3, 8, 9, -9, i64::MIN, i64::MAX]), (vec![-1], vec![7])] {
        let f = Fixture::new(1, KeyRequest::new().rotations(keys));
        for steps in steps {
            let mut expected = values.clone();
            expected.rotate_left(steps.rem_euclid(8) as usize);
            f.assert_close(f.server.rotate(&f.encrypt(&values, 8.0), steps), &expected, 1e-9);
        }
    }
    let f = Fixture::new(1, KeyRequest::new().rotations([2]));
    assert_refused(f.server.rotate(&f.encrypt(&values, 8.0), 3), ErrorKind::Keys, "rotation by 3");
    assert_refused(f.server.conjugate(&f.encrypt(&values, 8.0)), ErrorKind::Keys, "conjugation key");
}

#[test]
fn matrices_of_any_shape_multiply_at_the_highest_and_the_lowest_level() {
    let mut rng = fastrand::Rng::with_seed(1);
    for (height, width) in [(1, 1), (2, 2), (3, 5), (10, 100), (70, 6), (128, 128)] {
        let rows: Vec<Vec<f64>> = (0..height).map(|_| (0..width).map(|_| rng.f64() - 0.5).collect()).collect();
        let x: Vec<f64> = (0..width).map(|_| rng.f64()).collect();
        let matrix = Matrix::from_rows(&rows).unwrap();
        let f = Fixture::new(4, KeyRequest::new().matrix(&matrix));
        let expected: Vec<f64> = rows.iter().map(|row| row.iter().zip(&x).map(|(a, b)| a * b).sum()).collect();
        for level in [4, 2, 1] {
            f.assert_close(
                f.server.transform(&matrix, &f.server.lower(&f.encrypt(&x, 1.0), level).unwrap()),
                &expected,
                2e-9,
            );
        }
    }
}

#[test]
fn several_bootstraps_give_what_each_gives_alone() {
    let f = Fixture::bootstrapping();
    let mut inputs: Vec<Ciphertext> = (0..6).map(|j| f.encrypt(&[f64::from(j) / 8.0, 0.5], 1.0)).collect();
    inputs.insert(5, f.encrypt(&[3.0, -2.0, 1.0], 4.0));
    let together = f.server.bootstrap_many(&inputs).unwrap();
    assert_eq!(together.len(), inputs.len());
    for (input, result) in inputs.iter().zip(together) {
        f.assert_close(Ok(result), &f.secret.decrypt(&f.server.bootstrap(input).unwrap()).unwrap(), 0.0);
    }
    assert!(f.server.bootstrap_many(&[]).unwrap().is_empty());
}

#[test]
fn key_sets_do_not_mix() {
    let f = Fixture::new(1, KeyRequest::new());
    let other = Fixture::with(f.secret.parameters(), KeyRequest::new(), 2);
    let (ours, theirs) = (f.encrypt(&[1.0], 1.0), other.encrypt(&[1.0], 1.0));
    assert_refused(f.secret.decrypt(&theirs), ErrorKind::Keys, "the keys differ");
    assert_refused(f.server.add(&ours, &theirs), ErrorKind::Keys, "the keys differ");
    assert_eq!(format!("{:?}", f.secret), "SecretKey(<redacted>)");
}

#[test]
fn the_smallest_secure_ring_is_chosen_and_insecure_ones_are_refused() {
    let log_degree = |depth| Parameters::builder().depth(depth).build().unwrap().log_degree();
    assert_eq!([0, 1, 3, 16, 30].map(log_degree), [12, 13, 14, 15, 16]);
    assert_refused(Parameters::builder().depth(20).log_degree(15).build(), ErrorKind::Insecure, "allows 868");
    assert_refused(Parameters::builder().depth(100).build(), ErrorKind::Insecure, "allows 3523");
    assert_refused(Parameters::builder().depth(100).build(), ErrorKind::Insecure, "no N is larger, so bootstrap");
    assert_refused(Parameters::builder().depth(20).log_degree(15).build(), ErrorKind::Insecure, "use a larger N");
    assert_refused(Parameters::builder().bootstrap(10).security_bits(256).build(), ErrorKind::Parameters, "128-bit");
    assert_refused(Parameters::builder().scale_bits(41).build(), ErrorKind::Parameters, "2^41");
}

#[test]
fn eight_threads_on_a_fresh_evaluator_get_the_serial_results() {
    let f = Fixture::new(3, KeyRequest::new().rotations([1]));
    let inputs: Vec<Ciphertext> = (0..8).map(|j| f.encrypt(&[f64::from(j) / 8.0, 0.5], 1.0)).collect();
    let compute = |x: &Ciphertext| {
        let y = f.server.multiply(x, &f.server.rotate(x, 1).unwrap()).unwrap();
        f.secret.decrypt(&f.server.add(&y, x).unwrap()).unwrap()
    };
    let parallel: Vec<Vec<f64>> = std::thread::scope(|scope| {
        let threads: Vec<_> = inputs.iter().map(|x| scope.spawn(|| compute(x))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    assert_eq!(parallel, inputs.iter().map(compute).collect::<Vec<_>>());
}
