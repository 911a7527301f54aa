//! The options that choose a device.

use std::num::NonZeroUsize;

use anyhow::{Result, ensure};
use comte::Device;

use crate::show;

#[derive(clap::Args)]
pub struct DeviceArgs {
    /// Where to evaluate: auto, cpu, cuda or cuda:N. Only auto falls back to the CPU
    #[arg(long, default_value = "auto", value_parser = known)]
    pub device: String,
    /// Threads for evaluation on the CPU [default: one for each core]
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZeroUsize>,
}

fn known(name: &str) -> Result<String> {
    ensure!(name == "cpu" || ordinal(name).is_some(), "use auto, cpu, cuda or cuda:N");
    Ok(name.to_owned())
}

fn ordinal(name: &str) -> Option<usize> {
    if matches!(name, "auto" | "cuda") { Some(0) } else { name.strip_prefix("cuda:")?.parse().ok() }
}

impl DeviceArgs {
    /// The GPU that is asked for, or that `auto` tries.
    pub fn ordinal(&self) -> Option<usize> {
        ordinal(&self.device)
    }

    /// Opens the device, and says which it is and why.
    pub fn open(&self) -> Result<Device> {
        Ok(self.open_noting_kind()?.0)
    }

    /// The same, and whether it is a GPU.
    pub fn open_noting_kind(&self) -> Result<(Device, bool)> {
        let mut device: Device = self.device.parse()?;
        let reason = device.fallback_reason().map(str::to_owned);
        let on_gpu = self.ordinal().is_some() && reason.is_none();
        if let Some(threads) = self.threads.filter(|_| !on_gpu) {
            device = Device::cpu_with_threads(threads.get())?;
        }
        show::note(format!("device: {device}"));
        if let Some(reason) = reason {
            show::note(format!("  no GPU, because {reason}"));
        }
        Ok((device, on_gpu))
    }
}
