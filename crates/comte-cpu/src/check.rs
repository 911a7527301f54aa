//! Checks what the kernels' pointers rely on, so that a wrongly built plan is an error and never touches other memory.

use comte_math::Galois;
use comte_plan::{Home, Limb, Plan, Step, Sum};

/// The first rule that a plan breaks.
pub(crate) fn check(plan: &Plan) -> Result<(), &'static str> {
    let degree = plan.ring.degree();
    let within = |lengths: &[usize], buffer: u32, offset: u64, words: usize| {
        lengths.get(buffer as usize).is_some_and(|&length| offset.saturating_add(words as u64) <= length as u64)
    };
    let placed = plan.limbs.iter().all(|info| match info.home {
        _ if info.shift > plan.ring.log_degree() => false,
        Home::Input { buffer, offset } => within(&plan.inputs, buffer, offset, degree >> info.shift),
        Home::Output { buffer, offset } => {
            info.shift == 0 && offset.is_multiple_of(degree as u64) && within(&plan.outputs, buffer, offset, degree)
        }
        Home::Temporary => info.shift == 0,
    });
    require(placed, "a limb lies outside its buffer")?;
    let born = plan.limbs.iter().map(|info| matches!(info.home, Home::Input { .. }).then_some(0)).collect();
    let mut walk = Walk { plan, step: 0, born, outputs: Vec::new() };
    for step in &plan.steps {
        walk.step += 1;
        match step {
            Step::Sums(sums) => walk.sums(sums)?,
            Step::Transform(transform) => walk.whole(&[transform.input], &[transform.output])?,
            Step::Convert(convert) => walk.whole(&convert.inputs, &convert.outputs)?,
        }
    }
    let count = walk.outputs.len();
    walk.outputs.sort_unstable();
    walk.outputs.dedup();
    let words = plan.outputs.iter().fold(0usize, |total, &words| total.saturating_add(words));
    require(walk.outputs.len() == count && count * degree == words, "an output word is not written exactly once")
}

fn require(holds: bool, otherwise: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(otherwise) }
}

struct Walk<'a> {
    plan: &'a Plan,
    /// Counted from 1.
    step: usize,
    /// For each limb, the step that has written it; 0 for an input.
    born: Vec<Option<usize>>,
    outputs: Vec<(u32, u64)>,
}

impl Walk<'_> {
    fn read(&self, limb: Limb) -> Result<usize, &'static str> {
        self.born[limb.0 as usize].ok_or("a limb is read before it is written")
    }

    fn write(&mut self, limb: Limb) -> Result<(), &'static str> {
        if let Home::Output { buffer, offset } = self.plan.info(limb).home {
            self.outputs.push((buffer, offset));
        }
        require(self.born[limb.0 as usize].replace(self.step).is_none(), "a limb is written twice")
    }

    fn whole(&mut self, inputs: &[Limb], outputs: &[Limb]) -> Result<(), &'static str> {
        for &limb in inputs {
            self.read(limb)?;
            require(self.plan.info(limb).shift == 0, "a periodic limb is transformed or converted")?;
        }
        outputs.iter().try_for_each(|&limb| self.write(limb))
    }

    fn sums(&mut self, sums: &[Sum]) -> Result<(), &'static str> {
        for sum in sums {
            for operand in sum.terms.iter().flat_map(|term| term.operands()) {
                let is_whole = self.read(operand.limb)? < self.step && self.plan.info(operand.limb).shift == 0;
                require(is_whole || operand.galois == Galois::IDENTITY, "a periodic or unfinished limb is permuted")?;
            }
            self.write(sum.output)?;
        }
        Ok(())
    }
}
