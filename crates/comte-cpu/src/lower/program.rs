//! Compiles sums into instructions on tiles.

use std::collections::{BTreeMap, HashMap, HashSet};

use comte_math::{Galois, Modulus};
use comte_plan::{Limb, Operand, Plan, Sum};

use crate::kernels::gather::MAX_TILE;
use crate::kernels::modular::Factor;
use crate::kernels::sums::{Instruction, Place, Products, Program, Uniform, Value};

/// The words of scratch space that stay in the second cache while keys and plaintexts stream through it.
const CACHED_WORDS: usize = 96 << 10;

/// Shorter tiles would spend their time on finding operands.
const MIN_TILE: usize = 256;

/// The words that may be fetched ahead of their use.
const FETCHED_WORDS: usize = 24 << 10;

/// Multiples of limbs join a sum of products. With none to join, fewer than this many are cheaper one by one.
const WIDE_MULTIPLES: usize = 3;

/// The program for sums over one prime, of which only those in `stored` are written to their limbs.
pub(super) fn compile(plan: &Plan, sums: &[Sum], stored: &[Limb], width: usize) -> Program {
    let modulus = plan.modulus(sums[0].output);
    let mut compiler = Compiler {
        plan,
        modulus,
        uniform_shift: Program::uniform_shift(width),
        instructions: Vec::new(),
        held: HashMap::new(),
        free: Vec::new(),
        slots: 0,
    };
    let operands = |sum: &'_ Sum| sum.terms.iter().flat_map(|term| term.operands()).collect::<Vec<_>>();
    let mut last_use = HashMap::new();
    for (index, sum) in sums.iter().enumerate() {
        last_use.extend(operands(sum).into_iter().map(|operand| (operand, index)));
    }
    for (index, sum) in sums.iter().enumerate() {
        let to = if stored.contains(&sum.output) { Place::Limb(sum.output) } else { compiler.hold(sum.output.into()) };
        compiler.sum(sum, to);
        for operand in operands(sum).into_iter().filter(|operand| last_use[operand] == index) {
            compiler.free.extend(compiler.held.remove(&operand));
        }
    }
    let Compiler { mut instructions, slots, .. } = compiler;
    fetch_ahead(&mut instructions);
    let streams = instructions.iter().map(|instruction| instruction.ahead.len()).fold(1, usize::max);
    let longest = (CACHED_WORDS / slots.max(1)).min(FETCHED_WORDS / streams).clamp(MIN_TILE, MAX_TILE);
    let tile = plan.ring.degree().min(1 << longest.ilog2());
    Program { modulus, log_degree: plan.ring.log_degree(), instructions, tile, slots }
}

/// Has each limb fetched by the last arithmetic before its first use, so that memory and multipliers work at once.
fn fetch_ahead(instructions: &mut [Instruction]) {
    let computes = |instruction: &Instruction| !matches!(instruction.value, Value::Permuted(..) | Value::Spread { .. });
    let mut seen = HashSet::new();
    let mut fetcher = (instructions.len() - 1, true);
    for index in 0..instructions.len() {
        let Instruction { to, base, value, .. } = &instructions[index];
        let mut places: Vec<Place> = base.iter().chain([to]).copied().collect();
        let mut operands = Vec::new();
        match *value {
            Value::Permuted(limb, galois) => operands.push(Operand { limb, galois }),
            Value::Plain(place) | Value::Negated(place) | Value::Scaled(place, _) => places.push(place),
            Value::Products(Products { ref varying, ref uniform, .. }) => {
                places.extend(varying.iter().flat_map(|&(first, second)| [first, second]));
                places.extend(uniform.iter().map(|pair| pair.0));
            }
            Value::Spread { .. } | Value::Constant(_) => {}
        }
        operands.extend(places.into_iter().filter_map(|place| match place {
            Place::Limb(limb) => Some(Operand::from(limb)),
            Place::Scratch(_) => None,
        }));
        let fresh = operands.into_iter().filter(|&operand| seen.insert(operand));
        instructions[fetcher.0].ahead.extend(fresh.map(|operand| (operand, fetcher.1)));
        if computes(&instructions[index]) {
            fetcher = (index, false);
        }
    }
}

