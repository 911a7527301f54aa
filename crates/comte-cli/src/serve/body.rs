//! A request's body, no longer than the model needs and no slower than the server allows.

use std::io::{self, Read};
use std::num::NonZeroU64;
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes, HttpBody};
use axum::http::StatusCode;
use http_body_util::BodyExt;
use tokio::runtime::Handle;

use super::routes::Refusal;

/// How slowly a client may send: it may fall behind the least rate by the timeout.
#[derive(Clone, Copy)]
pub struct Pace {
    pub timeout: Duration,
    /// In bytes a second.
    pub least_rate: NonZeroU64,
}

pub struct Incoming {
    body: Body,
    /// As declared. The HTTP layer holds the client to it.
    pub length: u64,
    pace: Pace,
    /// How much longer the server will wait.
    patience: Duration,
}

impl Incoming {
    /// Judges a body by its declared length, before any of it is asked for.
    pub fn new(body: Body, most: u64, pace: Pace) -> Result<Self, Refusal> {
        let Some(length) = body.size_hint().exact() else {
            return Err(Refusal::new(StatusCode::LENGTH_REQUIRED, "the body has no length; send Content-Length"));
        };
        if length > most {
            let message = format!(
                "the body has {length} bytes, and this model needs at most {most}; send its own keys, or one sample a request"
            );
            return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, message));
        }
        Ok(Self { body, length, pace, patience: pace.timeout })
    }

    async fn next(&mut self) -> Result<Option<Bytes>, Refusal> {
        let start = Instant::now();
        let slow = |_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body came too slowly; send it again");
        let broken = |_| Refusal::new(StatusCode::BAD_REQUEST, "the body broke off; send it again");
        let Some(frame) = tokio::time::timeout(self.patience, self.body.frame()).await.map_err(slow)? else {
            return Ok(None);
        };
        let bytes = frame.map_err(broken)?.into_data().unwrap_or_default();
        let earned = Duration::from_secs_f64(bytes.len() as f64 / self.pace.least_rate.get() as f64);
        self.patience = (self.patience.saturating_sub(start.elapsed()) + earned).min(self.pace.timeout);
        Ok(Some(bytes))
    }

    pub async fn collect(mut self) -> Result<Vec<u8>, Refusal> {
        let mut all = Vec::with_capacity(self.length as usize);
        while let Some(bytes) = self.next().await? {
            all.extend_from_slice(&bytes);
        }
        Ok(all)
    }
}

/// A body, for a thread that may block.
pub struct Blocking {
    incoming: Incoming,
    runtime: Handle,
    unread: Bytes,
    failure: Option<Refusal>,
}

impl Blocking {
    pub fn new(incoming: Incoming) -> Self {
        Self { incoming, runtime: Handle::current(), unread: Bytes::new(), failure: None }
    }

    /// Reads what is left, as a client that is still sending would miss the answer. Fails if the transfer did.
    pub fn finish(mut self) -> Result<(), Refusal> {
        let _ = io::copy(&mut self, &mut io::sink());
        self.failure.map_or(Ok(()), Err)
    }
}

impl Read for Blocking {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() && self.failure.is_none() {
            match self.runtime.block_on(self.incoming.next()) {
                Ok(Some(bytes)) => self.unread = bytes,
                Ok(None) => return Ok(0),
                Err(failure) => self.failure = Some(failure),
            }
        }
        if self.failure.is_some() {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        (&self.unread.split_to(buffer.len().min(self.unread.len()))[..]).read(buffer)
    }
}
