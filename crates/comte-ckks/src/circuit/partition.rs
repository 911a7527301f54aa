//! Divides a circuit's nodes among calls.
//!
//! Bootstraps and linear steps are calls of their own. Other nodes stay together from one cut to the next. Whatever
//! would make too large a plan is divided further.

use std::collections::{BTreeSet, HashMap, HashSet};

use comte_math::Level;

use super::{Circuit, Matrix, Node, Op, Wire};
use crate::keys::Gadget;
use crate::{Parameters, Result, bootstrap};

/// The most ordinary nodes in one call, which bounds its plan's size and its work space.
const MAX_NODES: usize = 48;

/// The limbs that one call of a linear step should keep alive: 896 MiB at N = 2^16.
const LINEAR_LIMBS: usize = 3584;

/// The primes for which a linear step's stored baby steps are alive at once.
const LIVE_PRIMES: usize = 2;

/// The nodes of each call, in order, out of those that are `computed`.
pub(super) fn partition<'w>(
    circuit: &Circuit,
    parameters: &Parameters,
    computed: &'w [Wire],
) -> Result<Vec<&'w [Wire]>> {
    let mut calls = Vec::new();
    for run in computed.chunk_by(|&a, &b| may_share_a_call(circuit.node(a), circuit.node(b))) {
        let first = circuit.node(run[0]);
        match first.op {
            Op::LinearSum(_) => calls.extend(linear_calls(circuit, Footprint::new(parameters, first.level)?, run)),
            Op::Refresh { slots, .. } => {
                calls.extend(run.chunks(bootstrap::BATCH * bootstrap::real_inputs(parameters, slots)));
            }
            _ => calls.extend(ordinary_calls(circuit, run)),
        }
    }
    Ok(calls)
}

/// Divides nodes after every [`MAX_NODES`], or as soon after that as a step ends.
fn ordinary_calls<'w>(circuit: &Circuit, nodes: &'w [Wire]) -> impl Iterator<Item = &'w [Wire]> {
    let mut length = 0;
    nodes.chunk_by(move |&a, &b| {
        length += 1;
        let goes_on = length < MAX_NODES || circuit.node(a).step == circuit.node(b).step;
        length = if goes_on { length } else { 0 };
        goes_on
    })
}

fn may_share_a_call(a: &Node, b: &Node) -> bool {
    let is_ordinary = |node: &Node| !matches!(node.op, Op::LinearSum(_) | Op::Bootstrap { .. } | Op::Refresh { .. });
    a.step == b.step || (a.section == b.section && is_ordinary(a) && is_ordinary(b))
}

/// Divides a linear step's sums. An input that several calls read is raised and rotated in each, so a call takes sums
/// until it is full, and in any case until they have added half of [`LINEAR_LIMBS`] to what its first one needs.
fn linear_calls<'w>(circuit: &Circuit, mut footprint: Footprint, mut sums: &'w [Wire]) -> Vec<&'w [Wire]> {
    let mut calls = Vec::new();
    while let [first, others @ ..] = sums {
        footprint.babies.clear();
        footprint.inputs.clear();
        let mut limbs = footprint.add(&circuit.node(*first).op);
        let limit = LINEAR_LIMBS.max(limbs + LINEAR_LIMBS / 2);
        let fitting = others.iter().take_while(|&&sum| {
            limbs += footprint.add(&circuit.node(sum).op);
            limbs <= limit
        });
        let call;
        (call, sums) = sums.split_at(1 + fitting.count());
        calls.push(call);
    }
    calls
}

/// An estimate of the limbs that one call of a linear step keeps alive.
struct Footprint {
    slots: usize,
    /// The primes of PQ, and the digits of a raised input.
    primes: usize,
    digits: usize,
    /// The baby and the giant steps of each matrix.
    steps: HashMap<*const Matrix, [BTreeSet<i64>; 2]>,
    /// What the call has counted so far.
    inputs: HashSet<Wire>,
    babies: HashSet<(Wire, i64)>,
}

impl Footprint {
    fn new(parameters: &Parameters, level: Level) -> Result<Self> {
        let gadget = Gadget::best(parameters, parameters.window(level))?;
        Ok(Self {
            slots: parameters.slots().count(),
            primes: gadget.primes(parameters).len(),
            digits: gadget.digits().len(),
            steps: HashMap::new(),
            inputs: HashSet::new(),
            babies: HashSet::new(),
        })
    }

    /// The limbs that one more sum adds: its new inputs' digits, its new baby steps, its inner sums and its total.
    fn add(&mut self, sum: &Op) -> usize {
        let mut limbs = 0;
        let mut giants = BTreeSet::from([0]);
        for (wire, matrix) in sum.matrix_terms() {
            let rotations = matrix.diagonals.iter().map(|diagonal| diagonal.0);
            let steps = self.steps.entry(matrix).or_insert_with(|| matrix.split.steps(rotations, self.slots));
            let [own_babies, own_giants] = &*steps;
            if self.inputs.insert(wire) {
                limbs += self.digits * self.primes;
            }
            limbs += 2 * LIVE_PRIMES * own_babies.iter().filter(|&&baby| self.babies.insert((wire, baby))).count();
            giants.extend(own_giants);
        }
        limbs + 2 * self.primes * (giants.len() + 1)
    }
}
