//! The tuner: tries each setting's values in turn on typical plans, and caches the fastest for this kind of GPU.

use std::time::Instant;

use comte_plan::testing::{Case, Generator, Switching, ring};
use comte_plan::{Backend, BackendError, Buffer, Executable, Passes, Plan};

use crate::cache::Cache;
use crate::kernel::{Family, Kernel};
use crate::tuning::Setting;
use crate::{Cuda, DeviceInfo, Result, Tuning};

/// The gain below which a difference is taken for noise.
const MARGIN: f64 = 0.99;

/// One value of one setting, timed.
#[derive(Clone, Debug)]
pub struct Trial {
    /// The setting's name.
    pub setting: &'static str,
    /// Its value.
    pub value: String,
    /// The geometric mean of the typical plans' times.
    pub seconds: f64,
    /// Whether it was kept.
    pub chosen: bool,
}

/// A plan to time, with its inputs on the GPU.
pub struct Workload {
    /// The plan.
    pub plan: Plan,
    inputs: Vec<Buffer>,
}

impl Workload {
    /// Uploads a case's inputs.
    pub fn new(cuda: &Cuda, case: &Case) -> Result<Self> {
        Ok(Self { inputs: case.upload(cuda)?, plan: case.plan.clone() })
    }

    /// Runs the prepared plan once.
    pub fn run(&self, executable: &dyn Executable) -> Result<Vec<Buffer>> {
        executable.run(&self.inputs.iter().collect::<Vec<_>>())
    }

    /// The median time of a run, over five batches of `runs` after one that warms up.
    pub fn seconds(&self, cuda: &Cuda, executable: &dyn Executable, runs: u32) -> Result<f64> {
        let batch = |_| {
            let start = Instant::now();
            (0..runs).try_for_each(|_| self.run(executable).map(drop))?;
            cuda.synchronize().map(|()| start.elapsed().as_secs_f64() / f64::from(runs))
        };
        let mut times = (0..6).map(batch).collect::<Result<Vec<_>>>()?;
        times[1..].sort_by(f64::total_cmp);
        Ok(times[3])
    }
}

/// Products on a long and on a short chain, and a linear transform.
fn typical_plans(log_degree: u32) -> impl Iterator<Item = Case> {
    let shapes = [(36, 12, 2, 0), (12, 6, 4, 0), (24, 12, 0, 8)];
    shapes.into_iter().map(move |(limbs, auxiliary, products, babies)| {
        let switching = Switching { auxiliary, digit: auxiliary };
        let mut generator = Generator::new(ring(log_degree, limbs + auxiliary), 0);
        let mut values = vec![generator.ciphertext(limbs), generator.ciphertext(limbs)];
        for index in 0..products {
            values.push(generator.multiply(&values[index], &values[index], switching, 1, 1));
        }
        if babies > 0 {
            values[1] = generator.linear_transform(&values[0], switching, babies, 4, 2);
            values[0] = generator.rescale(&values[1], 1);
        }
        values.iter().rev().take(2).for_each(|value| generator.output(value));
        generator.finish()
    })
}

/// Settings hold for one model of GPU and one version of the kernels.
fn key(info: &DeviceInfo) -> String {
    let source = |family| Kernel { family, constants: vec![], carveout: 0 }.source(Kernel::DEVICE_PRELUDE);
    let sources = [Family::Rows, Family::Columns, Family::Convert, Family::Matrix, Family::Periodic].map(source);
    let settings: Vec<_> = Setting::ALL.iter().map(|setting| (setting.name(), setting.values())).collect();
    format!("{} {:?} {settings:?} {sources:?}", info.name, info.compute_capability)
}

pub(crate) fn cached(cache: &Cache, info: &DeviceInfo) -> Option<Tuning> {
    String::from_utf8(cache.get("tuning", &key(info))?).ok()?.parse().ok()
}

impl Cuda {
    /// Times the variants and caches the winners, which apply when the GPU is next opened.
    pub fn tune(&self) -> Result<Vec<Trial>> {
        let workloads = typical_plans(16).map(|case| Workload::new(self, &case)).collect::<Result<Vec<_>>>()?;
        let mut expected = Vec::new();
        self.tune_by(|tuning| {
            let (cuda, mut logarithm) = (self.with(Passes::default(), tuning), 0.0);
            for (index, workload) in workloads.iter().enumerate() {
                let executable = cuda.prepare(workload.plan.clone())?;
                let words = cuda.download(&workload.run(&*executable)?[0])?;
                if expected.len() == index {
                    expected.push(words);
                } else if expected[index] != words {
                    return Err(BackendError::Device(format!(
                        "the settings {tuning} changed a result; run `comte doctor`"
                    )));
                }
                logarithm += workload.seconds(&cuda, &*executable, 20)?.ln();
            }
            Ok((logarithm / workloads.len() as f64).exp())
        })
    }

    pub(crate) fn tune_by(&self, mut seconds: impl FnMut(Tuning) -> Result<f64>) -> Result<Vec<Trial>> {
        let (mut best, mut trials) = (Tuning::default(), Vec::new());
        for &setting in Setting::ALL {
            let values = setting.values();
            let times = values.iter().map(|&value| seconds(best.with(setting, value))).collect::<Result<Vec<_>>>()?;
            let winner = (1..values.len())
                .fold(0, |winner, index| if times[index] < MARGIN * times[winner] { index } else { winner });
            best = best.with(setting, values[winner]);
            trials.extend(values.iter().zip(times).map(|(&value, seconds)| Trial {
                setting: setting.name(),
                value: value.to_string(),
                seconds,
                chosen: value == best[setting],
            }));
        }
        self.cache.put("tuning", &key(self.engine.device().info()), best.to_string().as_bytes()).map_err(|error| {
            BackendError::Device(format!(
                "the tuned settings could not be saved ({error}); set COMTE_CACHE to a writable folder"
            ))
        })?;
        Ok(trials)
    }
}
