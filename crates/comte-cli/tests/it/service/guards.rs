//! What the server refuses, and that a refusal harms nobody else.

use std::io::{Read, Write};
use std::process::Command;
use std::time::Duration;

use comte::KeyId;

use super::Place;
use super::running::{Running, answer, assert_answer, eventually};

/// Makes keys in a folder. Returns their route and their file.
fn keys(place: &Place, folder: &str) -> (String, Vec<u8>) {
    place.succeeds(&format!("keygen model.client -o {folder}"));
    let file = place.read(&format!("{folder}/eval.keys"));
    let id: String = file[file.len() - 32..].iter().map(|byte| format!("{byte:02x}")).collect();
    (format!("/v1/keys/{}", id.parse::<KeyId>().unwrap()), file)
}

fn one_input(place: &Place, folder: &str) -> Vec<u8> {
    place.succeeds(&format!("encrypt model.client input.csv --limit 1 --key {folder}/secret.key -o input.ct"));
    place.read("input.ct")
}

#[test]
fn a_token_guards_every_route_but_health() {
    let place = Place::small();
    place.write("token", "0123456789abcdef0123\n");
    place.write("short", "secret");
    place.fails("serve model.comte --token-file short", "too short");
    let server = Running::start(&place, "--token-file token");
    for request in
        ["GET /metrics", "GET /v1/client", "HEAD /v1/keys/0", "PUT /v1/keys/0", "POST /v1/keys/0/run", "GET /"]
    {
        assert_eq!(server.ask(request, "").0, 401);
        assert_eq!(server.ask(request, "Authorization: Bearer 0123456789abcdef012\r\n").0, 401);
    }
    assert_answer(server.ask("GET /health", ""), 200, "ok");
    let query = format!("query {} input.csv --keys keys --allow-insecure -o output.json", server.url());
    place.fails(&query, "the token is missing or wrong");
    assert!(place.command("export COMTE_TOKEN=0123456789abcdef0123", &query).output().unwrap().status.success());
    place.assert_right_results("output.json");
    let open = Running::start(&place, "");
    assert_answer(open.ask("GET /v1/client", "Host: models.example\r\n"), 403, "without a token");
}

#[test]
fn bad_uploads_and_requests_replace_nothing_and_leave_nothing() {
    let place = Place::small();
    let ((mine, my_keys), (theirs, their_keys), (third, third_keys)) =
        (keys(&place, "a"), keys(&place, "b"), keys(&place, "c"));
    let server = Running::start(&place, &format!("--max-stored {}", 2 * my_keys.len() + 10));
    let put = |route: &str, body: &[u8]| server.send(&format!("PUT {route}"), body);
    assert_eq!([put(&mine, &my_keys).0, put(&mine, &my_keys).0], [201, 200]);
    let stored = place.names("model.store");
    assert_answer(put(&mine, &their_keys), 400, "not that of these keys");
    assert_answer(put(&third, &their_keys), 400, "not that of these keys");
    assert_answer(put("/v1/keys/..%2Fmodel.comte", &their_keys), 400, "64 hexadecimal digits");
    assert_answer(put(&theirs, &place.read("b/public.key")), 400, "not evaluation keys");
    assert_answer(put(&theirs, &their_keys[..their_keys.len() - 1]), 400, "truncated");
    assert_answer(put(&theirs, &[&their_keys[..5000], b"flip", &their_keys[5004..]].concat()), 400, "damaged");
    assert_eq!(server.offer(&format!("PUT {theirs}"), 1 << 40).0, 413);
    assert_eq!(server.ask(&format!("PUT {theirs}"), "Transfer-Encoding: chunked\r\n").0, 411);

    // An upload holds its room only until it is abandoned.
    let (status, mut abandoned) = server.offer(&format!("PUT {third}"), third_keys.len());
    abandoned.write_all(&third_keys[..5000]).unwrap();
    assert_eq!([status, put(&theirs, &their_keys).0], [100, 507]);
    drop(abandoned);
    assert_eq!(place.names("model.store").iter().filter(|name| name.ends_with(".keys")).count(), 1);
    eventually(|| put(&theirs, &their_keys).0 == 201);
    assert_answer(put(&third, &third_keys), 507, "--max-stored");
    assert_eq!(server.ask(&format!("DELETE {theirs}"), "").0, 204);
    assert_eq!(place.names("model.store"), stored);

    let (input, run) = (one_input(&place, "a"), format!("POST {mine}/run"));
    assert_answer(server.send(&format!("POST {theirs}/run"), &input), 404, "upload them");
    assert_answer(server.send(&run, &input[..input.len() - 1]), 400, "truncated");
    assert_eq!(server.offer(&run, 3 * input.len() + 4096).0, 413);
    assert_answer(server.send(&run, &input), 200, "server-timing: evaluation;dur=");
    assert!(!server.ask("GET /metrics", "").1.contains(&mine[9..17]));
}

