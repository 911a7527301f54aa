//! A server process, and plain HTTP to it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::ops::Deref;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use comte::{Remote, RemoteOptions};
use tempfile::NamedTempFile;

use super::{Place, description};

/// It is killed when dropped, and every answer in its log is then held to the OpenAPI description.
pub struct Running {
    pub child: Child,
    http: Http,
    log: NamedTempFile,
}

/// A server's address, and requests to it.
pub struct Http {
    pub address: String,
}

impl Running {
    pub fn start(place: &Place, options: &str) -> Self {
        Self::start_after(place, "", &format!("model.comte {options}"))
    }

    pub fn start_after(place: &Place, setup: &str, arguments: &str) -> Self {
        let mut command =
            place.command(setup, &format!("serve --listen 127.0.0.1:0 --device cpu --threads 1 {arguments}"));
        let log = NamedTempFile::new().unwrap();
        let mut child = command.stdout(Stdio::piped()).stderr(log.reopen().unwrap()).spawn().unwrap();
        let Some(line) = BufReader::new(child.stdout.take().unwrap()).lines().next() else {
            panic!("the server ended with {:?}: {:?}", child.wait(), std::fs::read_to_string(&log));
        };
        let address = line.unwrap().strip_prefix("listening on http://").unwrap().to_owned();
        Self { child, http: Http { address }, log }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap()).into()
    }
}

impl Deref for Running {
    type Target = Http;

    fn deref(&self) -> &Http {
        &self.http
    }
}

impl Http {
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn remote(&self) -> Remote {
        self.remote_at("", RemoteOptions::new()).unwrap()
    }

    pub fn remote_at(&self, path: &str, options: RemoteOptions) -> comte::Result<Remote> {
        Remote::connect(&(self.url() + path), &options.allow_insecure())
    }

    pub fn json(&self, request: &str) -> serde_json::Value {
        serde_json::from_str(self.ask(request, "").1.split_once("\r\n\r\n").unwrap().1).unwrap()
    }

    pub fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        stream
    }

    /// Sends a request's head. `headers` end with their line breaks.
    pub fn begin(&self, request: &str, headers: &str) -> TcpStream {
        let host = if headers.contains("Host:") { "" } else { "Host: localhost\r\n" };
        let mut stream = self.connect();
        stream.write_all(format!("{request} HTTP/1.1\r\n{host}Connection: close\r\n{headers}\r\n").as_bytes()).unwrap();
        stream
    }

    /// Starts a request with a body, and returns the status with which the server asks for that or refuses it.
    pub fn offer(&self, request: &str, length: usize) -> (u16, TcpStream) {
        self.offer_with(request, length, "")
    }

    pub fn offer_with(&self, request: &str, length: usize, headers: &str) -> (u16, TcpStream) {
        let mut stream = self.begin(request, &format!("Content-Length: {length}\r\nExpect: 100-continue\r\n{headers}"));
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            let mut byte = [0];
            stream.read_exact(&mut byte).unwrap();
            head.extend(byte);
        }
        (status(&head), stream)
    }

    pub fn send(&self, request: &str, body: &[u8]) -> (u16, String) {
        let (status, mut stream) = self.offer(request, body.len());
        if status != 100 {
            return (status, std::io::read_to_string(stream).unwrap());
        }
        stream.write_all(body).unwrap();
        answer(stream)
    }

    pub fn ask(&self, request: &str, headers: &str) -> (u16, String) {
        answer(self.begin(request, headers))
    }

    pub fn metric(&self, name: &str) -> f64 {
        let (_, text) = self.ask("GET /metrics", "");
        text.lines().find_map(|line| line.strip_prefix(&format!("comte_{name} "))).map_or(0.0, |n| n.parse().unwrap())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = (self.child.kill(), self.child.wait());
        if !std::thread::panicking() {
            description::assert_answers_are_described(&self.log());
        }
    }
}

fn status(response: &[u8]) -> u16 {
    String::from_utf8_lossy(&response[9..12]).parse().unwrap()
}

/// The status, and the whole response.
pub fn answer(mut stream: TcpStream) -> (u16, String) {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).unwrap();
    (status(&bytes), String::from_utf8_lossy(&bytes).into())
}

#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60));
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn assert_answer((status, text): (u16, String), expected: u16, words: &str) {
    assert!(status == expected && text.contains(words), "{status}: {text}");
}
