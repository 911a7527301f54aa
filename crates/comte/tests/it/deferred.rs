//! Eager calls that wait, and are computed together.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use comte::ckks::{Ciphertext, Evaluator, KeyRequest, Parameters, SecretKey};
use comte::{Device, ErrorKind, Result};
use comte_plan::{Backend, BackendError, Buffer, Cost, Executable, MemoryUse, Passes, Plan};

const LENGTH: usize = 16;

/// The CPU, with an account of what runs on it.
struct Counting {
    cpu: Device,
    runs: Arc<Mutex<Vec<Cost>>>,
    uploads: AtomicUsize,
}

struct Counted {
    executable: Box<dyn Executable>,
    cost: Cost,
    runs: Arc<Mutex<Vec<Cost>>>,
}

impl Backend for Counting {
    fn name(&self) -> String {
        self.cpu.name()
    }

    fn upload(&self, words: Vec<u32>) -> std::result::Result<Buffer, BackendError> {
        self.uploads.fetch_add(1, Ordering::Relaxed);
        self.cpu.backend().upload(words)
    }

    fn download(&self, buffer: &Buffer) -> std::result::Result<Vec<u32>, BackendError> {
        self.cpu.backend().download(buffer)
    }

    fn prepare(&self, plan: Plan) -> std::result::Result<Box<dyn Executable>, BackendError> {
        let cost = Cost::of(&plan, Passes::default());
        Ok(Box::new(Counted { executable: self.cpu.backend().prepare(plan)?, cost, runs: self.runs.clone() }))
    }

    fn synchronize(&self) -> std::result::Result<(), BackendError> {
        self.cpu.backend().synchronize()
    }

    fn memory(&self) -> MemoryUse {
        self.cpu.backend().memory()
    }
}

impl Executable for Counted {
    fn run(&self, inputs: &[&Buffer]) -> std::result::Result<Vec<Buffer>, BackendError> {
        self.runs.lock().unwrap().push(self.cost);
        self.executable.run(inputs)
    }
}

struct Fixture {
    secret: SecretKey,
    server: Evaluator,
    device: Device,
    counting: Arc<Counting>,
}

/// A ciphertext, and what it should hold.
#[derive(Clone)]
struct Known {
    encrypted: Ciphertext,
    plain: Vec<f64>,
}

impl Fixture {
    fn new(scale_bits: u32, rotations: impl IntoIterator<Item = i64>) -> Result<Self> {
        let parameters = Parameters::builder().insecure_ring(8).scale_bits(scale_bits).depth(7).build()?;
        let secret = SecretKey::insecure_from_seed(&parameters, 1);
        let counting = Arc::new(Counting { cpu: Device::cpu()?, runs: Arc::default(), uploads: 0.into() });
        let device = Device::from_backend(counting.clone());
        let server = Evaluator::new(&secret.evaluation_keys(&KeyRequest::new().rotations(rotations))?, &device)?;
        Ok(Self { secret, server, device, counting })
    }

    fn encrypt(&self, plain: Vec<f64>) -> Result<Known> {
        Ok(Known { encrypted: self.secret.encrypt(&plain, -1.0..=1.0)?, plain })
    }

    /// The cost of each plan that has run since the last call, once all deferred work is done.
    fn runs(&self) -> Result<Vec<Cost>> {
        self.device.synchronize()?;
        Ok(std::mem::take(&mut self.counting.runs.lock().unwrap()))
    }

