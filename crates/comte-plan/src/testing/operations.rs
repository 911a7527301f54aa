//! The steps of CKKS operations, with arbitrary constants and keys.

use comte_math::{Galois, PrimeIndex};

use super::Generator;
use crate::{Direction, Limb, Operand, Sum, Term};

/// The limbs of two polynomials.
pub type Ciphertext = [Vec<Limb>; 2];

/// The shape of a key switch.
#[derive(Clone, Copy, Debug)]
pub struct Switching {
    /// The number of auxiliary primes.
    pub auxiliary: usize,
    /// The number of limbs in a digit.
    pub digit: usize,
}

/// For each prime, the terms of both halves.
type Terms = Vec<[Vec<Term>; 2]>;

impl Generator {
    /// A rotation.
    pub fn rotate(&mut self, value: &Ciphertext, switching: Switching) -> Ciphertext {
        self.builder.phase("rotate");
        let (galois, primes) = (self.galois(), self.raised_primes(value, switching));
        let digits = self.raise(&value[1], &primes, switching);
        let terms = self.key_products(&digits, &primes, galois);
        let [first, second] = self.sums(&primes, terms);
        let addend: Vec<Operand> = value[0].iter().map(|&limb| Operand { limb, galois }).collect();
        [self.divide(&first, switching.auxiliary, &addend), self.divide(&second, switching.auxiliary, &[])]
    }

    /// A product plus `addends` multiples of `a`, relinearized and rescaled by `leaving` primes.
    pub fn multiply(
        &mut self,
        a: &Ciphertext,
        b: &Ciphertext,
        switching: Switching,
        addends: usize,
        leaving: usize,
    ) -> Ciphertext {
        self.builder.phase("multiply");
        let primes = self.raised_primes(a, switching);
        let square =
            |index: usize| self.builder.sum(primes[index], 0, vec![Term::product(1, a[1][index], b[1][index])]);
        let squares: Vec<Limb> = (0..a[0].len()).map(square).collect();
        let digits = self.raise(&squares, &primes, switching);
        let mut terms = self.key_products(&digits, &primes, Galois::IDENTITY);
        for (index, terms) in terms.iter_mut().enumerate().take(squares.len()) {
            let scale = self.residue(primes[index]);
            let product = |i: usize, j: usize| Term::product(scale, a[i][index], b[j][index]);
            terms[0].push(product(0, 0));
            terms[1].extend([product(0, 1), product(1, 0)]);
            for _ in 0..addends {
                let constant = self.residue(primes[index]);
                (0..2).for_each(|half| terms[half].push(Term::scaled(constant, a[half][index])));
            }
        }
        self.sums(&primes, terms).map(|limbs| self.divide(&limbs, switching.auxiliary + leaving, &[]))
    }

    /// A division by the last `leaving` primes.
    pub fn rescale(&mut self, value: &Ciphertext, leaving: usize) -> Ciphertext {
        self.builder.phase("rescale");
        [0, 1].map(|half| self.divide(&value[half], leaving, &[]))
    }

    /// A double-hoisted linear transform whose diagonals have `N >> shift` words. A few are missing.
    pub fn linear_transform(
        &mut self,
        value: &Ciphertext,
        switching: Switching,
        babies: usize,
        giants: usize,
        shift: u32,
    ) -> Ciphertext {
        self.builder.phase("linear transform");
        let primes = self.raised_primes(value, switching);
        let digits = self.raise(&value[1], &primes, switching);
        let mut sums: Vec<Vec<Sum>> = vec![vec![]; primes.len()];
        let scales: Vec<u32> = primes.iter().map(|&prime| self.residue(prime)).collect();
        for _ in 0..babies {
            let galois = self.galois();
            for (index, mut terms) in self.key_products(&digits, &primes, galois).into_iter().enumerate() {
                terms[0].extend(value[0].get(index).map(|&limb| Term::scaled(scales[index], Operand { limb, galois })));
                let sum = |terms| Sum { output: self.builder.temporary(primes[index]), constant: 0, terms };
                sums[index].extend(terms.map(sum));
            }
        }
        sums.iter().for_each(|sums| self.builder.sums(sums.clone()));
        let mut inner: Vec<Vec<Sum>> = vec![vec![]; primes.len()];
        for _ in 0..giants {
            let present: Vec<usize> = (0..babies).filter(|&baby| baby == 0 || self.rng.u32(0..16) > 0).collect();
            let diagonals: Vec<_> = present.iter().map(|&baby| (baby, self.polynomial(&primes, shift))).collect();
            for (index, half) in (0..primes.len()).flat_map(|index| [(index, 0), (index, 1)]) {
                let term = |(baby, diagonal): &(usize, Vec<Limb>)| {
                    Term::product(1, sums[index][2 * baby + half].output, diagonal[index])
                };
                let terms = diagonals.iter().map(term).collect();
                inner[index].push(Sum { output: self.builder.temporary(primes[index]), constant: 0, terms });
            }
        }
        inner.iter().for_each(|sums| self.builder.sums(sums.clone()));
        let unrotated = |sums: &Vec<Sum>| [0, 1].map(|half| vec![Term::scaled(1, sums[half].output)]);
        let mut total: Terms = inner.iter().map(unrotated).collect();
        for giant in 1..giants {
            let galois = self.galois();
            let second: Vec<Limb> = inner.iter().map(|sums| sums[2 * giant + 1].output).collect();
            let digits = self.divide_and_raise(&second, &primes, switching);
            for (index, terms) in self.key_products(&digits, &primes, galois).into_iter().enumerate() {
                total[index][0].push(Term::scaled(1, Operand { limb: inner[index][2 * giant].output, galois }));
                total[index].iter_mut().zip(terms).for_each(|(total, terms)| total.extend(terms));
            }
        }
        self.sums(&primes, total).map(|limbs| self.divide(&limbs, switching.auxiliary + 1, &[]))
    }

