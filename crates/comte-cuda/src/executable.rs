//! A prepared plan. A short one is launched kernel by kernel, with its buffers' addresses in the arguments. A long
//! one is a graph, whose kernels find those addresses in a table that is written before each run.

use std::sync::{Arc, Mutex};

use comte_plan::task::ROW_WORDS;
use comte_plan::{BackendError, Buffer, Cost, Executable, Limits, Passes, Plan, Schedule};

use crate::device::{Address, Argument, Call, Graph, INLINE_BASES, Shape};
use crate::encode::{self, Encoded};
use crate::engine::{Allocation, Engine};
use crate::tuning::{Setting, Tuning};
use crate::{Result, lock};

/// The most of its successor's tables that a launch brings into the L2 cache.
const MAX_PREFETCH_BYTES: usize = 1 << 16;

/// The time spent on one kind of launch in one phase.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ProfileRow {
    /// The phase, as the plan names it.
    pub phase: &'static str,
    /// What the launches do.
    pub kind: &'static str,
    /// How many ran.
    pub launches: u64,
    /// By the GPU's clock, from the start of each to the start of the next.
    pub seconds: f64,
    /// The cost model's time at the card's ceilings.
    pub floor_seconds: f64,
}

pub(crate) struct Prepared {
    /// First, so that it is dropped before the device.
    graph: Option<Graph>,
    engine: Arc<Engine>,
    calls: Vec<Call>,
    /// One for each call, with no time.
    rows: Vec<ProfileRow>,
    program: Allocation,
    twiddles: Arc<Allocation>,
    stamps: Allocation,
    /// The table of addresses, and what it holds.
    bases: Option<(Allocation, Mutex<Vec<Address>>)>,
    work_words: usize,
    inputs: Vec<usize>,
    outputs: Vec<usize>,
}

impl Prepared {
    pub fn new(engine: &Arc<Engine>, plan: Plan, passes: Passes, limits: Limits, tuning: &Tuning) -> Result<Self> {
        if plan.ring.degree() < ROW_WORDS {
            let log_degree = plan.ring.log_degree();
            return Err(BackendError::Device(format!(
                "a GPU runs ring degrees from 2^12, not 2^{log_degree}; use the CPU"
            )));
        }
        let wave_bytes = limits.wave_bytes() * tuning[Setting::WaveSize] as usize / 100;
        let schedule = Schedule::with_waves(&plan, passes, limits, wave_bytes);
        let work_words = schedule.slots as usize * plan.ring.degree();
        if let Some(words) =
            plan.inputs.iter().chain(&plan.outputs).chain([&work_words]).find(|&&words| words as u64 > 1 << 32)
        {
            let gib = words >> 28;
            return Err(BackendError::Device(format!(
                "a plan needs a buffer of {gib} GiB, and 16 is the most; use a smaller job"
            )));
        }
        let encoded = encode::encode(&schedule, plan.inputs.len(), tuning);
        engine.compile(encoded.launches.iter().map(|launch| &launch.kernel));

        let memory = &engine.memory;
        let (program, twiddles) = (memory.upload(encoded.chunks.as_flattened())?, engine.twiddles(&plan.ring)?);
        let stamps = memory.allocate(2 * (encoded.launches.len() + 1))?;
        let buffers = encode::FIRST_INPUT as usize + plan.inputs.len() + plan.outputs.len();
        let as_graph = encoded.launches.len() > tuning[Setting::DirectLaunches] as usize;
        let table = (as_graph || buffers > INLINE_BASES).then(|| memory.allocate(2 * buffers)).transpose()?;
        let call = |(number, launch): (usize, &Encoded)| {
            let argument = Argument {
                jobs: program.address + 4 * launch.offset as u64,
                stamp: stamps.address + 8 * number as u64,
                bases: table.as_ref().map_or(0, |table| table.address),
                entries: launch.entries,
                follows: launch.follows.into(),
                next_bytes: encoded
                    .launches
                    .get(number + 1)
                    .map_or(0, |next| (4 * (next.end() - launch.end())).min(MAX_PREFETCH_BYTES) as u32),
                ..Argument::default()
            };
            // Runs never overlap one another: each may read its inputs at once.
            let overlaps = number > 0 && tuning[Setting::Overlap] == 1;
            Ok(Call { function: engine.function(&launch.kernel)?, shape: launch.shape, argument, overlaps })
        };
        let calls = encoded.launches.iter().enumerate().map(call).collect::<Result<Vec<_>>>()?;
        let row = |encoded: &Encoded| {
            let launch = &schedule.launches[encoded.index];
            let floor_seconds = Cost::of_launch(&schedule, launch).floor_seconds;
            ProfileRow { phase: launch.phase, kind: launch.kind(), launches: 1, seconds: 0.0, floor_seconds }
        };
        Ok(Self {
            graph: as_graph.then(|| engine.device().record(&calls)).transpose()?,
            engine: engine.clone(),
            rows: encoded.launches.iter().map(row).collect(),
            calls,
            program,
            twiddles,
            stamps,
            bases: table.map(|table| (table, Mutex::default())),
            work_words,
            inputs: plan.inputs,
            outputs: plan.outputs,
        })
    }

