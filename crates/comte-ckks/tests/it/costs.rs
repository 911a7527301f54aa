//! The cost model's counts at full size. A change that raises one makes the GPU slower, and needs a measurement.

use comte_ckks::bootstrap::BootstrapRequest;
use comte_ckks::circuit::{Circuit, Op, Wire};
use comte_ckks::{Level, Parameters, Request, Security};
use comte_plan::{Cost, Passes};

/// Transforms, conversion products, limb products, MiB moved and launches, under the parameters of `comte bench bootstrap`.
fn counts(level: impl Fn(&Parameters) -> Level, op: impl Fn(&Parameters, Wire) -> Op) -> [u64; 5] {
    let bootstrap = Some(BootstrapRequest::with_precision(20));
    let request = Request { log_degree: 16, scale_bits: 40, depth: 13, bootstrap, security: Security::Bits128 };
    let (parameters, mut circuit) = (Parameters::generate(&request).unwrap(), Circuit::default());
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
    assert_eq!([rotation, counts(Parameters::top, square)], [[138, 1587, 92, 138, 5], [142, 1673, 161, 153, 6]]);
}

#[test]
fn a_bootstrap_costs_what_it_did_when_measured() {
    let bootstrap =
        |parameters: &Parameters, input| Op::Bootstrap { input, slots: parameters.slots(), real: false, bound: 1.0 };
    assert_eq!(counts(|parameters| parameters.bootstrap_level().unwrap(), bootstrap), [7478, 80368, 34720, 11197, 112]);
}
