//! The processor as a [`Backend`].

use std::sync::{Arc, Mutex};

use comte_plan::{Backend, BackendError, Buffer, Executable, MemoryUse, Plan};
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::InstructionSet;
use crate::check::check;
use crate::executable::{Prepared, Scratch, lock};
use crate::memory::{Pool, Storage, ask_for_huge_pages};
use crate::tables::Tables;

const MAX_THREADS: usize = 1024;

/// The CPU back end. A run returns when it has finished.
pub struct Cpu {
    machine: Arc<Machine>,
    /// The last ring's tables, so that plans which are run once and dropped do not rebuild them.
    recent: Mutex<Option<Arc<Tables>>>,
}

/// What a back end's plans share.
pub(crate) struct Machine {
    pub instructions: InstructionSet,
    pub threads: usize,
    /// With one thread, the caller does the work.
    pub workers: Option<ThreadPool>,
    pub pool: Arc<Pool>,
    pub scratch: Mutex<Vec<Scratch>>,
}

impl Cpu {
    /// A back end with so many threads, or one for each core that the process may use.
    pub fn new(threads: Option<usize>) -> Result<Self, BackendError> {
        Self::with_instructions(threads, InstructionSet::best())
    }

    /// The same, with a chosen instruction set.
    pub fn with_instructions(threads: Option<usize>, instructions: InstructionSet) -> Result<Self, BackendError> {
        let cores = || std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS));
        let threads = threads.unwrap_or_else(cores);
        if !(1..=MAX_THREADS).contains(&threads) {
            return Err(BackendError::Device(format!("{threads} threads were asked for; choose 1 to {MAX_THREADS}")));
        }
        let start = || ThreadPoolBuilder::new().num_threads(threads).thread_name(|n| format!("comte-{n}")).build();
        let workers = (threads > 1).then(start).transpose().map_err(|error| {
            BackendError::Device(format!("{threads} threads could not be started ({error}); ask for fewer"))
        })?;
        let machine = Machine { instructions, threads, workers, pool: Arc::default(), scratch: Mutex::default() };
        Ok(Self { machine: machine.into(), recent: Mutex::default() })
    }
}

impl Backend for Cpu {
    fn name(&self) -> String {
        let Machine { instructions, threads, .. } = *self.machine;
        format!("CPU ({instructions}, {threads} thread{})", if threads == 1 { "" } else { "s" })
    }

    fn upload(&self, words: Vec<u32>) -> Result<Buffer, BackendError> {
        let length = words.len();
        Ok(Buffer::new(self.machine.pool.adopt(words), length))
    }

    fn download(&self, buffer: &Buffer) -> Result<Vec<u32>, BackendError> {
        let (storage, mut words): (&Storage, Vec<u32>) = (buffer.storage()?, Vec::new());
        assert!(buffer.words() <= storage.len());
        words.try_reserve_exact(buffer.words()).map_err(|_| self.machine.pool.exhausted(4 * buffer.words() as u64))?;
        ask_for_huge_pages(words.as_mut_ptr().cast(), 4 * buffer.words());
        // SAFETY: a buffer's words have all been written, and never change.
        words.extend_from_slice(unsafe { std::slice::from_raw_parts(storage.address(), buffer.words()) });
        Ok(words)
    }

    fn prepare(&self, plan: Plan) -> Result<Box<dyn Executable>, BackendError> {
        check(&plan).map_err(|rule| BackendError::Device(format!("in a plan, {rule}; please report this bug")))?;
        let tables = Tables::shared(&plan.ring);
        *lock(&self.recent) = Some(tables.clone());
        Ok(Box::new(Prepared::new(self.machine.clone(), tables, plan)))
    }

    fn synchronize(&self) -> Result<(), BackendError> {
        Ok(())
    }

    fn memory(&self) -> MemoryUse {
        self.machine.pool.usage()
    }
}
