//! Keys that a server derives from master keys.

use comte_ckks::Slots;
use comte_ckks::keys::KeyKind;

use super::*;

/// Every slot of every output, under fresh keys and then under derived ones.
fn under_both_kinds_of_key(parameters: &Arc<Parameters>, circuit: &Circuit, input: &[Complex]) -> [Vec<Complex>; 2] {
    let secret = SecretKey::insecure_from_seed(parameters.clone(), 3);
    let backend = cpu();
    let specs = circuit.keys(parameters).unwrap();
    let upload = |specs| secret.evaluation_keys(specs).unwrap().upload(&*backend).unwrap();
    let mut derived = DeviceKeys::new(parameters.clone(), secret.key_set());
    let master_specs = parameters.master_keys().unwrap();
    derived.derive(&upload(&master_specs), &specs, &*backend).unwrap();
    [upload(&specs), derived].map(|keys| {
        let outputs = evaluate_with(&secret, &keys, circuit, &[input], backend.clone());
        outputs.iter().flat_map(|output| secret.decrypt(output, parameters.slots()).unwrap()).collect()
    })
}

fn root_mean_square_error(found: &[Complex], expected: &[Complex]) -> f64 {
    let squares = found.iter().zip(expected.iter().cycle()).map(|(a, b)| (a - b).norm_sqr());
    (squares.sum::<f64>() / found.len() as f64).sqrt()
}

#[test]
fn derived_keys_rotate_conjugate_and_multiply_within_the_noise_model() {
    for scale_bits in [30, 40] {
        let parameters = parameters(11, scale_bits, 7, None).with_room_for_master_keys().unwrap();
        let input = random(1024, 1);
        let (mut circuit, x) = with_inputs(1, parameters.top());
        let mut expected = Vec::new();
        for (steps, level) in [(1, 7), (-1, 7), (333, 4), (512, 1), (-77, 0)] {
            let rotated = circuit.push(Op::Rotate { input: x[0], steps: vec![steps] }, Level(level));
            circuit.outputs.push(rotated);
            expected.extend((0..1024).map(|slot| input[(slot + steps).rem_euclid(1024) as usize]));
        }
        let square = Op::Multiply { products: vec![(1, x[0], x[0])], scaled: Vec::new(), offset: None };
        let others = [circuit.push(Op::Conjugate { input: x[0] }, Level(5)), circuit.push(square, Level(7))];
        circuit.outputs.extend(others);
        expected.extend(input.iter().map(Complex::conj).chain(input.iter().map(|z| z * z)));

        let [_, derived] = under_both_kinds_of_key(&parameters, &circuit, &input);
        for (found, expected) in derived.chunks(1024).zip(expected.chunks(1024)) {
            let error = root_mean_square_error(found, expected) / parameters.noise().rotation();
            assert!(error < 1.0, "{error} times a rotation's noise at scale 2^{scale_bits}");
        }
    }
}

#[test]
fn a_bootstrap_is_as_precise_with_derived_keys_as_with_fresh_ones() {
    let request = BootstrapRequest::with_precision(14);
    let parameters = parameters(9, 35, 2, Some(request)).with_room_for_master_keys().unwrap();
    let input = random(256, 2);
    let (mut circuit, x) = with_inputs(1, parameters.bootstrap_level().unwrap());
    let bootstrap = Op::Bootstrap { input: x[0], slots: Slots::from_log(8), real: false, bound: 1.0 };
    let refreshed = circuit.push(bootstrap, parameters.bootstrap_level().unwrap());
    circuit.outputs.push(refreshed);
    let results = under_both_kinds_of_key(&parameters, &circuit, &input);
    let [fresh, derived] = results.each_ref().map(|found| root_mean_square_error(found, &input));
    assert!(derived < 1.2 * fresh, "{derived:e} against {fresh:e}");
    assert_bits(&results[1], &input, 14.0);
}

#[test]
fn master_keys_of_a_networks_chain_are_secure_and_small() {
    let bootstrap = Some(BootstrapRequest { precision_bits: 10, ratio_bits: Some(5) });
    let request = Request { log_degree: 16, scale_bits: 30, depth: 10, bootstrap, security: Security::Bits128 };
    let parameters = Parameters::generate(&request).unwrap().with_room_for_master_keys().unwrap();
    let specs = parameters.master_keys().unwrap();
    for spec in &specs {
        assert!(spec.modulus_bits(&parameters) <= if spec.kind == KeyKind::ToSparse { 113.0 } else { 1747.0 });
    }
    assert!(specs.iter().map(|spec| spec.stored_bytes(&parameters)).sum::<u64>() < 400_000_000);
}

#[test]
fn a_full_ring_has_no_room_and_a_forged_room_is_refused() {
    let secure = |depth| {
        Parameters::generate(&Request {
            log_degree: 14,
            scale_bits: 30,
            depth,
            bootstrap: None,
            security: Security::Bits128,
        })
    };
    assert!(secure(10).unwrap().with_room_for_master_keys().is_err());
    let mut description = secure(4).unwrap().with_room_for_master_keys().unwrap().description().clone();
    description.master.as_mut().unwrap().auxiliary += 3;
    assert!(matches!(Parameters::new(description.clone()), Err(comte_ckks::Error::Insecure { .. })));
    description.master.as_mut().unwrap().auxiliary = 1;
    assert!(Parameters::new(description).unwrap_err().to_string().contains("precise"));
}
