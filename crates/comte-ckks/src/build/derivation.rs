//! The two plans that derive keys from master keys. A key's digit is a ciphertext over a window that is no level's.

use comte_math::PrimeIndex;
use comte_math::chain::Window;
use comte_plan::{Direction, Limb, Term};

use super::key_switch::Switch;
use super::{Builder, Halves, Raised};
use crate::keys::{Gadget, KeySpec};

impl<'a> Builder<'a> {
    /// A whole plan, from a digit and a master key to the switched digit.
    pub fn switch_digit(&mut self, window: Window, master: &'a KeySpec) {
        let [first, second] = self.digit_input(window);
        let switch = Switch::with_master_key(self.parameters, master, window);
        let raised = Raised { first, digits: self.raise(&second, &switch) };
        let mut total = Halves::default();
        for (index, &prime) in switch.primes.iter().enumerate() {
            let terms = self.switched_terms(&switch, master.kind, &raised, index);
            self.append_pair(prime, terms, &mut total);
        }
        let target: Vec<PrimeIndex> = window.primes().collect();
        let halves = total.map(|half| self.rescale_to(&half, &target));
        self.plan.output(halves.concat());
    }

    /// A whole plan, from each digit to a key as a device holds it: every first half, and then every second.
    pub fn finish_key(&mut self, window: Window, gadget: &Gadget) {
        let target = gadget.primes(self.parameters);
        let mut key = Halves::default();
        for _ in gadget.digits() {
            for (limbs, half) in key.iter_mut().zip(self.digit_input(window)) {
                limbs.extend(self.rescale_to(&half, &target));
            }
        }
        self.plan.output(key.concat());
    }

    fn digit_input(&mut self, window: Window) -> Halves {
        let mut first = self.input_limbs(window.primes().chain(window.primes()));
        let second = first.split_off(window.limbs());
        [first, second]
    }

    fn rescale_to(&mut self, limbs: &[Limb], target: &[PrimeIndex]) -> Vec<Limb> {
        let parts = self.quotient_parts(limbs, 1.0, target).into_iter().zip(target);
        let quotient = parts.map(|((kept, correction), &prime)| {
            let correction = self.plan.transform(Direction::Forward, correction);
            kept.map_or(correction, |kept| self.plan.sum(prime, 0, vec![Term::scaled(1, correction), kept]))
        });
        quotient.collect()
    }
}
