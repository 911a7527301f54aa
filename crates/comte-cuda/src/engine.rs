//! What all plans on a device share: its memory, kernels, twiddles and work space.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::thread;

use comte_math::Ring;
use comte_plan::{BackendError, MemoryUse};

use crate::device::{Address, Device, Function, bytes_for};
use crate::executable::ProfileRow;
use crate::kernel::Kernel;
use crate::{Result, lock, twiddles};

/// A device, and an account of its memory.
pub(crate) struct Memory {
    pub device: Box<dyn Device>,
    limit: u64,
    used: AtomicU64,
    peak: AtomicU64,
}

/// Memory that is freed, in the queue's order, when this is dropped.
pub(crate) struct Allocation {
    pub memory: Arc<Memory>,
    pub address: Address,
    pub bytes: u64,
}

impl Memory {
    pub fn allocate(self: &Arc<Self>, words: usize) -> Result<Allocation> {
        let bytes = bytes_for(words);
        self.account(bytes, || self.device.allocate(bytes))
    }

    pub fn upload(self: &Arc<Self>, words: &[u32]) -> Result<Allocation> {
        self.account(bytes_for(words.len()), || self.device.upload(words))
    }

    fn account(self: &Arc<Self>, bytes: u64, allocate: impl FnOnce() -> Result<Option<Address>>) -> Result<Allocation> {
        let within_limit = |used: u64| used.checked_add(bytes).filter(|&total| total <= self.limit);
        if self.used.fetch_update(Relaxed, Relaxed, within_limit).is_ok() {
            let address = allocate();
            if let Ok(Some(address)) = address {
                return Ok(Allocation { memory: self.clone(), address, bytes });
            }
            self.used.fetch_sub(bytes, Relaxed);
            address?;
        }
        let (device, free) = (self.device.info().name.clone(), self.usage().free.unwrap_or(0));
        Err(BackendError::OutOfMemory { device, needed: bytes, free })
    }

    /// The pool keeps what it has taken unless memory runs out, so the driver's present figure is also its peak.
    pub fn usage(&self) -> MemoryUse {
        let (used, capacity) = (self.used.load(Relaxed), self.device.capacity().ok());
        let taken = capacity.as_ref().map_or(used, |capacity| capacity.taken);
        let free = capacity.map(|capacity| capacity.free.min(self.limit.saturating_sub(used)));
        MemoryUse { used, peak: self.peak.fetch_max(taken, Relaxed).max(taken), free }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        self.memory.device.free(self.address);
        self.memory.used.fetch_sub(self.bytes, Relaxed);
    }
}

/// Whoever holds this may queue a plan's launches, which nothing else may come between.
#[derive(Default)]
pub(crate) struct Queue {
    work_space: Option<Allocation>,
    /// A row for each launch so far, while plans are being profiled.
    pub profile: Option<Vec<ProfileRow>>,
}

impl Queue {
    /// Plans run one at a time, so one work space serves them all.
    pub fn work_space(&mut self, memory: &Arc<Memory>, words: usize) -> Result<Address> {
        self.work_space.take_if(|space| space.bytes < 4 * words as u64);
        let space = self.work_space.take().map_or_else(|| memory.allocate(words), Ok)?;
        Ok(self.work_space.insert(space).address)
    }
}

pub(crate) struct Engine {
    pub memory: Arc<Memory>,
    pub queue: Mutex<Queue>,
    functions: Mutex<HashMap<Kernel, Arc<OnceLock<Result<Function>>>>>,
    twiddles: Mutex<HashMap<Arc<Ring>, Weak<Allocation>>>,
}

impl Engine {
    pub fn new(device: Box<dyn Device>, limit: Option<u64>) -> Self {
        let limit = limit.unwrap_or(u64::MAX).min(device.info().memory);
        let memory = Memory { device, limit, used: 0.into(), peak: 0.into() };
        Self { memory: memory.into(), queue: Mutex::default(), functions: Mutex::default(), twiddles: Mutex::default() }
    }

    pub fn device(&self) -> &dyn Device {
        &*self.memory.device
    }

    /// Loads a kernel once, however many threads ask. A failure is not remembered.
    pub fn function(&self, kernel: &Kernel) -> Result<Function> {
        let cell = lock(&self.functions).entry(kernel.clone()).or_default().clone();
        let function = cell.get_or_init(|| self.device().load(kernel)).clone();
        function.inspect_err(|_| drop(lock(&self.functions).remove(kernel)))
    }

    /// Compiles kernels in parallel. [`Self::function`] reports any failure.
    pub fn compile<'a>(&self, kernels: impl Iterator<Item = &'a Kernel>) {
        let mut missing: BTreeSet<&Kernel> = kernels.collect();
        missing.retain(|kernel| !lock(&self.functions).contains_key(kernel));
        let threads = thread::available_parallelism().map_or(1, usize::from).min(missing.len());
        let missing = Mutex::new(missing);
        let work = || {
            while std::iter::once_with(|| lock(&missing).pop_first())
                .flatten()
                .any(|kernel| self.function(kernel).is_ok())
            {}
        };
        thread::scope(|scope| {
            // A thread that cannot be started leaves its share to the others.
            (1..threads).for_each(|_| drop(thread::Builder::new().spawn_scoped(scope, work)));
            work();
        });
    }

    /// A ring's tables, which live as long as some plan over it.
    pub fn twiddles(&self, ring: &Arc<Ring>) -> Result<Arc<Allocation>> {
        let mut rings = lock(&self.twiddles);
        rings.retain(|_, tables| tables.strong_count() > 0);
        if let Some(tables) = rings.get(ring).and_then(Weak::upgrade) {
            return Ok(tables);
        }
        let tables = Arc::new(self.memory.upload(&twiddles::tables(ring))?);
        rings.insert(ring.clone(), Arc::downgrade(&tables));
        Ok(tables)
    }
}
