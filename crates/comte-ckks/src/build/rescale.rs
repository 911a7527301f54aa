//! Rational rescaling, merged with the division by P.
//!
//! To move `x` from one set of primes to another, multiply by the product `E` of those that enter, which makes their
//! new limbs zero, and divide by the product `D` of those that leave. With `y_i = x E (D/d_i)^-1` modulo each leaving
//! prime `d_i`, the centred remainder is `sum y_i D/d_i - v D`, so the rounded quotient is
//! `x E/D - sum y_i/d_i + v`: one rounded conversion.

use std::sync::Arc;

use comte_math::{Level, PrimeIndex, Scale};
use comte_plan::{Conversion, Direction, Limb, Term};

use super::{Blend, Builder, Cipher, Combination, Halves};
use crate::circuit::Plain;

/// The most primes that one rescaling to a lower level divides by.
const MOST_LEAVING: usize = 24;

impl Builder<'_> {
    /// Rescales halves over any primes to a level, where they have `scale`, and adds an offset.
    pub fn divide(&mut self, halves: &Halves, level: Level, scale: Scale, offset: Option<&Blend>) -> Cipher {
        if halves[0].iter().map(|&limb| self.plan.prime(limb)).eq(self.window(level).primes()) {
            return self.add(&[(Plain::Constant(1.0), &Cipher { halves: halves.clone(), level, scale })], offset);
        }
        self.multiply_and_divide(halves, 1.0, level, scale, offset)
    }

    /// The same, after multiplying by an integer, which costs nothing more.
    fn multiply_and_divide(
        &mut self,
        halves: &Halves,
        factor: f64,
        level: Level,
        scale: Scale,
        offset: Option<&Blend>,
    ) -> Cipher {
        let target: Vec<PrimeIndex> = self.window(level).primes().collect();
        let offset = offset.map(|values| self.offset_weights(values, scale, &target));
        let halves = [0, 1].map(|half| {
            let parts = self.quotient_parts(&halves[half], factor, &target);
            let limb = |(index, (kept, correction))| {
                let correction = Term::scaled(1, self.plan.transform(Direction::Forward, correction));
                let offset = offset.filter(|_| half == 0);
                self.offset_sum(
                    target[index],
                    std::iter::once(correction).chain::<Option<Term>>(kept).collect(),
                    offset,
                )
            };
            parts.into_iter().enumerate().map(limb).collect()
        });
        Cipher { halves, level, scale }
    }

    /// For each target prime, the term `x E/D` if `x` has that prime, and the coefficients of `v - sum y_i/d_i`.
    /// `E` includes the integer `factor`.
    pub(super) fn quotient_parts(
        &mut self,
        limbs: &[Limb],
        factor: f64,
        target: &[PrimeIndex],
    ) -> Vec<(Option<Term>, Limb)> {
        let parameters = self.parameters;
        let source: Vec<PrimeIndex> = limbs.iter().map(|&limb| self.plan.prime(limb)).collect();
        let entering: Vec<PrimeIndex> = target.iter().copied().filter(|prime| !source.contains(prime)).collect();
        let leaving: Vec<PrimeIndex> = source.iter().copied().filter(|prime| !target.contains(prime)).collect();
        let limb_of = |prime: PrimeIndex| source.iter().position(|&other| other == prime).map(|index| limbs[index]);
        let multiplier = |prime| {
            let q = parameters.ring().modulus(prime);
            q.multiply(q.reduce_float(factor), parameters.product(entering.iter().copied(), prime))
        };
        let mut inputs = Vec::new();
        for (&prime, limb) in leaving.iter().zip(leaving.iter().filter_map(|&prime| limb_of(prime))) {
            let coefficients = self.plan.transform(Direction::Inverse, limb);
            let constant =
                self.modulus(prime).multiply(multiplier(prime), parameters.cofactor_inverse(&leaving, prime));
            inputs.push(self.scaled_limb(constant, coefficients));
        }
        let entry =
            |prime, divisor| self.modulus(prime).negate(self.modulus(prime).invert(self.modulus(divisor).value()));
        let matrix =
            target.iter().flat_map(|&prime| leaving.iter().map(move |&divisor| entry(prime, divisor))).collect();
        let corrections = self.convert(inputs, target, Conversion { matrix, rounding: Some(vec![1; target.len()]) });
        let kept = target.iter().map(|&prime| {
            let q = self.modulus(prime);
            let ratio = || q.multiply(multiplier(prime), q.invert(parameters.product(leaving.iter().copied(), prime)));
            limb_of(prime).map(|limb| Term::scaled(ratio(), limb))
        });
        kept.zip(corrections).collect()
    }

    pub(super) fn scaled_limb(&mut self, constant: u32, limb: Limb) -> Limb {
        if constant == 1 { limb } else { self.plan.sum(self.plan.prime(limb), 0, vec![Term::scaled(constant, limb)]) }
    }

    pub(super) fn convert(&mut self, inputs: Vec<Limb>, primes: &[PrimeIndex], conversion: Conversion) -> Vec<Limb> {
        let shared = self.conversions.entry(conversion).or_insert_with_key(|key| Arc::new(key.clone())).clone();
        self.plan.convert(inputs, primes, shared)
    }

    /// The same ciphertext at a lower level, for nothing, if that level's primes are among its own.
    pub fn truncate(&self, cipher: &Cipher, level: Level) -> Option<Cipher> {
        let (own, window) = (self.window(cipher.level), self.window(level));
        own.covers(window).then(|| {
            let start = usize::from(window.start - own.start);
            let halves = cipher.halves.each_ref().map(|half| half[start..][..window.limbs()].to_vec());
            Cipher { halves, level, scale: cipher.scale }
        })
    }

    /// A ciphertext with as few limbs as can be rescaled to a lower level.
    fn just_above(&self, cipher: &Cipher, level: Level) -> Cipher {
        let nearest = (level.0 + 1..cipher.level.0).find_map(|above| self.truncate(cipher, Level(above)));
        nearest.unwrap_or_else(|| cipher.clone())
    }

    /// Whether one conversion takes a ciphertext from one level to another.
    fn is_one_rescaling(&self, from: Level, to: Level) -> bool {
        self.window(from).limbs() <= self.window(from).intersection(self.window(to)).limbs() + MOST_LEAVING
    }

    /// A sum of plain multiples of ciphertexts that share a level, at a lower level and at `scale`, in one rescaling
    /// for them all. `None` if the levels are too far apart for that.
    pub fn lowered_sum(&mut self, terms: &[(Blend, &Cipher)], level: Level, scale: Scale) -> Option<Cipher> {
        let scaled: Vec<_> = terms.iter().map(|(values, x)| (values.clone(), self.just_above(x, level))).collect();
        let source = Some(scaled[0].1.level).filter(|&source| self.is_one_rescaling(source, level))?;
        let ratio = self.parameters.chain().ratio(source, level);
        let factor = ratio.round();
        let sums = self.scaled_sums(&[Combination { scaled, ..Combination::new(source, scale * (ratio / factor)) }]);
        Some(self.multiply_and_divide(&sums[0].halves, factor, level, scale, None))
    }

    /// Multiplies by an integer and rescales to a lower level, landing as near to `scale` as an integer allows.
    pub fn lower(&mut self, cipher: &Cipher, level: Level, scale: Scale) -> Cipher {
        let mut source = self.just_above(cipher, level);
        if !self.is_one_rescaling(source.level, level) {
            source = self.lower(&source, level + 1, scale);
        }
        let ratio = self.parameters.chain().ratio(source.level, level);
        let factor = source.scale.boost_towards(scale * ratio);
        self.multiply_and_divide(&source.halves, factor, level, source.scale * factor / ratio, None)
    }
}
