//! Results that later runs take as inputs: carried round a loop, or passed to another program.

use std::path::Path;

use comte::ErrorKind::{Input, Keys, Parameters, Range};
use comte::{
    Array, Client, ClientSpec, Device, Domain, Encrypted, Model, Normalisation, Options, Program, Result, Server,
    Stored, Tensor, Trace,
};

use super::{assert_refused, distance, model, quick, ramp, random, seeded_client};

fn session(program: &Program) -> Result<(Client, Server)> {
    let client = seeded_client(program, 1);
    let server = Server::new(program, &client.evaluation_keys()?, &Device::cpu()?)?;
    Ok((client, server))
}

/// Runs a loop from `state`. Halfway, the server and the state are replaced by what their files hold.
fn run_with_a_restart(
    program: &Program,
    client: &Client,
    mut state: Encrypted,
    inputs: impl ExactSizeIterator<Item = Result<Encrypted>>,
) -> Result<Encrypted> {
    let folder = tempfile::tempdir().unwrap();
    let [model, keys, saved] = ["model", "keys", "state"].map(|name| folder.path().join(name));
    program.save(&model)?;
    client.save_evaluation_keys(&keys)?;
    let start = |model: &Path| Server::from_key_file(&Program::load(model)?, &keys, &Device::cpu()?);
    let (mut server, halfway) = (start(&model)?, inputs.len() / 2);
    for (round, input) in inputs.enumerate() {
        if round == halfway {
            state.save(&saved)?;
            (server, state) = (start(&model)?, Encrypted::load(&saved)?);
        }
        state = server.run_parts(&[&state, &input?])?;
    }
    Ok(state)
}

fn adding(bound: f64) -> Result<Model> {
    let trace = Trace::new();
    let total = trace.input("total", &[8], 0.0..=bound) + trace.input("day", &[8], 0.0..=1e4);
    trace.finish(&[("sum", &total)])
}

#[test]
fn a_running_total_meets_its_target_after_a_thousand_rounds_and_a_restart() -> Result<()> {
    let model = adding(1e7)?;
    let program = model.compile(&Options::new().carry("total", "sum").target_error(1e-3))?;
    assert_eq!(program.report().bootstraps(), 0);
    let client = seeded_client(&program, 1);
    let mut rng = fastrand::Rng::with_seed(1);
    let days: Vec<Array> = (0..1000).map(|_| random(&mut rng, &[8], 0.0, 1e4)).collect();
    let zero = client.encrypt_named(&[("total", [0.0; 8].into())])?;
    let encrypted = days.iter().map(|day| client.encrypt_named(&[("day", day.clone())]));
    let total = run_with_a_restart(&program, &client, zero, encrypted)?;

    let exact: Vec<f64> = (0..8).map(|column| days.iter().map(|day| day.data()[column]).sum()).collect();
    assert_eq!(total.names(), Some(vec!["sum"]));
    let error = distance(&client.decrypt(&total)?[0], &exact.into());
    assert!(error < 1e-3, "off by {error:e}\n{program}");
    Ok(())
}

#[test]
fn a_total_meets_its_target_even_if_each_round_adds_the_same_noise() -> Result<()> {
    let trace = Trace::new();
    let day = trace.input("day", &[8], 0.0..=10.0);
    let model = trace.finish(&[("sum", &(trace.input("total", &[8], 0.0..=1e5) + &day * &day))])?;
    let program = model.compile(&quick().carry("total", "sum").target_error(1e-3))?;
    let (client, mut server) = session(&program)?;
    let public = client.secret_key().public_key()?;
    server.keep(&program.client_spec().encrypt_named(&public, &[("day", [7.0; 8].into())])?)?;
    let zero = client.encrypt_named(&[("total", [0.0; 8].into())])?;
    let total = (0..1000).try_fold(zero, |total, _| server.run(&total))?;
    assert!(distance(&client.decrypt(&total)?[0], &[49_000.0; 8].into()) < 1e-3);
    Ok(())
}

