//! Several tokens: what each client has is its own.

use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use comte::{Client, ErrorKind, Remote, RemoteOptions, Stored};

use super::running::{Running, eventually};
use super::visitor::{Visitor, assert_refused};
use super::{Place, WEIGHT};

fn token(index: u64) -> String {
    format!("the-token-of-client-{index:02}")
}

fn connect(server: &Running, path: &str, index: u64) -> comte::Result<Remote> {
    server.remote_at(path, RemoteOptions::new().token(token(index)))
}

#[test]
fn sixteen_clients_get_a_thousand_right_answers_from_two_models_while_one_is_replaced() {
    const OTHER_WEIGHT: f64 = -2.0;
    const NEW_WEIGHT: f64 = 0.5;
    let place = Place::small();
    place.compile("other.comte", OTHER_WEIGHT);
    place.write("clients", (0..16).map(|index| format!("client{index} {}\n", token(index))).collect::<String>());
    let server = Running::start(&place, "other.comte --clients clients --watch");
    let join = |path, index| Visitor::join(connect(&server, path, index).unwrap());
    let is_replaced = || server.log().matches("serving model=\"model\"").count() == 2;
    let requests = AtomicU64::new(0);
    let seed = || requests.fetch_add(1, Ordering::Relaxed);
    let visit = |index| {
        let (old, other) = (join("/models/model", index), join("/models/other", index));
        let both = |visitor: &Visitor, weight| (visitor.check(weight, seed()), other.check(OTHER_WEIGHT, seed()));
        old.remote.upload_data(&old.keys, "mine", &old.encrypt(index)).unwrap();
        // The old version has requests from before the replacement until after it.
        while !is_replaced() {
            both(&old, WEIGHT);
        }
        let new = join("/models/model", index);
        for _ in 0..16 {
            both(&old, WEIGHT);
            both(&new, NEW_WEIGHT);
        }
        old
    };
    let visitors: Vec<Visitor> = thread::scope(|scope| {
        let threads: Vec<_> = (0..16).map(|index| scope.spawn(move || visit(index))).collect();
        eventually(|| server.log().matches("/data/{name} status=201").count() == 16);
        place.compile("model.comte", NEW_WEIGHT);
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    assert!(seed() >= 1024);

    // Each is given the next one's id and a ciphertext under its key, and can still do nothing with them.
    for (index, visitor) in visitors.iter().enumerate() {
        let (remote, next) = (&visitor.remote, &visitors[(index + 1) % 16]);
        let (keys, input) = (&next.keys, next.encrypt(0));
        assert_eq!(remote.list_data(keys).unwrap(), [""; 0]);
        assert_refused(remote.download_data(keys, "mine"), ErrorKind::Input, "nothing is stored");
        assert_refused(remote.delete_data(keys, "mine"), ErrorKind::Input, "nothing is stored");
        assert_refused(remote.run(keys, &input), ErrorKind::Keys, "no keys of this id");
        assert_refused(remote.run_with(keys, &["mine".into()]), ErrorKind::Keys, "no keys of this id");
        assert_refused(remote.upload_data(keys, "mine", &input), ErrorKind::Keys, "no keys of this id");
        assert_refused(remote.delete_keys(keys), ErrorKind::Keys, "no keys of this id");
    }
    let log = server.log();
    assert!(log.contains(r#"route=/models/{model}/v1/keys/{id}/run status=200 client="client15" model="other" ms="#));
    for (visitor, index) in visitors.iter().zip(0..) {
        visitor.assert_results(&visitor.remote.run_with(&visitor.keys, &["mine".into()]).unwrap(), WEIGHT, index);
        assert!(!log.contains(&visitor.keys.to_string()[..12]) && !log.contains(&token(index)));
    }
}

#[test]
fn clients_with_the_same_keys_have_their_own_copies_and_quotas() {
    let place = Place::small();
    let client = Client::new(&Stored::load(place.at("model.client")).unwrap()).unwrap();
    let (keys, input) = (client.evaluation_keys().unwrap(), client.encrypt(&super::sample([0.0; 4])).unwrap());
    let quota = keys.to_bytes().unwrap().len() + input.to_bytes().unwrap().len();
    place.write("clients", format!("small {} {quota}\n../.. {}\n", token(0), token(1)));
    place.write("token", token(2));
    let server = Running::start(&place, "--clients clients --token-file token");
    let [small, large, unnamed] = [0, 1, 2].map(|index| connect(&server, "", index).unwrap());
    let [id, ..] = [&small, &large, &unnamed].map(|remote| remote.upload_keys(&keys).unwrap());
    let mut names = [".lock".into(), format!("{id}.keys"), "clients".into()];
    names.sort();
    assert_eq!(place.names("model.store"), names);
    assert_eq!(place.names("model.store/clients"), ["%2E%2E%2F%2E%2E", "small"]);

    small.upload_data(&id, "first", &input).unwrap();
    small.upload_data(&id, "first", &input).unwrap();
    assert_refused(small.upload_data(&id, "second", &input), ErrorKind::Remote, &format!("your quota of {quota}"));
    assert_refused(small.run_into(&id, &["first".into()], "second"), ErrorKind::Remote, "your quota");
    large.upload_data(&id, "second", &input).unwrap();
    assert_refused(large.run_with(&id, &["first".into()]), ErrorKind::Input, "nothing is stored");
    large.delete_keys(&id).unwrap();
    unnamed.delete_keys(&id).unwrap();
    small.run_with(&id, &["first".into()]).unwrap();
    small.delete_data(&id, "first").unwrap();
    small.upload_data(&id, "second", &input).unwrap();
}

#[test]
fn a_client_that_fills_the_queue_keeps_no_other_out() {
    let place = Place::small();
    place.write("clients", format!("greedy {}\nmodest {}\n", token(0), token(1)));
    let server = Running::start(&place, "--clients clients --queue 2");
    let start_upload = |index| {
        let request = format!("PUT /v1/keys/{}", "0".repeat(64));
        server.offer_with(&request, 1000, &format!("Authorization: Bearer {}\r\n", token(index)))
    };
    assert_eq!([0, 0, 0, 1, 1].map(start_upload).map(|upload| upload.0), [100, 100, 429, 100, 429]);
}

#[test]
fn a_token_is_replaced_or_revoked_while_the_server_runs() {
    let place = Place::small();
    place.write("clients", "# nobody yet\n");
    place.fails("serve model.comte --clients clients", "lists no client");
    place.write("clients", format!("ada {}\n", token(0)));
    let server = Running::start(&place, "--clients clients --watch");
    let visitor = Visitor::join(connect(&server, "", 0).unwrap());
    place.write("clients", format!("{}\n", token(1)));
    eventually(|| server.log().contains("no change to the clients: clients: line 1"));
    visitor.check(WEIGHT, 0);
    place.write("clients", format!("ada {}\n", token(1)));
    eventually(|| connect(&server, "", 0).is_err());
    Visitor { remote: connect(&server, "", 1).unwrap(), ..visitor }.check(WEIGHT, 0);
    // With no token left, the server is closed to all and not open to all.
    place.write("clients", "");
    eventually(|| connect(&server, "", 1).is_err());
    assert_eq!(server.ask("GET /v1/client", "").0, 401);
}