    fn error(&self, Known { encrypted, plain }: &Known) -> Result<f64> {
        Ok(self.secret.decrypt(encrypted)?.iter().zip(plain).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max))
    }

    fn add(&self, a: &Known, b: &Known) -> Result<Known> {
        Ok(Known {
            encrypted: self.server.add(&a.encrypted, &b.encrypted)?,
            plain: zip(&a.plain, &b.plain, |a, b| a + b),
        })
    }

    fn multiply(&self, a: &Known, b: &Known) -> Result<Known> {
        let encrypted = self.server.multiply(&a.encrypted, &b.encrypted)?;
        Ok(Known { encrypted, plain: zip(&a.plain, &b.plain, |a, b| a * b) })
    }

    fn add_plain(&self, a: &Known, values: &[f64]) -> Result<Known> {
        Ok(Known {
            encrypted: self.server.add_plain(&a.encrypted, values)?,
            plain: zip(&a.plain, values, |a, b| a + b),
        })
    }

    fn multiply_plain(&self, a: &Known, values: &[f64]) -> Result<Known> {
        let encrypted = self.server.multiply_plain(&a.encrypted, values)?;
        Ok(Known { encrypted, plain: zip(&a.plain, values, |a, b| a * b) })
    }

    fn rotate(&self, a: &Known, steps: usize) -> Result<Known> {
        let mut plain = a.plain.clone();
        plain.rotate_left(steps);
        Ok(Known { encrypted: self.server.rotate(&a.encrypted, steps as i64)?, plain })
    }

    fn product_by_diagonals(&self, x: &Known, diagonals: &[Vec<f64>]) -> Result<Known> {
        let mut sum = self.multiply_plain(x, &diagonals[0])?;
        for (steps, diagonal) in diagonals.iter().enumerate().skip(1) {
            sum = self.add(&sum, &self.multiply_plain(&self.rotate(x, steps)?, diagonal)?)?;
        }
        Ok(sum)
    }

    /// A random expression of `leaves`, to which it adds some of its own parts, so that those are shared.
    fn expression(&self, depth: usize, leaves: &mut Vec<Known>, rng: &mut fastrand::Rng) -> Result<Known> {
        if depth == 0 {
            return Ok(leaves[rng.usize(..leaves.len())].clone());
        }
        let a = self.expression(depth - 1, leaves, rng)?;
        let result = match rng.u32(..if a.encrypted.level() > 2 { 10 } else { 7 }) {
            0..=2 => self.add(&a, &self.expression(depth - 1, leaves, rng)?)?,
            3 => self.add_plain(&a, &random(rng)[..if rng.bool() { 1 } else { LENGTH }])?,
            4 => self.multiply_plain(&a, &[f64::from(rng.i32(-2..=2))])?,
            5 | 6 => self.rotate(&a, rng.usize(..LENGTH))?,
            7 => self.multiply(&a, &leaves[rng.usize(..2)])?,
            _ => self.multiply_plain(&a, &random(rng)[..if rng.bool() { 1 } else { LENGTH }])?,
        };
        if rng.u32(..8) == 0 {
            leaves.push(result.clone());
        }
        Ok(result)
    }
}

fn zip(a: &[f64], b: &[f64], operation: fn(f64, f64) -> f64) -> Vec<f64> {
    a.iter().zip(b.iter().cycle()).map(|(&a, &b)| operation(a, b)).collect()
}

fn random(rng: &mut fastrand::Rng) -> Vec<f64> {
    (0..LENGTH).map(|_| 2.0 * rng.f64() - 1.0).collect()
}

fn transforms(runs: &[Cost]) -> u64 {
    runs.iter().map(|cost| cost.transforms).sum()
}

#[test]
fn a_loop_over_diagonals_is_one_hoisted_plan_whose_weights_are_encoded_once() -> Result<()> {
    let (f, mut rng) = (Fixture::new(40, 1..LENGTH as i64)?, fastrand::Rng::with_seed(0));
    let x = f.encrypt(random(&mut rng))?;
    let _rotated = f.rotate(&x, 1)?;
    let one_rotation = transforms(&f.runs()?);
    let mut diagonals: Vec<_> = (0..LENGTH).map(|_| random(&mut rng)).collect();
    for (change, uploads) in [(0.0, 1), (0.0, 0), (0.5, 1)] {
        diagonals[7][3] += change;
        let before = f.counting.uploads.load(Ordering::Relaxed);
        let product = f.product_by_diagonals(&x, &diagonals)?;
        let runs = f.runs()?;
        assert!(runs.len() == 1 && transforms(&runs) < 3 * one_rotation, "{runs:?}");
        assert_eq!(f.counting.uploads.load(Ordering::Relaxed) - before, uploads);
        assert!(f.error(&product)? < 5e-9);
    }
    Ok(())
}

