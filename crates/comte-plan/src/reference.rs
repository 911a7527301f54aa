//! The reference back end: each step exactly as defined, with no thought for speed. The others are tested against it.

use std::collections::HashMap;

use comte_math::{Modulus, PrimeIndex};

use crate::{
    Backend, BackendError, Buffer, Conversion, Convert, Direction, Executable, Home, Limb, MemoryUse, Operand, Plan,
    Step, Sum, Transform,
};

/// The reference back end.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reference;

impl Backend for Reference {
    fn name(&self) -> String {
        "reference".into()
    }

    fn upload(&self, words: Vec<u32>) -> Result<Buffer, BackendError> {
        let length = words.len();
        Ok(Buffer::new(words, length))
    }

    fn download(&self, buffer: &Buffer) -> Result<Vec<u32>, BackendError> {
        buffer.storage().cloned()
    }

    fn prepare(&self, plan: Plan) -> Result<Box<dyn Executable>, BackendError> {
        Ok(Box::new(plan))
    }

    fn synchronize(&self) -> Result<(), BackendError> {
        Ok(())
    }

    fn memory(&self) -> MemoryUse {
        MemoryUse::default()
    }
}

impl Executable for Plan {
    fn run(&self, inputs: &[&Buffer]) -> Result<Vec<Buffer>, BackendError> {
        let inputs = Buffer::checked_inputs(inputs, &self.inputs)?;
        let mut run = Run { plan: self, inputs, written: HashMap::new(), twiddles: HashMap::new() };
        let last_reader: HashMap<Limb, usize> = self
            .steps
            .iter()
            .enumerate()
            .flat_map(|(index, step)| step.reads().map(move |limb| (limb, index)))
            .collect();
        let mut outputs: Vec<Vec<u32>> = self.outputs.iter().map(|&words| vec![0; words]).collect();
        for (index, step) in self.steps.iter().enumerate() {
            match step {
                Step::Sums(sums) => sums.iter().for_each(|sum| run.sum(sum)),
                Step::Transform(transform) => run.transform(transform),
                Step::Convert(convert) => run.convert(convert),
            }
            for limb in step.writes() {
                if let Home::Output { buffer, offset } = self.info(limb).home {
                    outputs[buffer as usize][offset as usize..][..self.ring.degree()].copy_from_slice(run.words(limb));
                }
            }
            for limb in step.reads().filter(|limb| last_reader[limb] == index) {
                run.written.remove(&limb);
            }
        }
        outputs.into_iter().map(|words| Reference.upload(words)).collect()
    }
}

struct Run<'a> {
    plan: &'a Plan,
    inputs: Vec<&'a Vec<u32>>,
    written: HashMap<Limb, Vec<u32>>,
    twiddles: HashMap<(PrimeIndex, Direction), Vec<u32>>,
}

impl Run<'_> {
    fn words(&self, limb: Limb) -> &[u32] {
        let info = self.plan.info(limb);
        match info.home {
            Home::Input { buffer, offset } => {
                &self.inputs[buffer as usize][offset as usize..][..self.plan.ring.degree() >> info.shift]
            }
            _ => &self.written[&limb],
        }
    }

    fn read(&self, operand: Operand) -> impl Iterator<Item = u32> {
        let (words, shift, ring) = (self.words(operand.limb), self.plan.info(operand.limb).shift, &self.plan.ring);
        (0..ring.degree()).map(move |position| words[operand.galois.source(position, ring.log_degree()) >> shift])
    }

    fn sum(&mut self, sum: &Sum) {
        let q = self.plan.modulus(sum.output);
        let mut total = vec![sum.constant; self.plan.ring.degree()];
        for term in &sum.terms {
            let mut product = vec![term.constant; total.len()];
            for operand in term.operands() {
                product.iter_mut().zip(self.read(operand)).for_each(|(x, y)| *x = q.multiply(*x, y));
            }
            total.iter_mut().zip(product).for_each(|(x, y)| *x = q.add(*x, y));
        }
        self.written.insert(sum.output, total);
    }

    fn transform(&mut self, transform: &Transform) {
        let (ring, prime) = (&self.plan.ring, self.plan.info(transform.input).prime);
        let mut words = self.words(transform.input).to_vec();
        let twiddles = self.twiddles.entry((prime, transform.direction));
        match transform.direction {
            Direction::Forward => {
                forward(&mut words, 1, twiddles.or_insert_with(|| ring.twiddles(prime)), ring.modulus(prime))
            }
            Direction::Inverse => {
                inverse(&mut words, 1, twiddles.or_insert_with(|| ring.inverse_twiddles(prime)), ring.modulus(prime))
            }
        }
        self.written.insert(transform.output, words);
    }

    fn convert(&mut self, convert: &Convert) {
        let inputs: Vec<(&[u32], Modulus)> =
            convert.inputs.iter().map(|&limb| (self.words(limb), self.plan.modulus(limb))).collect();
        let mut outputs = vec![Vec::new(); convert.outputs.len()];
        for position in 0..self.plan.ring.degree() {
            let centred: Vec<i32> = inputs.iter().map(|(words, q)| q.centre(words[position])).collect();
            let overflow =
                Conversion::overflow(centred.iter().zip(&inputs).map(|(&y, &(_, q))| (y, Conversion::reciprocal(q))));
            for (index, row) in convert.conversion.matrix.chunks(inputs.len()).enumerate() {
                let p = self.plan.modulus(convert.outputs[index]);
                let rounding = convert.conversion.rounding.as_ref().map_or(0, |rounding| rounding[index]);
                let terms = centred.iter().zip(row).chain([(&overflow, &rounding)]);
                outputs[index].push(terms.fold(0, |sum, (&y, &c)| p.add(sum, p.reduce(i64::from(y) * i64::from(c)))));
            }
        }
        self.written.extend(convert.outputs.iter().copied().zip(outputs));
    }
}