#[test]
fn one_compiled_step_trains_for_a_hundred_steps_and_a_restart() -> Result<()> {
    let trace = Trace::new();
    let rows = trace.input("rows", &[8, 3], -1.0..=1.0);
    let weights = trace.input("weights", &[3], -3.0..=3.0);
    let misses = (-rows.matmul(&weights)).sigmoid();
    let model = trace.finish(&[("next", &(0.95 * weights + misses.matmul(&rows) / 32.0))])?;
    let program = model.compile(&Options::new().insecure_ring(7).carry("weights", "next").target_error(1e-3))?;
    assert!(program.report().bootstraps() > 0);

    let mut rng = fastrand::Rng::with_seed(2);
    let batches: Vec<Array> = (0..100).map(|_| random(&mut rng, &[8, 3], -0.5, 1.0)).collect();
    let step = |weights, rows: &Array| Ok::<_, comte::Error>(model.evaluate(&[rows.clone(), weights])?.remove(0));
    let exact = batches.iter().try_fold([0.0; 3].into(), step)?;
    let client = seeded_client(&program, 1);
    let zero = client.encrypt_named(&[("weights", [0.0; 3].into())])?;
    let encrypted = batches.iter().map(|rows| client.encrypt_named(&[("rows", rows.clone())]));
    let found = client.decrypt(&run_with_a_restart(&program, &client, zero, encrypted)?)?.remove(0);
    assert!(exact.data().iter().all(|&weight| weight > 0.2), "{exact:?}");
    assert!(distance(&found, &exact) < 5e-3, "{found:?} for {exact:?}\n{program}");
    Ok(())
}

#[test]
fn noise_in_empty_slots_does_not_grow_where_a_loop_doubles_small_values() -> Result<()> {
    let model = model(&[5], 0.0, 1.0, |x| 2.0 * &x - 1.5 * &x * &x);
    let program = model.compile(&Options::new().insecure_ring(7).carry("x", "y").target_error(1e-3))?;
    let (client, server) = session(&program)?;
    let x = (0..40).try_fold(client.encrypt(&[ramp(5, 0.1, 0.9)])?, |x, _| server.run(&x))?;
    assert!(distance(&client.decrypt(&x)?[0], &[2.0 / 3.0; 5].into()) < 1e-3);
    Ok(())
}

#[test]
fn totals_that_other_outputs_read_need_no_bootstrap() -> Result<()> {
    let trace = Trace::new();
    let x = trace.input("x", &[4], -1.0..=1.0);
    let sums = trace.input("sums", &[4], -50.0..=50.0) + &x;
    let squares = trace.input("squares", &[], 0.0..=200.0) + (&x * &x).sum(&[0]);
    let model = trace.finish(&[("product", &(&sums * &squares)), ("sums", &sums), ("squares", &squares)])?;
    let program = model.compile(&quick().carry("squares", "squares").carry("sums", "sums").target_error(1e-3))?;
    assert_eq!(program.report().bootstraps(), 0);

    let (client, mut server) = session(&program)?;
    server.keep(&client.encrypt(&[[0.5, -0.5, 1.0, 0.0].into(), [0.0; 4].into(), 0.0.into()])?)?;
    let result = (1..10).try_fold(server.run_parts(&[])?, |result, _| server.run(&result))?;
    assert_eq!(result.names(), Some(vec!["sums", "squares"]));
    assert!(distance(&client.decrypt(&result)?[0], &[75.0, -75.0, 150.0, 0.0].into()) < 1e-3);
    Ok(())
}

#[test]
fn carried_values_may_change_places() -> Result<()> {
    let trace = Trace::new();
    let [a, b] = ["a", "b"].map(|name| trace.input(name, &[], 0.0..=100.0));
    let model = trace.finish(&[("first", &b), ("second", &(&a + &b))])?;
    let program = model.compile(&quick().carry("a", "first").carry("b", "second").target_error(1e-3))?;
    let (client, server) = session(&program)?;
    let pair = (0..10).try_fold(client.encrypt(&[0.0.into(), 1.0.into()])?, |pair, _| server.run(&pair))?;
    let found: Vec<f64> = client.decrypt(&pair)?.iter().map(|array| array.data()[0].round()).collect();
    assert_eq!((found, program.report().bootstraps()), (vec![55.0, 89.0], 0));
    Ok(())
}

