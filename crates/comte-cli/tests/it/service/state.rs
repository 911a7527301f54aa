//! Stored results that later runs take as inputs.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use comte::{Array, Client, ErrorKind, Options, Program, RemoteOptions, Stored, Trace};

use super::running::{Running, eventually};
use super::visitor::Visitor;
use super::{Place, assert_close};

/// Each has its own element of the total.
const ADDERS: usize = 4;

fn adding() -> Program {
    let trace = Trace::new();
    let sum = trace.input("total", &[ADDERS], 0.0..=2000.0) + trace.input("day", &[ADDERS], 0.0..=10.0);
    let options = Options::new().insecure_ring(8).master_keys(true).carry("total", "sum").target_error(1e-2);
    trace.finish(&[("sum", &sum)]).unwrap().compile(&options).unwrap()
}

/// Adds one to an element of the stored total until the server is gone, and returns how often that was acknowledged.
fn add_until_killed(Visitor { remote, client, keys }: &Visitor, element: usize, rounds: &AtomicUsize) -> usize {
    let day: Array = std::array::from_fn::<f64, ADDERS, _>(|index| f64::from(index == element)).into();
    let day = client.encrypt_named(&[("day", day)]).unwrap();
    let mut acknowledged = 0;
    loop {
        match remote.run_into(keys, &["total".into(), (&day).into()], "total") {
            Ok(()) => acknowledged += 1,
            Err(error) if error.kind() == ErrorKind::Remote && error.to_string().contains("the exchange failed") => {
                return acknowledged;
            }
            Err(error) => panic!("{error}"),
        }
        rounds.fetch_add(1, Relaxed);
    }
}

#[test]
fn a_total_that_several_add_to_loses_none_of_a_thousand_rounds_to_kills() {
    let place = Place::new();
    adding().save(place.at("model.comte")).unwrap();
    let mut server = Running::start(&place, "");
    let mut visitor = Visitor::join(server.remote());
    let zero = visitor.client.encrypt_named(&[("total", [0.0; ADDERS].into())]).unwrap();
    visitor.remote.upload_data(&visitor.keys, "total", &zero).unwrap();
    let (rounds, mut before) = (AtomicUsize::new(0), vec![0.0; ADDERS]);
    for goal in (100..=1000).step_by(100) {
        let acknowledged = thread::scope(|scope| {
            let (visitor, rounds) = (&visitor, &rounds);
            let adders: [_; ADDERS] =
                std::array::from_fn(|element| scope.spawn(move || add_until_killed(visitor, element, rounds)));
            eventually(|| rounds.load(Relaxed) >= goal);
            drop(server);
            adders.map(|adder| adder.join().unwrap())
        });
        server = Running::start(&place, "");
        visitor.remote = server.remote();
        let total = visitor.remote.download_data(&visitor.keys, "total").unwrap();
        let total = visitor.client.decrypt(&total).unwrap()[0].data().to_vec();
        for ((total, before), acknowledged) in total.iter().zip(&before).zip(acknowledged) {
            // The request that was under way has been stored whole, or not at all.
            let unacknowledged = total - before - acknowledged as f64;
            assert!([0.0, 1.0].iter().any(|count| (unacknowledged - count).abs() < 0.1), "{unacknowledged}");
        }
        before = total;
    }
    assert!(before.iter().sum::<f64>() > 999.9);
    assert_eq!(place.names("model.store").len(), 3);
}

#[test]
fn query_adds_each_row_to_a_stored_total_or_none_if_one_is_out_of_bounds() {
    let place = Place::new();
    adding().save(place.at("model.comte")).unwrap();
    place.write("zero.csv", "0,0,0,0\n");
    place.write("days.csv", "1,2,3,4\n5,6,7,8\n");
    place.write("wrong.csv", "1,2,3,4\n5,6,7,80\n");
    let server = Running::start(&place, "");
    let query = |options: &str| format!("query {} --keys keys --allow-insecure {options}", server.url());
    place.succeeds(&query("zero.csv --only total --upload total"));
    for _ in 0..2 {
        place.succeeds(&query("days.csv --only day --stored total --into total"));
    }
    place.fails(&query("wrong.csv --only day --stored total --into total"), "wrong.csv, sample 1");
    // Master keys that are added later must not hide what is stored under the first keys.
    place.succeeds("keygen model.comte -o keys --keep-secret --master");
    place.succeeds(&query("--download total -o total.json"));
    assert_close(&place.json("total.json").concat(), &[12.0, 16.0, 20.0, 24.0], 1e-2);
}

#[test]
fn another_model_takes_stored_and_sent_results_in_their_order() {
    let (place, trace) = (Place::new(), Trace::new());
    let x = trace.input("x", &[2], -2.0..=2.0);
    let options = Options::new().insecure_ring(8).spare_levels(2).master_keys(true);
    // The other output makes the results larger than the second model's own inputs.
    let first = trace
        .finish(&[("square", &(&x * &x)), ("wide", &x.broadcast_to(&[600, 2]))])
        .unwrap()
        .compile(&options)
        .unwrap();
    let trace = Trace::new();
    let difference = trace.input("a", &[2], 0.0..=4.0) - trace.input("b", &[2], 0.0..=4.0);
    let options = Options::new().input_from("a", first.client_spec(), "square");
    let options = options.input_from("b", first.client_spec(), "square");
    let second = trace.finish(&[("difference", &difference)]).unwrap().compile(&options).unwrap();
    first.save(place.at("model.comte")).unwrap();
    second.save(place.at("second.comte")).unwrap();

    let server = Running::start(&place, "second.comte");
    let (squaring, client) = (server.remote(), Client::new(first.client_spec()).unwrap());
    let keys = squaring.upload_keys(&client.master_keys().unwrap()).unwrap();
    let [large, small] = [[2.0, 1.0], [1.0, 0.5]].map(|x| client.encrypt(&[x.into()]).unwrap());
    squaring.run_into(&keys, &[(&large).into()], "large").unwrap();
    let small = squaring.run(&keys, &small).unwrap();

    let subtracting = server.remote_at("/models/second", RemoteOptions::new()).unwrap();
    let secret = Stored::from_bytes(&client.secret_key().to_bytes().unwrap()).unwrap();
    let reader = Client::with_key(second.client_spec(), secret).unwrap();
    for (parts, sign) in [(["large".into(), (&small).into()], 1.0), ([(&small).into(), "large".into()], -1.0)] {
        let results = reader.decrypt(&subtracting.run_with(&keys, &parts).unwrap()).unwrap();
        assert_close(results[0].data(), &[3.0 * sign, 0.75 * sign], 1e-2);
    }
}

#[test]
fn a_key_set_that_is_deleted_during_a_run_leaves_no_data() {
    let place = Place::new();
    adding().save(place.at("model.comte")).unwrap();
    let server = Running::start(&place, "");
    for _ in 0..10 {
        let Visitor { remote, client, keys } = &Visitor::join(server.remote());
        let inputs = client.encrypt(&[[0.0; ADDERS].into(), [1.0; ADDERS].into()]).unwrap();
        thread::scope(|scope| {
            scope.spawn(|| while remote.run_into(keys, &[(&inputs).into()], "total").is_ok() {});
            eventually(|| !remote.list_data(keys).unwrap().is_empty());
            remote.delete_keys(keys).unwrap();
        });
        assert_eq!(remote.list_data(keys).unwrap(), [""; 0]);
    }
}
