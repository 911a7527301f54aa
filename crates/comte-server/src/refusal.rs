//! What a client is told when its request fails, and what only the operator is told.

use std::fmt::Display;

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use comte::ErrorKind;

/// The hexadecimal digits of a key set's id.
const ID_DIGITS: usize = 64;

pub type Answer<T = Response> = Result<T, Refusal>;

/// A status, and one line that names the cause and the remedy.
#[derive(Clone, Debug)]
pub struct Refusal {
    status: StatusCode,
    message: String,
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn unknown_keys() -> Self {
        Self::new(StatusCode::NOT_FOUND, "the server has no keys of this id; upload them")
    }

    pub fn other_keys() -> Self {
        Self::bad_request("the keys differ: the inputs were not encrypted for the keys of this id; use their own")
    }

    pub fn keys_of_another_model() -> Self {
        Self::bad_request("the keys of this id were made for another model; make them from this one's client part")
    }

    pub fn missing_data(status: StatusCode, name: &str) -> Self {
        Self::new(status, format!("nothing is stored as {name:?} under these keys; check the name"))
    }

    /// A fault of the server's own. The details may name its files, so they go to the log alone.
    pub fn failure(status: StatusCode, error: impl Display) -> Self {
        log_failure(error);
        Self::new(status, "the server could not do this; try again, or have its operator read its log")
    }

    pub fn internal(error: impl Display) -> Self {
        Self::failure(StatusCode::INTERNAL_SERVER_ERROR, error)
    }

    pub fn cannot_store(error: impl Display) -> Self {
        Self::failure(StatusCode::INSUFFICIENT_STORAGE, format_args!("cannot write to the store: {error}"))
    }
}

/// For an error in what the client sent, or else the server's own.
impl From<comte::Error> for Refusal {
    fn from(error: comte::Error) -> Self {
        match error.kind() {
            ErrorKind::OutOfMemory => Self::failure(StatusCode::SERVICE_UNAVAILABLE, error),
            ErrorKind::Io | ErrorKind::Device => Self::internal(error),
            _ => Self::bad_request(error.to_string()),
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = (self.status, self.message + "\n").into_response();
        let (name, value) = match self.status {
            StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Bearer"),
            StatusCode::TOO_MANY_REQUESTS => (header::RETRY_AFTER, "1"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}

/// Runs work that blocks. It goes on to its end even if its client leaves, so it must own the places that it holds.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Answer<T> + Send + 'static) -> Answer<T> {
    tokio::task::spawn_blocking(work).await.map_err(Refusal::internal)?
}

pub fn log_failure(error: impl Display) {
    tracing::error!("{}", without_ids(&error.to_string()));
}

/// Paths in the store hold ids, with which a reader of the log could use or delete the key sets.
fn without_ids(text: &str) -> String {
    let runs = text.as_bytes().chunk_by(|a, b| a.is_ascii_hexdigit() == b.is_ascii_hexdigit());
    let shown = runs.map(|run| if run.len() >= ID_DIGITS && run[0].is_ascii_hexdigit() { b"ID" } else { run });
    shown.map(String::from_utf8_lossy).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_log_gets_a_path_without_its_id() {
        let text = format!("dépôt/{}.keys: 1234 bytes", "0af".repeat(22));
        assert_eq!(super::without_ids(&text), "dépôt/ID.keys: 1234 bytes");
    }
}