#[test]
fn a_sum_of_products_is_relinearized_once_and_a_term_that_is_kept_is_computed_once() -> Result<()> {
    let (f, mut rng) = (Fixture::new(40, [])?, fastrand::Rng::with_seed(0));
    let (x, y) = (f.encrypt(random(&mut rng))?, f.encrypt(random(&mut rng))?);
    let _square = f.multiply(&x, &x)?;
    let one_product = transforms(&f.runs()?);
    let sum = f.add(&f.multiply(&x, &y)?, &f.multiply(&y, &y)?)?;
    assert_eq!(transforms(&f.runs()?), one_product);
    let kept = f.multiply(&x, &y)?;
    let sums = [f.add(&kept, &sum)?, f.add(&kept, &kept)?];
    assert_eq!(transforms(&f.runs()?), one_product);
    assert!(f.error(&sums[0])?.max(f.error(&sums[1])?) < 2e-9);
    drop(f.multiply(&x, &y)?);
    assert_eq!(f.runs()?, []);
    Ok(())
}

#[test]
fn factors_run_in_one_plan_with_their_product_and_are_not_computed_again() -> Result<()> {
    let (f, mut rng) = (Fixture::new(40, [])?, fastrand::Rng::with_seed(0));
    let (x, y) = (f.encrypt(random(&mut rng))?, f.encrypt(random(&mut rng))?);
    let _square = f.multiply(&x, &x)?;
    let one_product = f.runs()?[0];
    let factors = [f.multiply(&x, &x)?, f.multiply(&x, &y)?];
    let product = f.multiply(&factors[0], &factors[1])?;
    let runs = f.runs()?;
    assert!(runs.len() == 1 && runs[0].launches <= 2 * one_product.launches, "{runs:?}");
    assert!(f.error(&product)?.max(f.error(&factors[1])?) < 2e-9 && f.runs()?.is_empty());
    Ok(())
}

#[test]
fn results_of_two_evaluators_and_more_than_fit_a_batch_add_up() -> Result<()> {
    let f = Fixture::new(40, [])?;
    let other = Evaluator::new(&f.secret.evaluation_keys(&KeyRequest::new())?, &Device::cpu()?)?;
    let x = f.encrypt(vec![0.5])?;
    let mut terms = (0..80).map(|_| f.multiply(&x, &x)).collect::<Result<Vec<_>>>()?;
    terms[40].encrypted = other.multiply(&terms[3].encrypted, &x.encrypted)?;
    terms[40].plain = vec![0.125];
    let sum = terms.iter().try_fold(x.clone(), |sum, term| f.add(&sum, term))?;
    assert!(f.error(&sum)? < 1e-7 && (3..=5).contains(&f.runs()?.len()));
    Ok(())
}

#[test]
fn random_expressions_are_right_whatever_parts_they_share() -> Result<()> {
    for (scale_bits, keys, tolerance) in [(40, (1..16).collect(), 2e-8), (30, vec![1, 2, 4, 8], 2e-5)] {
        let f = Fixture::new(scale_bits, keys)?;
        for seed in 0..60 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut leaves = vec![f.encrypt(random(&mut rng))?, f.encrypt(random(&mut rng))?];
            let result = f.expression(6, &mut leaves, &mut rng)?;
            for known in [&result].into_iter().chain(&leaves) {
                let size = known.encrypted.range().end().max(-known.encrypted.range().start()).max(1.0);
                assert!(f.error(known)? < tolerance * size, "seed {seed}: {:e} of {size}", f.error(known)?);
            }
        }
    }
    Ok(())
}

