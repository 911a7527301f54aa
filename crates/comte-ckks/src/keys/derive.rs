//! Derives evaluation keys from [master keys](super::master), on the server's device.
//!
//! A key's digit is an encryption of `P g s'`, where `g` is 1 on the digit's primes and 0 on the others. For `s' = s`
//! anyone can write one down: `(0, P g)`. Rotating that like any ciphertext turns `s` into `s(X^k)`, and switching it from
//! `s^2` gives a relinearization key's digit. All of this uses public data alone, so it reveals nothing new.
//!
//! The work is done modulo a *working window* of T that is larger than PQ, with its other primes in the place of P. One
//! last rescaling to PQ then leaves only its own rounding as the key's error, however many steps came before.

use std::collections::{BTreeMap, BTreeSet};

use comte_math::Galois;
use comte_math::chain::Window;
use comte_plan::{Backend, Buffer, Executable};

use super::master::WORKING_MARGIN_BITS;
use super::tree::{Node, Paths};
use super::{DeviceKeys, Gadget, KeyKind, KeySpec, check_memory};
use crate::build::{Builder, Storage};
use crate::jobs::in_parallel;
use crate::{Error, Parameters, Result};

/// The keys of one shape that start from the same encryptions.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Family {
    gadget: Gadget,
    start: Start,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Start {
    /// `(0, P g)`, read under `s`.
    Secret,
    /// The same, read under `s^2`.
    Square,
    /// The master key from the sparse secret.
    Sparse,
}

/// What one plan does, modulo a working window.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Task {
    /// Switches one digit with a master key.
    Switch(Window, KeyKind),
    /// Rescales all the digits of a key to this gadget's primes.
    Finish(Window, Gadget),
}

/// How one family's keys are made.
struct Route<'a> {
    family: Family,
    window: Window,
    tree: Vec<Node>,
    keys: BTreeMap<Galois, &'a KeySpec>,
}

impl DeviceKeys {
    /// Adds those of `wanted` that it lacks, from master keys. Any that it has must come from the same master keys, since
    /// each set of those has a sparse secret of its own.
    pub fn derive(&mut self, masters: &Self, wanted: &[KeySpec], backend: &dyn Backend) -> Result<()> {
        let parameters = &**masters.parameters();
        let specs = parameters.master_keys().unwrap_or_default();
        let is_complete = !specs.is_empty() && specs.iter().all(|spec| masters.buffer(spec).is_some());
        if !is_complete || !wanted.iter().all(|key| parameters.can_derive(key)) {
            return Err(Error::Parameters("the keys cannot be derived from these master keys".into()));
        }
        self.share(masters, wanted);
        let missing: Vec<&KeySpec> = wanted.iter().filter(|key| self.buffer(key).is_none()).collect();
        check_memory(backend, missing.iter().map(|key| 2 * key.stored_bytes(parameters)).sum())?;

        let routes = routes(parameters, specs[0].gadget.window(), &missing);
        let tasks: Vec<Task> = routes.iter().flat_map(Route::tasks).collect::<BTreeSet<_>>().into_iter().collect();
        let plans = in_parallel(tasks.len(), |index| backend.prepare(tasks[index].plan(parameters, &specs)))?;
        let deriver = Deriver { masters, specs: &specs, plans: tasks.into_iter().zip(plans).collect(), backend };
        routes.iter().try_for_each(|route| deriver.follow(route, self))?;
        Ok(backend.synchronize()?)
    }
}

fn routes<'a>(parameters: &Parameters, master_window: Window, keys: &[&'a KeySpec]) -> Vec<Route<'a>> {
    let log_degree = parameters.log_degree();
    let mut families: BTreeMap<Family, BTreeMap<Galois, &KeySpec>> = BTreeMap::new();
    for &key in keys {
        let start = match key.kind {
            KeyKind::Relinearization => Start::Square,
            KeyKind::FromSparse(_) => Start::Sparse,
            _ => Start::Secret,
        };
        let galois = key.kind.galois(log_degree).expect("the key has been validated");
        families.entry(Family { gadget: key.gadget.clone(), start }).or_default().insert(galois, key);
    }
    let paths = Paths::new(log_degree);
    let routes = families.into_iter().map(|(family, keys)| Route {
        window: working_window(parameters, master_window, &family),
        tree: paths.tree(keys.keys().copied()),
        family,
        keys,
    });
    routes.collect()
}

