//! The options of a connection.

use std::time::Duration;

/// How to reach a server, and what to accept from it.
#[derive(Clone)]
#[must_use]
pub struct RemoteOptions {
    pub(super) token: Option<String>,
    pub(super) ca_certificates: Option<Vec<u8>>,
    pub(super) timeout: Duration,
    pub(super) allow_insecure: bool,
    pub(super) max_client_spec_bytes: u64,
    pub(super) max_key_bytes: u64,
}

impl Default for RemoteOptions {
    fn default() -> Self {
        Self {
            token: None,
            ca_certificates: None,
            timeout: Duration::from_secs(3600),
            allow_insecure: false,
            max_client_spec_bytes: 256 << 20,
            max_key_bytes: 16 << 30,
        }
    }
}

impl RemoteOptions {
    /// No token, the public certificate authorities, and secure parameters only.
    pub fn new() -> Self {
        Self::default()
    }

    /// The server's bearer token.
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    /// Trusts these authorities, in PEM, in place of the public ones.
    pub fn ca_certificates(self, pem: impl Into<Vec<u8>>) -> Self {
        Self { ca_certificates: Some(pem.into()), ..self }
    }

    /// The longest that one request may take, and that a busy server is waited for. An hour by default.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: timeout.min(Duration::from_secs(u32::MAX.into())), ..self }
    }

    /// Accepts parameters without security, under which the server can read the inputs. For tests.
    pub fn allow_insecure(self) -> Self {
        Self { allow_insecure: true, ..self }
    }

    /// The largest client part to download. 256 MiB by default.
    pub fn max_client_spec_bytes(self, max_client_spec_bytes: u64) -> Self {
        Self { max_client_spec_bytes, ..self }
    }

    /// The most that a server may ask for in keys, or in one sample's ciphertexts. 16 GiB by default.
    pub fn max_key_bytes(self, max_key_bytes: u64) -> Self {
        Self { max_key_bytes, ..self }
    }
}
