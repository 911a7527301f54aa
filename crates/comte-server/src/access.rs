//! Who is asking: the client that a bearer token stands for.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};

use crate::lock;
use crate::refusal::{Answer, Refusal};

/// An owner of keys and data. Clients of the same name are the same client.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Client {
    /// `None` for the one client of a server with a single token, or with none.
    pub name: Option<String>,
    /// The bytes that it may store, if it has a limit of its own.
    pub quota: Option<u64>,
}

/// The client of each token. Only hashes are kept, so the time of a look-up tells nothing about a token.
#[derive(Clone, Default)]
pub struct Tokens(HashMap<blake3::Hash, Arc<Client>>);

impl Tokens {
    /// Adds a token, and returns false if it was there already.
    pub fn insert(&mut self, token: &str, client: Client) -> bool {
        self.0.insert(blake3::hash(token.as_bytes()), Arc::new(client)).is_none()
    }

    /// Whether nobody is let in.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

pub struct Access(Mutex<Option<Tokens>>);

impl Access {
    pub fn new(tokens: Option<Tokens>) -> Self {
        Self(Mutex::new(tokens))
    }

    pub fn replace(&self, tokens: Tokens) {
        *lock(&self.0) = Some(tokens);
    }

    pub fn client(&self, headers: &HeaderMap) -> Answer<Arc<Client>> {
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        match &*lock(&self.0) {
            Some(tokens) => bearer(text(header::AUTHORIZATION))
                .and_then(|token| tokens.0.get(&blake3::hash(token.as_bytes())).cloned())
                .ok_or_else(|| {
                    Refusal::new(StatusCode::UNAUTHORIZED, "the token is missing or wrong; give the server's token")
                }),
            None if is_loopback(text(header::HOST)) => Ok(Arc::default()),
            // Another name means a proxy, or a web page whose own name has been pointed here.
            None => Err(Refusal::new(
                StatusCode::FORBIDDEN,
                "without a token the server answers only to a loopback name; start it with one",
            )),
        }
    }
}

fn bearer(authorization: &str) -> Option<&str> {
    let (scheme, token) = authorization.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token)
}

fn is_loopback(host: &str) -> bool {
    host.parse().is_ok_and(|authority: Authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}
