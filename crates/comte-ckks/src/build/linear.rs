//! Matrix products by baby and giant steps, with double hoisting (Bossuat et al., 2021).
//!
//! `M x = sum_g rotate_g(sum_b rotate_-g(d_(g+b)) rotate_b(x))`. Each input is raised once. Its baby rotations and
//! the diagonals stay modulo PQ, each giant step divides only `c1` by P, and one last division also rescales.

use std::collections::{BTreeMap, BTreeSet};

use comte_math::{Galois, Level, Scale};
use comte_plan::{Operand, Term};

use super::constants::Weight;
use super::key_switch::{Switch, append};
use super::{Builder, Cipher, Combination, Halves, Raised};
use crate::Result;
use crate::circuit::{Matrix, Plain};
use crate::keys::KeyKind;

/// Where a baby step comes from.
enum Baby<'a> {
    Unrotated(&'a Cipher),
    Switched(KeyKind, &'a Raised),
}

/// For each giant step, its diagonals: the index of the baby step, and the weight modulo each prime.
type Giants = BTreeMap<Galois, Vec<(usize, Vec<Weight>)>>;

impl Builder<'_> {
    /// `sum matrix x + offset`, for operands at one level, with `scale` before rescaling to `to`.
    pub fn linear(
        &mut self,
        terms: &[(Cipher, &Matrix)],
        scale: Scale,
        to: Level,
        offset: Option<&Plain>,
    ) -> Result<Cipher> {
        let (level, log_degree, slots) =
            (terms[0].0.level, self.parameters.log_degree(), self.parameters.slots().count());
        let rotation = |steps| Galois::rotation(steps, log_degree);
        let steps: BTreeSet<i64> = terms.iter().flat_map(|term| term.1.key_steps(slots)).collect();
        if steps.is_empty() {
            let mut combination = Combination { offset: offset.cloned(), ..Combination::new(level, scale) };
            for (x, matrix) in terms {
                combination.scaled.extend(matrix.diagonals.iter().map(|diagonal| (diagonal.1.clone(), x.clone())));
            }
            return self.combine(&combination, to);
        }
        let switch =
            self.switch(&steps.into_iter().map(|steps| KeyKind::of(rotation(steps))).collect::<Vec<_>>(), level)?;
        // A plan drops the raise of an input that has no baby rotation.
        let raise =
            |(x, _): &(Cipher, _)| Raised { first: x.halves[0].clone(), digits: self.raise(&x.halves[1], &switch) };
        let raised: Vec<Raised> = terms.iter().map(raise).collect();
        let (mut babies, mut giants) = (Vec::new(), Giants::new());
        for ((x, matrix), raised) in terms.iter().zip(&raised) {
            let mut known = BTreeMap::new();
            for (steps, plain) in &matrix.diagonals {
                let (baby, giant) = matrix.split.apply(*steps);
                let baby = *known.entry(rotation(baby)).or_insert_with_key(|&galois| {
                    babies.push(if galois == Galois::IDENTITY {
                        Baby::Unrotated(x)
                    } else {
                        Baby::Switched(KeyKind::of(galois), raised)
                    });
                    babies.len() - 1
                });
                giants
                    .entry(rotation(giant))
                    .or_default()
                    .push((baby, self.weights(plain, scale / x.scale, giant, &switch.primes)));
            }
        }
        let total = self.accumulate(&switch, &babies, giants);
        Ok(self.divide(&total, to, scale / self.parameters.chain().ratio(level, to), offset))
    }

    /// A matrix of baby steps alone, times a ciphertext under the sparse secret that is already raised, as one digit.
    /// Every rotation also switches back to the dense secret. Returns P times the product.
    pub fn linear_from_sparse(
        &mut self,
        raised: &Raised,
        level: Level,
        diagonals: &[(i64, Plain)],
        plain_scale: Scale,
    ) -> Result<Halves> {
        let kind = |diagonal: &(i64, Plain)| {
            KeyKind::FromSparse(Galois::rotation(diagonal.0, self.parameters.log_degree()).exponent())
        };
        let kinds: Vec<KeyKind> = diagonals.iter().map(kind).collect();
        let switch = self.switch(&kinds, level)?;
        let babies: Vec<Baby> = kinds.into_iter().map(|kind| Baby::Switched(kind, raised)).collect();
        let weights = diagonals
            .iter()
            .map(|diagonal| self.weights(&diagonal.1, plain_scale, 0, &switch.primes))
            .enumerate()
            .collect();
        Ok(self.accumulate(&switch, &babies, Giants::from([(Galois::IDENTITY, weights)])))
    }

    /// P times the whole product, over the switch's primes.
    fn accumulate(&mut self, switch: &Switch, babies: &[Baby], mut giants: Giants) -> Halves {
        giants.values_mut().for_each(|diagonals| diagonals.sort_by_key(|diagonal| diagonal.0));
        let mut rotated = vec![Halves::default(); babies.len()];
        let mut inner = vec![Halves::default(); giants.len()];
        for (index, &prime) in switch.primes.iter().enumerate() {
            let baby_terms = |baby: &Baby| match *baby {
                Baby::Unrotated(x) => self.unswitched_terms(switch, x, index),
                Baby::Switched(kind, raised) => self.switched_terms(switch, kind, raised, index),
            };
            let terms: Vec<_> = babies.iter().map(baby_terms).collect();
            self.sum_pairs(prime, terms, &mut rotated);
            let giant_terms = |diagonals: &Vec<(usize, Vec<Weight>)>| {
                [0, 1].map(|half| {
                    diagonals
                        .iter()
                        .map(|(baby, weights)| self.weighted(1, weights[index], rotated[*baby][half][index].into()))
                        .collect()
                })
            };
            let terms: Vec<_> = giants.values().map(giant_terms).collect();
            self.sum_pairs(prime, terms, &mut inner);
        }
        if giants.keys().eq([&Galois::IDENTITY]) {
            return inner.remove(0);
        }
        let raise = |(&galois, halves): (&Galois, &Halves)| {
            (galois != Galois::IDENTITY).then(|| self.divide_and_raise(&halves[1], switch))
        };
        let digits: Vec<_> = giants.keys().zip(&inner).map(raise).collect();
        let mut total = [Halves::default()];
        for (index, &prime) in switch.primes.iter().enumerate() {
            let mut terms = [vec![], vec![]];
            for ((&galois, halves), digits) in giants.keys().zip(&inner).zip(&digits) {
                terms[0].push(Term::scaled(1, Operand { limb: halves[0][index], galois }));
                match digits {
                    Some(digits) => append(&mut terms, self.key_terms(switch, KeyKind::of(galois), digits, index)),
                    None => terms[1].push(Term::scaled(1, halves[1][index])),
                }
            }
            self.sum_pairs(prime, [terms], &mut total);
        }
        let [total] = total;
        total
    }
}
