//! Looks inside a bootstrap, at the overflow that the raise leaves.

use std::ops::RangeInclusive;
use std::sync::Arc;

use comte_cpu::Cpu;
use comte_math::{Complex, Level, PrimeIndex};
use comte_plan::{Backend, Buffer};
use zeroize::Zeroizing;

use super::{Bootstrap, BootstrapRequest, SPARSE_WEIGHT};
use crate::build::{Binding, Builder, Raised, Storage};
use crate::client::SecretKey;
use crate::keys::{DeviceKeys, selection};
use crate::{Ciphertext, Parameters, Request, Security, encoding};

/// A bootstrap of random complex slots, stopped after its raise.
struct Halfway {
    secret: SecretKey,
    keys: DeviceKeys,
    cpu: Cpu,
    values: Vec<Complex>,
    /// `c0`, then `c1`.
    lifted: Vec<u32>,
    /// `t / q0` for each coefficient.
    overflows: Vec<f64>,
}

impl Halfway {
    fn new(log_degree: u32, depth: usize, security: Security) -> Self {
        let bootstrap = Some(BootstrapRequest::with_precision(20));
        let parameters =
            Parameters::generate(&Request { log_degree, scale_bits: 40, depth, bootstrap, security }).unwrap();
        let (secret, cpu) = (SecretKey::insecure_from_seed(parameters.clone(), 1), Cpu::new(None).unwrap());
        let (recipe, maker) = (parameters.recipe().unwrap(), secret.key_maker().unwrap());
        let mut keys = DeviceKeys::new(parameters.clone(), secret.key_set());
        let uses = recipe.key_uses(&parameters, parameters.slots(), false).into_iter().collect();
        for spec in selection::for_uses(&parameters, &uses).unwrap() {
            keys.insert(spec.clone(), maker.make(&spec).unwrap().upload(&parameters, &cpu).unwrap());
        }
        let mut rng = fastrand::Rng::with_seed(1);
        let mut part = || 2.0 * rng.f64() - 1.0;
        let values: Vec<Complex> = (0..parameters.slots().count()).map(|_| Complex::new(part(), part())).collect();
        let input = secret.encrypt(&values, recipe.input_level()).unwrap().upload(&cpu).unwrap();
        let lifted = run(&keys, &cpu, &input, |bootstrap| {
            let x = bootstrap.builder.input(recipe.input_level());
            let coefficients = bootstrap.slots_to_coefficients(vec![x]).unwrap();
            let raised = bootstrap.raise(&coefficients[0]).unwrap();
            bootstrap.builder.plan.output([raised.first, raised.digits.concat()].concat());
        });
        let (primes, degree, arithmetic) = (top_primes(&parameters), parameters.degree(), parameters.arithmetic());
        let negated = encoding::compose(&parameters, &primes, |prime| {
            let limb =
                |half: usize| &lifted[(half * primes.len() + usize::from(prime.0 - primes[0].0)) * degree..][..degree];
            let mut total = Zeroizing::new(vec![0; degree]);
            arithmetic.scale_add(prime, &mut total, limb(0), parameters.ring().modulus(prime).negate(1));
            arithmetic.multiply_add(prime, &mut total, limb(1), maker.negated_sparse_secret(prime));
            arithmetic.inverse(prime, &mut total);
            total
        });
        let base = parameters.chain().bits(parameters.window(Level::BASE)).exp2();
        let overflows = negated.iter().map(|t| -t / base).collect();
        drop(maker);
        Self { secret, keys, cpu, values, lifted, overflows }
    }