#[test]
fn a_stored_key_file_that_is_damaged_or_holds_other_keys_is_repaired_by_the_next_upload() {
    let place = Place::small();
    let ((route, file), (_, other_file), input) = (keys(&place, "a"), keys(&place, "b"), one_input(&place, "a"));
    let (put, run) = (format!("PUT {route}"), format!("POST {route}/run"));
    let stored = format!("model.store/{}.keys", route.rsplit('/').next().unwrap());
    let flipped = [&file[..5000], b"flip", &file[5004..]].concat();
    // There is no room for a second copy.
    let server = Running::start(&place, &format!("--max-stored {}", file.len() + 4096));
    for damaged in [&other_file, &flipped] {
        place.write(&stored, damaged);
        assert_answer(server.send(&run, &input), 404, "upload them");
        assert_eq!([server.ask(&format!("HEAD {route}"), "").0, server.send(&put, &file).0], [404, 201]);
    }
    place.write(&stored, &flipped);
    assert_eq!([server.send(&put, &file).0, server.send(&run, &input).0], [200, 200]);
    assert!(server.log().contains("model.store/ID.keys: it is damaged") && !server.log().contains(&route[9..17]));
}

/// A proxy does this, and so does a client without `Expect: 100-continue`.
#[test]
fn a_client_that_sends_its_whole_body_before_it_reads_still_gets_the_refusal() {
    let (place, body) = (Place::small(), vec![0; 16 << 20]);
    let server = Running::start(&place, "");
    let mut request = server.begin("POST /v1/keys/0/run", &format!("Content-Length: {}\r\n", body.len()));
    request.write_all(&body).unwrap();
    assert_answer(answer(request), 404, "upload them");
    assert_answer(server.ask("GET /v1/keys/0", ""), 405, "allow: HEAD,PUT,DELETE");
}

#[test]
fn a_full_disk_or_a_kill_in_the_middle_of_an_upload_leaves_nothing() {
    let place = Place::small();
    let (route, file) = keys(&place, "keys");
    let server = Running::start_after(&place, "ulimit -f 8; trap '' XFSZ", "model.comte");
    assert_eq!([server.send(&format!("PUT {route}"), &file).0, server.ask("GET /health", "").0], [507, 200]);
    let (_, mut upload) = server.offer(&format!("PUT {route}"), file.len());
    upload.write_all(&file[..2000]).unwrap();
    drop(server);
    let server = Running::start(&place, "");
    assert_eq!(place.names("model.store"), [".lock"]);
    assert_eq!([server.ask(&format!("HEAD {route}"), "").0, server.send(&format!("PUT {route}"), &file).0], [404, 201]);
}

#[test]
fn slow_clients_are_cut_off_and_give_up_their_places() {
    let place = Place::small();
    let (route, file) = keys(&place, "keys");
    let (server, put) = (Running::start(&place, "--timeout 2 --queue 1"), format!("PUT {route}"));
    let mut silent = server.connect();
    let (_, slow) = server.offer(&put, file.len());
    assert_answer(server.send(&put, &file), 429, "queue is full");
    // It never stalls for as long as the timeout, but stays far below the least rate.
    let mut drip = slow.try_clone().unwrap();
    std::thread::spawn(move || {
        while drip.write_all(&[0x89]).is_ok() {
            std::thread::sleep(Duration::from_millis(300));
        }
    });
    let mut status = [0; 12];
    (&slow).read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 408");
    silent.read_to_end(&mut Vec::new()).unwrap();
    eventually(|| server.send(&put, &file).0 == 201);
}

#[test]
fn a_signal_lets_the_request_under_way_finish() {
    let place = Place::small();
    let ((route, file), input) = (keys(&place, "keys"), one_input(&place, "keys"));
    let mut server = Running::start(&place, "");
    server.send(&format!("PUT {route}"), &file);
    let (_, mut request) = server.offer(&format!("POST {route}/run"), input.len());
    let mut idle = server.connect();
    idle.write_all(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    idle.read_exact(&mut [0; 12]).unwrap();
    assert!(Command::new("sh").args(["-c", &format!("kill -TERM {}", server.child.id())]).status().unwrap().success());
    // The server closes idle connections once it has the signal.
    idle.read_to_end(&mut Vec::new()).unwrap();
    request.write_all(&input).unwrap();
    assert_eq!(answer(request).0, 200);
    assert!(server.child.wait().unwrap().success());
}
