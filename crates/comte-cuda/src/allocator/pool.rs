//! Memory from one of the driver's stream-ordered pools.

use std::ffi::c_int;
use std::sync::Arc;

use super::{Held, Source};
use crate::Result;
use crate::context::Context;
use crate::device::Address;
use crate::driver::{Handle, OUT_OF_MEMORY, PoolProperties, call};

const RELEASE_THRESHOLD: c_int = 4;
const RESERVED_MEMORY: c_int = 5;
const USED_MEMORY: c_int = 7;

pub(super) struct Pool {
    context: Arc<Context>,
    handle: Handle,
}

impl Pool {
    pub fn new(context: Arc<Context>) -> Result<Self> {
        let _current = context.enter()?;
        let pinned_on_device = PoolProperties {
            allocation_type: 1,
            handle_types: 0,
            location_type: 1,
            device: context.device,
            rest: [0; 9],
        };
        let mut handle = 0;
        // SAFETY: the pointers are to locals.
        unsafe { call!(context.driver, cuMemPoolCreate(&mut handle, &pinned_on_device)) }?;
        let pool = Self { context: context.clone(), handle };
        // By default a pool gives back what is idle at every synchronisation.
        // SAFETY: the attribute is a 64-bit number.
        unsafe { call!(context.driver, cuMemPoolSetAttribute(handle, RELEASE_THRESHOLD, &u64::MAX)) }?;
        Ok(pool)
    }

    fn attribute(&self, attribute: c_int) -> Result<u64> {
        let mut value = 0;
        // SAFETY: the pointer is to a local, of the size of every attribute that is asked for.
        unsafe { call!(self.context.driver, cuMemPoolGetAttribute(self.handle, attribute, &mut value)) }.map(|()| value)
    }
}

impl Source for Pool {
    fn allocate(&self, bytes: u64, stream: Handle) -> Result<Option<Address>> {
        let driver = self.context.driver;
        let mut address = 0;
        // SAFETY: the pointer is to a local.
        match unsafe { (driver.cuMemAllocFromPoolAsync)(&mut address, bytes as usize, self.handle, stream) } {
            OUT_OF_MEMORY => Ok(None),
            status => driver.check("cuMemAllocFromPoolAsync", status).map(|()| Some(address)),
        }
    }

    fn free(&self, address: Address) -> Result<()> {
        // SAFETY: the address is from `allocate`, and whatever uses it is earlier in the stream.
        unsafe { call!(self.context.driver, cuMemFreeAsync(address, self.context.stream)) }
    }

    fn trim(&self) -> Result<()> {
        self.context.synchronize()?;
        // SAFETY: trimming releases only what is unused.
        unsafe { call!(self.context.driver, cuMemPoolTrimTo(self.handle, 0)) }
    }

    fn held(&self) -> Result<Held> {
        let in_use = self.attribute(USED_MEMORY)?;
        Ok(Held { in_use, idle: self.attribute(RESERVED_MEMORY)?.saturating_sub(in_use) })
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let Ok(_current) = self.context.enter() else { return };
        // SAFETY: nothing else has the pool, and the driver lets pending frees finish.
        unsafe { (self.context.driver.cuMemPoolDestroy)(self.handle) };
    }
}