struct Compiler<'a> {
    plan: &'a Plan,
    modulus: Modulus,
    uniform_shift: u32,
    instructions: Vec<Instruction>,
    /// The operands that are in scratch space.
    held: HashMap<Operand, Place>,
    free: Vec<Place>,
    slots: usize,
}

impl Compiler<'_> {
    fn sum(&mut self, sum: &Sum, to: Place) {
        let modulus = self.modulus;
        let (mut multiples, mut values, mut base) = (Vec::new(), Vec::new(), None);
        let mut groups = BTreeMap::<u32, (Vec<_>, Vec<_>)>::new();
        for term in sum.terms.iter().filter(|term| term.constant != 0) {
            match term.second.map(|second| self.by_shift(term.first, second)) {
                None if term.constant == 1 && base.is_none() => base = Some(self.place(term.first)),
                None => multiples.push((self.place(term.first), term.constant)),
                Some((first, Operand { limb, .. }, shift)) if shift >= self.uniform_shift => {
                    let pair = (self.place(first), Uniform::Periodic { limb, shift });
                    groups.entry(term.constant).or_default().1.push(pair);
                }
                Some((first, second, _)) => {
                    groups.entry(term.constant).or_default().0.push((self.place(first), self.place(second)));
                }
            }
        }
        if groups.is_empty() && multiples.len() >= WIDE_MULTIPLES {
            groups.entry(1).or_default();
        }
        if let Some((&shared, (_, uniform))) = groups.iter_mut().next().filter(|_| !multiples.is_empty()) {
            let inverse = if shared == 1 { 1 } else { modulus.invert(shared) };
            uniform
                .extend(multiples.drain(..).map(|(place, c)| (place, Uniform::Constant(modulus.multiply(c, inverse)))));
        }
        values.extend(groups.into_iter().map(|(constant, (varying, uniform))| {
            Value::Products(Products {
                varying,
                uniform,
                factor: Factor::new(modulus.to_montgomery(constant), modulus),
            })
        }));
        values.extend(multiples.into_iter().map(|(place, constant)| match constant {
            1 => Value::Plain(place),
            _ if constant == modulus.negate(1) => Value::Negated(place),
            _ => Value::Scaled(place, Factor::new(constant, modulus)),
        }));
        if sum.constant != 0 || values.is_empty() {
            values.push(Value::Constant(sum.constant));
        }
        for value in values {
            self.instructions.push(Instruction { to, base: base.replace(to), value, ahead: Vec::new() });
        }
    }

    /// Two factors, the one with the longer runs last, and its shift.
    fn by_shift(&self, a: Operand, b: Operand) -> (Operand, Operand, u32) {
        let shift = |operand: Operand| self.plan.info(operand.limb).shift;
        if shift(a) > shift(b) { (b, a, shift(a)) } else { (a, b, shift(b)) }
    }

    /// Where an operand can be read in plain order, after copying it if need be.
    fn place(&mut self, operand: Operand) -> Place {
        let Operand { limb, galois } = operand;
        let value = match (self.held.get(&operand), self.plan.info(limb).shift) {
            (Some(&place), _) => return place,
            (None, 0) if galois == Galois::IDENTITY => return Place::Limb(limb),
            (None, 0) => Value::Permuted(limb, galois),
            (None, shift) => Value::Spread { limb, shift },
        };
        let to = self.hold(operand);
        self.instructions.push(Instruction { to, base: None, value, ahead: Vec::new() });
        to
    }

    fn hold(&mut self, operand: Operand) -> Place {
        let place = self.free.pop().unwrap_or_else(|| {
            self.slots += 1;
            Place::Scratch(self.slots as u32 - 1)
        });
        self.held.insert(operand, place);
        place
    }
}
