//! Turns a schedule into what the kernels read: a table of jobs for each launch, and the conversions' constants.
//! Each kernel's source describes its job. No address is fixed here: an entry is a buffer's number and an offset.

mod columns;
mod convert;
mod matrix;
mod rows;

use std::collections::HashMap;
use std::ops::Range;

use comte_math::PrimeIndex;
use comte_plan::task::Work;
use comte_plan::{Direction, Launch, Limb, Operand, Place, Schedule};

use crate::device::Shape;
use crate::kernel::{Family, Kernel, MAX_SHARED_BYTES};
use crate::tuning::{Setting, Tuning};
use crate::twiddles::{self, Chunk, Tree};

/// The numbers of the buffers. Buffer 0 is null, and the plan's outputs follow its inputs.
const WORK_SPACE: u32 = 1;
const PROGRAM: u32 = 2;
const TWIDDLES: u32 = 3;
pub(crate) const FIRST_INPUT: u32 = 4;

/// The shared memory that the driver adds to every block's.
const RESERVED_SHARED_BYTES: usize = 1024;

/// The bit of an operand's access that lets a kernel discard it.
const DISPOSABLE: u32 = 1 << 31;

/// The most jobs in a grid.
const MAX_JOBS: usize = 65_535;

/// A buffer, an offset in words, and two words whose meaning is the kernel's.
#[derive(Clone, Copy, Default)]
struct Entry([u32; 4]);

impl Entry {
    fn words(a: u32, b: u32) -> Self {
        Self([0, 0, a, b])
    }

    fn with(self, a: u32, b: u32) -> Self {
        Self([self.0[0], self.0[1], a, b])
    }

    fn with_b(self, b: u32) -> Self {
        self.with(self.0[2], b)
    }
}

/// The jobs of one launch.
struct Jobs {
    family: Family,
    constants: Vec<(&'static str, u32)>,
    jobs: Vec<Vec<Entry>>,
    /// How many of a job's entries, at its end, are not copied to shared memory.
    unshared_entries: usize,
    blocks: usize,
    threads: usize,
    /// Beyond what holds the job.
    shared_bytes: usize,
}

/// A launch, but for its addresses.
pub(crate) struct Encoded {
    /// Its position in the schedule.
    pub index: usize,
    pub kernel: Kernel,
    pub shape: Shape,
    /// Where its jobs are in the program, in words.
    pub offset: usize,
    pub entries: u32,
    pub follows: bool,
}

impl Encoded {
    /// Where its jobs end, in words.
    pub fn end(&self) -> usize {
        self.offset + 4 * self.shape.jobs as usize * self.entries as usize
    }
}

/// An encoded schedule.
pub(crate) struct Program {
    pub launches: Vec<Encoded>,
    pub chunks: Vec<Chunk>,
}

struct Encoder<'a> {
    schedule: &'a Schedule,
    tuning: &'a Tuning,
    /// The shared memory that the tuning gives each multiprocessor.
    shared_bytes: usize,
    first_output: u32,
    /// The program so far. Its first word is zero.
    chunks: Vec<Chunk>,
    scales: HashMap<Limb, u32>,
    trees: HashMap<(PrimeIndex, Direction), (Tree, Vec<Chunk>)>,
    conversions: HashMap<convert::Key, Range<usize>>,
}

/// Encodes the schedule of a plan with that many inputs.
pub(crate) fn encode(schedule: &Schedule, inputs: usize, tuning: &Tuning) -> Program {
    let shared_bytes = schedule.limits.shared_bytes.min((tuning[Setting::SharedMemory] as usize) << 10);
    let carveout = (100 * shared_bytes / schedule.limits.shared_bytes) as u32;
    let mut encoder = Encoder {
        schedule,
        tuning,
        first_output: FIRST_INPUT + inputs as u32,
        shared_bytes,
        chunks: vec![[0; 4]],
        scales: delegated_scales(schedule),
        trees: HashMap::new(),
        conversions: HashMap::new(),
    };
    let (mut launches, mut wave) = (Vec::new(), None);
    for (index, launch) in schedule.launches.iter().enumerate() {
        let Jobs { family, mut constants, jobs, unshared_entries, blocks, threads, shared_bytes } =
            encoder.jobs(launch);
        constants
            .extend([("LOG_DEGREE", schedule.ring.log_degree()), ("EVICTION_HINTS", tuning[Setting::EvictionHints])]);
        let kernel = Kernel { family, constants, carveout };
        let entries = jobs.iter().map(Vec::len).max().unwrap_or(0);
        for jobs in jobs.chunks(MAX_JOBS) {
            let offset = 4 * encoder.chunks.len();
            for job in jobs {
                encoder.chunks.extend((0..entries).map(|index| job.get(index).copied().unwrap_or_default().0));
            }
            let job_bytes = (entries - unshared_entries) * size_of::<Entry>();
            let shared_bytes = (shared_bytes + job_bytes).max(encoder.spreading_bytes(blocks * jobs.len())) as u32;
            let shape = Shape { blocks: blocks as u32, jobs: jobs.len() as u32, threads: threads as u32, shared_bytes };
            let follows = wave.replace(launch.wave) == Some(launch.wave);
            launches.push(Encoded { index, kernel: kernel.clone(), shape, offset, entries: entries as u32, follows });
        }
    }
    Program { launches, chunks: encoder.chunks }
}

