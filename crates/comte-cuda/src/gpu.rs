//! A real GPU: one stream, and one pool of memory that is allocated and freed in that stream's order.

use std::ffi::{CString, c_int};
use std::ptr::null;
use std::sync::Mutex;

use comte_plan::BackendError;

use crate::cache::Cache;
use crate::device::{Address, Call, Capacity, Device, DeviceInfo, Function, Graph, Processors};
use crate::driver::{Driver, Handle, LaunchAttribute, LaunchConfig, OUT_OF_MEMORY, PoolProperties, call};
use crate::kernel::{Kernel, MAX_SHARED_BYTES};
use crate::nvrtc::Nvrtc;
use crate::{Result, lock};

const NON_BLOCKING: u32 = 1;
const MULTIPROCESSORS: c_int = 16;
const SHARED_BYTES: c_int = 81;
const RELAXED_CAPTURE: c_int = 2;
const RELEASE_THRESHOLD: c_int = 4;
const RESERVED_MEMORY: c_int = 5;
const USED_MEMORY: c_int = 7;
const PROGRAMMATIC_LAUNCH: c_int = 6;
const MAX_DYNAMIC_SHARED: c_int = 8;
const SHARED_CARVEOUT: c_int = 9;

pub(crate) struct Gpu {
    driver: &'static Driver,
    nvrtc: &'static Nvrtc,
    cache: Cache,
    info: DeviceInfo,
    processors: Processors,
    device: c_int,
    context: Handle,
    stream: Handle,
    pool: Handle,
    modules: Mutex<Vec<Handle>>,
    /// Whether a launch can start before the one before it ends, on a stream and in a graph.
    overlap: (bool, bool),
}

impl Gpu {
    pub fn open(ordinal: usize, cache: Cache) -> Result<Self> {
        let driver = Driver::get()?;
        let devices = driver.devices()?;
        let (device, info) = devices.get(ordinal).cloned().ok_or_else(|| {
            let count = devices.len();
            BackendError::Device(format!(
                "there is no GPU {ordinal}; choose one of the {count} that `comte doctor` lists"
            ))
        })?;
        if let (major @ ..8, minor) = info.compute_capability {
            return Err(BackendError::Device(format!(
                "{} has compute capability {major}.{minor}; use a GPU of 8.0 or later, or the CPU",
                info.name
            )));
        }
        let nvrtc = Nvrtc::get()?;
        nvrtc.check(info.compute_capability, driver.version()?)?;
        let programmatic = info.compute_capability.0 >= 9;
        let overlap = (programmatic, programmatic && driver.version()? >= (12, 3));
        let processors = Processors {
            count: driver.attribute(device, MULTIPROCESSORS)? as usize,
            shared_bytes: driver.attribute(device, SHARED_BYTES)? as usize,
        };
        let mut context = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(driver, cuDevicePrimaryCtxRetain(&mut context, device)) }?;
        let modules = Mutex::default();
        let mut gpu =
            Self { driver, nvrtc, cache, info, processors, device, context, stream: 0, pool: 0, modules, overlap };
        let pinned_on_device =
            PoolProperties { allocation_type: 1, handle_types: 0, location_type: 1, device, rest: [0; 9] };
        gpu.enter()?;
        // SAFETY: the pointers are to locals. The pool keeps what is freed, so that steady work never maps memory.
        unsafe {
            call!(driver, cuStreamCreate(&mut gpu.stream, NON_BLOCKING))?;
            call!(driver, cuMemPoolCreate(&mut gpu.pool, &pinned_on_device))?;
            call!(driver, cuMemPoolSetAttribute(gpu.pool, RELEASE_THRESHOLD, &u64::MAX))?;
        }
        Ok(gpu)
    }

    /// Makes this the calling thread's GPU.
    fn enter(&self) -> Result<()> {
        // SAFETY: the context is retained until `drop`.
        unsafe { call!(self.driver, cuCtxSetCurrent(self.context)) }
    }

    fn launch_on(&self, stream: Handle, call: &Call, overlap: bool) -> Result<()> {
        let attribute = LaunchAttribute { id: PROGRAMMATIC_LAUNCH, value: [1, 0, 0, 0, 0, 0, 0, 0] };
        let config = LaunchConfig {
            grid: [call.shape.blocks, call.shape.jobs, 1],
            block: [call.shape.threads, 1, 1],
            shared_bytes: call.shape.shared_bytes,
            stream,
            attributes: &attribute,
            attribute_count: (overlap && call.overlaps).into(),
        };
        let arguments = [(&raw const call.argument).cast()];
        // SAFETY: every kernel takes one `Argument`, which the driver copies before it returns.
        unsafe { call!(self.driver, cuLaunchKernelEx(&config, call.function.0, arguments.as_ptr(), null())) }
    }

    fn capture(&self, stream: Handle, calls: &[Call]) -> Result<Handle> {
        let (driver, mut graph, mut instance) = (self.driver, 0, 0);
        // SAFETY: the stream is this call's own, its capture always ends, and the pointers are to locals.
        unsafe {
            call!(driver, cuStreamBeginCapture_v2(stream, RELAXED_CAPTURE))?;
            let launched = calls.iter().try_for_each(|call| self.launch_on(stream, call, self.overlap.1));
            let ended = call!(driver, cuStreamEndCapture(stream, &mut graph));
            let made =
                launched.and(ended).and_then(|()| call!(driver, cuGraphInstantiateWithFlags(&mut instance, graph, 0)));
            if graph != 0 {
                (driver.cuGraphDestroy)(graph);
            }
            made.map(|()| instance)
        }
    }
}

impl Device for Gpu {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn processors(&self) -> Processors {
        self.processors
    }

