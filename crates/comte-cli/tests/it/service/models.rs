//! Several models by name, and their versions.

use comte::{ErrorKind, RemoteOptions, Stored};

use super::running::{Running, assert_answer, eventually};
use super::visitor::{Visitor, assert_refused};
use super::{Place, WEIGHT};

#[test]
fn the_models_of_a_folder_come_and_go_under_their_files_names() {
    let place = Place::small();
    std::fs::create_dir(place.at("all")).unwrap();
    place.fails("serve all", "holds no file that ends in .comte");
    place.compile("all/model.comte", 1.0);
    place.fails("serve all model.comte", "would be served under one name");
    place.write("all/notes.txt", "");
    let server = Running::start_after(&place, "", "all/ --watch");
    assert_answer(server.ask("GET /v1/client", ""), 404, "add /models/NAME");
    let connect = |path| server.remote_at(path, RemoteOptions::new());
    let first = Visitor::join(connect("/models/model").unwrap());
    first.check(1.0, 0);
    assert_eq!(place.names("all.store").len(), 2);

    place.compile("all/Größe \"2\".comte", WEIGHT);
    std::fs::remove_file(place.at("all/model.comte")).unwrap();
    eventually(|| {
        server.json("GET /models")["models"].as_array().unwrap().iter().map(|model| &model["name"]).eq(["Größe \"2\""])
    });
    place.succeeds(&format!(
        "query '{}/models/Größe \"2\"' input.csv --keys keys --allow-insecure -o out.json",
        server.url()
    ));
    place.assert_right_results("out.json");
    assert_refused(connect("/models/model"), ErrorKind::Remote, "no model of this name");
    eventually(|| server.metric("resident_key_sets") == 1.0);
}

#[test]
fn a_request_that_names_no_version_reaches_the_one_it_was_made_for() {
    let place = Place::small();
    let server = Running::start(&place, "--watch");
    let old = Visitor::join(server.remote());
    place.write("model.comte", &place.read("model.comte")[..500]);
    eventually(|| server.log().contains("no change to model \"model\": model.comte: it is truncated"));
    old.check(WEIGHT, 0);

    // Under other parameters, so that the old keys and inputs suit only the old version.
    super::program(1.0, comte::Options::new().insecure_ring(7)).save(place.at("model.comte")).unwrap();
    eventually(|| server.metric("model_versions") == 2.0);
    Visitor::join(server.remote()).check(1.0, 0);
    let keys = old.client.evaluation_keys().unwrap().to_bytes().unwrap();
    let route: String = keys[keys.len() - 32..].iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(server.send(&format!("PUT /v1/keys/{route}"), &keys).0, 201);
    assert_eq!(server.send(&format!("POST /v1/keys/{route}/run"), &old.encrypt(0).to_bytes().unwrap()).0, 200);
}

#[test]
fn a_replaced_version_is_freed_when_its_time_is_up() {
    let place = Place::small();
    let server = Running::start(&place, "--watch --keep-replaced 0");
    let old = Visitor::join(server.remote());
    old.check(WEIGHT, 0);
    place.compile("model.comte", 1.0);
    eventually(|| server.metric("resident_key_sets") == 0.0);
    assert_eq!(server.metric("model_versions"), 1.0);
    assert_refused(old.remote.run(&old.keys, &old.encrypt(0)), ErrorKind::Remote, "has been replaced; connect again");
}
