//! A device that runs the kernels' sources on the CPU, through host.h and the system's C++ compiler.

use std::collections::HashMap;
use std::fs;
use std::process::Command;
use std::sync::{LazyLock, Mutex};

use comte_plan::{BackendError, Limits};
use libloading::Library;

use crate::device::{Address, Argument, Call, Capacity, Device, DeviceInfo, Function, Graph, Shape};
use crate::kernel::{Kernel, MAX_SHARED_BYTES};
use crate::{Cuda, Options, Result, lock};

type Entry = unsafe extern "C" fn(*const Argument, *const Shape) -> i32;

/// Sixteen bytes of rubbish, which no residue equals.
const RUBBISH: u128 = u128::MAX;

/// A kernel keeps its threads in static variables, so one runs at a time.
static RUNNING: Mutex<()> = Mutex::new(());
static COMPILED: LazyLock<Mutex<HashMap<String, Function>>> = LazyLock::new(Mutex::default);

struct Host {
    info: DeviceInfo,
    /// Each allocation has a guard on either side.
    memory: Mutex<HashMap<Address, Vec<u128>>>,
}

pub(super) fn cuda(options: Options) -> Cuda {
    let info = DeviceInfo {
        name: "host".into(),
        compute_capability: (9, 0),
        memory: u64::MAX,
        has_memory_pools: false,
        is_integrated: false,
    };
    Cuda::on(Box::new(Host { info, memory: Mutex::default() }), options)
}

fn launch(call: &Call) -> Result<()> {
    assert!(call.shape.shared_bytes as usize <= MAX_SHARED_BYTES);
    let _running = lock(&RUNNING);
    // SAFETY: `load` made the function from an `Entry` of a library that is never unloaded.
    let status = unsafe { std::mem::transmute::<usize, Entry>(call.function.0)(&call.argument, &call.shape) };
    (status == 0).then_some(()).ok_or_else(|| BackendError::Device("a kernel wrote beyond its shared memory".into()))
}

impl Device for Host {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn limits(&self) -> Limits {
        Limits { multiprocessors: 8, ..Limits::H100 }
    }

    fn capacity(&self) -> Result<Capacity> {
        let taken = lock(&self.memory).values().map(|chunks| size_of_val(&chunks[..]) as u64).sum();
        Ok(Capacity { free: self.info.memory - taken, taken })
    }

    fn allocate(&self, bytes: u64) -> Result<Option<Address>> {
        let mut chunks = vec![RUBBISH; bytes.div_ceil(16) as usize + 2 + 7];
        let address = (chunks[1..].as_mut_ptr() as Address).next_multiple_of(128);
        lock(&self.memory).insert(address, chunks);
        Ok(Some(address))
    }

    fn free(&self, address: Address) {
        let chunks = lock(&self.memory).remove(&address).expect("a live allocation");
        let start = (address - chunks.as_ptr() as Address) as usize / 16;
        assert_eq!(
            [chunks[start - 1], chunks[start + chunks.len() - 9]],
            [RUBBISH; 2],
            "a kernel wrote beyond a buffer"
        );
    }

    fn write(&self, address: Address, words: &[u32]) -> Result<()> {
        // SAFETY: callers stay within live allocations.
        unsafe { words.as_ptr().copy_to(address as *mut u32, words.len()) };
        Ok(())
    }

    fn read(&self, address: Address, words: &mut [u32]) -> Result<()> {
        // SAFETY: callers stay within live allocations.
        unsafe { words.as_mut_ptr().copy_from(address as *const u32, words.len()) };
        Ok(())
    }

    fn load(&self, kernel: &Kernel) -> Result<Function> {
        let source = kernel.source(include_str!("../../kernels/host.h"));
        if let Some(&function) = lock(&COMPILED).get(&source) {
            return Ok(function);
        }
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("kernel.cpp"), &source).unwrap();
        let flags = "-std=c++17 -O1 -shared -fPIC -U_FORTIFY_SOURCE -fno-strict-aliasing -fno-gnu-unique -w";
        let mut command = Command::new("c++");
        let output =
            command.args(flags.split(' ')).args(["kernel.cpp", "-o", "kernel.so"]).current_dir(&folder).output();
        let output = output.expect("a C++ compiler named c++");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        // SAFETY: the library was just built from a source that defines this `Entry`.
        let entry = unsafe {
            let library = Box::leak(Box::new(Library::new(folder.path().join("kernel.so")).unwrap()));
            *library.get::<Entry>(kernel.family.name()).unwrap()
        };
        Ok(*lock(&COMPILED).entry(source).or_insert(Function(entry as usize)))
    }

    fn launch(&self, call: &Call) -> Result<()> {
        launch(call)
    }

    fn record(&self, calls: &[Call]) -> Result<Graph> {
        let calls = calls.to_vec();
        Ok(Box::new(move || calls.iter().try_for_each(launch)))
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }
}