    fn capacity(&self) -> Result<Capacity> {
        self.enter()?;
        let (mut free, mut total, mut reserved, mut used) = (0, 0, 0, 0);
        // SAFETY: the pointers are to locals.
        unsafe {
            call!(self.driver, cuMemGetInfo_v2(&mut free, &mut total))?;
            call!(self.driver, cuMemPoolGetAttribute(self.pool, RESERVED_MEMORY, &mut reserved))?;
            call!(self.driver, cuMemPoolGetAttribute(self.pool, USED_MEMORY, &mut used))?;
        }
        Ok(Capacity { free: free as u64 + reserved.saturating_sub(used), taken: (total - free) as u64 })
    }

    fn allocate(&self, bytes: u64) -> Result<Option<Address>> {
        self.enter()?;
        for _ in 0..2 {
            let mut address = 0;
            // SAFETY: the pointer is to a local.
            match unsafe { (self.driver.cuMemAllocFromPoolAsync)(&mut address, bytes as usize, self.pool, self.stream) }
            {
                OUT_OF_MEMORY => self.synchronize()?,
                status => return self.driver.check("cuMemAllocFromPoolAsync", status).map(|()| Some(address)),
            }
            // SAFETY: trimming releases only what is unused.
            unsafe { call!(self.driver, cuMemPoolTrimTo(self.pool, 0)) }?;
        }
        Ok(None)
    }

    fn free(&self, address: Address) {
        // A failure here is the context's, and the next call reports it.
        // SAFETY: the address is from `allocate`, and whatever uses it is earlier in the stream.
        let _ = self.enter().and_then(|()| unsafe { call!(self.driver, cuMemFreeAsync(address, self.stream)) });
    }

    fn write(&self, address: Address, words: &[u32]) -> Result<()> {
        self.enter()?;
        // SAFETY: the driver has copied pageable memory by the time it returns.
        unsafe { call!(self.driver, cuMemcpyHtoDAsync_v2(address, words.as_ptr(), size_of_val(words), self.stream)) }
    }

    fn read(&self, address: Address, words: &mut [u32]) -> Result<()> {
        self.enter()?;
        // SAFETY: the words stay borrowed until the copy has finished.
        unsafe {
            call!(self.driver, cuMemcpyDtoHAsync_v2(words.as_mut_ptr(), address, size_of_val(words), self.stream))
        }?;
        self.synchronize()
    }

    fn load(&self, kernel: &Kernel) -> Result<Function> {
        let (source, architecture) = (kernel.source(Kernel::DEVICE_PRELUDE), self.info.compute_capability);
        let key = format!("{} {:?}\n{source}", self.nvrtc.version_text(), Nvrtc::options(architecture));
        let image = self.cache.get_or_make("kernels", &key, || self.nvrtc.compile(&source, architecture))?;
        let name = CString::new(kernel.family.name()).expect("names are plain words");
        let (driver, mut module, mut function) = (self.driver, 0, 0);
        self.enter()?;
        // SAFETY: the image is NVRTC's, by its checksum; the module stays loaded until `drop`.
        unsafe {
            call!(driver, cuModuleLoadData(&mut module, image.as_ptr()))?;
            lock(&self.modules).push(module);
            call!(driver, cuModuleGetFunction(&mut function, module, name.as_ptr()))?;
            call!(driver, cuFuncSetAttribute(function, MAX_DYNAMIC_SHARED, MAX_SHARED_BYTES as c_int))?;
            call!(driver, cuFuncSetAttribute(function, SHARED_CARVEOUT, kernel.carveout as c_int))?;
        }
        Ok(Function(function))
    }

    fn launch(&self, call: &Call) -> Result<()> {
        self.enter()?;
        self.launch_on(self.stream, call, self.overlap.0)
    }

    fn record(&self, calls: &[Call]) -> Result<Graph> {
        self.enter()?;
        let mut stream = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(self.driver, cuStreamCreate(&mut stream, NON_BLOCKING)) }?;
        let handle = self.capture(stream, calls);
        // SAFETY: nothing else has the stream.
        unsafe { (self.driver.cuStreamDestroy_v2)(stream) };
        let instance = Instance { driver: self.driver, context: self.context, stream: self.stream, handle: handle? };
        Ok(Box::new(move || instance.launch()))
    }

    fn synchronize(&self) -> Result<()> {
        self.enter()?;
        // SAFETY: the stream lives until `drop`.
        unsafe { call!(self.driver, cuStreamSynchronize(self.stream)) }
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        let _ = self.synchronize();
        // SAFETY: the stream is idle, and allocations and graphs were dropped first.
        unsafe {
            for &module in lock(&self.modules).iter() {
                (self.driver.cuModuleUnload)(module);
            }
            if self.pool != 0 {
                (self.driver.cuMemPoolDestroy)(self.pool);
            }
            if self.stream != 0 {
                (self.driver.cuStreamDestroy_v2)(self.stream);
            }
            (self.driver.cuDevicePrimaryCtxRelease_v2)(self.device);
        }
    }
}

/// An instantiated graph.
struct Instance {
    driver: &'static Driver,
    context: Handle,
    stream: Handle,
    handle: Handle,
}

impl Instance {
    fn launch(&self) -> Result<()> {
        // SAFETY: the device outlives its graphs.
        unsafe {
            call!(self.driver, cuCtxSetCurrent(self.context))?;
            call!(self.driver, cuGraphLaunch(self.handle, self.stream))
        }
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // SAFETY: the device outlives its graphs, and the driver lets launches in flight finish.
        unsafe {
            (self.driver.cuCtxSetCurrent)(self.context);
            (self.driver.cuGraphExecDestroy)(self.handle);
        }
    }
}
