//! A request's body, no longer than the model needs and no slower than the server allows.

use std::io::Write;
use std::num::NonZeroU64;
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes, HttpBody};
use axum::http::StatusCode;
use http_body_util::BodyExt;
use tokio::runtime::Handle;

use crate::refusal::{Answer, Refusal};

/// How slowly a client may send: it may fall behind the least rate by the timeout.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// The longest that a connection may stall.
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
    pub fn new(body: Body, most: u64, pace: Pace) -> Answer<Self> {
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

    async fn next(&mut self) -> Answer<Option<Bytes>> {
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

    pub async fn collect(mut self) -> Answer<Vec<u8>> {
        let mut all = Vec::with_capacity(self.length as usize);
        while let Some(bytes) = self.next().await? {
            all.extend_from_slice(&bytes);
        }
        Ok(all)
    }

    /// Copies it to a file, on a thread that may block.
    pub fn save(mut self, mut file: impl Write) -> Answer<()> {
        let runtime = Handle::current();
        let mut written = Ok(());
        // After a failure the rest is still read, as a client that is sending would miss the answer.
        while let Some(bytes) = runtime.block_on(self.next())? {
            written = written.and_then(|()| file.write_all(&bytes));
        }
        written.map_err(Refusal::cannot_store)
    }
}
