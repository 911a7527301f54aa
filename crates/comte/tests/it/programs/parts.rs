//! Inputs that are encrypted apart, and kept on the server.

use comte::ErrorKind::{Input, Keys, Range};
use comte::{Array, Client, Device, Encrypted, Options, Program, Result, Server, Stored, Trace};

use super::{agree, assert_refused, distance, quick, random, seeded_client};

/// The scores of three records against a query, times `weight`.
fn scores(weight: f64, records: &[usize], bound: f64, options: &Options) -> Result<Program> {
    let trace = Trace::new();
    let products = trace.input("records", records, -bound..=bound) * trace.input("query", &[2], -1.0..=1.0);
    trace.finish(&[("scores", &(products.sum(&[1]) * weight))])?.compile(options)
}

fn records() -> Array {
    Array::new(&[3, 2], [1.0, 0.0, 0.5, 0.5, -1.0, 0.25]).unwrap()
}

fn session() -> Result<(Program, Client, Server)> {
    let program = scores(1.0, &[3, 2], 1.0, &quick().master_keys(true))?;
    let client = seeded_client(&program, 1);
    let server = Server::new(&program, &client.evaluation_keys()?, &Device::cpu()?)?;
    Ok((program, client, server))
}

#[track_caller]
fn assert_scores(client: &Client, result: Result<Encrypted>, expected: [f64; 3]) {
    let found = client.decrypt(&result.unwrap()).unwrap();
    assert!(distance(&found[0], &expected.into()) < 1e-3, "{found:?}");
}

#[test]
fn parts_from_two_parties_meet_on_the_server_in_any_order() -> Result<()> {
    let (program, client, server) = session()?;
    let public = client.secret_key().public_key()?;
    let stored = program.client_spec().encrypt_named(&public, &[("records", records())])?.to_bytes()?;
    let (records, query) = (Encrypted::from_bytes(&stored)?, client.encrypt_named(&[("query", [1.0, -1.0].into())])?);
    assert_eq!((records.names(), stored[8]), (Some(vec!["records"]), 2));
    assert_scores(&client, server.run_parts(&[&query, &records]), [1.0, 0.0, -1.25]);
    let both = client.encrypt_named(&[("query", [0.0, 1.0].into()), ("records", self::records())])?;
    assert_scores(&client, server.run(&both), [0.0, 0.5, 0.25]);
    Ok(())
}

#[test]
fn a_kept_input_serves_every_run_that_does_not_give_its_own() -> Result<()> {
    let (_, client, mut server) = session()?;
    let earlier = server.clone();
    server.keep(&client.encrypt(&[records(), [1.0, 1.0].into()])?)?;
    let queries = [[1.0, 0.0], [0.0, -1.0]].map(|query| client.encrypt_named(&[("query", query.into())]).unwrap());
    let mut results = server.run_many(&queries)?;
    assert_scores(&client, Ok(results.remove(1)), [0.0, -0.5, -0.25]);
    assert_scores(&client, server.run_parts(&[]), [1.0, 1.0, -0.75]);
    server.keep(&client.encrypt_named(&[("records", Array::new(&[3, 2], [0.5; 6])?)])?)?;
    assert_scores(&client, server.run(&queries[0]), [0.5; 3]);
    assert_refused(earlier.run(&queries[0]), Input, "\"records\" is missing");
    Ok(())
}

#[test]
fn a_part_that_does_not_belong_is_refused_by_name() -> Result<()> {
    let (program, client, server) = session()?;
    let query = [("query", Array::from([1.0, 0.0]))];
    let own = client.encrypt_named(&query)?;
    assert_refused(server.run_parts(&[&own, &own]), Input, "\"query\" is given twice");
    assert_refused(server.run(&seeded_client(&program, 2).encrypt_named(&query)?), Keys, "another key set");
    assert_refused(client.encrypt_named(&[("quarry", 0.0.into())]), Input, "no input \"quarry\"");
    assert_refused(client.encrypt_named(&[query[0].clone(), query[0].clone()]), Input, "twice");
    assert_refused(client.encrypt_named(&[("query", [2.0, 0.0].into())]), Range, "\"query\" holds 2");
    assert_refused(client.encrypt_named(&[]), Input, "no input was given");
    assert_refused(client.decrypt(&own), Input, "holds inputs");
    Ok(())
}

#[test]
fn a_stored_part_outlives_its_program_unless_the_next_one_would_misread_it() -> Result<()> {
    let (program, client, _) = session()?;
    let stored = client.encrypt_named(&[("records", records())])?;
    let keys = client.master_keys()?;
    let same = Options::new().parameters(&program.client_spec().parameters());
    let server_of = |program: &Program| Server::new(program, &keys, &Device::cpu()?);

    let next = scores(2.0, &[3, 2], 1.0, &same)?;
    let next_client = seeded_client(&next, 1);
    let query = next_client.encrypt_named(&[("query", [1.0, 0.0].into())])?;
    assert_scores(&next_client, server_of(&next)?.run_parts(&[&stored, &query]), [2.0, 1.0, -2.0]);

    assert_refused(server_of(&scores(1.0, &[4, 2], 1.0, &same)?)?.upload(&stored), Input, "shape or layout");
    assert_refused(server_of(&scores(1.0, &[3, 2], 0.5, &same)?)?.upload(&stored), Range, "beyond the bounds");
    assert_refused(server_of(&scores(1.0, &[3, 2], 9.0, &same)?)?.upload(&stored), Range, "scaled for another range");
    let elsewhere = scores(1.0, &[3, 2], 1.0, &Options::new().insecure_ring(9))?;
    assert_refused(elsewhere.client_spec().check_inputs(&stored), Keys, "other parameters");
    Ok(())
}

#[test]
fn whole_inputs_on_a_device_serve_only_the_program_that_they_were_made_for() -> Result<()> {
    let (program, client, server) = session()?;
    let wider = scores(1.0, &[3, 2], 4.0, &Options::new().parameters(&program.client_spec().parameters()))?;
    let other = Server::new(&wider, &client.master_keys()?, &Device::cpu()?)?;
    let inputs = server.upload(&client.encrypt(&[records(), [1.0, 1.0].into()])?)?;
    assert_refused(other.evaluate(&inputs), Input, "another model");
    Ok(())
}

#[test]
fn a_tall_matrix_meets_a_vector_by_its_diagonals_in_any_ring() -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(1);
    // Rows that end within a band; and a vector that fills two ciphertexts.
    for (rows, columns, ring) in [(17_000, 5, 11), (1 << 14, 20, 5)] {
        let trace = Trace::new();
        let matrix = trace.input("matrix", &[rows, columns], 2.0..=3.0);
        let product = matrix.matmul(trace.input("vector", &[columns], -1.0..=1.0) + 0.5);
        let inputs = [random(&mut rng, &[rows, columns], 2.0, 3.0), random(&mut rng, &[columns], -1.0, 1.0)];
        let program = agree(&trace.finish(&[("product", &product)])?, &Options::new().insecure_ring(ring), &inputs);
        assert!(Program::from_bytes(&program.to_bytes()?)?.explain().contains("diagonals"));
    }
    Ok(())
}