/// The fewest primes of T that cover a family's window and exceed its modulus by the margin.
fn working_window(parameters: &Parameters, master_window: Window, Family { gadget, start }: &Family) -> Window {
    let mut window = gadget.window();
    if *start == Start::Sparse {
        return Window { end: parameters.auxiliary(gadget.auxiliary + 1).end, ..window };
    }
    let bits = parameters.key_bits(window, gadget.auxiliary) + WORKING_MARGIN_BITS;
    while parameters.key_bits(window, 0) < bits && window != master_window {
        if window.end < master_window.end {
            window.end += 1;
        } else {
            window.start -= 1;
        }
    }
    window
}

impl Route<'_> {
    fn tasks(&self) -> impl Iterator<Item = Task> {
        let rotations = self.tree.iter().filter_map(|node| node.origin).map(|(_, generator)| rotation_key(generator));
        let square = (self.family.start == Start::Square).then_some(KeyKind::MasterRelinearization);
        rotations.chain(square).map(|kind| Task::Switch(self.window, kind)).chain([self.finish()])
    }

    fn finish(&self) -> Task {
        Task::Finish(self.window, self.family.gadget.clone())
    }
}

fn rotation_key(generator: Galois) -> KeyKind {
    KeyKind::MasterAutomorphism(generator.exponent())
}

fn spec_of(specs: &[KeySpec], kind: KeyKind) -> &KeySpec {
    specs.iter().find(|spec| spec.kind == kind).expect("the master keys are complete")
}

impl Task {
    fn plan(&self, parameters: &Parameters, specs: &[KeySpec]) -> comte_plan::Plan {
        let mut builder = Builder::new(parameters, specs, Storage::default());
        match self {
            Self::Switch(window, kind) => builder.switch_digit(*window, spec_of(specs, *kind)),
            Self::Finish(window, gadget) => builder.finish_key(*window, gadget),
        }
        builder.finish().plan
    }
}

struct Deriver<'a> {
    masters: &'a DeviceKeys,
    specs: &'a [KeySpec],
    plans: BTreeMap<Task, Box<dyn Executable>>,
    backend: &'a dyn Backend,
}

impl Deriver<'_> {
    /// Walks a route's tree, and keeps a node's digits only until its last branch has left it.
    fn follow(&self, route: &Route, derived: &mut DeviceKeys) -> Result<()> {
        let mut last_reader: Vec<usize> = (0..route.tree.len()).collect();
        for (index, node) in route.tree.iter().enumerate() {
            node.origin.iter().for_each(|&(origin, _)| last_reader[origin] = index);
        }
        let mut alive: BTreeMap<usize, Vec<Buffer>> = BTreeMap::new();
        for (index, node) in route.tree.iter().enumerate() {
            let digits = match node.origin {
                Some((origin, generator)) => self.switch(&alive[&origin], route.window, rotation_key(generator))?,
                None => self.start(route)?,
            };
            if let Some(&key) = route.keys.get(&node.galois) {
                let mut outputs = self.plans[&route.finish()].run(&digits.iter().collect::<Vec<_>>())?;
                derived.insert(key.clone(), outputs.swap_remove(0));
            }
            alive.insert(index, digits);
            alive.retain(|&node, _| last_reader[node] > index);
        }
        Ok(())
    }

    fn start(&self, route: &Route) -> Result<Vec<Buffer>> {
        match route.family.start {
            Start::Secret => self.trivial_digits(route),
            Start::Square => self.switch(&self.trivial_digits(route)?, route.window, KeyKind::MasterRelinearization),
            Start::Sparse => Ok(vec![self.master(KeyKind::MasterFromSparse).clone()]),
        }
    }

    /// `(0, P g)` for each digit. A constant polynomial has its value at every position.
    fn trivial_digits(&self, route: &Route) -> Result<Vec<Buffer>> {
        let parameters = self.masters.parameters();
        let gadget = &route.family.gadget;
        let stand_ins = route.window.primes().filter(|&prime| gadget.window().position(prime).is_none());
        let half = route.window.limbs() * parameters.degree();
        let digits = gadget.digits().map(|digit| {
            let mut words = comte_cpu::zeroed_words(2 * half);
            let limbs = words[half..].chunks_mut(parameters.degree()).zip(route.window.primes());
            for (limb, prime) in limbs.filter(|&(_, prime)| digit.position(prime).is_some()) {
                limb.fill(parameters.product(stand_ins.clone(), prime));
            }
            Ok(self.backend.upload(words)?)
        });
        digits.collect()
    }

    fn switch(&self, digits: &[Buffer], window: Window, kind: KeyKind) -> Result<Vec<Buffer>> {
        let plan = &self.plans[&Task::Switch(window, kind)];
        digits.iter().map(|digit| Ok(plan.run(&[digit, self.master(kind)])?.swap_remove(0))).collect()
    }

    fn master(&self, kind: KeyKind) -> &Buffer {
        self.masters.buffer(spec_of(self.specs, kind)).expect("the master keys are complete")
    }
}
