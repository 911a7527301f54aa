//! Keys that are made once: programs under an earlier one's parameters, and master keys.

use comte::ErrorKind::{Format, Input, Keys, Parameters};
use comte::ckks::{Evaluator, SecretKey};
use comte::{
    Array, Client, ClientSpec, Device, EvaluationKeys, Model, Options, PreparedProgram, Program, Result, Server, Stored,
};

use super::{assert_refused, distance, model, quick, ramp, random, seeded_client};

const WIDTH: usize = 8;

/// Dense layers with squares between them, whose weights follow from a seed.
fn network(layers: usize, seed: u64) -> Model {
    let mut rng = fastrand::Rng::with_seed(seed);
    model(&[WIDTH], -1.0, 1.0, |x| {
        (0..layers).fold(x, |x, _| {
            let y = x.matmul(random(&mut rng, &[WIDTH, WIDTH], -0.2, 0.2));
            (&y * &y + &x * 0.5).assume_bounds(-1.0..=1.0)
        })
    })
}

fn input() -> [Array; 1] {
    [ramp(WIDTH, -0.9, 0.7)]
}

#[track_caller]
fn assert_right(model: &Model, program: &Program, secret: &SecretKey, server: &Server) -> Result<()> {
    let client = Client::with_key(program.client_spec(), SecretKey::from_bytes(&secret.to_bytes()?)?)?;
    let found = client.decrypt(&server.run(&client.encrypt(&input())?)?)?;
    let error = distance(&found[0], &model.evaluate(&input())?[0]);
    assert!(error <= program.report().expected_error(), "off by {error:e}\n{program}");
    Ok(())
}

fn bootstrapping() -> Options {
    Options::new().insecure_ring(8).max_depth(4).target_error(1e-2)
}

#[test]
fn one_set_of_master_keys_serves_a_retrained_and_a_different_network() -> Result<()> {
    let first = network(4, 1).compile(&bootstrapping())?;
    assert!(first.report().bootstraps() > 0 && first.to_string().contains("of master keys"), "{first}");
    let client = seeded_client(&first, 1);
    let keys = EvaluationKeys::from_bytes(&client.master_keys()?.to_bytes()?)?;
    assert!(keys.is_master() && Some(keys.stored_bytes()) == first.report().master_key_bytes());

    let parameters = ClientSpec::from_bytes(&first.client_spec().to_bytes()?)?.parameters();
    let different = model(&[WIDTH], -1.0, 1.0, |x| (x.roll(0, 3) * 2.0).tanh().cumsum(0).tanh());
    for model in [network(4, 1), network(4, 2), different] {
        let program = model.compile(&Options::new().parameters(&parameters).target_error(0.1))?;
        assert_right(&model, &program, client.secret_key(), &Server::new(&program, &keys, &Device::cpu()?)?)?;
    }
    Ok(())
}

#[test]
fn a_device_shares_what_it_derived_but_never_between_keys_made_at_different_times() -> Result<()> {
    let (model, device, folder) = (network(4, 1), Device::cpu()?, tempfile::tempdir().unwrap());
    let program = model.compile(&bootstrapping())?;
    let client = seeded_client(&program, 2);
    let prepared = PreparedProgram::new(&program, &device)?;
    let [earlier, later] = [client.master_keys()?, client.master_keys()?];
    let file = folder.path().join("master.keys");
    earlier.save(&file)?;

    let first = prepared.server(&earlier)?;
    let used = device.used_bytes();
    let again = prepared.server_from_key_file(&file)?;
    let key_bytes = program.report().key_bytes();
    assert!(device.used_bytes() < used + key_bytes / 10);
    let other = prepared.server(&later)?;
    assert!(device.used_bytes() > used + key_bytes);
    [first, again, other].iter().try_for_each(|server| assert_right(&model, &program, client.secret_key(), server))
}

#[test]
fn master_keys_are_refused_where_they_cannot_serve() -> Result<()> {
    let (model, device) = (network(1, 1), Device::cpu()?);
    let program = model.compile(&quick().master_keys(true))?;
    let keys = seeded_client(&program, 3).master_keys()?;
    assert_refused(Server::new(&network(2, 1).compile(&quick())?, &keys, &device), Keys, "other parameters");
    assert_refused(Evaluator::new(&keys, &device), Keys, "compiled programs only");

    let without = model.compile(&quick().master_keys(false))?;
    assert_eq!(without.report().master_key_bytes(), None);
    assert_refused(seeded_client(&without, 3).master_keys(), Keys, "without room");
    let options = Options::new().parameters(&without.client_spec().parameters()).master_keys(true);
    assert_refused(model.compile(&options), Input, "no room");
    Ok(())
}

#[test]
fn a_secure_ring_grows_for_master_keys_only_on_request() -> Result<()> {
    let model = network(1, 1);
    let [default, roomy] = [Options::new(), Options::new().master_keys(true)].map(|options| model.compile(&options));
    let [default, roomy] = [default?, roomy?];
    let cheapest = model.compile(&Options::new().master_keys(false))?;
    assert_eq!(default.report().log_degree(), cheapest.report().log_degree());
    let client = seeded_client(&roomy, 4);
    let keys = client.master_keys()?;
    let limit = [106.0, 214.0, 430.0][roomy.report().log_degree() as usize - 12];
    assert!(keys.log_pq() <= limit, "{roomy}");
    assert_right(&model, &roomy, client.secret_key(), &Server::new(&roomy, &keys, &Device::cpu()?)?)
}

#[test]
fn given_parameters_that_do_not_suffice_are_refused_with_the_reason() -> Result<()> {
    let given = Options::new().parameters(&network(1, 1).compile(&quick())?.client_spec().parameters());
    assert_refused(network(3, 1).compile(&given), Parameters, "levels and no bootstrap");
    assert_refused(network(1, 2).compile(&given.clone().target_error(1e-11)), Parameters, "with the given parameters");
    assert_refused(network(1, 2).compile(&given.clone().ring(14)), Input, "2^10");
    assert_refused(network(1, 2).compile(&given.max_depth(1)), Input, "limit on depth");
    Ok(())
}

#[test]
fn damage_anywhere_in_a_key_file_is_found_although_its_keys_are_read_side_by_side() -> Result<()> {
    let (model, folder) = (network(1, 1), tempfile::tempdir().unwrap());
    let program = model.compile(&Options::new().insecure_ring(13))?;
    let client = seeded_client(&program, 5);
    let file = folder.path().join("eval.keys");
    client.save_evaluation_keys(&file)?;
    let prepared = PreparedProgram::new(&program, &Device::cpu()?)?;
    assert_right(&model, &program, client.secret_key(), &prepared.server_from_key_file(&file)?)?;

    let whole = std::fs::read(&file).unwrap();
    let second_checksum = 128 + 2 * ((1 << 18) + 32) - 1;
    for at in [whole.len() / 3, second_checksum, whole.len() - 40, whole.len() - 1] {
        let mut damaged = whole.clone();
        damaged[at] ^= 1;
        std::fs::write(&file, damaged).unwrap();
        assert_refused(prepared.server_from_key_file(&file), Format, "damaged");
    }
    Ok(())
}