    fn raised_primes(&self, value: &Ciphertext, switching: Switching) -> Vec<PrimeIndex> {
        let auxiliary = self.ring.primes().skip(self.ring.primes().len() - switching.auxiliary);
        value[0].iter().map(|&limb| self.builder.prime(limb)).chain(auxiliary).collect()
    }

    fn scaled_coefficients(&mut self, limbs: &[Limb]) -> Vec<Limb> {
        let scale = |limb| {
            let prime = self.builder.prime(limb);
            let (constant, coefficients) = (self.residue(prime), self.builder.transform(Direction::Inverse, limb));
            self.builder.sum(prime, 0, vec![Term::scaled(constant, coefficients)])
        };
        limbs.iter().copied().map(scale).collect()
    }

    /// Each digit of a polynomial over all of `primes`, which start with its own.
    fn raise(&mut self, limbs: &[Limb], primes: &[PrimeIndex], switching: Switching) -> Vec<Vec<Limb>> {
        let raise = |(index, own): (usize, &[Limb])| {
            let start = index * switching.digit;
            let others = [&primes[..start], &primes[start + own.len()..]].concat();
            let coefficients = self.scaled_coefficients(own);
            let converted = self.convert(coefficients, &others, false);
            let raised = self.transform(Direction::Forward, &converted);
            [&raised[..start], own, &raised[start..]].concat()
        };
        limbs.chunks(switching.digit).enumerate().map(raise).collect()
    }

    /// The same for a polynomial over all of `primes`, once the auxiliary ones are divided out of its coefficients.
    fn divide_and_raise(&mut self, limbs: &[Limb], primes: &[PrimeIndex], switching: Switching) -> Vec<Vec<Limb>> {
        let (kept, leaving) = limbs.split_at(limbs.len() - switching.auxiliary);
        let coefficients = self.scaled_coefficients(leaving);
        let corrections = self.convert(coefficients, &primes[..kept.len()], true);
        let mut quotient = Vec::new();
        for ((kept, correction), &prime) in
            self.transform(Direction::Inverse, kept).into_iter().zip(corrections).zip(primes)
        {
            let terms = [kept, correction].map(|limb| Term::scaled(self.residue(prime), limb));
            quotient.push(self.builder.sum(prime, 0, terms.into()));
        }
        let raise = |digit: &[Limb]| {
            let converted = self.convert(digit.to_vec(), primes, false);
            self.transform(Direction::Forward, &converted)
        };
        quotient.chunks(switching.digit).map(raise).collect()
    }

    fn key_products(&mut self, digits: &[Vec<Limb>], primes: &[PrimeIndex], galois: Galois) -> Terms {
        let key = self.polynomial(&primes.repeat(2 * digits.len()), 0);
        let terms = |index: usize, half: usize| {
            let term = |(j, digit): (usize, &Vec<Limb>)| {
                Term::product(1, Operand { limb: digit[index], galois }, key[(2 * j + half) * primes.len() + index])
            };
            digits.iter().enumerate().map(term).collect()
        };
        (0..primes.len()).map(|index| [terms(index, 0), terms(index, 1)]).collect()
    }

    /// One step for each prime, with both halves.
    fn sums(&mut self, primes: &[PrimeIndex], terms: Terms) -> Ciphertext {
        let mut result = [vec![], vec![]];
        for (&prime, terms) in primes.iter().zip(terms) {
            let sums = terms.map(|terms| Sum { output: self.builder.temporary(prime), constant: 0, terms });
            result.iter_mut().zip(&sums).for_each(|(limbs, sum)| limbs.push(sum.output));
            self.builder.sums(sums.into());
        }
        result
    }

    /// Divides by the last `leaving` primes, with rounding.
    fn divide(&mut self, limbs: &[Limb], leaving: usize, addend: &[Operand]) -> Vec<Limb> {
        let (kept, leaving) = limbs.split_at(limbs.len() - leaving);
        let primes: Vec<_> = kept.iter().map(|&limb| self.builder.prime(limb)).collect();
        let coefficients = self.scaled_coefficients(leaving);
        let converted = self.convert(coefficients, &primes, true);
        let transformed = self.transform(Direction::Forward, &converted);
        let combine = |(index, transformed): (usize, Limb)| {
            // As in a real division, both halves of a ciphertext get the same constant.
            let inverse = self.ring.modulus(primes[index]).value() / 3;
            let mut terms = vec![Term::scaled(inverse, kept[index]), Term::scaled(1, transformed)];
            terms.extend(addend.get(index).map(|&operand| Term::scaled(1, operand)));
            self.builder.sum(primes[index], 0, terms)
        };
        transformed.into_iter().enumerate().map(combine).collect()
    }
}
