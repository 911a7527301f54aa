//! Rotations, composed from the keys at hand, and conjugation.

use std::collections::VecDeque;

use comte_ckks::circuit::{Op, Wire};
use comte_ckks::keys::KeyKind;
use comte_math::Galois;

use super::evaluator::{Outcome, Shape};
use super::{Ciphertext, Evaluator};
use crate::{Error, ErrorKind, Result};

/// The most rotations that one is composed of. Keys for the powers of two reach every step within this.
const LONGEST_ROUTE: usize = 16;

impl Evaluator {
    /// Moves value `j + steps` to place `j`, cyclically: a positive step moves values to the left.
    ///
    /// The length must be a power of two. Without a key for this step, it is composed from up to 16 others.
    pub fn rotate(&self, a: &Ciphertext, steps: i64) -> Result<Ciphertext> {
        self.check_keys(&[a])?;
        if !a.length.is_power_of_two() {
            let message =
                format!("a vector of {} values cannot be rotated; pad it to a power of two, or use a matrix", a.length);
            return Err(Error::new(ErrorKind::Input, message));
        }
        let route = self.route(a, steps).ok_or_else(|| {
            Error::new(
                ErrorKind::Keys,
                format!("there is no key for rotation by {steps}, nor can it be composed from the others; request one"),
            )
        })?;
        let outcome = Outcome { length: a.length, range: a.range };
        route.into_iter().try_fold(a.clone(), |a, steps| {
            self.apply(Shape::Rotate(steps), &[&a], a.level, &[], outcome, |_| Op::Rotate {
                input: Wire(0),
                steps: vec![steps],
            })
        })
    }

    /// The complex conjugate of each value.
    pub fn conjugate(&self, a: &Ciphertext) -> Result<Ciphertext> {
        let outcome = Outcome { length: a.length, range: a.range.conjugated() };
        self.apply(Shape::Conjugate, &[a], a.level, &[], outcome, |_| Op::Conjugate { input: Wire(0) })
    }

    /// The fewest keyed steps that add up to `steps`, modulo the length.
    fn route(&self, a: &Ciphertext, steps: i64) -> Option<Vec<i64>> {
        let (log_degree, window) = (self.scheme().log_degree(), self.scheme().window(a.level));
        let usable = self
            .specs
            .iter()
            .filter(|spec| matches!(spec.kind, KeyKind::Automorphism(_)) && spec.gadget.window().covers(window));
        let keyed: Vec<i64> = usable
            .filter_map(|spec| spec.kind.galois(log_degree))
            .filter_map(|galois| Galois::steps(galois, log_degree))
            .collect();
        let place = |steps: i64| steps.rem_euclid(a.length as i64) as usize;
        if let Some(&direct) = keyed.iter().find(|&&key| place(key) == place(steps) && place(steps) != 0) {
            return Some(vec![direct]);
        }
        let mut seen = vec![false; a.length];
        let mut queue = VecDeque::from([(0, vec![])]);
        while let Some((total, route)) = queue.pop_front() {
            if place(total) == place(steps) {
                return Some(route);
            }
            for &key in keyed.iter().filter(|_| route.len() < LONGEST_ROUTE) {
                if !std::mem::replace(&mut seen[place(total + key)], true) {
                    queue.push_back((total + key, [&route[..], &[key]].concat()));
                }
            }
        }
        None
    }
}
