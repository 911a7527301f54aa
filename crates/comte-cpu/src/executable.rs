//! A prepared plan, and the threads that run it.

use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use comte_plan::{BackendError, Buffer, Executable, Home, Limb, Plan};
use rayon::Scope;

use crate::InstructionSet;
use crate::backend::Machine;
use crate::kernels::convert::{self, ConvertTiles};
use crate::kernels::ntt::Ntt;
use crate::kernels::sums::{Operands, SumTiles};
use crate::lower::{Work, lower};
use crate::memory::{Addresses, LINE, Storage};
use crate::order;
use crate::schedule::{Job, Progress, Schedule};
use crate::tables::Tables;

/// The slots in one block of work space. All plans of one degree share blocks of this one size.
const SLOTS_PER_BLOCK: usize = 31;

/// The words between slots, so that equal positions of many limbs fall in different cache sets.
const STAGGER: usize = 67 * LINE;

pub(crate) struct Prepared {
    machine: Arc<Machine>,
    instructions: InstructionSet,
    tables: Arc<Tables>,
    schedule: Schedule,
    /// The plan without its steps.
    plan: Plan,
    /// Bookkeeping left by finished runs.
    spare: Mutex<Vec<Books>>,
}

#[derive(Default)]
struct Books {
    progress: Progress,
    addresses: Vec<AtomicPtr<u32>>,
    blocks: Vec<Storage>,
}

/// One thread's tiles.
#[derive(Default)]
pub(crate) struct Scratch {
    words: Vec<u32>,
    operands: Operands,
}

/// At least `length` words that start on a cache line.
fn aligned(words: &mut Vec<u32>, length: usize) -> &mut [u32] {
    words.resize(words.len().max(length + LINE), 0);
    let padding = words.as_ptr().align_offset(4 * LINE).min(LINE);
    &mut words[padding..]
}

/// A panic in a kernel is a bug, which has been reported on its own thread.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Prepared {
    pub fn new(machine: Arc<Machine>, tables: Arc<Tables>, mut plan: Plan) -> Self {
        let instructions = machine.instructions.for_length(plan.ring.degree());
        let tasks = order::for_the_cache(lower(&mut plan, instructions.width()), plan.limbs.len());
        let schedule = Schedule::new(&plan, tasks, machine.threads);
        plan.phases = Vec::new();
        Self { machine, instructions, tables, schedule, plan, spare: Mutex::default() }
    }

    fn slot_words(&self) -> usize {
        self.plan.ring.degree() + STAGGER.min(self.plan.ring.degree())
    }
}

impl Executable for Prepared {
    fn run(&self, inputs: &[&Buffer]) -> Result<Vec<Buffer>, BackendError> {
        let Self { plan, schedule, machine, .. } = self;
        let inputs: Vec<&Storage> = Buffer::checked_inputs(inputs, &plan.inputs)?;
        let mut books = lock(&self.spare).pop().unwrap_or_default();
        let work = std::iter::repeat_n(SLOTS_PER_BLOCK * self.slot_words(), schedule.slots.div_ceil(SLOTS_PER_BLOCK));
        machine.pool.lend(plan.outputs.iter().copied().chain(work), &mut books.blocks)?;
        let (outputs, work) = books.blocks.split_at(plan.outputs.len());
        books.addresses.clear();
        books.addresses.extend(plan.limbs.iter().map(|info| match info.home {
            Home::Input { buffer, offset } => inputs[buffer as usize].address().wrapping_add(offset as usize).into(),
            Home::Output { buffer, offset } => outputs[buffer as usize].address().wrapping_add(offset as usize).into(),
            Home::Temporary => AtomicPtr::default(),
        }));
        books.progress.restart(schedule);
        let run =
            Run { prepared: self, addresses: &books.addresses, work, state: Mutex::new((&mut books.progress, 1)) };
        match &machine.workers {
            Some(workers) if schedule.parallel => workers.scope(|scope| run.work(Some(scope))),
            _ => run.work(None),
        }
        // Returned last to first, the blocks come back in the same order next time.
        books.blocks.drain(plan.outputs.len()..).rev().for_each(drop);
        let outputs = books.blocks.drain(..).zip(&plan.outputs).map(|(block, &words)| Buffer::new(block, words));
        let outputs = outputs.collect();
        lock(&self.spare).push(books);
        Ok(outputs)
    }
}

struct Run<'a> {
    prepared: &'a Prepared,
    addresses: &'a [AtomicPtr<u32>],
    work: &'a [Storage],
    /// The progress, and the number of threads at work.
    state: Mutex<(&'a mut Progress, usize)>,
}

impl Run<'_> {
    /// Does jobs until none may start, and calls in another thread whenever one more could. No thread ever blocks, so
    /// runs share the pool; whoever finishes the job that the others were waiting for carries on.
    fn work<'scope>(&'scope self, scope: Option<&Scope<'scope>>) {
        let Prepared { machine, schedule, .. } = self.prepared;
        let mut scratch = lock(&machine.scratch).pop().unwrap_or_default();
        let mut state = lock(&self.state);
        while let Some(job) = state.0.start(schedule, |limb, slot| self.assign(limb, slot)) {
            let helper = scope.filter(|_| state.1 < machine.threads && state.0.next(schedule).is_some());
            state.1 += usize::from(helper.is_some());
            drop(state);
            helper.inspect(|scope| scope.spawn(|scope| self.work(Some(scope))));
            self.execute(&job, &mut scratch);
            state = lock(&self.state);
            state.0.finish(schedule, &job);
        }
        state.1 -= 1;
        drop(state);
        lock(&machine.scratch).push(scratch);
    }

    fn assign(&self, limb: Limb, slot: usize) {
        let block = self.work[slot / SLOTS_PER_BLOCK].address();
        let address = block.wrapping_add(slot % SLOTS_PER_BLOCK * self.prepared.slot_words());
        self.addresses[limb.0 as usize].store(address, Ordering::Relaxed);
    }

    fn execute(&self, job: &Job, scratch: &mut Scratch) {
        let Prepared { instructions, tables, schedule, .. } = self.prepared;
        let (task, positions) = (&schedule.tasks[job.task], job.positions.clone());
        // SAFETY: the task's predecessors have finished, its limbs keep their slots until it has, and no other job has
        // these positions. The lock on the progress orders those writes and the addresses before this.
        let addresses = unsafe { Addresses::new(self.addresses) };
        match &task.work {
            Work::Sums(program) => {
                let (operands, scratch) = (&mut scratch.operands, aligned(&mut scratch.words, program.scratch_words()));
                instructions.run(SumTiles { program, addresses, positions, scratch, operands });
            }
            Work::Convert { matrix, inputs } => {
                let scratch = aligned(&mut scratch.words, convert::SCRATCH);
                instructions.run(ConvertTiles { matrix, inputs, outputs: &task.writes, addresses, positions, scratch });
            }
            &Work::Transform { prime, direction, scale } => {
                let (from, to) = (addresses.get(task.reads[0]), addresses.get(task.writes[0]));
                // SAFETY: as above; a transform is one job, and its limbs are the same slot or different ones.
                instructions
                    .run(unsafe { Ntt::new(tables.twiddles(prime, direction), from, to, positions.end, scale) });
            }
        }
    }
}