#[test]
fn a_long_loop_keeps_little_waiting_and_its_weights_within_their_limit() -> Result<()> {
    let f = Fixture::new(40, [])?;
    let x = f.encrypt(vec![0.5])?;
    let sum = (0..5000).try_fold(x.clone(), |sum, _| f.add(&sum, &x))?;
    assert!((10..=30).contains(&f.runs()?.len()) && f.error(&sum)? < 1e-6);
    let large = (0..3).try_fold(x, |power, _| f.multiply_plain(&power, &[f64::from(1 << 30)]))?;
    assert!(f.error(&large)? < 1e-9 * large.plain[0]);
    Ok(())
}

#[test]
fn a_large_offset_cancels_before_the_level_changes() -> Result<()> {
    let f = Fixture::new(30, [])?;
    let x = f.secret.encrypt([1e8 + 0.25], 1e8..=1e8 + 1.0)?;
    let lowered = f.server.lower(&f.server.add_plain(&x, -1e8)?, 2)?;
    assert!(f.error(&Known { encrypted: lowered, plain: vec![0.25] })? < 1e-5);
    Ok(())
}

#[test]
fn weighted_terms_cancel_before_the_level_changes() -> Result<()> {
    let f = Fixture::new(30, [])?;
    let a = f.secret.encrypt([1e8], 0.0..=1e9)?;
    let b = f.secret.encrypt([7e8 - 1.0], 0.0..=1e9)?;
    let z = f.encrypt(vec![0.5])?;
    let difference = || f.server.subtract(&f.server.multiply_plain(&a, 7.0)?, &b);
    let joined = f.server.add(&difference()?, &f.multiply(&z, &z)?.encrypted)?;
    let lowered = f.server.lower(&difference()?, 2)?;
    assert!(f.error(&Known { encrypted: joined, plain: vec![1.25] })? < 1e-5);
    assert!(f.error(&Known { encrypted: lowered, plain: vec![1.0] })? < 1e-5);
    Ok(())
}

#[test]
fn results_start_by_themselves_once_they_keep_many_dropped_operands_alive() -> Result<()> {
    let f = Fixture::new(40, [])?;
    let started = || f.counting.runs.lock().unwrap().len();
    let kept = (0..100).map(|_| f.encrypt(vec![0.5])).collect::<Result<Vec<_>>>()?;
    let waiting = kept.iter().map(|x| f.add(x, x)).collect::<Result<Vec<_>>>()?;
    assert_eq!(started(), 0);
    drop(waiting);
    let lowered = (0..200).map(|_| f.server.lower(&f.encrypt(vec![0.5])?.encrypted, 0)).collect::<Result<Vec<_>>>()?;
    assert!(started() >= lowered.len() - 64, "{}", started());
    Ok(())
}

#[test]
fn an_error_comes_from_its_own_call_and_a_result_outlives_its_evaluator() -> Result<()> {
    let f = Fixture::new(40, [2])?;
    let x = f.encrypt(vec![0.5; LENGTH])?;
    let waiting = f.multiply(&x, &x)?;
    let kind = |result: Result<Ciphertext>| result.unwrap_err().kind();
    assert_eq!(kind(f.server.rotate(&waiting.encrypted, 1)), ErrorKind::Keys);
    assert_eq!(kind(f.server.multiply_plain(&waiting.encrypted, 1e150)), ErrorKind::Range);
    assert_eq!(kind(f.server.add_plain(&waiting.encrypted, [1.0; 3])), ErrorKind::Input);
    let lowest = f.server.lower(&waiting.encrypted, 0)?;
    assert_eq!(kind(f.server.multiply_plain(&lowest, 0.5)), ErrorKind::Depth);
    let Fixture { secret, server, device, .. } = f;
    drop((server, device));
    assert!((secret.decrypt(&lowest)?[0] - 0.25).abs() < 1e-9);
    Ok(())
}
