//! serve, with query and the library's client.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use comte::{ErrorKind, Options};

use super::running::Running;
use super::visitor::Visitor;
use super::{Place, WEIGHT, assert_close, contains, demo, sample, secret_part};

/// Passes connections on to a server, and records all that goes to it.
fn relay(server: &Running) -> (String, Arc<Mutex<Vec<u8>>>) {
    let (listener, target) = (TcpListener::bind("127.0.0.1:0").unwrap(), server.address.clone());
    let (url, sent) = (format!("http://{}", listener.local_addr().unwrap()), Arc::new(Mutex::new(Vec::new())));
    let record = sent.clone();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let (mut server, record) = (TcpStream::connect(&target).unwrap(), record.clone());
            let (mut answers, mut back) = (server.try_clone().unwrap(), client.try_clone().unwrap());
            thread::spawn(move || (std::io::copy(&mut answers, &mut back), back.shutdown(Shutdown::Both)));
            thread::spawn(move || {
                let mut buffer = vec![0; 1 << 16];
                while let Ok(count @ 1..) = client.read(&mut buffer) {
                    record.lock().unwrap().extend(&buffer[..count]);
                    server.write_all(&buffer[..count]).unwrap();
                }
            });
        }
    });
    (url, sent)
}

/// The method and the body of each request.
fn requests(mut traffic: &[u8]) -> Vec<(String, &[u8])> {
    let mut requests = Vec::new();
    while let Some(end) = traffic.windows(4).position(|window| window == b"\r\n\r\n") {
        let head = std::str::from_utf8(&traffic[..end]).unwrap();
        assert!(head.len() < 400, "{head}");
        let length =
            head.lines().find_map(|line| line.strip_prefix("content-length: ")).map_or(0, |n| n.parse().unwrap());
        let (body, rest) = traffic[end + 4..].split_at(length);
        requests.push((head.split(' ').next().unwrap().to_owned(), body));
        traffic = rest;
    }
    assert!(traffic.is_empty());
    requests
}

#[test]
fn a_query_at_secure_parameters_sends_evaluation_keys_once_and_inputs_and_nothing_else() {
    let place = Place::with_model(Options::new());
    let server = Running::start(&place, "");
    let (url, sent) = relay(&server);
    for output in ["first.json", "second.json"] {
        assert!(!place.succeeds(&format!("query {url} input.csv --keys keys -o {output}")).contains("INSECURE"));
        place.assert_right_results(output);
    }
    let sent = sent.lock().unwrap();
    let requests = requests(&sent);
    let methods: Vec<&str> = requests.iter().map(|request| request.0.as_str()).collect();
    assert_eq!(methods, ["GET", "HEAD", "PUT", "POST", "POST", "GET", "HEAD", "POST", "POST"]);
    for (method, body) in requests {
        match method.as_str() {
            "PUT" => assert!(body == place.read("keys/eval.keys")),
            "POST" => drop(<comte::Encrypted as comte::Stored>::from_bytes(body).unwrap()),
            _ => assert!(body.is_empty()),
        }
    }
    assert!(!contains(&sent, secret_part(&place.read("keys/secret.key"))));
}

#[test]
fn a_query_matches_columns_by_name_and_checks_every_sample_before_it_makes_keys() {
    let place = Place::new();
    let table = |order: &[usize], rows: &[[f64; 64]], separator| {
        let line =
            |cell: &dyn Fn(usize) -> String| order.iter().map(|&at| cell(at)).collect::<Vec<_>>().join(separator);
        let rows = rows.iter().map(|row| line(&|at| row[at].to_string()));
        [line(&|at| format!("p{at}"))].into_iter().chain(rows).collect::<Vec<_>>().join("\r\n")
    };
    let rows = [3, 5, 7].map(|step| std::array::from_fn(|at| (at * step % 17) as f64));
    let (forwards, backwards): (Vec<_>, Vec<_>) = (0..64).map(|at| (at, 63 - at)).unzip();
    place.write("clean.csv", table(&forwards, &rows, ","));
    place.write("turned.csv", format!("\u{feff}Digits\r\n\r\n{}", table(&backwards, &rows, ";")));
    place.write("bright.csv", table(&forwards, &[rows[0], [255.0; 64]], ","));
    let compile = format!("compile {} --calibrate clean.csv --divide-by 16 --insecure-ring 9", demo("digits.onnx"));
    place.fails(&format!("{compile} -o model.client"), "is the name of the client part");
    place.succeeds(&format!("{compile} -o model.comte"));
    let server = Running::start(&place, "");
    let query = |name| format!("query {} {name}.csv --keys keys --allow-insecure -o {name}.json", server.url());
    place.fails(&query("bright"), "bright.csv, sample 1: input \"pixels\" holds 255");
    let [clean, turned] = ["clean", "turned"].map(|name| {
        place.succeeds(&query(name));
        place.json(&format!("{name}.json")).concat()
    });
    assert_close(&turned, &clean, 0.01);
    place.succeeds("keygen model.client -o others");
    place.write("keys/eval.keys", place.read("others/eval.keys"));
    place.fails(&query("clean"), "the keys differ");
    assert_eq!(server.metric("stored_key_sets"), 1.0);
}