#[test]
fn what_cannot_be_carried_is_refused_by_name() -> Result<()> {
    let compile = |options: Options| adding(1e7)?.compile(&options);
    assert_refused(compile(quick().carry("totals", "sum")), Input, "no input \"totals\"");
    assert_refused(compile(quick().carry("total", "total")), Input, "no output \"total\"");
    assert_refused(compile(quick().carry("total", "sum").carry("total", "sum")), Input, "two outputs");
    assert_refused(compile(quick().carry("total", "sum").carry("day", "sum")), Input, "the same tensor");
    let normalised = quick().normalise(Normalisation::new(2.0, &[], &[])?);
    assert_refused(compile(normalised.carry("total", "sum")), Input, "no client can normalise");
    assert_refused(model(&[4], 0.0, 1.0, |x| x.sum(&[0])).compile(&quick().carry("x", "y")), Input, "the shape [4]");

    let squaring = model(&[4], 0.0, 1.0, |x| &x * &x);
    let plain = squaring.compile(&quick())?;
    let leveled = Options::new().parameters(&plain.client_spec().parameters());
    assert_refused(squaring.compile(&leveled.carry("x", "y")), Parameters, "have no bootstrap");
    let (client, server) = session(&plain)?;
    assert_refused(server.run(&server.run(&client.encrypt(&[[0.5; 4].into()])?)?), Input, "compile with carry");
    Ok(())
}

#[test]
fn a_carried_value_keeps_its_step_and_is_warned_of_beyond_its_bounds() -> Result<()> {
    let whole = Domain::new().step(1.0);
    let options = quick().carry("total", "sum").domain("total", &whole);
    assert_refused(adding(2e4)?.compile(&options), Range, "not known to keep to it");
    let (client, server) = session(&adding(2e4)?.compile(&options.domain("day", &whole))?)?;
    let day = client.encrypt_named(&[("day", [9999.0; 8].into())])?;
    let mut total = client.encrypt_named(&[("total", [1.0; 8].into())])?;
    for (exact, doubts) in [(10_000.0, 0), (19_999.0, 0), (29_998.0, 1)] {
        total = server.run_parts(&[&total, &day])?;
        let (found, warnings) = comte::with_warnings(|| client.decrypt(&total));
        assert_eq!((found?[0].data()[0], warnings.len()), (exact, doubts), "{warnings:?}");
    }
    Ok(())
}

fn encoder(factor: f64, options: &Options) -> Result<Program> {
    let weights = random(&mut fastrand::Rng::with_seed(3), &[6, 5], -factor, factor);
    model(&[6], -1.0, 1.0, |x| x.matmul(weights).assume_bounds(-2.0..=2.0)).compile(options)
}

/// The model of two inputs of five elements, which leave their bounds open.
fn comparing(function: impl FnOnce(Tensor, Tensor) -> Tensor) -> Result<Model> {
    let trace = Trace::new();
    let [a, b] = ["a", "b"].map(|name| trace.calibrated_input(name, &[5]));
    trace.finish(&[("score", &function(a, b))])
}

fn both_from(spec: &ClientSpec) -> Options {
    Options::new().input_from("a", spec, "y").input_from("b", spec, "y").target_error(1e-2)
}

#[test]
fn one_programs_outputs_are_anothers_inputs_in_the_order_given() -> Result<()> {
    let first = encoder(1.0, &quick().spare_levels(3).target_error(1e-5))?;
    let model = comparing(|a, b| (&a * (&a - b)).sum(&[0]))?;
    let stored = ClientSpec::from_bytes(&first.client_spec().to_bytes()?)?;
    let second = Program::from_bytes(&model.compile(&both_from(&stored))?.to_bytes()?)?;
    let ((client, server), (next_client, next_server)) = (session(&first)?, session(&second)?);

    let encode = |x: Array| Encrypted::from_bytes(&server.run(&client.encrypt(&[x])?)?.to_bytes()?);
    let [a, b] = [encode(ramp(6, -0.5, 0.4))?, encode([0.25; 6].into())?];
    let exact = model.evaluate(&[client.decrypt(&a)?.remove(0), client.decrypt(&b)?.remove(0)])?;
    let found = next_client.decrypt(&next_server.run_parts(&[&a, &b])?)?;
    assert!(exact[0].data()[0].abs() > 0.1 && distance(&found[0], &exact[0]) < 1e-2, "{found:?} for {exact:?}");
    assert_refused(next_server.run(&a), Input, "\"b\" is missing");
    assert_refused(next_server.run_parts(&[&a, &a, &b]), Input, "twice");
    Ok(())
}

