//! Sums and products. A whole sum of products is relinearized and rescaled once.

use std::collections::BTreeMap;

use comte_math::{Level, PrimeIndex, Scale};
use comte_plan::Term;

use super::key_switch::append;
use super::{Blend, Builder, Cipher, Halves};
use crate::Result;
use crate::circuit::Plain;
use crate::keys::KeyKind;

/// `sum k a b + sum plain x + offset`, of operands at one level, before rescaling.
pub struct Combination {
    pub level: Level,
    /// The scale of every term. Each product's own, times an integer, must equal it; plain values are scaled to fit.
    pub scale: Scale,
    /// Each with an integer weight.
    pub products: Vec<(f64, Cipher, Cipher)>,
    pub scaled: Vec<(Blend, Cipher)>,
    pub offset: Option<Blend>,
}

impl Combination {
    pub fn new(level: Level, scale: Scale) -> Self {
        Self { level, scale, products: Vec::new(), scaled: Vec::new(), offset: None }
    }
}

impl Builder<'_> {
    /// A sum of ciphertexts of one level and scale, whose weights are exact at scale 1: integers, or `i` times them.
    pub fn add(&mut self, terms: &[(Plain, &Cipher)], offset: Option<&Blend>) -> Cipher {
        let &Cipher { level, scale, .. } = terms[0].1;
        if let ([(Plain::Constant(1.0), only)], None) = (terms, offset) {
            return (*only).clone();
        }
        let primes: Vec<PrimeIndex> = self.window(level).primes().collect();
        let weights: Vec<_> =
            terms.iter().map(|term| self.weights(&Blend::from(&term.0), Scale(1.0), 0, &primes)).collect();
        let offset = offset.map(|values| self.offset_weights(values, scale, &primes));
        let halves = [0, 1].map(|half| {
            let limb = |(index, &prime): (usize, _)| {
                let weighted: Vec<Term> = terms
                    .iter()
                    .zip(&weights)
                    .map(|(term, &weights)| self.weighted(1, weights, term.1.halves[half][index].into()))
                    .collect();
                self.offset_sum(prime, weighted, offset.filter(|_| half == 0))
            };
            primes.iter().enumerate().map(limb).collect()
        });
        Cipher { halves, level, scale }
    }

    /// The sums of the `scaled` terms of several combinations, not rescaled. Each prime's are one step, so that a back
    /// end can treat them as a matrix product and read each operand once.
    pub(super) fn scaled_sums(&mut self, combinations: &[Combination]) -> Vec<Cipher> {
        let mut terms: BTreeMap<PrimeIndex, Vec<_>> = BTreeMap::new();
        for (sum, Combination { level, scale, scaled, .. }) in combinations.iter().enumerate() {
            let primes: Vec<PrimeIndex> = self.window(*level).primes().collect();
            let weights: Vec<_> =
                scaled.iter().map(|(values, x)| self.weights(values, *scale / x.scale, 0, &primes)).collect();
            for (index, &prime) in primes.iter().enumerate() {
                let pair = [0, 1].map(|half| {
                    let operands = scaled.iter().map(|(_, x)| x.halves[half][index].into());
                    operands.zip(&weights).map(|(operand, &weights)| self.weighted(1, weights, operand)).collect()
                });
                terms.entry(prime).or_default().push((sum, pair));
            }
        }
        let empty =
            |&Combination { level, scale, .. }: &Combination| Cipher { halves: Halves::default(), level, scale };
        let mut results: Vec<Cipher> = combinations.iter().map(empty).collect();
        for (prime, terms) in terms {
            let (sums, terms): (Vec<usize>, Vec<_>) = terms.into_iter().unzip();
            for (sum, pair) in sums.into_iter().zip(self.pairs(prime, terms)) {
                results[sum].halves.iter_mut().zip(pair).for_each(|(half, limb)| half.push(limb));
            }
        }
        results
    }

    /// Evaluates a combination and rescales it to a lower level.
    pub fn combine(&mut self, combination: &Combination, to: Level) -> Result<Cipher> {
        let &Combination { level, scale, .. } = combination;
        let ratio = self.parameters.chain().ratio(level, to);
        let chain: Vec<PrimeIndex> = self.window(level).primes().collect();
        let weights: Vec<_> =
            combination.scaled.iter().map(|(values, x)| self.weights(values, scale / x.scale, 0, &chain)).collect();
        let products: Vec<(f64, &Halves, &Halves)> = (combination.products.iter())
            .map(|(weight, a, b)| (weight * (a.scale * b.scale).boost_towards(scale), &a.halves, &b.halves))
            .collect();
        let mut relinearization = None;
        if !products.is_empty() {
            let switch = self.switch_before_division(&[KeyKind::Relinearization], level, ratio)?;
            let mut quadratic = Vec::new();
            for (index, &prime) in chain.iter().enumerate() {
                let q = self.modulus(prime);
                let terms = products
                    .iter()
                    .map(|(weight, a, b)| Term::product(q.reduce_float(*weight), a[1][index], b[1][index]));
                quadratic.push(self.plan.sum(prime, 0, terms.collect()));
            }
            relinearization = Some((self.raise(&quadratic, &switch), switch));
        }
        let mut total = Halves::default();
        for (index, &prime) in relinearization.as_ref().map_or(&chain, |(_, switch)| &switch.primes).iter().enumerate()
        {
            let (mut terms, mut p, q) = ([vec![], vec![]], 1, self.modulus(prime));
            if let Some((digits, switch)) = &relinearization {
                terms = self.key_terms(switch, KeyKind::Relinearization, digits, index);
                p = self.auxiliary_product(switch, prime);
            }
            if index < chain.len() {
                for &(weight, a, b) in &products {
                    let constant = q.multiply(p, q.reduce_float(weight));
                    let product = |constant, i: usize, j: usize| Term::product(constant, a[i][index], b[j][index]);
                    let cross = if a == b {
                        vec![product(q.add(constant, constant), 0, 1)]
                    } else {
                        vec![product(constant, 0, 1), product(constant, 1, 0)]
                    };
                    append(&mut terms, [vec![product(constant, 0, 0)], cross]);
                }
                for ((_, x), &weights) in combination.scaled.iter().zip(&weights) {
                    append(
                        &mut terms,
                        x.halves.each_ref().map(|half| vec![self.weighted(p, weights, half[index].into())]),
                    );
                }
            }
            self.append_pair(prime, terms, &mut total);
        }
        Ok(self.divide(&total, to, scale / ratio, combination.offset.as_ref()))
    }
}
