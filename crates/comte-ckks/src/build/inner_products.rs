//! The parts of an encrypted matrix times an encrypted vector: many rotations of one ciphertext, and long sums of products
//! that share their second factors.

use comte_math::{Galois, PrimeIndex, Scale};
use comte_plan::task::Matrix as MatrixTask;
use comte_plan::{Limb, Term};

use super::{Builder, Cipher, Halves, Raised};
use crate::Result;
use crate::keys::KeyKind;

impl Builder<'_> {
    /// A ciphertext under each of some automorphisms, none of which is the identity. It is raised once.
    pub fn each_automorphism(&mut self, cipher: &Cipher, automorphisms: &[Galois]) -> Result<Vec<Cipher>> {
        let kinds: Vec<KeyKind> = automorphisms.iter().map(|&galois| KeyKind::of(galois)).collect();
        let switch = self.switch(&kinds, cipher.level)?;
        let raised = Raised { first: cipher.halves[0].clone(), digits: self.raise(&cipher.halves[1], &switch) };
        let results = kinds.into_iter().map(|kind| {
            let mut total = Halves::default();
            for (index, &prime) in switch.primes.iter().enumerate() {
                let terms = self.switched_terms(&switch, kind, &raised, index);
                self.append_pair(prime, terms, &mut total);
            }
            self.divide(&total, cipher.level, cipher.scale, None)
        });
        Ok(results.collect())
    }

    /// For each row, the sum of its products with `column`, one level lower. The products have `scale`.
    ///
    /// Each half of a row's ciphertext meets both halves of the column's as a diagonal meets a baby step. A back end so
    /// takes the sums for a matrix product, and reads every limb once.
    pub fn inner_products(&mut self, rows: &[Vec<Cipher>], column: &[Cipher], scale: Scale) -> Result<Vec<Cipher>> {
        let level = column[0].level;
        let weight = (rows[0][0].scale * column[0].scale).boost_towards(scale);
        // For each row, the coefficients of 1, s and s^2.
        let mut tensors: Vec<[Vec<Limb>; 3]> = vec![Default::default(); rows.len()];
        for (index, prime) in self.window(level).primes().enumerate() {
            let constant = self.modulus(prime).reduce_float(weight);
            for (tensor, parts) in tensors.iter_mut().zip(self.partial_products(rows, column, index, prime)) {
                for (limbs, parts) in tensor.iter_mut().zip(parts) {
                    limbs.push(self.plan.sum(prime, 0, parts.into_iter().map(|x| Term::scaled(constant, x)).collect()));
                }
            }
        }
        let switch = self.switch(&[KeyKind::Relinearization], level)?;
        let rescaled = scale / self.parameters.chain().ratio(level, level - 1);
        let results = tensors.into_iter().map(|[first, second, quadratic]| {
            let raised = Raised { first, digits: self.raise(&quadratic, &switch) };
            let mut total = Halves::default();
            for (index, &prime) in switch.primes.iter().enumerate() {
                let mut terms = self.switched_terms(&switch, KeyKind::Relinearization, &raised, index);
                terms[1]
                    .extend(second.get(index).map(|&limb| Term::scaled(self.auxiliary_product(&switch, prime), limb)));
                self.append_pair(prime, terms, &mut total);
            }
            self.divide(&total, level - 1, rescaled, None)
        });
        Ok(results.collect())
    }

    /// For each row and each power of the secret, limbs that add up to its coefficient modulo the prime at `index`.
    fn partial_products(
        &mut self,
        rows: &[Vec<Cipher>],
        column: &[Cipher],
        index: usize,
        prime: PrimeIndex,
    ) -> Vec<[Vec<Limb>; 3]> {
        let mut parts: Vec<[Vec<Limb>; 3]> = vec![Default::default(); rows.len()];
        for start in (0..column.len()).step_by(MatrixTask::MAX_BABIES) {
            let products = |row: &[Cipher], own: usize, other: usize| {
                let factors = row.iter().zip(column).skip(start).take(MatrixTask::MAX_BABIES);
                factors.map(|(a, b)| Term::product(1, b.halves[other][index], a.halves[own][index])).collect()
            };
            let terms = rows.iter().flat_map(|row| [0, 1].map(|own| [0, 1].map(|other| products(row, own, other))));
            for ([constant, linear, quadratic], halves) in parts.iter_mut().zip(self.pairs(prime, terms).chunks(2)) {
                constant.push(halves[0][0]);
                linear.extend([halves[0][1], halves[1][0]]);
                quadratic.push(halves[1][1]);
            }
        }
        parts
    }
}
