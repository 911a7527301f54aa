//! A plan after its passes: waves of launches, and a place for every limb that is stored.

use std::sync::Arc;

use comte_math::{Modulus, Ring};

use crate::passes::{Graph, batching, buffers};
use crate::task::{Task, Work};
use crate::{Limb, LimbInfo, Limits, Passes, Plan};

/// Where a limb is stored. Offsets count words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Place {
    Input {
        buffer: u32,
        offset: u64,
    },
    Output {
        buffer: u32,
        offset: u64,
    },
    /// One limb of the work space.
    Slot(u32),
}

/// The waves that touch a limb.
#[derive(Clone, Copy, Debug, Default)]
pub struct Life {
    /// The wave that writes it, unless it is an input.
    pub written: Option<usize>,
    /// The last wave that needs it.
    pub last: usize,
    /// How often that wave reads it.
    pub last_reads: u32,
}

impl Life {
    /// Whether `wave` reads the limb once, and no later wave does.
    pub fn ends_with_one_read(self, wave: usize) -> bool {
        self.last == wave && self.last_reads == 1
    }
}

/// Tasks of one kind. Launches of the same wave are independent, and may overlap.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Launch {
    pub wave: usize,
    /// The phase of its first task.
    pub phase: &'static str,
    pub tasks: Vec<Work>,
}

impl Launch {
    /// What it does, for profiles.
    pub fn kind(&self) -> &'static str {
        let (mut forward, mut inverse, mut keys) = (false, false, false);
        for work in &self.tasks {
            match work {
                Work::Columns(_) => return "column transforms",
                Work::Convert(_) => return "conversions",
                Work::Matrix(_) => return "matrix products",
                Work::Rows(rows) => {
                    forward |= rows.terms.iter().any(|term| term.forward);
                    keys |= rows.terms.iter().any(|term| term.forward && term.factors().iter().all(Option::is_some));
                    inverse |= rows.results.iter().any(|result| result.inverse.is_some());
                }
            }
        }
        match (keys, forward, inverse) {
            (true, ..) => "key products",
            (_, true, _) => "forward rows",
            (_, _, true) => "inverse rows",
            _ => "sums",
        }
    }
}

/// A plan, ready for a GPU.
#[derive(Clone, Debug)]
pub struct Schedule {
    /// The degree and the primes.
    pub ring: Arc<Ring>,
    /// The GPU that it is for.
    pub limits: Limits,
    /// The launches, wave after wave.
    pub launches: Vec<Launch>,
    /// The size of the work space, in limbs.
    pub slots: u32,
    limbs: Vec<LimbInfo>,
    lives: Vec<Life>,
    places: Vec<Option<Place>>,
}

impl Schedule {
    /// Runs the passes for a GPU.
    pub fn new(plan: &Plan, passes: Passes, limits: Limits) -> Self {
        Self::with_waves(plan, passes, limits, limits.wave_bytes())
    }

    /// The same, where batching aims at waves that write `wave_bytes`.
    pub fn with_waves(plan: &Plan, passes: Passes, limits: Limits, wave_bytes: usize) -> Self {
        let mut graph = Graph::new(plan, passes, &limits);
        let share = passes.batching.then_some(wave_bytes / (4 * plan.ring.degree()));
        let waves = batching::run(graph.finish(), &graph.limbs, share);
        let (lives, places, slots) = buffers::run(&waves, &graph.limbs);
        let mut launches = Vec::new();
        for (wave, mut tasks) in waves.into_iter().enumerate() {
            tasks.sort_by_key(family);
            for tasks in tasks.chunk_by(|a, b| family(a) == family(b)) {
                launches.push(Launch {
                    wave,
                    phase: tasks[0].phase,
                    tasks: tasks.iter().map(|task| task.work.clone()).collect(),
                });
            }
        }
        Self { ring: plan.ring.clone(), limits, launches, slots, limbs: graph.limbs, lives, places }
    }

    /// What is known about a limb of the plan, or one that a pass added.
    pub fn info(&self, limb: Limb) -> LimbInfo {
        self.limbs[limb.0 as usize]
    }

    /// A limb's prime.
    pub fn modulus(&self, limb: Limb) -> Modulus {
        self.ring.modulus(self.info(limb).prime)
    }

    /// The waves that touch a limb.
    pub fn life(&self, limb: Limb) -> Life {
        self.lives[limb.0 as usize]
    }

    /// The place of a limb that some task reads or writes.
    pub fn place(&self, limb: Limb) -> Place {
        self.places[limb.0 as usize].expect("a limb is written before it is read")
    }
}

/// Tasks of one family can share a launch. Those with the longest blocks start first.
fn family(task: &Task) -> (u8, usize) {
    match &task.work {
        Work::Matrix(matrix) => (0, matrix.giants.len().next_power_of_two()),
        Work::Rows(_) => (1, 0),
        Work::Convert(convert) => (2, convert.forward.into()),
        Work::Columns(columns) => (3, columns.direction as usize),
    }
}
