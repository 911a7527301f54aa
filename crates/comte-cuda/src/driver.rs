//! The few calls of the CUDA driver that Comte makes, bound at run time.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null;
use std::sync::OnceLock;

use comte_plan::BackendError;
use libloading::Library;

use crate::Result;
use crate::device::{Address, DeviceInfo};
use crate::version::Version;

/// A context, stream, pool, module, function or graph. The driver lets any thread use one.
pub(crate) type Handle = usize;

pub(crate) const OUT_OF_MEMORY: c_int = 2;
const STUB_LIBRARY: c_int = 34;
const INSUFFICIENT_DRIVER: c_int = 35;
const DEVICE_UNAVAILABLE: c_int = 46;
const NO_DEVICE: c_int = 100;
const INVALID_IMAGE: c_int = 200;
const NO_BINARY_FOR_GPU: c_int = 209;
const NOT_SUPPORTED: c_int = 801;
const SYSTEM_NOT_READY: c_int = 802;
const SYSTEM_DRIVER_MISMATCH: c_int = 803;
const COMPAT_NOT_SUPPORTED_ON_DEVICE: c_int = 804;

/// The first driver that runs CUDA 12.
const INSTALL_DRIVER: &str = "install an NVIDIA driver of version 525 or later";

/// Declares a struct of a library's functions, which all return a status.
macro_rules! bindings {
    ($name:ident { $($function:ident($($argument:ty),*);)* }) => {
        #[allow(non_snake_case)]
        pub(crate) struct $name {
            $(pub $function: unsafe extern "C" fn($($argument),*) -> std::ffi::c_int,)*
            _library: libloading::Library,
        }

        impl $name {
            /// Fails with the name of a function that the library lacks.
            fn bind(library: libloading::Library) -> std::result::Result<Self, &'static str> {
                Ok(Self {
                    // SAFETY: the signature is that of the library's header, and the library outlives the pointer.
                    $($function: *unsafe { library.get(stringify!($function)) }.map_err(|_| stringify!($function))?,)*
                    _library: library,
                })
            }
        }
    };
}
pub(crate) use bindings;

bindings!(Driver {
    cuInit(u32);
    cuDriverGetVersion(*mut c_int);
    cuGetErrorString(c_int, *mut *const c_char);
    cuDeviceGetCount(*mut c_int);
    cuDeviceGet(*mut c_int, c_int);
    cuDeviceGetName(*mut c_char, c_int, c_int);
    cuDeviceGetAttribute(*mut c_int, c_int, c_int);
    cuDeviceTotalMem_v2(*mut usize, c_int);
    cuDevicePrimaryCtxRetain(*mut Handle, c_int);
    cuDevicePrimaryCtxRelease_v2(c_int);
    cuCtxPushCurrent_v2(Handle);
    cuCtxPopCurrent_v2(*mut Handle);
    cuStreamCreate(*mut Handle, u32);
    cuStreamDestroy_v2(Handle);
    cuStreamSynchronize(Handle);
    cuStreamBeginCapture_v2(Handle, c_int);
    cuStreamEndCapture(Handle, *mut Handle);
    cuMemGetInfo_v2(*mut usize, *mut usize);
    cuMemAlloc_v2(*mut Address, usize);
    cuMemFree_v2(Address);
    cuMemHostAlloc(*mut *mut u32, usize, u32);
    cuMemFreeHost(*mut u32);
    cuMemPoolCreate(*mut Handle, *const PoolProperties);
    cuMemPoolDestroy(Handle);
    cuMemPoolTrimTo(Handle, usize);
    cuMemPoolSetAttribute(Handle, c_int, *const u64);
    cuMemPoolGetAttribute(Handle, c_int, *mut u64);
    cuMemAllocFromPoolAsync(*mut Address, usize, Handle, Handle);
    cuMemFreeAsync(Address, Handle);
    cuMemcpyHtoDAsync_v2(Address, *const u32, usize, Handle);
    cuMemcpyDtoHAsync_v2(*mut u32, Address, usize, Handle);
    cuModuleLoadData(*mut Handle, *const u8);
    cuModuleUnload(Handle);
    cuModuleGetFunction(*mut Handle, Handle, *const c_char);
    cuFuncSetAttribute(Handle, c_int, c_int);
    cuLaunchKernelEx(*const LaunchConfig, Handle, *const *const c_void, *const c_void);
    cuGraphInstantiateWithFlags(*mut Handle, Handle, u64);
    cuGraphLaunch(Handle, Handle);
    cuGraphDestroy(Handle);
    cuGraphExecDestroy(Handle);
});

/// `CUmemPoolProps`.
#[repr(C)]
pub(crate) struct PoolProperties {
    pub allocation_type: c_int,
    pub handle_types: c_int,
    pub location_type: c_int,
    pub device: c_int,
    pub rest: [u64; 9],
}

/// `CUlaunchAttribute`.
#[repr(C)]
pub(crate) struct LaunchAttribute {
    pub id: c_int,
    pub value: [u64; 8],
}

/// `CUlaunchConfig`.
#[repr(C)]
pub(crate) struct LaunchConfig {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub stream: Handle,
    pub attributes: *const LaunchAttribute,
    pub attribute_count: u32,
}

/// Calls the driver, and turns a failure into an error that names the call.
macro_rules! call {
    ($driver:expr, $function:ident($($argument:expr),*)) => {
        $driver.check(stringify!($function), ($driver.$function)($($argument),*))
    };
}
pub(crate) use call;

