//! Evaluates a Chebyshev series.
//!
//! Powers take whatever scale their product gives. Each node of the tree is told its result's level and scale, and
//! picks the scales of its quotients and coefficients to land there exactly, so it runs on as few limbs as possible.

use std::collections::HashMap;

use comte_math::{Level, Scale, chebyshev};

use super::series::{Tree, factors};
use super::{Blend, Builder, Cipher, Combination};
use crate::Result;

/// How far above its level's scale a factor may be before it is rescaled, since the other factor loses as much.
const FACTOR_SLACK: f64 = 32.0;
/// The least scale of a coefficient that is worth a rescaling to keep.
const COEFFICIENT_SCALE: f64 = (1u64 << 28) as f64;

struct Evaluation<'b, 'a> {
    builder: &'b mut Builder<'a>,
    /// The scale to aim for at each level.
    scales: &'b dyn Fn(Level) -> Scale,
    powers: HashMap<usize, Cipher>,
    lowered: HashMap<(usize, Level), Cipher>,
}

impl Builder<'_> {
    /// The series at `x`, `chebyshev::depth` levels lower, at the scale that `scales` gives there.
    pub fn polynomial(
        &mut self,
        x: &Cipher,
        series: Vec<Option<Blend>>,
        scales: &dyn Fn(Level) -> Scale,
    ) -> Result<Cipher> {
        Ok(self.polynomial_and_powers(x, series, &[], scales)?.swap_remove(0))
    }

    /// The same, followed by each wanted `T_k(x)` at its level's scale. That level is below the one where it is formed.
    pub fn polynomial_and_powers(
        &mut self,
        x: &Cipher,
        series: Vec<Option<Blend>>,
        wanted: &[(usize, Level)],
        scales: &dyn Fn(Level) -> Scale,
    ) -> Result<Vec<Cipher>> {
        let depth = chebyshev::depth(series.len().saturating_sub(1));
        let level = x.level - depth;
        let powers = HashMap::from([(1, x.clone())]);
        let mut evaluation = Evaluation { builder: self, scales, powers, lowered: HashMap::new() };
        let mut results = vec![evaluation.node(Tree::new(series, depth), level, scales(level))?];
        for &(exponent, level) in wanted {
            let power = evaluation.power(exponent)?;
            results.push(evaluation.builder.lower(&power, level, scales(level)));
        }
        Ok(results)
    }
}

impl Evaluation<'_, '_> {
    fn node(&mut self, tree: Tree, to: Level, scale: Scale) -> Result<Cipher> {
        let level = to + 1;
        let mut combination = Combination::new(level, scale * self.builder.parameters.chain().ratio(level, to));
        for (giant, quotient) in tree.products {
            let power = self.factor(giant, level)?;
            let boost = (power.scale * (self.scales)(level) * FACTOR_SLACK).boost_towards(combination.scale);
            let quotient = self.node(quotient, level, combination.scale / power.scale / boost)?;
            combination.products.push((1.0, quotient, power));
        }
        for (power, values) in tree.leaf {
            if power == 0 {
                combination.offset = Some(values);
            } else {
                let term = self.term(power, &combination)?;
                combination.scaled.push((values, term));
            }
        }
        Ok(Cipher { scale, ..self.builder.combine(&combination, to)? })
    }

    /// `T_k` at the highest level that it can have.
    fn power(&mut self, power: usize) -> Result<Cipher> {
        if let Some(known) = self.powers.get(&power) {
            return Ok(known.clone());
        }
        let (a, b) = factors(power);
        let larger = self.power(a)?;
        let (level, smaller) = (larger.level, self.factor(b, larger.level)?);
        let wanted = (self.scales)(level - 1) * self.builder.parameters.chain().ratio(level, level - 1);
        let product = larger.scale * smaller.scale;
        let mut combination = Combination::new(level, product * product.boost_towards(wanted));
        combination.products.push((2.0, larger, smaller));
        if a == b {
            combination.offset = Some(Blend::constant(-1.0));
        } else {
            let term = self.term(a - b, &combination)?;
            combination.scaled.push((Blend::constant(-1.0), term));
        }
        let result = self.builder.combine(&combination, level - 1)?;
        self.powers.insert(power, result.clone());
        Ok(result)
    }

    /// `T_k`, to multiply a ciphertext.
    fn factor(&mut self, power: usize, level: Level) -> Result<Cipher> {
        self.at(power, level, (self.scales)(level) * FACTOR_SLACK)
    }

    /// `T_k`, to multiply a coefficient.
    fn term(&mut self, power: usize, combination: &Combination) -> Result<Cipher> {
        let tolerated =
            (combination.scale.0 / COEFFICIENT_SCALE).max((self.scales)(combination.level).0 * FACTOR_SLACK);
        self.at(power, combination.level, Scale(tolerated))
    }

    fn at(&mut self, power: usize, level: Level, tolerated: Scale) -> Result<Cipher> {
        let cipher = self.power(power)?;
        if let Some(free) =
            self.builder.truncate(&cipher, level).filter(|_| cipher.scale <= tolerated || cipher.level == level)
        {
            return Ok(free);
        }
        if !self.lowered.contains_key(&(power, level)) {
            let lowered = self.builder.lower(&cipher, level, (self.scales)(level));
            self.lowered.insert((power, level), lowered);
        }
        Ok(self.lowered[&(power, level)].clone())
    }
}
