//! The options that choose a device.

use std::num::NonZeroUsize;
use std::sync::Arc;

use anyhow::{Result, bail};
use comte::{Device, DeviceName};
use comte_cuda::{Cuda, Options};

use crate::show;

#[derive(clap::Args)]
pub struct DeviceArgs {
    /// Where to evaluate: auto, cpu, cuda or cuda:N. Only auto falls back to the CPU
    #[arg(long, default_value = "auto")]
    device: DeviceName,
    /// Threads for evaluation on the CPU [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
}

/// The ordinal of `cuda` or `cuda:N`.
pub fn gpu(name: &str) -> Result<usize> {
    match name.parse() {
        Ok(DeviceName::Cuda(ordinal)) => Ok(ordinal),
        _ => bail!("use cuda or cuda:N"),
    }
}

impl DeviceArgs {
    /// Opens the device, and says which it is and why.
    pub fn open(&self) -> Result<Device> {
        Ok(self.open_with(Options::default())?.0)
    }

    /// The same for a server, to which `auto` means every GPU that works. It also says whether they are GPUs.
    pub fn open_all(&self) -> Result<(Vec<Device>, bool)> {
        let listed = if self.device == DeviceName::Auto { comte_cuda::probe().devices.len() } else { 0 };
        let mut gpus = Vec::new();
        for ordinal in 0..listed {
            match Device::cuda(ordinal) {
                Ok(gpu) => {
                    show::note(format!("device: {gpu}"));
                    gpus.push(gpu);
                }
                Err(error) => show::note(format!("warning: GPU {ordinal} is not used: {error}")),
            }
        }
        if gpus.is_empty() {
            return self.open_with(Options::default()).map(|(device, cuda)| (vec![device], cuda.is_some()));
        }
        Ok((gpus, true))
    }

    /// The same as [`Self::open`], with the GPU's own handle if it is one.
    pub fn open_with(&self, options: Options) -> Result<(Device, Option<Cuda>)> {
        let (cuda, reason) = match self.device {
            DeviceName::Cpu => (None, None),
            DeviceName::Cuda(ordinal) => (Some(Cuda::new(ordinal, options)?), None),
            DeviceName::Auto => {
                Cuda::new(0, options).map_or_else(|error| (None, Some(error)), |cuda| (Some(cuda), None))
            }
        };
        let device = match (&cuda, self.threads) {
            (Some(cuda), _) => Device::from_backend(Arc::new(cuda.clone())),
            (None, Some(threads)) => Device::cpu_with_threads(threads.get())?,
            (None, None) => Device::cpu()?,
        };
        show::note(format!("device: {device}"));
        if let Some(reason) = reason {
            show::note(format!("not a GPU: {reason}"));
        }
        Ok((device, cuda))
    }
}
