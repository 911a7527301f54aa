//! Rotations, composed from the keys at hand, and conjugation.

use std::collections::VecDeque;

use comte_ckks::circuit::{Op, Wire};
use comte_ckks::keys::{Gadget, KeyKind, KeySpec};
use comte_math::chain::Window;

use super::deferred::Expression;
use super::evaluator::Outcome;
use super::runner::Shape;
use super::{Ciphertext, Evaluator};
use crate::{Error, ErrorKind, Result};

/// The most rotations that one is composed of. Keys for the powers of two reach every step within this.
const LONGEST_ROUTE: usize = 16;

/// The steps and the gadget of each key for a rotation.
pub(super) struct RotationKeys(Vec<(i64, Gadget)>);

impl RotationKeys {
    pub fn new(parameters: &comte_ckks::Parameters, specs: &[KeySpec]) -> Self {
        let log_degree = parameters.log_degree();
        let automorphisms = specs.iter().filter(|spec| matches!(spec.kind, KeyKind::Automorphism(_)));
        let key = |spec: &KeySpec| Some((spec.kind.galois(log_degree)?.steps(log_degree)?, spec.gadget.clone()));
        Self(automorphisms.filter_map(key).collect())
    }

    /// Those that serve a window, with their gadgets cut down to it.
    pub fn at(&self, window: Window) -> impl Iterator<Item = (i64, Gadget)> {
        self.serving(window).map(move |(steps, gadget)| (*steps, gadget.restrict(window)))
    }

    fn serving(&self, window: Window) -> impl Iterator<Item = &(i64, Gadget)> {
        self.0.iter().filter(move |key| key.1.window().covers(window))
    }
}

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
        let rotate = |operand, steps| self.defer(Expression::Rotation { operand, steps }, a.level, outcome);
        route.into_iter().try_fold(a.clone(), rotate)
    }

    /// The complex conjugate of each value.
    pub fn conjugate(&self, a: &Ciphertext) -> Result<Ciphertext> {
        let outcome = Outcome { length: a.length, range: a.range.conjugated() };
        self.apply(Shape::Conjugate, a, a.level, outcome, |_| Op::Conjugate { input: Wire(0) })
    }

    /// The fewest keyed steps that add up to `steps`, modulo the length, which is a power of two.
    fn route(&self, a: &Ciphertext, steps: i64) -> Option<Vec<i64>> {
        let (keys, window) = (&self.runner.rotations, self.scheme().window(a.level));
        let place = |steps: i64| steps as usize & (a.length - 1);
        let mut direct = keys.0.iter().filter(|key| place(key.0) == place(steps) && place(steps) != 0);
        if let Some(key) = direct.find(|key| key.1.window().covers(window)) {
            return Some(vec![key.0]);
        }
        let keyed = || keys.serving(window).map(|key| key.0);
        let mut seen = vec![false; a.length];
        let mut queue = VecDeque::from([(0, vec![])]);
        while let Some((total, route)) = queue.pop_front() {
            if place(total) == place(steps) {
                return Some(route);
            }
            for key in keyed().filter(|_| route.len() < LONGEST_ROUTE) {
                if !std::mem::replace(&mut seen[place(total + key)], true) {
                    queue.push_back((total + key, [&route[..], &[key]].concat()));
                }
            }
        }
        None
    }
}
