//! Small networks, calibrated on samples.

use comte::{Array, Client, Device, ErrorKind, Model, Normalisation, Options, Relu, Server, Window};

use super::{agree, distance, encrypted, model, quick, random};

fn weights(rng: &mut fastrand::Rng, shape: &[usize]) -> Array {
    let size = (4.0 / shape[1..].iter().product::<usize>() as f64).sqrt();
    random(rng, shape, -size, size)
}

fn residual_network(rng: &mut fastrand::Rng) -> Model {
    let same = Window::new().padding(&[(1, 1), (1, 1)]);
    model(&[1, 3, 8, 8], -1.0, 1.0, |x| {
        let x = (x.conv(weights(rng, &[4, 3, 3, 3]), &same) + weights(rng, &[4, 1, 1])).relu();
        let inner = x.conv(weights(rng, &[8, 4, 3, 3]), &same.clone().strides(&[2, 2])).relu();
        let shortcut = x.conv(weights(rng, &[8, 4, 1, 1]), &Window::new().strides(&[2, 2]));
        let x = (inner.conv(weights(rng, &[8, 8, 3, 3]), &same) + shortcut).relu();
        x.mean(&[2, 3]).matmul(weights(rng, &[8, 5]))
    })
}

/// Options with 400 samples, and one more sample.
fn calibrated(rng: &mut fastrand::Rng, shape: &[usize]) -> (Options, Vec<Array>) {
    let mut sample = || vec![random(rng, shape, -1.0, 1.0)];
    (quick().samples((0..400).map(|_| sample()).collect()), sample())
}

#[test]
fn a_residual_network_takes_one_level_between_relus_and_at_most_one_bootstrap_for_each() {
    let mut rng = fastrand::Rng::with_seed(1);
    let (options, input) = calibrated(&mut rng, &[1, 3, 8, 8]);
    let program = agree(&residual_network(&mut rng), &options.target_error(0.02).max_depth(8), &input);
    assert!((1..=2).contains(&program.report().bootstraps()), "{program}");
    let operations = program.operations();
    let kinds: Vec<&str> =
        operations.iter().map(|operation| operation.kind()).filter(|&kind| kind != "bootstrap").collect();
    assert_eq!(kinds, ["input", "linear", "polynomial", "linear", "polynomial", "linear", "polynomial", "linear"]);
}

#[test]
fn the_papers_relu_is_an_option() {
    let program = agree(
        &model(&[200], -10.0, 10.0, |x| x.relu()),
        &quick().relu(Relu::Composite),
        &[super::ramp(200, -10.0, 10.0)],
    );
    assert_eq!(
        program.operations().iter().filter_map(|operation| operation.degree()).collect::<Vec<_>>(),
        [15, 15, 27]
    );
}

#[test]
fn pools_dilations_and_groups_work_on_odd_sizes() {
    let mut rng = fastrand::Rng::with_seed(2);
    let model = model(&[2, 4, 9, 7], -1.0, 1.0, |x| {
        let x = x
            .conv(weights(&mut rng, &[6, 2, 3, 2]), &Window::new().dilations(&[2, 1]).padding(&[(1, 2), (0, 1)]))
            .tanh();
        let x = x.max_pool(&[3, 2], &Window::new().strides(&[2, 2]).padding(&[(1, 1), (0, 0)]));
        x.average_pool(&[2, 2], &Window::new()).reshape(&[2, 6, 6]).conv(weights(&mut rng, &[3, 6, 3]), &Window::new())
    });
    let (options, input) = calibrated(&mut rng, &[2, 4, 9, 7]);
    agree(&model, &options.target_error(0.02), &input);
}

