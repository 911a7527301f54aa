//! HTTP with one server: the token, TLS, proxies, waiting while it is busy, and its refusals.

use std::io::Read;
use std::sync::Arc;
use std::time::{Duration, Instant};

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use ureq::http::{Response, StatusCode, Uri};
use ureq::tls::{PemItem, RootCerts, TlsConfig};
use ureq::{Agent, Body, RequestBuilder};

use super::RemoteOptions;
use super::proxy::Route;
use crate::{Error, ErrorKind, Result};

const CONNECTING: Duration = Duration::from_secs(30);
/// The pauses between tries at a busy server double from the first to the second.
const PAUSES: [Duration; 2] = [Duration::from_millis(20), Duration::from_secs(1)];
/// The most of a refusal's text that is shown, in bytes.
const LONGEST_REASON: u64 = 600;
const NOT_IN_AN_ADDRESS: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

pub type Exchanged = std::result::Result<Response<Body>, ureq::Error>;

pub struct Link {
    pub agent: Agent,
    pub url: String,
    route: Route,
    token: Option<String>,
    timeout: Duration,
}

impl Link {
    pub fn new(url: &str, options: &RemoteOptions) -> Result<Self> {
        let refuse = |message: &str| Error::new(ErrorKind::Input, message);
        let usable = |uri: &Uri| matches!(uri.scheme_str(), Some("http" | "https")) && !url.contains(['?', '#', '@']);
        // A model's name is part of its address, and may hold spaces and letters of any script.
        let url = utf8_percent_encode(url, NOT_IN_AN_ADDRESS).to_string();
        let uri = url.parse().ok().filter(usable);
        let uri =
            uri.ok_or_else(|| refuse("that is not a server's address; give one such as http://127.0.0.1:8417"))?;
        if options.token.as_ref().is_some_and(|token| !token.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(refuse("the token has spaces or characters outside ASCII; give the server's token alone"));
        }
        let route = Route::to(&uri, |name| std::env::var(name).ok());
        // A redirection could take keys and inputs anywhere.
        let config = Agent::config_builder()
            .proxy(route.proxy())
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(Some(CONNECTING))
            .timeout_global(Some(options.timeout));
        #[allow(deprecated, reason = "it lacks post-quantum key exchange, and all but the token is encrypted already")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider);
        if let Some(pem) = &options.ca_certificates {
            let certificate = |item| if let Ok(PemItem::Certificate(found)) = item { Some(found) } else { None };
            let certificates: Vec<_> = ureq::tls::parse_pem(pem).filter_map(certificate).collect();
            if certificates.is_empty() {
                return Err(refuse("the authorities hold no certificate; give them in PEM"));
            }
            tls = tls.root_certs(RootCerts::new_with_certs(&certificates));
        }
        let (agent, url) = (config.tls_config(tls.build()).build().into(), url.trim_end_matches('/').to_owned());
        Ok(Self { agent, url, route, token: options.token.clone(), timeout: options.timeout })
    }

    pub fn at(&self, route: &str) -> String {
        format!("{}/v1/{route}", self.url)
    }

    pub fn signed<T>(&self, request: RequestBuilder<T>) -> RequestBuilder<T> {
        self.token.iter().fold(request, |request, token| request.header("authorization", format!("Bearer {token}")))
    }

    /// The server can refuse the body before it is sent.
    pub fn sending<T>(&self, request: RequestBuilder<T>) -> RequestBuilder<T> {
        self.signed(request).header("content-type", "application/octet-stream").header("expect", "100-continue")
    }

    /// Sends a request until the server has room for it.
    pub fn exchange(&self, send: impl Fn() -> Exchanged) -> Result<Response<Body>> {
        let (start, mut pause) = (Instant::now(), PAUSES[0]);
        loop {
            let response = send().map_err(|error| self.broken(error))?;
            if response.status() != StatusCode::TOO_MANY_REQUESTS || start.elapsed() + pause > self.timeout {
                return Ok(response);
            }
            std::thread::sleep(pause);
            pause = (2 * pause).min(PAUSES[1]);
        }
    }

    pub fn accepted(&self, response: Response<Body>) -> Result<Response<Body>> {
        self.found(response, ErrorKind::Remote)
    }

    /// The same, with the kind of error that says that what was asked for is not there.
    pub fn found(&self, response: Response<Body>, missing: ErrorKind) -> Result<Response<Body>> {
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let mut text = Vec::new();
        if response.body().mime_type() == Some("text/plain") {
            let _ = response.into_body().into_reader().take(LONGEST_REASON).read_to_end(&mut text);
        }
        let text = String::from_utf8_lossy(&text);
        let reason = text.lines().next().unwrap_or("check the address, and any proxy on the way");
        let kind = match status {
            StatusCode::NOT_FOUND => missing,
            StatusCode::CONFLICT => ErrorKind::Input,
            _ => ErrorKind::Remote,
        };
        Err(Error::new(kind, self.error(format!("it answered {status}: {reason}")).to_string()))
    }

    pub fn body(&self, response: Response<Body>, most: u64, remedy: &str) -> Result<Vec<u8>> {
        let (declared, mut bytes) = (response.body().content_length().unwrap_or(0), Vec::new());
        if declared <= most {
            let mut reader = response.into_body().into_reader().take(most.saturating_add(1));
            reader.read_to_end(&mut bytes).map_err(|error| self.broken(error))?;
        }
        if declared.max(bytes.len() as u64) > most {
            return Err(self.error(format!("it sent more than {most} bytes; {remedy}")));
        }
        Ok(bytes)
    }

    fn broken(&self, error: impl std::fmt::Display) -> Error {
        self.error(format!(
            "the exchange failed ({error}); check the address, that the server is running, and any certificate"
        ))
    }

    pub fn error(&self, message: String) -> Error {
        Error::new(ErrorKind::Remote, message).about_name(format_args!("{}{}", self.url, self.route))
    }
}