impl Driver {
    /// The initialised driver, or why there is none.
    pub fn get() -> Result<&'static Self> {
        static DRIVER: OnceLock<Result<Driver>> = OnceLock::new();
        DRIVER.get_or_init(Self::open).as_ref().map_err(Clone::clone)
    }

    fn open() -> Result<Self> {
        let name = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
        // SAFETY: the driver is made to be loaded this way.
        let library = unsafe { Library::new(name) }.map_err(|_| {
            BackendError::Device(format!("no NVIDIA driver was found ({name}); to use a GPU, {INSTALL_DRIVER}"))
        })?;
        let driver = Self::bind(library).map_err(|name| {
            BackendError::Device(format!("the NVIDIA driver is too old to have {name}; {INSTALL_DRIVER}"))
        })?;
        check_version(driver.version()?)?;
        // SAFETY: the call takes only flags.
        match unsafe { (driver.cuInit)(0) } {
            NO_DEVICE => Err(BackendError::Device(
                "the NVIDIA driver finds no GPU; check `nvidia-smi` and CUDA_VISIBLE_DEVICES".into(),
            )),
            status => driver.check("cuInit", status).map(|()| driver),
        }
    }

    pub fn check(&self, function: &str, status: c_int) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        let mut text = null();
        // SAFETY: on success the driver points `text` at a static string.
        let reason = unsafe { ((self.cuGetErrorString)(status, &mut text) == 0).then(|| CStr::from_ptr(text)) };
        let reason = reason.map_or("unknown error".into(), CStr::to_string_lossy);
        Err(BackendError::Device(format!("the GPU failed in {function}: {reason} ({status}); {}", remedy(status))))
    }

    /// The newest CUDA that it runs.
    pub fn version(&self) -> Result<Version> {
        let mut version = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(self, cuDriverGetVersion(&mut version)) }?;
        Ok(Version::new(version as u32 / 1000, version as u32 % 1000 / 10))
    }

    /// Each device's number and description.
    pub fn devices(&self) -> Result<Vec<(c_int, DeviceInfo)>> {
        let mut count = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(self, cuDeviceGetCount(&mut count)) }?;
        (0..count).map(|ordinal| self.device(ordinal)).collect()
    }

    fn device(&self, ordinal: c_int) -> Result<(c_int, DeviceInfo)> {
        const INTEGRATED: c_int = 18;
        const MAJOR: c_int = 75;
        const MINOR: c_int = 76;
        const MEMORY_POOLS_SUPPORTED: c_int = 115;
        let (mut device, mut name, mut memory) = (0, [0; 256], 0);
        // SAFETY: the pointers are to locals, and the name's last byte stays zero.
        let name = unsafe {
            call!(self, cuDeviceGet(&mut device, ordinal))?;
            call!(self, cuDeviceTotalMem_v2(&mut memory, device))?;
            call!(self, cuDeviceGetName(name.as_mut_ptr(), 255, device))?;
            CStr::from_ptr(name.as_ptr()).to_string_lossy().into_owned()
        };
        let compute_capability = (self.attribute(device, MAJOR)? as u32, self.attribute(device, MINOR)? as u32);
        let has_memory_pools = self.attribute(device, MEMORY_POOLS_SUPPORTED)? != 0;
        let is_integrated = self.attribute(device, INTEGRATED)? != 0;
        Ok((device, DeviceInfo { name, compute_capability, memory: memory as u64, has_memory_pools, is_integrated }))
    }

    pub fn attribute(&self, device: c_int, attribute: c_int) -> Result<c_int> {
        let mut value = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(self, cuDeviceGetAttribute(&mut value, attribute, device)) }.map(|()| value)
    }
}

/// A driver for CUDA 11.8 has every function above, but cannot load what NVRTC 12 compiles.
fn check_version(version: Version) -> Result<()> {
    if version.major >= 12 {
        return Ok(());
    }
    Err(BackendError::Device(format!("the NVIDIA driver runs CUDA {version}, and 12.0 is needed; {INSTALL_DRIVER}")))
}

/// What to do about a status. `comte doctor` prints these too, so none of them may point to it.
fn remedy(status: c_int) -> &'static str {
    match status {
        OUT_OF_MEMORY => "free some of the GPU's memory; `nvidia-smi` shows what holds it",
        STUB_LIBRARY => "this libcuda is a toolkit's stub; take its `stubs` folder out of LD_LIBRARY_PATH",
        DEVICE_UNAVAILABLE => "another process may have the GPU to itself; check the compute mode in `nvidia-smi`",
        INSUFFICIENT_DRIVER | INVALID_IMAGE | NO_BINARY_FOR_GPU | NOT_SUPPORTED => {
            "update the NVIDIA driver, or use the CPU"
        }
        SYSTEM_NOT_READY => "start NVIDIA's services, such as nvidia-fabricmanager",
        SYSTEM_DRIVER_MISMATCH => "the driver's library and kernel module differ; restart after updating a driver",
        COMPAT_NOT_SUPPORTED_ON_DEVICE => {
            "update the NVIDIA driver, or take CUDA's `compat` folder out of LD_LIBRARY_PATH"
        }
        _ => "check the GPU with `nvidia-smi`, and report this error if the GPU is sound",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_driver_for_cuda_11_is_refused_with_the_version_to_install() {
        let refusal = check_version(Version::new(11, 8)).unwrap_err().to_string();
        assert!(refusal.contains("runs CUDA 11.8") && refusal.contains("version 525"), "{refusal}");
        assert_eq!(check_version(Version::new(12, 0)), Ok(()));
    }

    #[test]
    fn no_failure_of_the_driver_sends_the_user_back_to_doctor() {
        assert!((1..1000).all(|status| !remedy(status).contains("doctor")));
        assert!(remedy(INSUFFICIENT_DRIVER).contains("update the NVIDIA driver"));
    }
}