#[test]
fn a_query_sends_the_same_requests_whether_or_not_a_decryption_fails() {
    // The samples make the sum small, and the first input, though within the bounds, makes it large.
    let (place, trace) = (Place::new(), comte::Trace::new());
    let y = trace.input("x", &[4], -1.0..=1.0).sum(&[0]).tanh();
    let samples = (0..20).map(|step| sample([1.0, -1.0, 0.01 * f64::from(step), 0.0]).to_vec());
    let program =
        trace.finish(&[("y", &y)]).unwrap().compile(&Options::new().insecure_ring(8).samples(samples.collect()));
    comte::Stored::save(&program.unwrap(), place.at("model.comte")).unwrap();
    place.write("input.csv", "1,1,1,1\n1,-1,0.1,0\n1,-1,0.1,0\n");
    place.succeeds("keygen model.comte -o keys");
    let server = Running::start(&place, "");
    let query = format!("query {} input.csv --keys keys --allow-insecure -o output.json", server.url());
    place.fails(&query, "Make new keys");
    assert_eq!(server.metric("evaluations_total"), 3.0);
}

#[test]
fn an_error_names_the_proxy_that_was_asked() {
    let place = Place::small();
    let proxy = answering("403 Forbidden", Vec::new());
    let setup = format!("unset no_proxy NO_PROXY; export http_proxy={proxy}");
    let words = format!("through the proxy {}, from http_proxy", proxy.trim_start_matches("http://"));
    place.fails_after(&setup, "query http://models.invalid input.csv --keys keys", &words);
}

#[test]
fn sixteen_clients_get_a_thousand_right_answers_in_flat_memory_and_are_remembered_after_a_kill() {
    let place = Place::with_model(Options::new().insecure_ring(10));
    let spec: comte::ClientSpec = comte::Stored::load(place.at("model.client")).unwrap();
    // Room for five sets and six requests, so that sets are evicted and requests turned away.
    let options = format!("--queue 6 --key-memory {}", 5 * 2 * spec.key_bytes());
    let server = Running::start(&place, &options);
    let join = || Visitor::join(server.remote());
    let clients = thread::scope(|scope| [(); 16].map(|()| scope.spawn(join)).map(|client| client.join().unwrap()));
    let resident_kib_after = |rounds: std::ops::Range<u64>| {
        thread::scope(|scope| {
            for (client, index) in clients.iter().zip(0..) {
                let rounds = rounds.clone();
                scope.spawn(move || rounds.for_each(|round| client.check(WEIGHT, 16 * round + index)));
            }
        });
        let ps = std::process::Command::new("ps").args(["-o", "rss=", "-p", &server.child.id().to_string()]).output();
        String::from_utf8(ps.unwrap().stdout).unwrap().trim().parse::<u64>().unwrap()
    };
    let (early, late) = (resident_kib_after(0..16), resident_kib_after(16..63));
    // Keeping the 752 later inputs would take 25 MB, and their key sets far more.
    assert!(late < early + 8192, "the server grew from {early} to {late} KiB");
    assert_eq!(["evaluations_total", "resident_key_sets"].map(|name| server.metric(name)), [1008.0, 5.0]);
    assert!(server.metric("key_loads_total") > 16.0);
    assert!(server.metric("requests_total{route=\"/v1/keys/{id}/run\",status=\"429\"}") > 0.0);

    drop(server);
    let server = Running::start(&place, &options);
    let clients = clients.map(|client| Visitor { remote: server.remote(), ..client });
    clients.iter().for_each(|client| client.check(WEIGHT, 0));
    let (Visitor { remote, client: first, keys: first_keys }, second_keys) = (&clients[0], &clients[1].keys);
    let inputs = first.encrypt(&sample([0.0; 4])).unwrap();
    assert!(remote.run(second_keys, &inputs).unwrap_err().to_string().contains("the keys differ"));
    remote.delete_keys(first_keys).unwrap();
    assert_eq!(remote.run(first_keys, &inputs).unwrap_err().kind(), ErrorKind::Keys);
    assert_eq!(server.metric("stored_key_sets"), 15.0);
}

/// A server that gives one answer to one request.
fn answering(head: &'static str, body: Vec<u8>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        BufReader::new(&stream).lines().map(Result::unwrap).find(String::is_empty);
        stream.write_all(&[format!("HTTP/1.1 {head}\r\nConnection: close\r\n\r\n").into_bytes(), body].concat())
    });
    url
}

#[test]
fn a_client_makes_no_keys_for_what_it_cannot_trust() {
    let place = Place::small();
    let query = |head, body, options| format!("query {} input.csv --keys keys {options}", answering(head, body));
    let honest = place.read("model.client");
    place.fails(&query("200 OK", honest.clone(), ""), "parameters are insecure");

    // The same part, claiming to be secure. A longer form of the text's header keeps the length.
    let at = honest.windows(9).position(|window| window == b"\x68Insecure").unwrap();
    let mut forged = [&honest[..at], b"\x78\x07Bits128", &honest[at + 9..honest.len() - 32]].concat();
    forged.extend(blake3::keyed_hash(forged[96..].first_chunk().unwrap(), &forged[128..]).as_bytes());
    place.fails(&query("200 OK", forged, "--allow-insecure"), "128-bit security allows");

    place.fails(&query("200 OK", honest.clone(), "--allow-insecure --max-key-bytes 1KiB"), "above the limit of 1024");
    place.fails(&query("200 OK", honest, "--max-client-part-bytes 100"), "more than 100 bytes");
    place.fails(&query("200 OK", b"<html>".to_vec(), ""), "not one of Comte's files");
    place.fails(&query("307 Temporary Redirect\r\nLocation: /elsewhere", vec![], ""), "307");
    place.fails(&query("500 Oh\r\nContent-Type: text/plain", b"\x1b[2Jgone\nmore".to_vec(), ""), "\\u{1b}[2Jgone");
    place.fails("query model.comte input.csv --keys keys", "not a server's address");
}
