use comte_ckks::bootstrap::BootstrapRequest;
use comte_ckks::circuit::{Circuit, Op};
use comte_ckks::{Parameters, Slots};

use crate::{assert_bits, parameters, random, real, run};

fn bootstrap(parameters: &Parameters, slots: usize, real: bool, bound: f64) -> Circuit {
    let level = parameters.bootstrap_level().unwrap();
    let mut circuit = Circuit::default();
    let input = circuit.push(Op::Input, level);
    let output = circuit.push(Op::Bootstrap { input, slots: Slots::new(slots).unwrap(), real, bound }, level);
    circuit.outputs.push(output);
    circuit
}

#[test]
fn every_slot_count_is_bootstrapped_real_or_complex() {
    let parameters = parameters(9, 40, 1, Some(BootstrapRequest::with_precision(20)));
    for count in (0..9).map(|log| 1 << log) {
        let values = random(count, 1);
        assert_bits(&run(&parameters, &bootstrap(&parameters, count, false, 1.0), &[&values])[0], &values, 20.0);
        assert_bits(&run(&parameters, &bootstrap(&parameters, count, true, 1.0), &[&values])[0], &real(&values), 20.0);
    }
}
