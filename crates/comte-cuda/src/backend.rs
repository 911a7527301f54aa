//! The back end as other crates see it.

use std::path::PathBuf;
use std::sync::Arc;

use comte_plan::{Backend, BackendError, Buffer, Executable, Limits, MemoryUse, Passes, Plan};

use crate::cache::Cache;
use crate::device::Device;
use crate::driver::Driver;
use crate::engine::Engine;
use crate::executable::{Prepared, owned};
use crate::gpu::Gpu;
use crate::nvrtc::{Nvrtc, Target};
use crate::{DeviceInfo, ProfileRow, Result, Tuning, lock, tuner};

/// How to use a GPU.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The passes that plans go through.
    pub passes: Passes,
    /// The most bytes that buffers, tables and the work space may take.
    pub memory_limit: Option<u64>,
    /// The folder of compiled kernels and tuned settings. By default `$COMTE_CACHE`, or else the user's cache folder.
    pub cache: Option<PathBuf>,
    /// By default, what [`Cuda::tune`] last found for this kind of GPU, if it has run.
    pub tuning: Option<Tuning>,
    /// Another card's figures, to plan by in place of this one's.
    pub limits: Option<Limits>,
}

/// One GPU. Clones share it, and each other's buffers.
#[derive(Clone)]
pub struct Cuda {
    pub(crate) engine: Arc<Engine>,
    pub(crate) cache: Cache,
    pub(crate) tuning: Tuning,
    passes: Passes,
    limits: Limits,
}

impl Cuda {
    /// Opens a GPU, or says what is missing and how to get it.
    pub fn new(ordinal: usize, options: Options) -> Result<Self> {
        Ok(Self::on(Box::new(Gpu::open(ordinal, Cache::new(options.cache.clone()))?), options))
    }

    pub(crate) fn on(device: Box<dyn Device>, options: Options) -> Self {
        let cache = Cache::new(options.cache);
        let tuning = options.tuning.or_else(|| tuner::cached(&cache, device.info())).unwrap_or_default();
        let limits = options.limits.unwrap_or_else(|| device.limits());
        Self { engine: Engine::new(device, options.memory_limit).into(), cache, tuning, passes: options.passes, limits }
    }

    /// The figures that it plans by.
    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// The same GPU, preparing plans in another way.
    pub fn with(&self, passes: Passes, tuning: Tuning) -> Self {
        Self { passes, tuning, ..self.clone() }
    }

    /// From now on, each run waits for its plan and records the time of its launches.
    pub fn start_profile(&self) {
        lock(&self.engine.queue).profile = Some(Vec::new());
    }

    /// Ends the profile, with a row for each phase and kind, in the order in which they first ran.
    pub fn finish_profile(&self) -> Result<Vec<ProfileRow>> {
        let mut totals: Vec<ProfileRow> = Vec::new();
        for row in self.finish_profile_by_launch()? {
            match totals.iter_mut().find(|total| (total.phase, total.kind) == (row.phase, row.kind)) {
                None => totals.push(row),
                Some(total) => {
                    total.launches += row.launches;
                    total.seconds += row.seconds;
                    total.floor_seconds += row.floor_seconds;
                }
            }
        }
        Ok(totals)
    }

    /// Ends the profile, with a row for each launch.
    pub fn finish_profile_by_launch(&self) -> Result<Vec<ProfileRow>> {
        lock(&self.engine.queue).profile.take().ok_or_else(|| BackendError::Device("no profile was started".into()))
    }
}

impl Backend for Cuda {
    fn name(&self) -> String {
        self.engine.device().info().name.clone()
    }

    fn upload(&self, words: Vec<u32>) -> Result<Buffer> {
        self.upload_copy(&words)
    }

    fn upload_copy(&self, words: &[u32]) -> Result<Buffer> {
        Ok(Buffer::new(self.engine.memory.upload(words)?, words.len()))
    }

    fn download(&self, buffer: &Buffer) -> Result<Vec<u32>> {
        let mut words = vec![0; buffer.words()];
        self.engine.device().read(owned(&self.engine, buffer.storage()?)?.address, &mut words)?;
        Ok(words)
    }

    fn prepare(&self, plan: Plan) -> Result<Box<dyn Executable>> {
        Ok(Box::new(Prepared::new(&self.engine, plan, self.passes, self.limits, &self.tuning)?))
    }

    fn synchronize(&self) -> Result<()> {
        self.engine.device().synchronize()
    }

    fn memory(&self) -> MemoryUse {
        self.engine.memory.usage()
    }
}

/// What this machine has. Each error gives the cause and the remedy.
#[derive(Clone, Debug)]
pub struct Probe {
    /// The newest CUDA that the driver runs.
    pub driver: std::result::Result<String, String>,
    /// The GPUs, by ordinal.
    pub devices: Vec<DeviceInfo>,
    /// The version and path of the NVRTC that suits the driver and the first supported GPU.
    pub nvrtc: std::result::Result<String, String>,
}

impl Probe {
    /// Why none of the machine's GPUs can be used, if none can. No GPU is opened, so a busy one is not disturbed.
    pub fn obstacle(self) -> Option<String> {
        if let Err(reason) = self.driver {
            return Some(reason);
        }
        if self.devices.iter().any(|info| info.check().is_ok()) {
            return self.nvrtc.err();
        }
        let refusal = self.devices.first().and_then(|info| info.check().err());
        Some(refusal.map_or("the NVIDIA driver lists no GPU".into(), |error| error.to_string()))
    }
}

/// Looks for the driver, GPUs and NVRTC.
pub fn probe() -> Probe {
    let found = Driver::get().and_then(|driver| Ok((driver.version()?, driver.devices()?)));
    let driver = found.as_ref().map(|&(version, _)| version).map_err(ToString::to_string);
    let devices: Vec<DeviceInfo> = found.into_iter().flat_map(|(_, devices)| devices).map(|(_, info)| info).collect();
    let architecture = devices.iter().find(|info| info.check().is_ok()).map(|info| info.compute_capability);
    let nvrtc = Nvrtc::get(Target { driver: driver.clone().ok(), architecture })
        .map(|nvrtc| format!("{} ({})", nvrtc.version_text(), nvrtc.installation.path.display()))
        .map_err(|error| error.to_string());
    Probe { driver: driver.map(|version| format!("CUDA {version}")), devices, nvrtc }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn obstacle(capabilities: &[(u32, u32)], nvrtc: std::result::Result<String, String>) -> Option<String> {
        let card = |&compute_capability| DeviceInfo {
            name: "card".into(),
            compute_capability,
            memory: 1 << 30,
            has_memory_pools: true,
            is_integrated: false,
        };
        Probe { driver: Ok("CUDA 13.0".into()), devices: capabilities.iter().map(card).collect(), nvrtc }.obstacle()
    }

    #[test]
    fn a_machine_needs_one_recent_gpu_and_nvrtc() {
        assert_eq!(obstacle(&[(7, 5), (8, 0)], Ok("NVRTC".into())), None);
        assert_eq!(obstacle(&[(8, 0)], Err("no NVRTC".into())), Some("no NVRTC".into()));
        assert!(obstacle(&[(7, 5)], Err("no NVRTC".into())).unwrap().contains("compute capability 7.5"));
        assert!(obstacle(&[], Ok("NVRTC".into())).unwrap().contains("no GPU"));
    }
}
