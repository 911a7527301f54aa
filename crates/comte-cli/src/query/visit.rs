//! One client's requests to a server.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};
use comte::{Encrypted, ErrorKind, KeyId, Remote, RemoteInput, Stored};

use crate::{files, show};

/// The inputs that each request sends, encrypted when it is their turn. `None` where all of them are stored.
pub type Requests<'a> = Box<dyn ExactSizeIterator<Item = comte::Result<Option<Encrypted>>> + 'a>;

/// The seconds that one sample took.
pub struct Time {
    pub whole: f64,
    /// By the server's own account.
    pub evaluation: Option<f64>,
}

/// A connection to a server that has been given the client's keys.
pub struct Visit {
    remote: Remote,
    key_file: PathBuf,
    keys: KeyId,
}

impl Visit {
    pub fn start(remote: Remote, key_file: PathBuf) -> Result<Self> {
        let keys = send_keys(&remote, &key_file)?;
        Ok(Self { remote, key_file, keys })
    }

    /// Has the server evaluate every sample, writes the encrypted results to `sink`, and hangs up.
    pub fn fetch_all(self, stored: &[&str], requests: Requests, mut sink: impl Write) -> Result<Vec<Time>> {
        let (mut times, mut start) = (Vec::new(), Instant::now());
        for_each(requests, "evaluating", |sent| {
            let (results, evaluation) = self.ask(|remote| remote.run_with_timed(&self.keys, &parts(stored, sent)))?;
            results.write_to(&mut sink).context("cannot keep its result; set TMPDIR to a folder with room")?;
            sink.flush()?;
            times.push(Time { whole: start.elapsed().as_secs_f64(), evaluation });
            start = Instant::now();
            Ok(())
        })?;
        Ok(times)
    }

    pub fn run_into(&self, stored: &[&str], requests: Requests, name: &str) -> Result<()> {
        let count = files::samples(requests.len());
        for_each(requests, "evaluating", |sent| {
            self.ask(|remote| remote.run_into(&self.keys, &parts(stored, sent), name))
        })?;
        show::note(format!("ran {count}, and stored the results as {name:?}"));
        Ok(())
    }

    pub fn upload(&self, requests: Requests, name: &str) -> Result<()> {
        let store = |inputs: &Encrypted| self.ask(|remote| remote.upload_data(&self.keys, name, inputs));
        for_each(requests, "uploading", |sent| sent.map_or(Ok(()), store))?;
        show::note(format!("stored the input as {name:?}"));
        Ok(())
    }

    /// The server's operator may remove keys at any time. A request that finds none has changed nothing.
    fn ask<T>(&self, request: impl Fn(&Remote) -> comte::Result<T>) -> Result<T> {
        match request(&self.remote) {
            Err(error) if error.kind() == ErrorKind::Keys => {
                send_keys(&self.remote, &self.key_file)?;
                Ok(request(&self.remote)?)
            }
            answer => Ok(answer?),
        }
    }
}

fn parts<'a>(stored: &[&'a str], sent: Option<&'a Encrypted>) -> Vec<RemoteInput<'a>> {
    stored.iter().map(|&name| name.into()).chain(sent.map(RemoteInput::from)).collect()
}

fn send_keys(remote: &Remote, key_file: &Path) -> Result<KeyId> {
    let _spinner = show::progress("sending the keys", None);
    Ok(remote.upload_key_file(key_file)?)
}

fn for_each(
    requests: Requests,
    label: &'static str,
    mut send: impl FnMut(Option<&Encrypted>) -> Result<()>,
) -> Result<()> {
    let bar = show::progress(label, Some(requests.len()));
    for (index, inputs) in bar.wrap_iter(requests.enumerate()) {
        let sent = inputs.map_err(Into::into).and_then(|inputs| send(inputs.as_ref()));
        sent.with_context(|| format!("sample {index}"))?;
    }
    Ok(())
}
