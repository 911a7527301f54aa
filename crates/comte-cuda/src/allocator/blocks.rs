//! Memory for GPUs on which the driver offers no pools.
//!
//! The driver's plain calls are slow and wait for the GPU, so a freed block is kept for the next request of its size.
//! It can be handed out at once: there is one stream, in which the new owner's work comes after the old owner's.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::{Held, Source};
use crate::context::Context;
use crate::device::Address;
use crate::driver::{Handle, OUT_OF_MEMORY, call};
use crate::{Result, lock};

pub(super) struct Blocks {
    context: Arc<Context>,
    ledger: Mutex<Ledger>,
}

impl Blocks {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context, ledger: Mutex::default() }
    }
}

impl Source for Blocks {
    fn allocate(&self, bytes: u64, _: Handle) -> Result<Option<Address>> {
        if let Some(address) = lock(&self.ledger).reuse(bytes) {
            return Ok(Some(address));
        }
        if lock(&self.ledger).has_too_much_idle() {
            self.trim()?;
        }
        let mut address = 0;
        // SAFETY: the pointer is to a local.
        match unsafe { (self.context.driver.cuMemAlloc_v2)(&mut address, bytes as usize) } {
            OUT_OF_MEMORY => return Ok(None),
            status => self.context.driver.check("cuMemAlloc", status)?,
        }
        lock(&self.ledger).lend(address, bytes);
        Ok(Some(address))
    }

    fn free(&self, address: Address) -> Result<()> {
        lock(&self.ledger).take_back(address);
        Ok(())
    }

    fn trim(&self) -> Result<()> {
        // Taken before waiting: another thread may meanwhile free a block whose work is later in the stream.
        let idle = lock(&self.ledger).remove_idle();
        self.context.synchronize()?;
        // SAFETY: the blocks are from `allocate`, nobody holds them, and all work on them has finished.
        idle.into_iter().try_for_each(|address| unsafe { call!(self.context.driver, cuMemFree_v2(address)) })
    }

    fn held(&self) -> Result<Held> {
        Ok(lock(&self.ledger).held)
    }
}

impl Drop for Blocks {
    fn drop(&mut self) {
        // Every allocation keeps its device alive, so all blocks are idle by now.
        let _ = self.context.enter().and_then(|_current| self.trim());
    }
}

/// Which blocks are in use, and which are idle.
#[derive(Default)]
struct Ledger {
    sizes_in_use: HashMap<Address, u64>,
    idle_by_size: HashMap<u64, Vec<Address>>,
    held: Held,
    most_in_use: u64,
}

impl Ledger {
    fn lend(&mut self, address: Address, bytes: u64) {
        self.sizes_in_use.insert(address, bytes);
        self.held.in_use += bytes;
        self.most_in_use = self.most_in_use.max(self.held.in_use);
    }

    fn reuse(&mut self, bytes: u64) -> Option<Address> {
        let address = self.idle_by_size.get_mut(&bytes)?.pop()?;
        self.held.idle -= bytes;
        self.lend(address, bytes);
        Some(address)
    }

    fn take_back(&mut self, address: Address) {
        if let Some(bytes) = self.sizes_in_use.remove(&address) {
            self.idle_by_size.entry(bytes).or_default().push(address);
            self.held.in_use -= bytes;
            self.held.idle += bytes;
        }
    }

    /// Blocks of sizes that are no longer asked for would otherwise fill the card.
    fn has_too_much_idle(&self) -> bool {
        self.held.idle > self.most_in_use
    }

    fn remove_idle(&mut self) -> Vec<Address> {
        self.held.idle = 0;
        self.idle_by_size.drain().flat_map(|(_, addresses)| addresses).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_is_reused_once_it_is_freed_and_only_for_its_own_size() {
        let mut ledger = Ledger::default();
        ledger.lend(0x1000, 64);
        assert_eq!(ledger.reuse(64), None);
        ledger.take_back(0x1000);
        assert_eq!(ledger.held, Held { in_use: 0, idle: 64 });
        assert_eq!([128, 64, 64].map(|bytes| ledger.reuse(bytes)), [None, Some(0x1000), None]);
        assert_eq!(ledger.held, Held { in_use: 64, idle: 0 });
    }

    #[test]
    fn idle_blocks_are_given_up_when_they_outweigh_the_peak_in_use() {
        let mut ledger = Ledger::default();
        ledger.lend(0x1000, 8);
        for (address, bytes, is_too_much) in [(0x2000, 64, false), (0x3000, 32, true)] {
            ledger.lend(address, bytes);
            ledger.take_back(address);
            assert_eq!(ledger.has_too_much_idle(), is_too_much);
        }
        let mut removed = ledger.remove_idle();
        removed.sort();
        assert_eq!(removed, [0x2000, 0x3000]);
        assert_eq!(ledger.held, Held { in_use: 8, idle: 0 });
        assert_eq!(ledger.reuse(64), None);
    }
}