/// Splits a residue modulo `X^2n - w^2` into those modulo `X^n - w` and `X^n + w`, down to single points.
fn forward(words: &mut [u32], node: usize, twiddles: &[u32], q: Modulus) {
    if words.len() > 1 {
        let (low, high) = words.split_at_mut(words.len() / 2);
        for (x, y) in low.iter_mut().zip(high.iter_mut()) {
            let product = q.multiply(*y, twiddles[node]);
            (*x, *y) = (q.add(*x, product), q.subtract(*x, product));
        }
        forward(low, 2 * node, twiddles, q);
        forward(high, 2 * node + 1, twiddles, q);
    }
}

/// Undoes [`forward`].
fn inverse(words: &mut [u32], node: usize, twiddles: &[u32], q: Modulus) {
    if words.len() > 1 {
        let (low, high) = words.split_at_mut(words.len() / 2);
        inverse(low, 2 * node, twiddles, q);
        inverse(high, 2 * node + 1, twiddles, q);
        let half = q.value().div_ceil(2);
        for (x, y) in low.iter_mut().zip(high) {
            (*x, *y) = (q.multiply(q.add(*x, *y), half), q.product([q.subtract(*x, *y), twiddles[node], half]));
        }
    }
}

#[cfg(test)]
mod tests {
    use comte_math::{Galois, Ring, bit_reverse, primes};

    use super::*;
    use crate::{PlanBuilder, Term};

    #[test]
    fn a_permuted_transform_holds_the_values_at_the_automorphism_s_points() {
        let prime = PrimeIndex(0);
        let ring = Ring::new(5, &[primes::between(5, 1 << 30, 1 << 31).next_back().unwrap()]).unwrap();
        let (q, root, galois) = (ring.modulus(prime), ring.root(prime), Galois::rotation(3, 5));
        let mut builder = PlanBuilder::new(ring.into());
        let input = builder.inputs([prime])[0];
        let limb = builder.transform(Direction::Forward, input);
        let permuted = builder.sum(prime, 0, vec![Term::scaled(1, Operand { limb, galois })]);
        let restored = builder.transform(Direction::Inverse, limb);
        builder.output([permuted, restored]);
        let coefficients: Vec<u32> = (0..32).map(|i| q.power(7, 100 + i)).collect();
        let outputs = builder.finish().run(&[&Reference.upload(coefficients.clone()).unwrap()]).unwrap();
        let words = Reference.download(&outputs[0]).unwrap();
        for (position, &word) in words[..32].iter().enumerate() {
            let point = q.power(root, (2 * bit_reverse(position, 5) as u64 + 1) * u64::from(galois.exponent()));
            assert_eq!(word, coefficients.iter().rev().fold(0, |value, &c| q.add(q.multiply(value, point), c)));
        }
        assert_eq!(words[32..], coefficients);
    }
}
