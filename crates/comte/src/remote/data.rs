//! Encrypted inputs and results that the server stores under a key set, each with a name.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

use super::Remote;
use crate::{Encrypted, Error, ErrorKind, KeyId, Result, Stored};

/// Enough for the names of a million data.
const LONGEST_LIST: u64 = 256 << 20;

/// Some of the inputs of a run on a server. Both a `&str` and an `&Encrypted` convert to it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum RemoteInput<'a> {
    /// The inputs or results that the server has under this name.
    Stored(&'a str),
    /// Those that travel with the request.
    Sent(&'a Encrypted),
}

impl<'a> From<&'a str> for RemoteInput<'a> {
    fn from(name: &'a str) -> Self {
        Self::Stored(name)
    }
}

impl<'a> From<&'a Encrypted> for RemoteInput<'a> {
    fn from(inputs: &'a Encrypted) -> Self {
        Self::Sent(inputs)
    }
}

#[derive(Deserialize)]
struct List {
    data: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    name: String,
}

impl Remote {
    /// Stores inputs on the server for [`Self::run_with`], in place of whatever had this name.
    ///
    /// A name is any printable text of up to 80 bytes, and is not secret from the server.
    pub fn upload_data(&self, keys: &KeyId, name: &str, inputs: &Encrypted) -> Result<()> {
        let (link, url, bytes) = (&self.link, self.at_version(&route(keys, name)?), inputs.to_bytes()?);
        link.found(link.exchange(|| link.sending(link.agent.put(&url)).send(&bytes))?, ErrorKind::Keys).map(drop)
    }

    /// Fetches stored inputs or results. If nothing has this name, the error's kind is [`ErrorKind::Input`].
    pub fn download_data(&self, keys: &KeyId, name: &str) -> Result<Encrypted> {
        let (link, url) = (&self.link, self.link.at(&route(keys, name)?));
        let response = link.found(link.exchange(|| link.signed(link.agent.get(&url)).call())?, ErrorKind::Input)?;
        self.encrypted(response, self.max_data_bytes, "raise the limit on keys")
    }

    /// The names of all that is stored under a key set, in order.
    pub fn list_data(&self, keys: &KeyId) -> Result<Vec<String>> {
        let (link, url) = (&self.link, self.link.at(&format!("keys/{keys}/data")));
        let response = link.accepted(link.exchange(|| link.signed(link.agent.get(&url)).call())?)?;
        let bytes = link.body(response, LONGEST_LIST, "that is no list of names")?;
        let list: List = serde_json::from_slice(&bytes)
            .map_err(|_| link.error("its answer is no list of names; check the address".into()))?;
        Ok(list.data.into_iter().map(|listed| listed.name).collect())
    }

    /// Has the server forget stored inputs or results. If nothing has this name, the kind is [`ErrorKind::Input`].
    pub fn delete_data(&self, keys: &KeyId, name: &str) -> Result<()> {
        let (link, url) = (&self.link, self.link.at(&route(keys, name)?));
        link.found(link.exchange(|| link.signed(link.agent.delete(&url)).call())?, ErrorKind::Input).map(drop)
    }
}

fn route(keys: &KeyId, name: &str) -> Result<String> {
    Ok(format!("keys/{keys}/data/{}", encoded(name)?))
}

/// The part of an address that names a run's inputs in order. An empty name stands for the body's next file.
pub(super) fn query(inputs: &[RemoteInput]) -> Result<String> {
    let is_stored = |input: &RemoteInput| matches!(input, RemoteInput::Stored(_));
    let named = inputs.iter().rposition(is_stored).map_or(0, |last| last + 1);
    let pairs = inputs[..named].iter().map(|input| match input {
        RemoteInput::Stored(name) => Ok(format!("&stored={}", encoded(name)?)),
        RemoteInput::Sent(_) => Ok("&stored=".to_owned()),
    });
    pairs.collect()
}

/// A name as part of an address. Those that a proxy would take for the folder above are never sent.
pub(super) fn encoded(name: &str) -> Result<String> {
    if matches!(name, "" | "." | "..") {
        return Err(Error::new(ErrorKind::Input, format!("{name:?} cannot name stored data; give another name")));
    }
    Ok(utf8_percent_encode(name, NON_ALPHANUMERIC).to_string())
}
