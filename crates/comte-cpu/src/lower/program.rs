//! Compiles sums into instructions on tiles.

use std::collections::{BTreeMap, HashMap};

use comte_math::{Galois, Modulus};
use comte_plan::{Limb, Operand, Plan, Sum};

use crate::kernels::gather::MAX_TILE;
use crate::kernels::modular::Factor;
use crate::kernels::sums::{Instruction, Place, Program, Uniform, Value};

/// The words of scratch space that stay in the second cache while keys and plaintexts stream through it.
const CACHED_WORDS: usize = 96 << 10;

/// Shorter tiles would spend their time on finding operands.
const MIN_TILE: usize = 256;

/// Multiples of limbs accumulate like products when there are this many; fewer are cheaper one by one.
const WIDE_MULTIPLES: usize = 4;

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
    let Compiler { instructions, slots, .. } = compiler;
    let tile = (1 << (CACHED_WORDS / slots.max(1)).clamp(MIN_TILE, MAX_TILE).ilog2()).min(plan.ring.degree());
    Program { modulus, log_degree: plan.ring.log_degree(), instructions, tile, slots }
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
        let (mut multiples, mut values) = (Vec::new(), Vec::new());
        let (mut products, mut uniform) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for term in sum.terms.iter().filter(|term| term.constant != 0) {
            match term.second.map(|second| self.by_shift(term.first, second)) {
                None if term.constant == 1 => values.push(Value::Plain(self.place(term.first))),
                None if term.constant == modulus.negate(1) => values.push(Value::Negated(self.place(term.first))),
                None => multiples.push((self.place(term.first), term.constant)),
                Some((first, limb, shift)) if shift >= self.uniform_shift => {
                    let pair = (self.place(first), Uniform::Periodic { limb: limb.limb, shift });
                    uniform.entry(term.constant).or_default().push(pair);
                }
                Some((first, second, _)) => {
                    products.entry(term.constant).or_default().push((self.place(first), self.place(second)));
                }
            }
        }
        if multiples.len() >= WIDE_MULTIPLES {
            uniform.entry(1).or_default().extend(multiples.drain(..).map(|(place, c)| (place, Uniform::Constant(c))));
        }
        let mut base = match values.iter().position(|value| matches!(value, Value::Plain(_))).map(|i| values.remove(i))
        {
            Some(Value::Plain(place)) => Some(place),
            _ => None,
        };
        let factor = |constant| Factor::new(modulus.to_montgomery(constant), modulus);
        values.extend(products.into_iter().map(|(c, pairs)| Value::Products(pairs.into(), factor(c))));
        values.extend(uniform.into_iter().map(|(c, pairs)| Value::UniformProducts(pairs.into(), factor(c))));
        values.extend(multiples.into_iter().map(|(place, c)| Value::Scaled(place, Factor::new(c, modulus))));
        if sum.constant != 0 || values.is_empty() {
            values.push(Value::Constant(sum.constant));
        }
        for value in values {
            self.instructions.push(Instruction { to, base: base.replace(to), value });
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
        self.instructions.push(Instruction { to, base: None, value });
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
