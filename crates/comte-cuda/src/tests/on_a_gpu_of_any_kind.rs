//! What only a real driver can show. Other kinds of GPU are tested by describing the card at hand as one of them.

use comte_plan::{Backend, BackendError, Passes};
use libloading::Library;

use super::{CARD, rotation};
use crate::cache::Cache;
use crate::driver::{Driver, Handle, bindings};
use crate::gpu::Gpu;
use crate::tuning::Setting;
use crate::{Cuda, DeviceInfo, Options, Tuning};

const MIB: u64 = 1 << 20;

fn described_as(describe: fn(DeviceInfo) -> DeviceInfo, options: Options) -> Cuda {
    let driver = Driver::get().unwrap();
    let (device, info) = driver.devices().unwrap().remove(0);
    Cuda::on(Box::new(Gpu::new(driver, device, describe(info), Cache::new(None)).unwrap()), options)
}

fn as_it_is(options: Options) -> Cuda {
    Cuda::new(0, options).unwrap()
}

pub(super) fn without_pools(options: Options) -> Cuda {
    described_as(|info| DeviceInfo { has_memory_pools: false, ..info }, options)
}

#[test]
#[ignore = "needs a GPU"]
fn the_card_s_own_limits_are_read() {
    let _shared = CARD.read();
    let limits = as_it_is(Options::default()).limits();
    let each = limits.bandwidth / limits.multiprocessors as f64;
    assert!((2e9..1e11).contains(&each) && (1 << 20..1 << 30).contains(&limits.l2_bytes), "{limits:?}");
}

#[test]
#[ignore = "needs a GPU"]
fn asking_for_more_than_the_card_has_is_an_error() {
    let _alone = CARD.write();
    for open in [as_it_is, without_pools] {
        let cuda = open(Options::default());
        let words = cuda.engine.device().info().memory as usize / 4 - 1;
        assert!(matches!(cuda.engine.memory.allocate(words), Err(BackendError::OutOfMemory { .. })));
        assert_eq!(rotation(13, 0).check(&cuda), Ok(()));
    }
}

#[test]
#[ignore = "needs a GPU"]
fn idle_memory_makes_way_for_a_request_of_another_size() {
    let _alone = CARD.write();
    for open in [as_it_is, without_pools] {
        let cuda = open(Options::default());
        let free_words = cuda.memory().free.unwrap() as usize / 4;
        for percent in [55, 60] {
            assert_eq!(cuda.engine.memory.allocate(free_words / 100 * percent).err(), None);
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn an_integrated_gpu_s_peak_is_what_this_process_holds() {
    let _shared = CARD.read();
    let cuda = described_as(|info| DeviceInfo { is_integrated: true, ..info }, Options::default());
    let _buffer = cuda.upload(vec![0; 16 * MIB as usize]).unwrap();
    let memory = cuda.memory();
    assert!((64 * MIB..=128 * MIB).contains(&memory.peak) && memory.free > Some(0), "{memory:?}");
}

bindings!(Caller {
    cuCtxCreate_v2(*mut Handle, u32, std::ffi::c_int);
    cuCtxDestroy_v2(Handle);
    cuCtxGetCurrent(*mut Handle);
});

impl Caller {
    fn current(&self) -> Handle {
        let mut context = 0;
        // SAFETY: the pointer is to a local.
        assert_eq!(unsafe { (self.cuCtxGetCurrent)(&mut context) }, 0);
        context
    }

    /// Opens the GPU, launches directly and through a graph, and closes it.
    fn assert_work_keeps_the_context(&self) {
        let before = self.current();
        for open in [as_it_is, without_pools] {
            let cuda = open(Options::default());
            assert_eq!(self.current(), before);
            for tuning in [Tuning::default(), Tuning::default().with(Setting::DirectLaunches, 0)] {
                assert_eq!(rotation(13, 0).check(&cuda.with(Passes::default(), tuning)), Ok(()));
                assert!(cuda.memory().free.is_some());
                assert_eq!(self.current(), before);
            }
            drop(cuda);
            assert_eq!(self.current(), before);
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn the_caller_s_context_stays_current() {
    let _shared = CARD.read();
    let (device, _) = Driver::get().unwrap().devices().unwrap().remove(0);
    // SAFETY: the driver is made to be loaded this way.
    let caller = Caller::bind(unsafe { Library::new("libcuda.so.1") }.unwrap()).unwrap();
    assert_eq!(caller.current(), 0);
    caller.assert_work_keeps_the_context();

    let mut own = 0;
    // SAFETY: the pointer is to a local.
    assert_eq!(unsafe { (caller.cuCtxCreate_v2)(&mut own, 0, device) }, 0);
    assert_eq!(caller.current(), own);
    caller.assert_work_keeps_the_context();
    // SAFETY: nothing else has this context.
    assert_eq!(unsafe { (caller.cuCtxDestroy_v2)(own) }, 0);
}

#[test]
#[ignore = "needs a GPU"]
fn copies_of_any_length_from_more_threads_than_lanes_leave_running_plans_alone() {
    let _shared = CARD.read();
    for open in [as_it_is, without_pools] {
        let cuda = open(Options::default());
        let copy = |seed: u64| {
            let mut random = fastrand::Rng::with_seed(seed);
            for length in [1, 65_537, 1 << 21, 5_000_001] {
                let words: Vec<u32> = (0..length).map(|_| random.u32(..)).collect();
                assert!(cuda.download(&cuda.upload_copy(&words).unwrap()).unwrap() == words);
            }
        };
        std::thread::scope(|scope| {
            (0..20).for_each(|seed| _ = scope.spawn(move || copy(seed)));
            (0..4).for_each(|seed| assert_eq!(rotation(16, seed).check(&cuda), Ok(())));
        });
    }
}