    fn launch(&self, bases: Vec<Address>) -> Result<()> {
        let (device, mut inline_bases) = (self.engine.device(), [0; INLINE_BASES]);
        match &self.bases {
            None => inline_bases[..bases.len()].copy_from_slice(&bases),
            Some((_, written)) if *lock(written) == bases => {}
            Some((table, written)) => {
                let words: Vec<u32> =
                    bases.iter().flat_map(|&address| [address as u32, (address >> 32) as u32]).collect();
                device.write(table.address, &words)?;
                *lock(written) = bases;
            }
        }
        if let Some(graph) = &self.graph {
            return graph();
        }
        self.calls
            .iter()
            .try_for_each(|&call| device.launch(&Call { argument: Argument { inline_bases, ..call.argument }, ..call }))
    }

    /// Runs the plan, waits for it, and adds the time of each launch to `profile`.
    fn launch_profiled(&self, bases: Vec<Address>, profile: &mut Vec<ProfileRow>) -> Result<()> {
        let function = self.engine.function(&encode::stamp_kernel())?;
        self.launch(bases)?;
        let argument = Argument { stamp: self.stamps.address + 8 * self.calls.len() as u64, ..Argument::default() };
        let shape = Shape { blocks: 1, jobs: 1, threads: 32, shared_bytes: 0 };
        self.engine.device().launch(&Call { function, shape, argument, overlaps: false })?;
        let mut words = vec![0; 2 * (self.calls.len() + 1)];
        self.engine.device().read(self.stamps.address, &mut words)?;
        let stamps: Vec<u64> = words.chunks(2).map(|pair| u64::from(pair[1]) << 32 | u64::from(pair[0])).collect();
        let timed =
            |(&row, times): (_, &[u64])| ProfileRow { seconds: times[1].saturating_sub(times[0]) as f64 * 1e-9, ..row };
        profile.extend(self.rows.iter().zip(stamps.windows(2)).map(timed));
        Ok(())
    }
}

/// The allocation behind a buffer, if it is this engine's.
pub(crate) fn owned<'a>(engine: &Engine, allocation: &'a Allocation) -> Result<&'a Allocation> {
    let ours = Arc::ptr_eq(&allocation.memory, &engine.memory);
    ours.then_some(allocation).ok_or_else(|| BackendError::Device("a buffer belongs to another device".into()))
}

impl Executable for Prepared {
    fn run(&self, inputs: &[&Buffer]) -> Result<Vec<Buffer>> {
        let memory = &self.engine.memory;
        let inputs = Buffer::checked_inputs::<Allocation>(inputs, &self.inputs)?;
        let outputs = self.outputs.iter().map(|&words| memory.allocate(words)).collect::<Result<Vec<_>>>()?;
        let mut queue = lock(&self.engine.queue);
        let mut bases =
            vec![0, queue.work_space(memory, self.work_words)?, self.program.address, self.twiddles.address];
        for allocation in inputs.into_iter().chain(&outputs) {
            bases.push(owned(&self.engine, allocation)?.address);
        }
        match &mut queue.profile {
            None => self.launch(bases)?,
            Some(profile) => self.launch_profiled(bases, profile)?,
        }
        Ok(outputs.into_iter().zip(&self.outputs).map(|(allocation, &words)| Buffer::new(allocation, words)).collect())
    }
}
