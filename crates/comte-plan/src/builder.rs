//! Writes a plan step by step.

use std::sync::Arc;

use comte_math::{PrimeIndex, Ring};

use crate::{Conversion, Convert, Direction, Home, Limb, LimbInfo, Plan, Step, Sum, Term, Transform};

/// A plan under construction.
pub struct PlanBuilder {
    plan: Plan,
    phase: &'static str,
}

impl PlanBuilder {
    /// An empty plan.
    pub fn new(ring: Arc<Ring>) -> Self {
        Self {
            plan: Plan { ring, limbs: vec![], steps: vec![], phases: vec![], inputs: vec![], outputs: vec![] },
            phase: "",
        }
    }

    /// The prime of a limb.
    pub fn prime(&self, limb: Limb) -> PrimeIndex {
        self.plan.info(limb).prime
    }

    /// Names the phase of the steps that follow.
    pub fn phase(&mut self, name: &'static str) {
        self.phase = name;
    }

    /// Declares the next input buffer and returns its number.
    pub fn input_buffer(&mut self) -> u32 {
        self.plan.inputs.push(0);
        self.plan.inputs.len() as u32 - 1
    }

    /// A limb of `N >> shift` words, `offset` words into an input buffer.
    pub fn input(&mut self, buffer: u32, offset: usize, prime: PrimeIndex, shift: u32) -> Limb {
        let length = self.plan.ring.degree() >> shift;
        debug_assert!(offset.is_multiple_of(length));
        let words = &mut self.plan.inputs[buffer as usize];
        *words = (*words).max(offset + length);
        self.limb(LimbInfo { prime, shift, home: Home::Input { buffer, offset: offset as u64 } })
    }

    /// Declares the next input buffer as whole limbs, one after another.
    pub fn inputs(&mut self, primes: impl IntoIterator<Item = PrimeIndex>) -> Vec<Limb> {
        let (buffer, degree) = (self.input_buffer(), self.plan.ring.degree());
        primes.into_iter().enumerate().map(|(index, prime)| self.input(buffer, index * degree, prime, 0)).collect()
    }

    /// A limb for a sum to write.
    pub fn temporary(&mut self, prime: PrimeIndex) -> Limb {
        self.limb(LimbInfo { prime, shift: 0, home: Home::Temporary })
    }

    /// Adds a step of sums over one prime.
    pub fn sums(&mut self, sums: Vec<Sum>) {
        if !sums.is_empty() {
            self.push(Step::Sums(sums));
        }
    }

    /// Adds a step of one sum.
    pub fn sum(&mut self, prime: PrimeIndex, constant: u32, terms: Vec<Term>) -> Limb {
        let output = self.temporary(prime);
        self.sums(vec![Sum { output, constant, terms }]);
        output
    }

    /// Adds a transform.
    pub fn transform(&mut self, direction: Direction, input: Limb) -> Limb {
        let output = self.temporary(self.prime(input));
        self.push(Step::Transform(Transform { direction, input, output }));
        output
    }

    /// Adds a base conversion to `primes`.
    pub fn convert(&mut self, inputs: Vec<Limb>, primes: &[PrimeIndex], conversion: Arc<Conversion>) -> Vec<Limb> {
        debug_assert!((1..=Convert::MAX_INPUTS).contains(&inputs.len()));
        debug_assert_eq!(conversion.matrix.len(), inputs.len() * primes.len());
        let outputs: Vec<Limb> = primes.iter().map(|&prime| self.temporary(prime)).collect();
        self.push(Step::Convert(Convert { inputs, outputs: outputs.clone(), conversion }));
        outputs
    }

    /// Declares the next output buffer as these limbs, one after another. One that already has a home is copied.
    pub fn output(&mut self, limbs: impl IntoIterator<Item = Limb>) {
        let buffer = self.plan.outputs.len() as u32;
        let mut offset = 0;
        for mut limb in limbs {
            if self.plan.info(limb).home != Home::Temporary {
                limb = self.sum(self.prime(limb), 0, vec![Term::scaled(1, limb)]);
            }
            self.plan.limbs[limb.0 as usize].home = Home::Output { buffer, offset: offset as u64 };
            offset += self.plan.ring.degree();
        }
        self.plan.outputs.push(offset);
    }

    /// The plan, without the steps that no output depends on.
    pub fn finish(self) -> Plan {
        let mut plan = self.plan;
        let mut needed: Vec<bool> = plan.limbs.iter().map(|info| matches!(info.home, Home::Output { .. })).collect();
        let mut kept = Vec::new();
        for (step, phase) in plan.steps.into_iter().zip(plan.phases).rev() {
            if step.writes().any(|limb| needed[limb.0 as usize]) {
                step.reads().for_each(|limb| needed[limb.0 as usize] = true);
                kept.push((step, phase));
            }
        }
        (plan.steps, plan.phases) = kept.into_iter().rev().unzip();
        plan
    }

    fn limb(&mut self, info: LimbInfo) -> Limb {
        self.plan.limbs.push(info);
        Limb(self.plan.limbs.len() as u32 - 1)
    }

    fn push(&mut self, step: Step) {
        self.plan.steps.push(step);
        self.plan.phases.push(self.phase);
    }
}
