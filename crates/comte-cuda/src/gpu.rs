//! A real GPU: kernels and copies, queued on one stream, and large uploads beside it.

use std::ffi::{CString, c_int};
use std::ptr::null;
use std::sync::{Arc, Mutex};

use comte_plan::{BackendError, Limits};

use crate::allocator::Allocator;
use crate::cache::Cache;
use crate::context::Context;
use crate::device::{Address, Call, Capacity, Device, DeviceInfo, Function, Graph, bytes_for, upload_in_queue};
use crate::driver::{Driver, Handle, LaunchAttribute, LaunchConfig, call};
use crate::kernel::{Kernel, MAX_SHARED_BYTES};
use crate::lanes::{Lane, Lanes};
use crate::nvrtc::{Nvrtc, Target};
use crate::version::Version;
use crate::{Result, lock};

const MULTIPROCESSORS: c_int = 16;
const MEMORY_KILOHERTZ: c_int = 36;
const BUS_BITS: c_int = 37;
const L2_BYTES: c_int = 38;
const SHARED_BYTES: c_int = 81;
const RELAXED_CAPTURE: c_int = 2;
const PROGRAMMATIC_LAUNCH: c_int = 6;
const MAX_DYNAMIC_SHARED: c_int = 8;
const SHARED_CARVEOUT: c_int = 9;

pub(crate) struct Gpu {
    driver: &'static Driver,
    nvrtc: Arc<Nvrtc>,
    cache: Cache,
    info: DeviceInfo,
    limits: Limits,
    context: Arc<Context>,
    allocator: Allocator,
    lanes: Lanes,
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
        Self::new(driver, device, info, cache)
    }

    pub fn new(driver: &'static Driver, device: c_int, info: DeviceInfo, cache: Cache) -> Result<Self> {
        info.check()?;
        let version = driver.version()?;
        let nvrtc = Nvrtc::get(Target { driver: Some(version), architecture: Some(info.compute_capability) })?;
        let programmatic = info.compute_capability.0 >= 9;
        let overlap = (programmatic, programmatic && version >= Version::new(12, 3));
        let limits = read_limits(driver, device)?;
        let context = Arc::new(Context::new(driver, device)?);
        let allocator = Allocator::new(context.clone(), &info)?;
        let (lanes, modules) = Default::default();
        Ok(Self { driver, nvrtc, cache, info, limits, context, allocator, lanes, modules, overlap })
    }

    /// The copy has finished when this returns, so Comte's stream may use the memory at once.
    fn upload_in(&self, lane: &mut Lane, words: &[u32]) -> Result<Option<Address>> {
        let Some(address) = self.allocator.allocate(bytes_for(words.len()), lane.stream)? else { return Ok(None) };
        lane.write(address, words).map(|()| Some(address)).inspect_err(|_| self.free(address))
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

fn read_limits(driver: &Driver, device: c_int) -> Result<Limits> {
    let read = |attribute| driver.attribute(device, attribute).map(|value| value as usize);
    let multiprocessors = read(MULTIPROCESSORS)?;
    // Memory transfers twice in each cycle. A GPU that shares the host's may not know its clock.
    let reported = 2e3 * read(MEMORY_KILOHERTZ).unwrap_or(0) as f64 * read(BUS_BITS).unwrap_or(0) as f64 / 8.0;
    let typical = Limits::RTX_4090.bandwidth * multiprocessors as f64 / Limits::RTX_4090.multiprocessors as f64;
    let bandwidth = if reported > 0.0 { reported } else { typical };
    Ok(Limits { multiprocessors, shared_bytes: read(SHARED_BYTES)?, l2_bytes: read(L2_BYTES)?, bandwidth })
}

impl Device for Gpu {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn limits(&self) -> Limits {
        self.limits
    }

    fn capacity(&self) -> Result<Capacity> {
        self.allocator.capacity()
    }

    fn allocate(&self, bytes: u64) -> Result<Option<Address>> {
        self.allocator.allocate(bytes, self.context.stream)
    }

    fn free(&self, address: Address) {
        // A failure here is the context's, and the next call reports it.
        let _ = self.allocator.free(address);
    }

    fn write(&self, address: Address, words: &[u32]) -> Result<()> {
        let _current = self.context.enter()?;
        // SAFETY: the driver has copied pageable memory by the time it returns.
        unsafe {
            call!(self.driver, cuMemcpyHtoDAsync_v2(address, words.as_ptr(), size_of_val(words), self.context.stream))
        }
    }

    fn upload(&self, words: &[u32]) -> Result<Option<Address>> {
        // Only a pool knows which of its freed memory another stream may take.
        let in_lane = || self.lanes.with(&self.context, words.len(), |lane| self.upload_in(lane, words));
        self.info.has_memory_pools.then(in_lane).flatten().unwrap_or_else(|| upload_in_queue(self, words))
    }

    fn read(&self, address: Address, words: &mut [u32]) -> Result<()> {
        if let Some(outcome) = self.lanes.with(&self.context, words.len(), |lane| lane.read(address, words)) {
            return outcome;
        }
        let _current = self.context.enter()?;
        // SAFETY: the words stay borrowed until the copy has finished.
        unsafe {
            call!(
                self.driver,
                cuMemcpyDtoHAsync_v2(words.as_mut_ptr(), address, size_of_val(words), self.context.stream)
            )
        }?;
        self.synchronize()
    }

    fn load(&self, kernel: &Kernel) -> Result<Function> {
        let (source, architecture) = (kernel.source(Kernel::DEVICE_PRELUDE), self.info.compute_capability);
        let key = format!("{} {:?}\n{source}", self.nvrtc.version_text(), Nvrtc::options(architecture));
        let image = self.cache.get_or_make("kernels", &key, || self.nvrtc.compile(&source, architecture))?;
        let name = CString::new(kernel.family.name()).expect("names are plain words");
        let (driver, mut module, mut function) = (self.driver, 0, 0);
        let _current = self.context.enter()?;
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
        let _current = self.context.enter()?;
        self.launch_on(self.context.stream, call, self.overlap.0)
    }

    fn record(&self, calls: &[Call]) -> Result<Graph> {
        let _current = self.context.enter()?;
        let stream = self.context.new_stream()?;
        let handle = self.capture(stream, calls);
        // SAFETY: nothing else has the stream.
        unsafe { (self.driver.cuStreamDestroy_v2)(stream) };
        let instance = Instance { context: self.context.clone(), handle: handle? };
        Ok(Box::new(move || instance.launch()))
    }

    fn synchronize(&self) -> Result<()> {
        self.context.synchronize()
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        let _ = self.synchronize();
        let Ok(_current) = self.context.enter() else { return };
        for &module in lock(&self.modules).iter() {
            // SAFETY: the stream is idle, and graphs were dropped first.
            unsafe { (self.driver.cuModuleUnload)(module) };
        }
    }
}

/// An instantiated graph.
struct Instance {
    context: Arc<Context>,
    handle: Handle,
}

impl Instance {
    fn launch(&self) -> Result<()> {
        let _current = self.context.enter()?;
        // SAFETY: the device, which holds the kernels, outlives its graphs.
        unsafe { call!(self.context.driver, cuGraphLaunch(self.handle, self.context.stream)) }
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        let Ok(_current) = self.context.enter() else { return };
        // SAFETY: nothing else has the graph, and the driver lets launches in flight finish.
        unsafe { (self.context.driver.cuGraphExecDestroy)(self.handle) };
    }
}