#[test]
fn a_program_that_cannot_take_an_output_says_why() -> Result<()> {
    let first = encoder(1.0, &quick().spare_levels(1))?;
    let spec = first.client_spec();
    let cubic = comparing(|a, b| &a * &a * b)?;
    assert_refused(cubic.compile(&both_from(spec)), Parameters, "arrives with 1 levels to spare");
    let closed = encoder(1.0, &quick())?;
    assert_refused(cubic.compile(&both_from(closed.client_spec())), Input, "can only be decrypted");
    let other_keys = both_from(spec).parameters(&closed.client_spec().parameters());
    assert_refused(cubic.compile(&other_keys), Parameters, "other keys");

    let taking = |shape: &[usize], bound: f64| {
        model(shape, -bound, bound, |x| x + 1.0).compile(&Options::new().input_from("x", spec, "y"))
    };
    assert_refused(taking(&[5], 1.0), Range, "beyond the bounds [-1, 1]");
    assert_refused(taking(&[6], 9.0), Input, "the shape [5]");
    assert_eq!(taking(&[5], 9.0)?.client_spec().inputs()[0].bounds(), Some(-2.0..=2.0));
    Ok(())
}

#[test]
fn a_result_that_a_program_would_misread_is_refused_by_what_differs() -> Result<()> {
    let options = quick().spare_levels(1).target_error(1e-2);
    let first = encoder(1.0, &options)?;
    let second =
        model(&[5], -2.0, 2.0, |x| x * 3.0).compile(&Options::new().input_from("x", first.client_spec(), "y"))?;
    let (_, server) = session(&second)?;
    let result_of = |program: &Program, seed| {
        let client = seeded_client(program, seed);
        let server = Server::new(program, &client.evaluation_keys()?, &Device::cpu()?)?;
        server.run(&client.encrypt(&[ramp(6, -0.3, 0.3)])?)
    };
    let same = options.clone().parameters(&first.client_spec().parameters());
    let stand_in = result_of(&encoder(0.9, &same)?, 1)?;
    let (result, warnings) = comte::with_warnings(|| server.run(&stand_in));
    assert!(result.is_ok() && warnings[0].contains("comes from another program"));

    assert_refused(server.run(&result_of(&first, 2)?), Keys, "another key set");
    assert_refused(server.run(&result_of(&encoder(1.0, &options.spare_levels(2))?, 1)?), Keys, "other parameters");
    assert_refused(server.run(&result_of(&model(&[6], -1.0, 1.0, |x| x).compile(&same)?, 1)?), Input, "layout");
    assert_refused(server.run(&result_of(&encoder(0.1, &same)?, 1)?), Range, "another range");
    assert_refused(server.run(&result_of(&encoder(1.0, &same.spare_levels(0))?, 1)?), Input, "at level 0");
    Ok(())
}

#[test]
fn a_total_can_gather_another_programs_outputs_of_the_same_name() -> Result<()> {
    let first = model(&[3], -1.0, 1.0, |x| &x * &x).compile(&quick().spare_levels(1).target_error(1e-6))?;
    let trace = Trace::new();
    let total = trace.input("total", &[3], 0.0..=50.0) + trace.calibrated_input("squares", &[3]);
    let options = Options::new().carry("total", "y").input_from("squares", first.client_spec(), "y");
    let second = trace.finish(&[("y", &total)])?.compile(&options)?;
    let ((client, server), (next_client, next_server)) = (session(&first)?, session(&second)?);
    let squares = server.run(&client.encrypt(&[[0.5, -1.0, 0.0].into()])?)?;
    let zero = next_client.encrypt_named(&[("total", [0.0; 3].into())])?;
    let total = (0..8).try_fold(zero, |total, _| next_server.run_parts(&[&squares, &total]))?;
    assert!(distance(&next_client.decrypt(&total)?[0], &[2.0, 8.0, 0.0].into()) < 1e-3);
    Ok(())
}
