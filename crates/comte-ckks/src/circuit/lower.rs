//! Writes a call's nodes into a plan.

use std::collections::{BTreeMap, HashMap};

use comte_math::{Galois, Level, Scale, Slots};

use super::op::whole_bound;
use super::{Circuit, Node, Op, Plain, Refresh, Wire};
use crate::bootstrap::{self, RealInput};
use crate::build::{Blend, Builder, Cipher, Combination, MatrixSum};
use crate::{Error, Result};

/// Adds the nodes that compute `nodes`, and returns every wire's ciphertext, those of `inputs` included.
pub(super) fn nodes(
    builder: &mut Builder,
    circuit: &Circuit,
    inputs: HashMap<Wire, Cipher>,
    nodes: &[Wire],
) -> Result<HashMap<Wire, Cipher>> {
    let parameters = builder.parameters;
    let mut reads = HashMap::new();
    for wire in nodes.iter().flat_map(|&wire| circuit.node(wire).op.operands()) {
        *reads.entry(wire).or_insert(0) += 1;
    }
    let mut lowering = Lowering { builder, wires: inputs, lowered: HashMap::new(), reads };
    for step in nodes.chunk_by(|&a, &b| circuit.node(a).step == circuit.node(b).step) {
        let results = lowering.step(&step.iter().map(|&wire| circuit.node(wire)).collect::<Vec<_>>())?;
        for (&wire, result) in step.iter().zip(results) {
            lowering.wires.insert(wire, Cipher { scale: parameters.scale(result.level), ..result });
        }
    }
    Ok(lowering.wires)
}

struct Lowering<'b, 'a> {
    builder: &'b mut Builder<'a>,
    wires: HashMap<Wire, Cipher>,
    lowered: HashMap<(Wire, Level), Cipher>,
    /// How often the call reads each wire.
    reads: HashMap<Wire, usize>,
}

impl Lowering<'_, '_> {
    /// A wire at a level and at that level's scale.
    fn exact(&mut self, wire: Wire, level: Level) -> Cipher {
        let (cipher, scale) = (&self.wires[&wire], self.builder.parameters.scale(level));
        if cipher.level == level {
            return cipher.clone();
        }
        if !self.lowered.contains_key(&(wire, level)) {
            self.lowered.insert((wire, level), Cipher { scale, ..self.builder.lower(cipher, level, scale) });
        }
        self.lowered[&(wire, level)].clone()
    }

    /// A wire at a level, at any scale.
    fn loose(&mut self, wire: Wire, level: Level) -> Cipher {
        self.builder.truncate(&self.wires[&wire], level).unwrap_or_else(|| self.exact(wire, level))
    }

    /// The scale at a level that rescales to that of the level below.
    fn product_scale(&self, level: Level) -> Scale {
        let parameters = self.builder.parameters;
        parameters.scale(level - 1) * parameters.chain().ratio(level, level - 1)
    }

    /// The results of nodes that were pushed together.
    fn step(&mut self, nodes: &[&Node]) -> Result<Vec<Cipher>> {
        let &Node { ref op, level, .. } = nodes[0];
        let log_degree = self.builder.parameters.log_degree();
        let offset = op.offset().map(Blend::from);
        self.builder.start_group();
        self.builder.plan.phase(match op {
            Op::Linear { .. } | Op::LinearSum(_) => "linear",
            Op::Polynomial { .. } => "polynomial",
            Op::Rotate { .. } | Op::Conjugate { .. } => "rotation",
            _ => "arithmetic",
        });
        let result = match op {
            Op::Input => return Err(Error::Circuit("an input is not computed".into())),
            Op::Power { .. } => return Err(Error::Circuit("a power is needed without its polynomial".into())),
            Op::Linear { .. } | Op::LinearSum(_) => return self.linear(nodes, level),
            Op::Refresh { slots, bound, .. } => return self.refresh(nodes, *slots, whole_bound(*bound), level),
            Op::Rotate { input, .. } if nodes.len() > 1 => return self.rotations(*input, nodes, level),
            Op::Multiply { .. } if nodes.len() > 1 => return self.inner_products(nodes, level),
            Op::Add { terms, .. } => {
                let operands = terms.iter().map(|term| self.exact(term.1, level)).collect::<Vec<_>>();
                let terms: Vec<_> = terms.iter().map(|term| Plain::Constant(term.0 as f64)).zip(&operands).collect();
                self.builder.add(&terms, offset.as_ref())
            }
            Op::Rotate { input, steps } => {
                let automorphisms: Vec<_> = steps.iter().map(|&steps| Galois::rotation(steps, log_degree)).collect();
                let x = self.exact(*input, level);
                self.builder.automorphisms(&x, &automorphisms)?
            }
            Op::Conjugate { input } => {
                let x = self.exact(*input, level);
                self.builder.automorphisms(&x, &[Galois::conjugation(log_degree)])?
            }
            Op::TimesI { input } => {
                let x = self.exact(*input, level);
                self.builder.add(&[(bootstrap::I.clone(), &x)], None)
            }
            Op::Multiply { products, scaled, .. } => {
                let mut combination = Combination { offset, ..Combination::new(level, self.product_scale(level)) };
                for &(weight, a, b) in products {
                    combination.products.push((weight as f64, self.exact(a, level), self.exact(b, level)));
                }
                combination.scaled = self.scaled_terms(scaled, level, combination.scale);
                self.builder.combine(&combination, level - 1)?
            }
            Op::Polynomial { input, coefficients } => return self.polynomial(*input, coefficients, level, &nodes[1..]),
            Op::Bootstrap { input, slots, real, bound } => {
                let x = self.loose(*input, level);
                bootstrap::build(self.builder, &x, *slots, *real, whole_bound(*bound))?
            }
        };
        Ok(vec![result])
    }

