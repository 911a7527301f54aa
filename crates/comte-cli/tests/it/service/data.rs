//! Inputs and results that are stored on the server.

use std::io::Write;

use comte::{ErrorKind, Stored};

use super::running::{Running, assert_answer};
use super::visitor::{Visitor, assert_refused};
use super::{Place, WEIGHT};

#[test]
fn stored_inputs_stay_on_the_device_until_they_are_replaced() {
    let place = Place::small();
    let server = Running::start(&place, "");
    let visitor = Visitor::join(server.remote());
    let Visitor { remote, keys, .. } = &visitor;
    for seed in [1, 2] {
        remote.upload_data(keys, "x", &visitor.encrypt(seed)).unwrap();
        for _ in 0..3 {
            visitor.assert_results(&remote.run_with(keys, &["x".into()]).unwrap(), WEIGHT, seed);
        }
        assert_eq!(server.metric("data_loads_total"), seed as f64);
    }
    remote.delete_data(keys, "x").unwrap();
    assert_refused(remote.run_with(keys, &["x".into()]), ErrorKind::Input, "nothing is stored as \"x\"");
}

#[test]
fn a_request_that_needs_more_than_the_budget_still_runs() {
    let place = Place::with_model(comte::Options::new().insecure_ring(10));
    let spec: comte::ClientSpec = Stored::load(place.at("model.client")).unwrap();
    let server = Running::start(&place, &format!("--key-memory {}", 2 * spec.key_bytes()));
    let visitors = [(); 3].map(|()| Visitor::join(server.remote()));
    std::thread::scope(|scope| {
        for visitor in &visitors {
            let Visitor { remote, keys, .. } = visitor;
            remote.upload_data(keys, "x", &visitor.encrypt(1)).unwrap();
            let check = |_| visitor.assert_results(&remote.run_with(keys, &["x".into()]).unwrap(), WEIGHT, 1);
            scope.spawn(move || (0..5).for_each(check));
        }
    });
    assert_eq!(server.metric("resident_key_sets"), 1.0);
}

#[test]
fn what_was_stored_survives_a_kill_and_the_loss_of_its_keys_and_goes_when_they_are_deleted() {
    let place = Place::small();
    let server = Running::start(&place, "");
    let visitor = Visitor::join(server.remote());
    let names = ["../Total", "../total", "a+b &c=%41#?é"];
    for (name, seed) in names.iter().zip(0..) {
        visitor.remote.run_into(&visitor.keys, &[(&visitor.encrypt(seed)).into()], name).unwrap();
    }
    let input = visitor.encrypt(0).to_bytes().unwrap();
    let (_, mut upload) = server.offer(&format!("PUT /v1/keys/{}/data/..%2Ftotal", visitor.keys), input.len());
    upload.write_all(&input[..1000]).unwrap();
    drop(server);

    std::fs::remove_file(place.at(&format!("model.store/{}.keys", visitor.keys))).unwrap();
    let server = Running::start(&place, "");
    let visitor = Visitor { remote: server.remote(), ..visitor };
    let Visitor { remote, keys, .. } = &visitor;
    assert_eq!(remote.list_data(keys).unwrap(), names);
    assert_eq!(server.metric("stored_data"), 3.0);
    for (name, seed) in names.iter().zip(0..) {
        visitor.assert_results(&remote.download_data(keys, name).unwrap(), WEIGHT, seed);
    }
    remote.delete_keys(keys).unwrap();
    assert_eq!(place.names("model.store"), [".lock"]);
}

#[test]
fn bad_data_replaces_nothing() {
    let place = Place::small();
    let server = Running::start(&place, "");
    let [visitor, other] = [(); 2].map(|()| Visitor::join(server.remote()));
    let Visitor { remote, keys, .. } = &visitor;
    let (input, route) = (visitor.encrypt(1), format!("/v1/keys/{keys}"));
    remote.upload_data(keys, "x", &input).unwrap();
    assert_refused(remote.upload_data(keys, "x", &other.encrypt(0)), ErrorKind::Remote, "the keys differ");
    assert_refused(remote.run_into(keys, &[(&other.encrypt(0)).into()], "x"), ErrorKind::Remote, "the keys differ");
    assert_refused(remote.upload_data(keys, "..", &input), ErrorKind::Input, "cannot name stored data");
    assert_refused(remote.upload_data(keys, "a\nb", &input), ErrorKind::Remote, "control character");
    let (bytes, put) = (input.to_bytes().unwrap(), format!("PUT {route}/data/x"));
    assert_answer(server.send(&put, &bytes[1..]), 400, "not one of Comte's files");
    assert_answer(server.send(&put, &[&bytes, &b"\n"[..]].concat()), 400, "after its end");
    assert_answer(server.send(&format!("PUT {route}/data/%FF"), &bytes), 400, "UTF-8");
    assert_answer(server.send(&format!("POST {route}/run?into=x&into=y"), &bytes), 400, "one name only");
    assert_eq!(server.offer(&put, 1 << 30).0, 413);
    visitor.assert_results(&remote.run_with(keys, &["x".into()]).unwrap(), WEIGHT, 1);

    remote.run_into(keys, &["x".into()], "y").unwrap();
    assert_refused(remote.run_with(keys, &["y".into()]), ErrorKind::Input, "results, not inputs");
    place.write(&format!("model.store/{keys}.data/x.ct"), &bytes[..1000]);
    assert_refused(remote.run_with(keys, &["x".into()]), ErrorKind::Input, "\"x\" is damaged");
    assert_eq!(remote.list_data(keys).unwrap(), ["x", "y"]);
}
