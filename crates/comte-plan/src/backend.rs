//! What a device must offer to run plans.

use std::any::Any;
use std::sync::Arc;

use crate::Plan;

/// Why a back end could not do what was asked. It stays usable after `OutOfMemory`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum BackendError {
    #[error(
        "{device} is out of memory: {needed} bytes are needed and {free} are free; free some, or use a smaller job"
    )]
    OutOfMemory { device: String, needed: u64, free: u64 },
    #[error("input {index} of a plan {reason}")]
    Input { index: usize, reason: String },
    #[error("{0}")]
    Device(String),
}

/// Words held by one back end. They never change, and clones share them.
#[derive(Clone)]
pub struct Buffer {
    storage: Arc<dyn Any + Send + Sync>,
    words: usize,
}

impl Buffer {
    /// Wraps a back end's own storage, which is dropped with the last clone.
    pub fn new(storage: impl Any + Send + Sync, words: usize) -> Self {
        Self { storage: Arc::new(storage), words }
    }

    /// Its length.
    pub fn words(&self) -> usize {
        self.words
    }

    /// The storage, if it is of the calling back end's type.
    pub fn storage<T: Any>(&self) -> Result<&T, BackendError> {
        self.storage.downcast_ref().ok_or_else(|| BackendError::Device("a buffer belongs to another device".into()))
    }

    /// The storage of each input of a plan, after checking their number and lengths against [`Plan::inputs`].
    pub fn checked_inputs<'a, T: Any>(inputs: &[&'a Self], lengths: &[usize]) -> Result<Vec<&'a T>, BackendError> {
        if inputs.len() != lengths.len() {
            let reason = format!("is missing or extra: {} were given, {} expected", inputs.len(), lengths.len());
            return Err(BackendError::Input { index: inputs.len().min(lengths.len()), reason });
        }
        let check = |(index, (input, &length)): (usize, (&&'a Self, &usize))| {
            if input.words < length {
                return Err(BackendError::Input { index, reason: format!("has {} words, not {length}", input.words) });
            }
            input.storage()
        };
        inputs.iter().zip(lengths).enumerate().map(check).collect()
    }
}

/// A device's memory, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MemoryUse {
    /// Held in live buffers and work space.
    pub used: u64,
    /// The most that the process has held: on a GPU, by the driver's figure.
    pub peak: u64,
    /// What could still be allocated, where that is known.
    pub free: Option<u64>,
}

/// A device that runs plans. Any number of threads may share one.
pub trait Backend: Send + Sync {
    /// The device, as a person would name it.
    fn name(&self) -> String;

    /// Moves words to the device.
    fn upload(&self, words: Vec<u32>) -> Result<Buffer, BackendError>;

    /// The same for words that the host keeps. A device with memory of its own makes no second copy on the host.
    fn upload_copy(&self, words: &[u32]) -> Result<Buffer, BackendError> {
        self.upload(words.to_vec())
    }

    /// Waits for a buffer's words and copies them to the host.
    fn download(&self, buffer: &Buffer) -> Result<Vec<u32>, BackendError>;

    /// Optimises a plan and makes it ready to run. Several threads may prepare plans at once.
    fn prepare(&self, plan: Plan) -> Result<Box<dyn Executable>, BackendError>;

    /// Waits for everything that has been started.
    fn synchronize(&self) -> Result<(), BackendError>;

    /// The memory in use.
    fn memory(&self) -> MemoryUse;
}

/// A prepared plan.
pub trait Executable: Send + Sync {
    /// Starts the plan and returns its outputs, which later runs may take at once. Inputs may be dropped at once too.
    fn run(&self, inputs: &[&Buffer]) -> Result<Vec<Buffer>, BackendError>;
}
