//! Several inputs through one plan.

use crate::{Convert, Home, Limb, LimbInfo, Operand, Plan, Step, Sum, Term, Transform};

impl Plan {
    /// `copies` of this plan side by side, which read the same keys and constants.
    ///
    /// The inputs that `is_own` names are repeated for each further copy, after all the original ones. The outputs
    /// come copy after copy. Each step stands beside its twins, so they share launches and find what they share in cache.
    pub fn replicate(&self, copies: usize, is_own: impl Fn(usize) -> bool) -> Self {
        let own: Vec<usize> = (0..self.inputs.len()).filter(|&buffer| is_own(buffer)).collect();
        let mut plan =
            Self { steps: Vec::new(), phases: Vec::new(), outputs: self.outputs.repeat(copies), ..self.clone() };
        let mut names: Vec<Vec<Limb>> = vec![(0..self.limbs.len() as u32).map(Limb).collect()];
        for copy in 1..copies {
            let first_input = plan.inputs.len();
            plan.inputs.extend(own.iter().map(|&buffer| self.inputs[buffer]));
            let rename = |(&original, info): (&Limb, &LimbInfo)| {
                let home = match info.home {
                    Home::Input { buffer, offset } => match own.binary_search(&(buffer as usize)) {
                        Ok(rank) => Home::Input { buffer: (first_input + rank) as u32, offset },
                        Err(_) => return original,
                    },
                    Home::Output { buffer, offset } => {
                        Home::Output { buffer: buffer + (copy * self.outputs.len()) as u32, offset }
                    }
                    other => other,
                };
                plan.limbs.push(LimbInfo { home, ..*info });
                Limb(plan.limbs.len() as u32 - 1)
            };
            names.push(names[0].iter().zip(&self.limbs).map(rename).collect());
        }
        for (step, &phase) in self.steps.iter().zip(&self.phases) {
            plan.steps.extend(names.iter().map(|names| renamed(step, |limb| names[limb.0 as usize])));
            plan.phases.extend(std::iter::repeat_n(phase, copies));
        }
        plan
    }
}

fn renamed(step: &Step, name: impl Fn(Limb) -> Limb) -> Step {
    let operand = |operand: Operand| Operand { limb: name(operand.limb), ..operand };
    let term = |term: &Term| Term { first: operand(term.first), second: term.second.map(operand), ..*term };
    let sum = |sum: &Sum| Sum {
        output: name(sum.output),
        constant: sum.constant,
        terms: sum.terms.iter().map(term).collect(),
    };
    let all = |limbs: &[Limb]| limbs.iter().map(|&limb| name(limb)).collect();
    match step {
        Step::Sums(sums) => Step::Sums(sums.iter().map(sum).collect()),
        Step::Transform(transform) => Step::Transform(Transform {
            input: name(transform.input),
            output: name(transform.output),
            ..transform.clone()
        }),
        Step::Convert(convert) => Step::Convert(Convert {
            inputs: all(&convert.inputs),
            outputs: all(&convert.outputs),
            conversion: convert.conversion.clone(),
        }),
    }
}