    /// Plain multiples of wires, as terms of a combination.
    ///
    /// Wires that need a rescaling to reach its level, and that nothing else reads, are multiplied and summed first.
    /// Those of one level then share the rescaling, and no plain value magnifies its noise.
    fn scaled_terms(&mut self, scaled: &[(Plain, Wire)], level: Level, scale: Scale) -> Vec<(Blend, Cipher)> {
        let mut terms = Vec::new();
        let mut higher: BTreeMap<Level, Vec<&(Plain, Wire)>> = BTreeMap::new();
        for term @ (plain, wire) in scaled {
            let cipher = &self.wires[wire];
            if self.reads[wire] == 1 && self.builder.truncate(cipher, level).is_none() {
                higher.entry(cipher.level).or_default().push(term);
            } else {
                terms.push((plain.into(), self.loose(*wire, level)));
            }
        }
        for group in higher.into_values() {
            let operands: Vec<_> = group.iter().map(|(plain, wire)| (plain.into(), &self.wires[wire])).collect();
            match self.builder.lowered_sum(&operands, level, scale) {
                Some(sum) => terms.push((Blend::constant(1.0), sum)),
                None => terms.extend(group.into_iter().map(|(plain, wire)| (plain.into(), self.exact(*wire, level)))),
            }
        }
        terms
    }

    fn polynomial(
        &mut self,
        input: Wire,
        coefficients: &[Option<Plain>],
        level: Level,
        powers: &[&Node],
    ) -> Result<Vec<Cipher>> {
        let parameters = self.builder.parameters;
        let mut x = self.loose(input, level);
        // A scale's deviation doubles with each squaring.
        if (x.scale / parameters.scale(level)).bits().abs() * coefficients.len() as f64 > 2.0 {
            x = self.exact(input, level);
        }
        let series = coefficients.iter().map(|plain| plain.as_ref().map(Blend::from)).collect();
        let powers = powers.iter().filter_map(|node| match node.op {
            Op::Power { exponent, depth, .. } => Some((exponent, level - depth)),
            _ => None,
        });
        self.builder.polynomial_and_powers(&x, series, &powers.collect::<Vec<_>>(), &|level| parameters.scale(level))
    }

    /// The nodes of [`Circuit::push_rotations`].
    fn rotations(&mut self, input: Wire, nodes: &[&Node], level: Level) -> Result<Vec<Cipher>> {
        let log_degree = self.builder.parameters.log_degree();
        let steps =
            nodes.iter().flat_map(|node| if let Op::Rotate { steps, .. } = &node.op { &steps[..] } else { &[] });
        let automorphisms: Vec<Galois> = steps.map(|&steps| Galois::rotation(steps, log_degree)).collect();
        let x = self.exact(input, level);
        self.builder.each_automorphism(&x, &automorphisms)
    }

    /// The nodes of [`Circuit::push_inner_products`], whose operands alternate between a row and the column.
    fn inner_products(&mut self, nodes: &[&Node], level: Level) -> Result<Vec<Cipher>> {
        let mut factors = |node: &Node, side: usize| -> Vec<Cipher> {
            node.op.operands().into_iter().skip(side).step_by(2).map(|wire| self.exact(wire, level)).collect()
        };
        let column = factors(nodes[0], 1);
        let rows: Vec<_> = nodes.iter().map(|node| factors(node, 0)).collect();
        self.builder.inner_products(&rows, &column, self.product_scale(level))
    }

    fn linear(&mut self, nodes: &[&Node], level: Level) -> Result<Vec<Cipher>> {
        let mut inputs = Vec::new();
        let mut numbers: HashMap<Wire, usize> = HashMap::new();
        let mut sums = Vec::new();
        for Node { op, .. } in nodes {
            let mut terms = Vec::new();
            for (wire, matrix) in op.matrix_terms() {
                let number = numbers.entry(wire).or_insert_with(|| {
                    inputs.push(self.loose(wire, level));
                    inputs.len() - 1
                });
                terms.push((*number, matrix));
            }
            sums.push(MatrixSum { terms, offset: op.offset().map(Blend::from) });
        }
        self.builder.linear(&inputs, &sums, self.product_scale(level), level - 1)
    }

    fn refresh(&mut self, nodes: &[&Node], slots: Slots, bound: f64, level: Level) -> Result<Vec<Cipher>> {
        let refreshes: Vec<&Refresh> = (nodes.iter())
            .filter_map(|node| if let Op::Refresh { refresh, .. } = &node.op { Some(refresh) } else { None })
            .collect();
        let mut bootstraps = Vec::new();
        for sharing in refreshes.chunks(bootstrap::real_inputs(self.builder.parameters, slots)) {
            // The two parts of one ciphertext need the same scale.
            let alike =
                sharing.iter().all(|other| self.wires[&other.input].level == self.wires[&sharing[0].input].level);
            let part = |refresh: &&Refresh| RealInput {
                cipher: if alike { self.loose(refresh.input, level) } else { self.exact(refresh.input, level) },
                mask: refresh.mask.clone().unwrap_or(Plain::Constant(1.0)),
            };
            bootstraps.push(sharing.iter().map(part).collect());
        }
        bootstrap::build_real(self.builder, &bootstraps, slots, bound)
    }
}
