//! A GPU's memory, allocated and freed in the order of Comte's stream. Freed memory is kept for reuse, so that steady
//! work never waits for the driver to map more.

mod blocks;
mod pool;

use std::sync::Arc;

use blocks::Blocks;
use pool::Pool;

use crate::Result;
use crate::context::Context;
use crate::device::{Address, Capacity, DeviceInfo};
use crate::driver::{Handle, call};

/// The bytes that have been taken from the driver.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Held {
    in_use: u64,
    /// Freed, and kept for reuse.
    idle: u64,
}

/// A way to get memory from the driver. Its methods are called with the context current.
trait Source: Send + Sync {
    /// Returns `None` when there is too little memory. Only a pool may be given another stream than Comte's own.
    fn allocate(&self, bytes: u64, stream: Handle) -> Result<Option<Address>>;

    /// Work that is already in the stream may still use the memory.
    fn free(&self, address: Address) -> Result<()>;

    /// Waits for the stream, and gives idle memory back to the driver.
    fn trim(&self) -> Result<()>;

    fn held(&self) -> Result<Held>;
}

pub(crate) struct Allocator {
    context: Arc<Context>,
    source: Box<dyn Source>,
    is_integrated: bool,
}

impl Allocator {
    pub fn new(context: Arc<Context>, info: &DeviceInfo) -> Result<Self> {
        let source: Box<dyn Source> = if info.has_memory_pools {
            Box::new(Pool::new(context.clone())?)
        } else {
            Box::new(Blocks::new(context.clone()))
        };
        Ok(Self { context, source, is_integrated: info.is_integrated })
    }

    /// Memory for work in a stream, or `None` when there is too little, even after giving back what is idle.
    pub fn allocate(&self, bytes: u64, stream: Handle) -> Result<Option<Address>> {
        let _current = self.context.enter()?;
        if let Some(address) = self.source.allocate(bytes, stream)? {
            return Ok(Some(address));
        }
        self.source.trim()?;
        let address = self.source.allocate(bytes, stream)?;
        if address.is_none() {
            // A pool keeps what it took during a failed attempt.
            self.source.trim()?;
        }
        Ok(address)
    }

    pub fn free(&self, address: Address) -> Result<()> {
        let _current = self.context.enter()?;
        self.source.free(address)
    }

    pub fn capacity(&self) -> Result<Capacity> {
        let _current = self.context.enter()?;
        let (mut free, mut total) = (0, 0);
        // SAFETY: the pointers are to locals.
        unsafe { call!(self.context.driver, cuMemGetInfo_v2(&mut free, &mut total)) }?;
        let by_driver = Capacity { free: free as u64, taken: total.saturating_sub(free) as u64 };
        let meminfo = self.is_integrated.then(|| std::fs::read_to_string("/proc/meminfo").ok()).flatten();
        Ok(corrected(by_driver, self.source.held()?, meminfo.as_deref().and_then(available_bytes)))
    }
}

/// Adds to the driver's figures what it cannot know. `shared` is the host's available memory, if the GPU shares it.
///
/// On an integrated GPU the driver counts other processes and the page cache as taken, though Linux gives up the cache
/// on demand.
fn corrected(by_driver: Capacity, held: Held, shared: Option<u64>) -> Capacity {
    match shared {
        None => Capacity { free: by_driver.free + held.idle, taken: by_driver.taken },
        Some(available) => Capacity { free: available + held.idle, taken: held.in_use + held.idle },
    }
}

/// What Linux could give a process without swapping.
fn available_bytes(meminfo: &str) -> Option<u64> {
    let value = meminfo.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?;
    Some(value.strip_suffix("kB")?.trim().parse::<u64>().ok()? * 1024)
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIB: u64 = 1 << 30;
    const BY_DRIVER: Capacity = Capacity { free: 2 * GIB, taken: 126 * GIB };
    const HELD: Held = Held { in_use: 3 * GIB, idle: GIB };

    #[test]
    fn idle_memory_counts_as_free() {
        assert_eq!(corrected(BY_DRIVER, HELD, None), Capacity { free: 3 * GIB, taken: 126 * GIB });
    }

    #[test]
    fn an_integrated_gpu_counts_the_page_cache_as_free() {
        let meminfo = "MemTotal:       134217728 kB\nMemFree:         2097152 kB\nMemAvailable:   104857600 kB\n";
        let capacity = corrected(BY_DRIVER, HELD, available_bytes(meminfo));
        assert_eq!(capacity, Capacity { free: 101 * GIB, taken: 4 * GIB });
    }
}
