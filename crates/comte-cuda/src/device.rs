//! What the back end needs of a GPU. Tests supply the same on a CPU.

use comte_plan::{BackendError, Limits};

use crate::Result;
use crate::kernel::Kernel;

/// An address in a device's memory.
pub(crate) type Address = u64;

/// How many buffers' addresses fit in a kernel's argument.
pub(crate) const INLINE_BASES: usize = 24;

/// A GPU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceInfo {
    /// Its model.
    pub name: String,
    /// Major and minor.
    pub compute_capability: (u32, u32),
    /// In bytes.
    pub memory: u64,
    /// Whether the driver offers memory pools on it. It does not on most slices of a virtual GPU.
    pub has_memory_pools: bool,
    /// Whether its memory is the host's, as on Jetson and DGX Spark.
    pub is_integrated: bool,
}

impl DeviceInfo {
    /// Refuses a GPU that lacks the instructions that the kernels use.
    pub(crate) fn check(&self) -> Result<()> {
        let (major, minor) = self.compute_capability;
        if major >= 8 {
            return Ok(());
        }
        Err(BackendError::Device(format!(
            "{} has compute capability {major}.{minor}; use a GPU of 8.0 or later, or the CPU",
            self.name
        )))
    }
}

/// A loaded kernel, valid for as long as its device.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Function(pub usize);

/// The argument of every kernel: `Launch` in job.cuh.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(crate) struct Argument {
    pub jobs: Address,
    pub stamp: Address,
    pub bases: Address,
    pub entries: u32,
    pub follows: u32,
    pub next_bytes: u32,
    pub inline_bases: [Address; INLINE_BASES],
}

/// The size of a launch.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Shape {
    /// Blocks for each job.
    pub blocks: u32,
    pub jobs: u32,
    pub threads: u32,
    pub shared_bytes: u32,
}

/// A launch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Call {
    pub function: Function,
    pub shape: Shape,
    pub argument: Argument,
    /// It may start before the launch before it ends.
    pub overlaps: bool,
}

/// Launches recorded once, to be started many times.
pub(crate) type Graph = Box<dyn Fn() -> Result<()> + Send + Sync>;

/// Memory, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Capacity {
    /// What can still be allocated.
    pub free: u64,
    /// What is taken: by the driver's figure, or on an integrated GPU what this process holds.
    pub taken: u64,
}

/// A device with one queue. Everything on it, freeing included, happens in the order of the calls.
///
/// Callers pass only addresses within live allocations, and launch only jobs that stay within those.
pub(crate) trait Device: Send + Sync {
    fn info(&self) -> &DeviceInfo;

    fn limits(&self) -> Limits;

    fn capacity(&self) -> Result<Capacity>;

    /// Returns `None` when there is too little memory.
    fn allocate(&self, bytes: u64) -> Result<Option<Address>>;

    fn free(&self, address: Address);

    fn write(&self, address: Address, words: &[u32]) -> Result<()>;

    /// New memory that holds these words, unless there is too little. It need not wait for the queue.
    fn upload(&self, words: &[u32]) -> Result<Option<Address>> {
        upload_in_queue(self, words)
    }

    /// Waits for the words.
    fn read(&self, address: Address, words: &mut [u32]) -> Result<()>;

    fn load(&self, kernel: &Kernel) -> Result<Function>;

    fn launch(&self, call: &Call) -> Result<()>;

    /// The graph must be dropped before the device.
    fn record(&self, calls: &[Call]) -> Result<Graph>;

    fn synchronize(&self) -> Result<()>;
}

/// The bytes of an allocation for so many words. None is empty.
pub(crate) fn bytes_for(words: usize) -> u64 {
    (words as u64).max(1).saturating_mul(4)
}

pub(crate) fn upload_in_queue(device: &(impl Device + ?Sized), words: &[u32]) -> Result<Option<Address>> {
    let Some(address) = device.allocate(bytes_for(words.len()))? else { return Ok(None) };
    device.write(address, words).map(|()| Some(address)).inspect_err(|_| device.free(address))
}