/// The constants that a limb's only reader leaves to its writer, a conversion or column half that applies them for free.
fn delegated_scales(schedule: &Schedule) -> HashMap<Limb, u32> {
    let mut scales = HashMap::new();
    for work in schedule.launches.iter().flat_map(|launch| &launch.tasks) {
        match work {
            Work::Rows(task) => {
                let (q, forwards) = (schedule.ring.modulus(task.prime), task.terms.iter().filter(|term| term.forward));
                scales.extend(forwards.map(|term| (term.operand.limb, rows::scale(term, q))));
            }
            Work::Convert(task) => scales.extend(task.inputs.iter().filter_map(|input| input.addend)),
            Work::Columns(_) | Work::Matrix(_) => {}
        }
    }
    scales
}

/// The kernel that ends a profiled run.
pub(crate) fn stamp_kernel() -> Kernel {
    Kernel { family: Family::Stamp, constants: vec![("LOG_DEGREE", 12), ("EVICTION_HINTS", 0)], carveout: 0 }
}

/// The tasks of a launch, which are all of one kind.
macro_rules! tasks {
    ($launch:expr, $kind:path) => {
        &$launch
            .tasks
            .iter()
            .filter_map(|work| if let $kind(task) = work { Some(task) } else { None })
            .collect::<Vec<_>>()
    };
}

impl Encoder<'_> {
    fn jobs(&mut self, launch: &Launch) -> Jobs {
        match launch.tasks[0] {
            Work::Rows(_) => self.rows(tasks!(launch, Work::Rows), launch.wave),
            Work::Columns(_) => self.columns(tasks!(launch, Work::Columns)),
            Work::Convert(_) => self.convert(tasks!(launch, Work::Convert), launch.wave),
            Work::Matrix(_) => self.matrix(tasks!(launch, Work::Matrix)),
        }
    }

    /// The blocks on the busiest multiprocessor, if they are spread evenly.
    fn depth(&self, blocks: usize) -> usize {
        blocks.div_ceil(self.schedule.limits.multiprocessors)
    }

    /// The shared memory that makes a small launch spread evenly. One that starts early would otherwise pile its
    /// blocks onto the first multiprocessors to have room, and then take several times as long.
    fn spreading_bytes(&self, blocks: usize) -> usize {
        let depth = self.depth(blocks);
        let bytes = (self.shared_bytes / (depth + 1) + 128).saturating_sub(RESERVED_SHARED_BYTES);
        if depth <= self.tuning[Setting::SpreadDepth] as usize { bytes.min(MAX_SHARED_BYTES) } else { 0 }
    }

    fn limb(&self, limb: Limb) -> Entry {
        let (buffer, offset) = match self.schedule.place(limb) {
            Place::Input { buffer, offset } => (FIRST_INPUT + buffer, offset as u32),
            Place::Output { buffer, offset } => (self.first_output + buffer, offset as u32),
            Place::Slot(slot) => (WORK_SPACE, slot << self.schedule.ring.log_degree()),
        };
        Entry([buffer, offset, 0, 0])
    }

    fn optional(&self, limb: Option<Limb>) -> Entry {
        limb.map(|limb| self.limb(limb)).unwrap_or_default()
    }

    /// A limb, and how to read it: see `Entry` in job.cuh.
    fn operand(&self, operand: Operand, last_read: bool) -> Entry {
        let shift = self.schedule.info(operand.limb).shift;
        self.limb(operand.limb)
            .with(operand.galois.exponent() | u32::from(last_read && shift == 0) << 18 | shift << 24, 0)
    }

    /// Marks a limb as of no use once `wave` has read it, if that is so.
    fn disposing(&self, mut entry: Entry, limb: Limb, wave: usize) -> Entry {
        let last = self.schedule.life(limb).ends_with_one_read(wave) && entry.0[0] == WORK_SPACE;
        entry.0[2] |= u32::from(last && self.tuning[Setting::Discard] == 1) * DISPOSABLE;
        entry
    }

    fn twiddles(&self, prime: PrimeIndex, direction: Direction) -> Entry {
        Entry([TWIDDLES, twiddles::offset(&self.schedule.ring, prime, direction) as u32, 0, 0])
    }

    /// A limb's tree, and the chunks of its column stages.
    fn tree(&mut self, limb: Limb, direction: Direction) -> &(Tree, Vec<Chunk>) {
        let prime = self.schedule.info(limb).prime;
        self.trees.entry((prime, direction)).or_insert_with(|| {
            let tree = Tree::new(&self.schedule.ring, prime, direction);
            let chunks = tree.column_chunks();
            (tree, chunks)
        })
    }

    fn scale(&self, halfway: Limb) -> u32 {
        self.scales.get(&halfway).copied().unwrap_or(1)
    }
}
