//! Inputs that come apart, some stored and some sent, and master keys that outlive a model.

use comte::{Array, Client, ErrorKind, Options, Program, RemoteOptions, Stored, Trace};

use super::running::{Running, assert_answer, eventually};
use super::visitor::{Visitor, assert_refused};
use super::{Place, WEIGHT, assert_close};

/// `weight` times the dot product of `table` and `x`.
fn scores(weight: f64, options: Options) -> Program {
    let trace = Trace::new();
    let product = trace.input("table", &[2, 2], -4.0..=4.0) * trace.input("x", &[2], -1.0..=1.0);
    trace.finish(&[("y", &(product.sum(&[1]) * weight))]).unwrap().compile(&options).unwrap()
}

fn small() -> Options {
    Options::new().insecure_ring(8)
}

fn table() -> [(&'static str, Array); 1] {
    [("table", Array::new(&[2, 2], vec![2.0, -3.0, 1.0, 4.0]).unwrap())]
}

fn question() -> [(&'static str, Array); 1] {
    [("x", [0.5, 1.0].into())]
}

#[track_caller]
fn assert_scores(client: &Client, results: comte::Result<comte::Encrypted>, weight: f64) {
    assert_close(client.decrypt(&results.unwrap()).unwrap()[0].data(), &[-2.0 * weight, 4.5 * weight], 1e-2);
}

#[test]
fn parts_are_stored_or_sent_in_any_order_and_by_anyone_with_the_public_key() {
    let place = Place::new();
    scores(1.0, small()).save(place.at("model.comte")).unwrap();
    let server = Running::start(&place, "");
    let Visitor { remote, client, keys } = Visitor::join(server.remote());
    let public = client.secret_key().public_key().unwrap();
    let [table, x] = [table(), question()].map(|part| client.spec().encrypt_named(&public, &part).unwrap());
    assert_scores(&client, remote.run_with(&keys, &[(&x).into(), (&table).into()]), 1.0);
    remote.upload_data(&keys, "t", &table).unwrap();
    remote.upload_data(&keys, "q", &x).unwrap();
    assert_scores(&client, remote.run_with(&keys, &["t".into(), (&x).into()]), 1.0);
    assert_scores(&client, remote.run_with(&keys, &["q".into(), "t".into()]), 1.0);
    assert_scores(&client, remote.run_with(&keys, &[(&x).into(), "t".into()]), 1.0);
    assert_eq!(server.metric("data_loads_total"), 2.0);

    assert_refused(remote.run(&keys, &x), ErrorKind::Remote, "input \"table\" is missing");
    assert_refused(remote.run_with(&keys, &["q".into(), (&x).into()]), ErrorKind::Remote, "input \"x\" is given twice");
    assert_refused(remote.run_with(&keys, &["t".into(), "q".into(), "t".into()]), ErrorKind::Remote, "has 3 parts");
    assert_refused(remote.run_with(&keys, &[]), ErrorKind::Remote, "has 0 parts");
    assert_answer(server.ask(&format!("POST /v1/keys/{keys}/run?stored=&stored=t"), ""), 400, "there is none");
}

#[test]
fn a_request_over_the_budget_does_not_evict_its_own_inputs() {
    let place = Place::new();
    let program = scores(1.0, Options::new().insecure_ring(10));
    program.save(place.at("model.comte")).unwrap();
    let server = Running::start(&place, &format!("--key-memory {}", 2 * program.client_spec().key_bytes()));
    let Visitor { remote, client, keys } = Visitor::join(server.remote());
    remote.upload_data(&keys, "t", &client.encrypt_named(&table()).unwrap()).unwrap();
    for _ in 0..3 {
        remote.upload_data(&keys, "q", &client.encrypt_named(&question()).unwrap()).unwrap();
        assert_scores(&client, remote.run_with(&keys, &["q".into(), "t".into()]), 1.0);
    }
    assert_eq!(["key_loads_total", "data_loads_total"].map(|name| server.metric(name)), [1.0, 4.0]);
}

#[test]
fn one_upload_of_master_keys_and_of_a_table_serves_a_retrained_model_and_another() {
    let (place, first) = (Place::new(), scores(1.0, small().master_keys(true)));
    let same_parameters = || Options::new().parameters(&first.client_spec().parameters());
    first.save(place.at("model.comte")).unwrap();
    super::program(WEIGHT, same_parameters()).save(place.at("other.comte")).unwrap();
    let server = Running::start(&place, "other.comte --watch");
    let (old, owner) = (server.remote(), Client::new(first.client_spec()).unwrap());
    let master_keys = owner.master_keys().unwrap();
    let keys = old.upload_keys(&master_keys).unwrap();
    old.upload_data(&keys, "t", &owner.encrypt_named(&table()).unwrap()).unwrap();
    let join = |path| {
        let remote = server.remote_at(path, RemoteOptions::new()).unwrap();
        let secret = Stored::from_bytes(&owner.secret_key().to_bytes().unwrap()).unwrap();
        let client = Client::with_key(remote.client_spec(), secret).unwrap();
        Visitor { keys: remote.upload_keys(&master_keys).unwrap(), remote, client }
    };
    let check = |Visitor { remote, client, keys }: &Visitor, weight| {
        assert_scores(
            client,
            remote.run_with(keys, &["t".into(), (&client.encrypt_named(&question()).unwrap()).into()]),
            weight,
        );
    };
    let before = join("");
    check(&before, 1.0);

    scores(0.5, same_parameters()).save(place.at("model.comte")).unwrap();
    eventually(|| server.metric("model_versions") == 3.0);
    let (after, other) = (join(""), join("/models/other"));
    for seed in 0..2 {
        check(&after, 0.5);
        check(&before, 1.0);
        other.check(WEIGHT, seed);
    }
    assert_eq!(server.log().matches("method=PUT route=/v1/keys/{id} ").count(), 1);
    assert_eq!(["stored_key_sets", "key_loads_total"].map(|name| server.metric(name)), [1.0, 3.0]);
}

#[test]
fn query_stores_names_lists_fetches_and_deletes() {
    let place = Place::new();
    scores(1.0, small()).save(place.at("model.comte")).unwrap();
    place.write("table.csv", "2,-3,1,4\n");
    place.write("x.csv", "0.5,1\n-1,0\n");
    place.write("large.csv", "0.5,1\n7,0\n");
    let server = Running::start(&place, "");
    let query = |options: &str| format!("query {} --keys keys --allow-insecure {options}", server.url());
    place.fails(&query("--list"), "keys holds no keys for this model");
    place.fails(&query("x.csv --only x --upload q"), "each would replace the last under \"q\"");
    place.succeeds(&query("table.csv --only table --upload 'my table'"));
    place.fails(&query("large.csv --only x --stored 'my table'"), "large.csv, sample 1");
    assert_eq!(server.metric("evaluations_total"), 0.0);
    place.succeeds(&query("x.csv --only x --stored 'my table' -o y.json"));
    assert_close(&place.json("y.json").concat(), &[-2.0, 4.5, -2.0, -1.0], 1e-2);

    place.succeeds(&query("x.csv --only x --limit 1 --upload q"));
    place.succeeds(&query("--stored q --stored 'my table' --into y"));
    place.succeeds(&query("--delete q"));
    assert!(place.succeeds(&query("--list")).starts_with("my table\ny\n"));
    place.succeeds(&query("--download y -o y.json"));
    assert_close(&place.json("y.json").concat(), &[-2.0, 4.5], 1e-2);
    place.fails(&query("--download q"), "nothing is stored as \"q\"");
    place.fails(&query("--download 'my table'"), "inputs, not results");
}

#[test]
fn query_keeps_the_keys_that_hold_data_when_another_model_needs_others() {
    let (place, first) = (Place::new(), scores(1.0, small().master_keys(false)));
    first.save(place.at("scores.comte")).unwrap();
    super::program(WEIGHT, Options::new().parameters(&first.client_spec().parameters()))
        .save(place.at("model.comte"))
        .unwrap();
    place.write("table.csv", "2,-3,1,4\n");
    place.write("input.csv", "0.5,-0.25,1,0\n-1,0.75,0.5,0.125\n");
    let server = Running::start(&place, "scores.comte");
    let query = |rest: &str| place.succeeds(&format!("query --keys keys --allow-insecure {}{rest}", server.url()));
    query("/models/scores table.csv --only table --upload t");
    for _ in 0..2 {
        query(" input.csv -o output.json");
        place.assert_right_results("output.json");
        assert!(query("/models/scores --list").starts_with("t\n"));
    }
    assert_eq!(place.names("keys"), ["eval-2.keys", "eval.keys", "public.key", "secret.key"]);
    place.succeeds("keygen model.comte -o keys --force");
    assert_eq!(place.names("keys"), ["eval.keys", "public.key", "secret.key"]);
}

#[test]
fn a_stored_total_gathers_requests_that_come_at_once_and_outlives_its_server() {
    let (place, trace) = (Place::new(), Trace::new());
    let sum = trace.input("total", &[2], -100.0..=100.0) + trace.input("x", &[2], -1.0..=1.0);
    let program = trace.finish(&[("sum", &sum)]).unwrap().compile(&small().carry("total", "sum")).unwrap();
    program.save(place.at("model.comte")).unwrap();
    let server = Running::start(&place, "");
    let Visitor { remote, client, keys } = Visitor::join(server.remote());
    remote.upload_data(&keys, "t", &client.encrypt_named(&[("total", [0.0; 2].into())]).unwrap()).unwrap();
    let x = client.encrypt_named(&question()).unwrap();
    let add =
        |remote: &comte::Remote| (0..5).for_each(|_| remote.run_into(&keys, &["t".into(), (&x).into()], "t").unwrap());
    std::thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(|| add(&remote))));
    drop(server);

    let server = Running::start(&place, "");
    add(&server.remote());
    let total = client.decrypt(&server.remote().download_data(&keys, "t").unwrap()).unwrap();
    assert_close(total[0].data(), &[10.0, 20.0], 1e-3);
}
