//! How a client reads the alarms that follow a server's results. `stage::alarms` says what they add up.

use comte_ckks::Complex;

/// One ciphertext at the lowest level.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Alarm {
    pub period: usize,
    /// What every slot stays within while nothing is amiss.
    pub limit: f64,
    pub subject: Subject,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Subject {
    Ranges,
    /// A value in the middle of a gap adds `unit` to a slot, and the stated error allows for `allowance` of them.
    Gaps {
        unit: f64,
        allowance: usize,
    },
}

impl Alarm {
    pub fn shows_overflow(&self, slots: &[Complex]) -> bool {
        // A counter's terms are at most 1 in all.
        let most = if self.subject == Subject::Ranges { self.limit } else { 2.0 + self.limit };
        !slots.iter().all(|slot| slot.norm() <= most)
    }

    /// The warning for more undecided values than the stated error allows for.
    pub fn warning(&self, slots: &[Complex]) -> Option<String> {
        let Subject::Gaps { unit, allowance } = self.subject else { return None };
        let raised = slots.iter().filter(|slot| slot.re.abs() > self.limit);
        let count: f64 = raised.map(|slot| (slot.re.abs() / unit).round().max(1.0)).sum();
        (count > allowance as f64).then(|| undecided("a comparison"))
    }
}

pub(super) fn undecided(comparison: &str) -> String {
    format!(
        "{comparison} met values that were too close to tell apart, so the result may be off by more than its stated \
         error; compile with a smaller resolution, or declare a step if the inputs have none"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_counter_warns_of_more_values_than_its_allowance() {
        let alarm = Alarm { period: 4, limit: 0.001, subject: Subject::Gaps { unit: 0.25, allowance: 2 } };
        let warns = |slots: [f64; 4]| alarm.warning(&slots.map(Complex::from)).is_some();
        assert!(!warns([0.0005, 0.002, 0.25, -0.0009]));
        assert!(warns([0.0, 0.002, 0.5, 0.0]));
    }
}
