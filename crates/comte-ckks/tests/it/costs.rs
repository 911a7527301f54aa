//! The cost model's counts at full size. A change that raises one makes the GPU slower, and needs a measurement.

use std::sync::Arc;

use comte_ckks::bootstrap::BootstrapRequest;
use comte_ckks::circuit::{Circuit, LinearSum, Matrix, Op, Refresh, Wire};
use comte_ckks::{Level, Parameters, Request, Security, Slots};
use comte_plan::task::Work;
use comte_plan::{Cost, Limits, Passes, Schedule};

use crate::linear_steps::banded;
use crate::{matrix, with_inputs};

/// The parameters of `comte bench bootstrap`.
fn full_size() -> Arc<Parameters> {
    let bootstrap = Some(BootstrapRequest::with_precision(20));
    let request = Request { log_degree: 16, scale_bits: 40, depth: 13, bootstrap, security: Security::Bits128 };
    Parameters::generate(&request).unwrap()
}

/// Transforms, conversion products, limb products, MiB moved and launches.
fn counts(level: impl Fn(&Parameters) -> Level, op: impl Fn(&Parameters, Wire) -> Op) -> [u64; 5] {
    let (parameters, mut circuit) = (full_size(), Circuit::default());
    let input = circuit.push(Op::Input, level(&parameters));
    let output = circuit.push(op(&parameters, input), level(&parameters));
    circuit.outputs.push(output);
    let plans = circuit.plans(&parameters, &circuit.keys(&parameters).unwrap()).unwrap();
    let cost: Cost = plans.iter().map(|(plan, _)| Cost::of(plan, Passes::default())).sum();
    [cost.transforms, cost.conversion_products, cost.products, cost.bytes >> 20, cost.launches]
}

#[test]
fn a_key_switch_costs_what_it_did_when_measured() {
    let rotation = counts(Parameters::top, |_, input| Op::Rotate { input, steps: vec![1] });
    let square = |_: &Parameters, x| Op::Multiply { products: vec![(1, x, x)], scaled: vec![], offset: None };
    assert_eq!([rotation, counts(Parameters::top, square)], [[138, 1587, 92, 138, 5], [139, 1606, 159, 151, 6]]);
}

#[test]
fn a_bootstrap_costs_what_it_did_when_measured() {
    let bootstrap =
        |parameters: &Parameters, input| Op::Bootstrap { input, slots: parameters.slots(), real: false, bound: 1.0 };
    assert_eq!(counts(|parameters| parameters.bootstrap_level().unwrap(), bootstrap), [7318, 76532, 34560, 11020, 112]);
}

#[test]
fn a_bootstrap_of_few_slots_costs_what_it_did_when_measured() {
    let bootstrap = |_: &Parameters, input| Op::Bootstrap { input, slots: Slots::from_log(8), real: true, bound: 1.0 };
    assert_eq!(counts(|parameters| parameters.bootstrap_level().unwrap(), bootstrap), [4431, 45967, 25797, 7977, 97]);
}

/// Checks that a linear step on few limbs has at least nine tenths of its products in matrix tasks, and that its work
/// space is at most 1 GiB.
#[track_caller]
fn assert_suits_a_gpu(inputs: usize, sums: Vec<LinearSum>) {
    let parameters = full_size();
    let level = (1..).map(Level).find(|&level| parameters.window(level).limbs() >= 5).unwrap();
    let (mut circuit, _) = with_inputs(inputs, level);
    circuit.outputs = circuit.push_linear(sums, level);
    for (plan, _) in circuit.plans(&parameters, &circuit.keys(&parameters).unwrap()).unwrap() {
        let schedule = Schedule::new(&plan, Passes::default(), Limits::H100);
        let products = |in_matrix_tasks: bool| -> u64 {
            let launches = schedule.launches.iter();
            let chosen = launches.filter(|launch| matches!(launch.tasks[0], Work::Matrix(_)) == in_matrix_tasks);
            chosen.map(|launch| Cost::of_launch(&schedule, launch).products).sum()
        };
        assert!(products(true) >= 9 * products(false), "{} against {}", products(true), products(false));
        assert!(schedule.slots <= 4096, "{} limbs", schedule.slots);
    }
}

#[test]
fn a_convolution_s_linear_steps_run_as_matrix_tasks_in_a_gigabyte() {
    let matrices = |count: u64, diagonals: i64, babies: u32| -> Vec<Arc<Matrix>> {
        (0..count).map(|seed| matrix(0..diagonals, 4, babies, seed)).collect()
    };
    assert_suits_a_gpu(8, banded(8, &matrices(3, 255, 32)));
    assert_suits_a_gpu(32, banded(32, &matrices(7, 130, 32)));
    assert_suits_a_gpu(4, banded(4, &matrices(4, 1023, 32)));
    assert_suits_a_gpu(1, banded(1, &matrices(1, 6141, 64)));
    // One diagonal then meets several baby steps of one sum.
    assert_suits_a_gpu(4, banded(4, &vec![matrix(0..255, 4, 32, 0); 3]));
}

#[test]
fn the_closed_form_follows_the_plans_for_any_number_of_bootstraps() {
    let parameters = full_size();
    let (level, slots) = (parameters.bootstrap_level().unwrap(), parameters.slots());
    for count in 1..=5 {
        let (mut circuit, inputs) = with_inputs(count, level);
        let refreshes = inputs.into_iter().map(|input| Refresh { input, mask: None }).collect();
        circuit.outputs = circuit.push_bootstraps(refreshes, slots, 1.0, level);
        let planned: f64 = circuit.requirements(&parameters).unwrap().calls.iter().map(|call| call.cost.seconds).sum();
        let ratio = parameters.costs().bootstraps(count, slots).unwrap() / planned;
        assert!((0.8..1.35).contains(&ratio), "{ratio} for {count}");
    }
}
