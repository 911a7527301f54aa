//! The CUDA back end. Internal to Comte: use the `comte` crate.
//!
//! A plan's [`Schedule`](comte_plan::Schedule) is encoded as tables of jobs for five kernels, which NVRTC compiles at
//! run time. The driver and NVRTC are loaded when first needed, so building takes no toolkit and one binary runs with
//! or without a GPU.

mod allocator;
mod backend;
mod cache;
mod context;
mod device;
mod driver;
mod encode;
mod engine;
mod executable;
mod gpu;
mod kernel;
mod lanes;
mod nvrtc;
#[cfg(test)]
mod tests;
mod tuner;
mod tuning;
mod twiddles;
mod version;

pub use backend::{Cuda, Options, Probe, probe};
pub use device::DeviceInfo;
pub use executable::ProfileRow;
pub use nvrtc::search_packages;
pub use tuner::{Trial, Workload};
pub use tuning::Tuning;

type Result<T> = std::result::Result<T, comte_plan::BackendError>;

/// Locks a mutex whose contents stay valid if a holder panics.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
