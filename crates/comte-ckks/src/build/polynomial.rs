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
/// The products of vectors and baby powers from which one matrix product is faster than a sum in each node.
const MANY_TERMS: usize = 24;

/// A node of the tree, in its place.
struct Node {
    /// Of its result.
    scale: Scale,
    /// The index of each quotient's node, and the power that multiplies it.
    products: Vec<(usize, Cipher)>,
    /// Everything but the products.
    combination: Combination,
    /// The power in each of its scaled terms.
    powers: Vec<usize>,
}

struct Evaluation<'b, 'a> {
    builder: &'b mut Builder<'a>,
    /// The scale to aim for at each level.
    scales: &'b dyn Fn(Level) -> Scale,
    powers: HashMap<usize, Cipher>,
    lowered: HashMap<(usize, Level), Cipher>,
    nodes: Vec<Node>,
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
        let mut evaluation = Evaluation { builder: self, scales, powers, lowered: HashMap::new(), nodes: Vec::new() };
        evaluation.place(Tree::new(series, depth), level, scales(level))?;
        evaluation.sum_babies_together();
        let mut results = vec![evaluation.root()?];
        for &(exponent, level) in wanted {
            let power = evaluation.power(exponent)?;
            results.push(evaluation.builder.lower(&power, level, scales(level)));
        }
        Ok(results)
    }
}

impl Evaluation<'_, '_> {
    /// Gives a tree its levels and scales, and computes the powers that it needs. Adds its nodes to `nodes`, each
    /// after its quotients, and returns the index of its root.
    fn place(&mut self, tree: Tree, to: Level, scale: Scale) -> Result<usize> {
        let level = to + 1;
        let combination = Combination::new(level, scale * self.builder.parameters.chain().ratio(level, to));
        let mut node = Node { scale, products: Vec::new(), powers: Vec::new(), combination };
        for (giant, quotient) in tree.products {
            let power = self.factor(giant, level)?;
            let boost = (power.scale * (self.scales)(level) * FACTOR_SLACK).boost_towards(node.combination.scale);
            let quotient = self.place(quotient, level, node.combination.scale / power.scale / boost)?;
            node.products.push((quotient, power));
        }
        for (power, values) in tree.leaf {
            if power == 0 {
                node.combination.offset = Some(values);
            } else {
                let term = self.term(power, &node.combination)?;
                node.combination.scaled.push((values, term));
                node.powers.push(power);
            }
        }
        self.nodes.push(node);
        Ok(self.nodes.len() - 1)
    }

    /// Where coefficients are vectors, sums the baby powers of all nodes at once. Nodes that are needed before the last
    /// baby power exists keep their own terms, and so do the giant powers.
    fn sum_babies_together(&mut self) {
        let powers = self.nodes.iter().flat_map(|node| &node.powers);
        let Some(&last) = powers.filter(|power| !power.is_power_of_two()).max() else { return };
        let level = self.powers[&last].level;
        let is_shared = |node: &Node, term: usize| {
            node.combination.level <= level
                && node.powers[term] <= last
                && node.combination.scaled[term].0.as_constant().is_none()
        };
        let shared_terms = |node: &Node| (0..node.powers.len()).filter(|&term| is_shared(node, term)).collect();
        let terms: Vec<Vec<usize>> = self.nodes.iter().map(shared_terms).collect();
        if terms.iter().map(Vec::len).sum::<usize>() < MANY_TERMS {
            return;
        }
        let (mut takers, mut parts) = (Vec::new(), Vec::new());
        for (node, terms) in self.nodes.iter_mut().zip(terms).filter(|(_, terms)| !terms.is_empty()) {
            let whole = &mut node.combination;
            let scaled = terms.into_iter().rev().map(|term| whole.scaled.remove(term)).collect();
            parts.push(Combination { scaled, ..Combination::new(whole.level, whole.scale) });
            takers.push(whole);
        }
        for (whole, sum) in takers.into_iter().zip(self.builder.scaled_sums(&parts)) {
            whole.scaled.push((Blend::constant(1.0), sum));
        }
    }

    /// Evaluates the nodes, and returns the last one's result.
    fn root(&mut self) -> Result<Cipher> {
        let mut results: Vec<Cipher> = Vec::new();
        for Node { scale, products, mut combination, .. } in std::mem::take(&mut self.nodes) {
            let product = |(quotient, power): (usize, Cipher)| (1.0, results[quotient].clone(), power);
            combination.products = products.into_iter().map(product).collect();
            results.push(Cipher { scale, ..self.builder.combine(&combination, combination.level - 1)? });
        }
        Ok(results.pop().expect("a tree has a root"))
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