#[test]
fn a_batch_shares_ciphertexts_and_gives_each_samples_own_result() {
    let mut rng = fastrand::Rng::with_seed(3);
    let single = model(&[1, 6], -1.0, 1.0, |x| (x.matmul(weights(&mut rng, &[6, 3])) + [0.1, 0.2, 0.3]).sigmoid());
    let (batched, input) = (single.batched(20).unwrap(), random(&mut rng, &[20, 6], -1.0, 1.0));
    let program = agree(&batched, &quick(), std::slice::from_ref(&input));
    assert!(program.operations().iter().all(|operation| operation.ciphertexts() == 1));
    let rows: Vec<Vec<Array>> = input.data().chunks(6).map(|row| vec![row.to_vec().into()]).collect();
    let each: Vec<f64> = single.evaluate_many(&rows).unwrap().iter().flat_map(|y| y[0].data().to_vec()).collect();
    assert!(distance(&batched.evaluate(&[input]).unwrap()[0], &Array::new(&[20, 3], each).unwrap()) < 1e-12);
}

#[test]
fn the_client_normalises_each_channel_and_checks_the_raw_values() {
    let normalisation = Normalisation::new(255.0, &[0.5, 0.25], &[0.5, 0.125]).unwrap();
    let program = model(&[1, 2, 1], 0.0, 255.0, |x| x + 1.0).compile(&quick().normalise(normalisation)).unwrap();
    let pixels = |first: f64| [Array::new(&[2, 1], [first, 255.0]).unwrap()];
    assert!(
        distance(&encrypted(&program, &pixels(0.0)).unwrap()[0], &Array::new(&[1, 2, 1], [0.0, 7.0]).unwrap()) < 1e-4
    );
    assert_eq!(program.simulate(&pixels(256.0)).unwrap_err().kind(), ErrorKind::Range);
}

#[test]
fn by_default_the_error_is_small_against_the_lead_of_the_top_class() {
    let mut rng = fastrand::Rng::with_seed(4);
    let (hidden, last) = (weights(&mut rng, &[16, 32]), weights(&mut rng, &[32, 4]));
    let close_scores = model(&[1, 16], -1.0, 1.0, |x| x.matmul(hidden).relu().matmul(last));
    let program = close_scores.compile(&calibrated(&mut rng, &[1, 16]).0).unwrap();
    let samples: Vec<_> = (0..2000).map(|_| vec![random(&mut rng, &[1, 16], -1.0, 1.0)]).collect();
    let top = |y: &[Array]| (0..4).max_by(|&a, &b| y[0].data()[a].total_cmp(&y[0].data()[b]));
    let pairs = program.simulate_many(&samples).into_iter().zip(close_scores.evaluate_many(&samples).unwrap());
    let changed = pairs.filter(|(found, exact)| top(found.as_ref().unwrap()) != top(exact)).count();
    assert!(changed <= 10, "{changed} top classes changed\n{program}");
}

#[test]
fn inputs_that_run_side_by_side_get_the_results_of_running_alone() -> comte::Result<()> {
    let model = model(&[700], -1.0, 1.0, |x| x.pow(16.0).roll(0, 3) + x);
    let (program, mut rng) = (model.compile(&quick().max_depth(3).target_error(0.01))?, fastrand::Rng::with_seed(5));
    let client = Client::new(program.client_spec())?;
    let server = Server::new(&program, &client.evaluation_keys()?, &Device::cpu()?)?;
    let inputs = [(); 3].map(|()| client.encrypt(&[random(&mut rng, &[700], -1.0, 1.0)]).unwrap());
    let decrypted = |results: Vec<_>| results.iter().map(|result| client.decrypt(result).unwrap()).collect::<Vec<_>>();
    let alone = decrypted(inputs.iter().map(|input| server.run(input).unwrap()).collect());
    for count in [3, 3, 0, 2, 1] {
        assert_eq!(decrypted(server.run_many(&inputs[..count])?), alone[..count]);
    }
    assert!(
        program.report().bootstraps() > 0 && server.run_many(&[inputs[0].clone(), server.run(&inputs[0])?]).is_err()
    );
    Ok(())
}
