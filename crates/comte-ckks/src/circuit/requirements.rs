//! What a circuit needs and what it costs, known before any key exists and without evaluating any plain vector.

use comte_plan::{Cost, Limits, Passes, Plan, Schedule};
use rayon::prelude::*;

use super::function::Outline;
use super::{Circuit, Op, Wire, constants};
use crate::build::PlainLayout;
use crate::keys::KeySpec;
use crate::{Parameters, Result};

/// Seconds on one AVX2 core, for each position of a limb: in one stage of a transform, in a product of a conversion,
/// and in a product of two limbs; and for each byte that a launch moves. Fitted together to bootstraps, products and
/// linear steps at N = 2^16 on an AMD EPYC, all of which they give within 30 %.
const CPU_STAGE: f64 = 0.05e-9;
const CPU_CONVERSION_PRODUCT: f64 = 0.05e-9;
const CPU_PRODUCT: f64 = 0.22e-9;
const CPU_BYTE: f64 = 0.125e-9;

/// What a GPU's tables take for each limb that a task reads or writes, with its share of the task's constants.
const TABLE_BYTES_PER_LIMB: u64 = 32;

/// What a circuit needs.
#[derive(Clone, Debug)]
pub struct Requirements {
    /// Exactly its keys.
    pub keys: Vec<KeySpec>,
    /// Their size as stored. On a device they take twice as much.
    pub key_bytes: u64,
    /// The size of its encoded plain values, counting those that calls share once.
    pub constant_bytes: u64,
    /// The rest of a run's memory: the plans' work space and tables, and the most ciphertexts that are alive at once.
    pub work_bytes: u64,
    /// The largest log2(PQ) of any key.
    pub modulus_bits: f64,
    /// Each call, in order.
    pub calls: Vec<CallCost>,
}

/// What one call costs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CallCost {
    /// The tag of its first node.
    pub tag: usize,
    /// Its counts, and its time on an H100.
    pub cost: Cost,
    /// Its time on one AVX2 core.
    pub cpu_seconds: f64,
    /// The size of the encoded plain values that it is the first to bind.
    pub constant_bytes: u64,
    /// How much of that [`Circuit::expand_on_use`] would save.
    pub expandable_bytes: u64,
}

/// What is kept of a function once its plan has been scheduled.
struct Measured {
    cost: Cost,
    work_space_bytes: u64,
    table_bytes: u64,
}

impl Circuit {
    /// Writes out and schedules each function's plan, to find what the circuit needs.
    pub fn requirements(&self, parameters: &Parameters) -> Result<Requirements> {
        let keys = self.keys(parameters)?;
        let outline = Outline::new(self, parameters)?;
        let measure_function = |function| {
            let built = outline.build(function, &keys)?;
            Ok((measure(built.plan), built.layout))
        };
        let (functions, layouts): (Vec<Measured>, Vec<PlainLayout>) =
            (0..outline.functions.len()).into_par_iter().map(measure_function).collect::<Result<_>>()?;
        let calls: Vec<CallCost> = (outline.calls.iter().zip(constants::bind(&outline, &layouts)))
            .map(|(call, constants)| CallCost {
                tag: self.node(call.nodes[0]).tag,
                cost: functions[call.function].cost,
                cpu_seconds: cpu_seconds(parameters, &functions[call.function].cost),
                constant_bytes: constants.new_bytes(),
                expandable_bytes: constants.expandable_bytes,
            })
            .collect();
        let work_space_bytes = functions.iter().map(|function| function.work_space_bytes).max().unwrap_or(0);
        let table_bytes: u64 = functions.iter().map(|function| function.table_bytes).sum();
        Ok(Requirements {
            key_bytes: keys.iter().map(|key| key.stored_bytes(parameters)).sum(),
            constant_bytes: calls.iter().map(|call| call.constant_bytes).sum(),
            work_bytes: work_space_bytes + table_bytes + peak_ciphertext_bytes(&outline),
            modulus_bits: keys.iter().map(|key| key.modulus_bits(parameters)).fold(0.0, f64::max),
            keys,
            calls,
        })
    }

    /// The plan of each function, with the number of its calls.
    pub fn plans(&self, parameters: &Parameters, keys: &[KeySpec]) -> Result<Vec<(Plan, usize)>> {
        let outline = Outline::new(self, parameters)?;
        let functions = outline.functions.par_iter().enumerate();
        functions.map(|(index, function)| Ok((outline.build(index, keys)?.plan, function.calls.len()))).collect()
    }
}

fn measure(plan: Plan) -> Measured {
    let schedule = Schedule::new(&plan, Passes::default(), Limits::H100);
    drop(plan);
    let tasks = schedule.launches.iter().flat_map(|launch| &launch.tasks);
    let limb_uses: usize = tasks.map(|task| task.reads().len() + task.writes().len()).sum();
    Measured {
        cost: Cost::of_schedule(&schedule),
        work_space_bytes: 4 * u64::from(schedule.slots) * schedule.ring.degree() as u64,
        table_bytes: TABLE_BYTES_PER_LIMB * limb_uses as u64,
    }
}

fn cpu_seconds(parameters: &Parameters, cost: &Cost) -> f64 {
    let transforms = cost.transforms as f64 * f64::from(parameters.log_degree()) * CPU_STAGE;
    let products = cost.conversion_products as f64 * CPU_CONVERSION_PRODUCT + cost.products as f64 * CPU_PRODUCT;
    parameters.degree() as f64 * (transforms + products) + cost.bytes as f64 * CPU_BYTE
}

/// The most bytes of ciphertexts that are alive during any call. The caller holds the circuit's inputs throughout.
fn peak_ciphertext_bytes(outline: &Outline) -> u64 {
    let bytes = |wire: Wire| 4 * outline.parameters.ciphertext_words(outline.levels[wire.0]) as u64;
    let is_computed = |wire: &Wire| !matches!(outline.circuit.node(*wire).op, Op::Input);
    let mut live: u64 = outline.inputs().map(bytes).sum();
    let mut peak = live;
    for call in &outline.calls {
        live += call.outputs.iter().copied().map(bytes).sum::<u64>();
        peak = peak.max(live);
        live -= call.expiring.iter().copied().filter(is_computed).map(bytes).sum::<u64>();
    }
    peak
}