    /// Replaces each overflow by one of `planted`, of either sign, finishes, and returns the worst slot's bits.
    fn worst_bits(&self, planted: RangeInclusive<i64>) -> f64 {
        let parameters = self.secret.parameters();
        let (primes, degree, arithmetic) = (top_primes(parameters), parameters.degree(), parameters.arithmetic());
        let mut rng = fastrand::Rng::with_seed(2);
        let changes: Vec<i64> = self
            .overflows
            .iter()
            .map(|old| rng.i64(planted.clone()) * (2 * rng.i64(0..2) - 1) - old.round() as i64)
            .collect();
        let (mut lifted, mut change) = (self.lifted.clone(), vec![0; degree]);
        for (limb, &prime) in lifted.chunks_mut(degree).zip(&primes) {
            arithmetic.reduce(prime, &mut change, &changes);
            arithmetic.forward(prime, &mut change);
            arithmetic.scale_add(
                prime,
                limb,
                &change,
                parameters.product(parameters.window(Level::BASE).primes(), prime),
            );
        }
        let words = run(&self.keys, &self.cpu, &self.cpu.upload(lifted).unwrap(), |bootstrap| {
            let extended =
                parameters.extended(parameters.window(parameters.chain().highest()), bootstrap.recipe.raise_auxiliary);
            let mut first = bootstrap.builder.input_limbs([primes.clone(), extended].concat());
            let digits = vec![first.split_off(primes.len())];
            let overflowed = bootstrap.coefficients_to_slots(&[Raised { first, digits }]).unwrap();
            let result = bootstrap.reduce(&overflowed[0]).unwrap();
            bootstrap.builder.output(&result);
        });
        let result =
            Ciphertext::from_parts(parameters.clone(), self.secret.key_set(), parameters.top(), words, None).unwrap();
        let decrypted = self.secret.decrypt(&result, parameters.slots()).unwrap();
        -decrypted.iter().zip(&self.values).map(|(a, b)| (a - b).norm()).fold(0.0, f64::max).log2()
    }
}

fn top_primes(parameters: &Arc<Parameters>) -> Vec<PrimeIndex> {
    parameters.window(parameters.chain().highest()).primes().collect()
}

fn run(keys: &DeviceKeys, cpu: &Cpu, input: &Buffer, steps: impl FnOnce(&mut Bootstrap)) -> Vec<u32> {
    let (parameters, specs) = (keys.parameters(), keys.specs());
    let mut builder = Builder::new(parameters, &specs, Storage::default());
    steps(&mut Bootstrap::new(&mut builder, parameters.slots(), false, 1.0).unwrap());
    let built = builder.finish();
    let constants: Vec<Buffer> = (built.layout.blocks.iter())
        .map(|planned| cpu.upload(planned.block.encode(parameters, &[]).unwrap()).unwrap())
        .collect();
    let buffer = |binding: &Binding| match binding {
        Binding::Ciphertext => input,
        Binding::Key(spec) => keys.buffer(spec).unwrap(),
        Binding::Constants(block) => &constants[*block],
        Binding::Arguments => unreachable!("a bootstrap has no arguments"),
    };
    let buffers: Vec<&Buffer> = built.bindings.iter().map(buffer).collect();
    cpu.download(&cpu.prepare(built.plan).unwrap().run(&buffers).unwrap()[0]).unwrap()
}

#[test]
fn the_overflow_has_the_variance_of_an_exact_lift_and_any_in_the_interval_is_removed() {
    let halfway = Halfway::new(12, 1, Security::Insecure);
    let variance = halfway.overflows.iter().map(|overflow| overflow * overflow).sum::<f64>() / 4096.0;
    // An approximate lift from two primes would double it.
    assert!((variance / ((SPARSE_WEIGHT + 1) as f64 / 12.0) - 1.0).abs() < 0.08, "{variance}");
    assert!(halfway.worst_bits(0..=12) > 20.0);
    assert!(halfway.worst_bits(0..=15) > 19.5);
}

#[test]
#[ignore = "takes 5 GiB"]
fn planted_overflows_keep_their_precision_at_full_size() {
    let halfway = Halfway::new(16, 13, Security::Bits128);
    let bits = [0..=0, 0..=12, 12..=12, 0..=15].map(|planted| halfway.worst_bits(planted));
    println!("worst bits with overflows of 0, up to 12, all 12, up to 15: {bits:.1?}");
    assert!(bits.iter().all(|&bits| bits > 19.5));
}

#[test]
fn a_bootstrap_gets_its_precision_above_every_level_of_the_cycle() {
    for (log_degree, precision) in [(7, 10), (9, 20), (12, 10), (16, 12), (16, 20)] {
        for (scale_bits, depth) in [35, 40, 45].into_iter().flat_map(|scale| (1..=6).map(move |depth| (scale, depth))) {
            let wanted = BootstrapRequest::with_precision(precision.min(scale_bits - 19));
            let (deviation, bootstrap) = (wanted.deviation(), Some(wanted));
            let request = Request { log_degree, scale_bits, depth, bootstrap, security: Security::Insecure };
            let parameters = Parameters::generate(&request).unwrap_or_else(|error| panic!("{request:?}: {error}"));
            assert!(parameters.recipe().unwrap().noise(&parameters) <= 1.05 * deviation, "{request:?}");
        }
    }
}
