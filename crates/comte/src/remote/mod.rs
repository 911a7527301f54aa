//! A client for `comte serve`.

mod data;
mod link;
mod options;
mod proxy;

use std::fs::File;
use std::path::Path;

use ureq::http::{Response, StatusCode};
use ureq::{Body, RequestBuilder, SendBody};

pub use self::data::RemoteInput;
use self::link::{Exchanged, Link};
pub use self::options::RemoteOptions;
use crate::ckks::EvaluationKeys;
use crate::{ClientSpec, Encrypted, Error, ErrorKind, KeyId, LoadOptions, MessageBytes, Result, Stored};

/// A version of a model is named by this many bytes from the end of its client part.
const VERSION_BYTES: usize = 16;

/// A model that `comte serve` runs. It handles no secret key, and any number of threads may share it.
///
/// The address is the server's, followed by `/models/NAME` if it has several models. A `Remote` stays with the version
/// of the model that it first found, so connect again to move to a newer one.
///
/// ```no_run
/// use comte::{Array, Client, Remote, RemoteOptions};
///
/// let remote = Remote::connect("http://127.0.0.1:8417", &RemoteOptions::new())?;
/// let client = Client::new(remote.client_spec())?;
/// let keys = remote.upload_keys(&client.evaluation_keys()?)?;
/// let inputs = client.encrypt(&[Array::new(&[2], vec![0.5, 0.25])?])?;
/// let outputs = client.decrypt(&remote.run(&keys, &inputs)?)?;
/// # Ok::<(), comte::Error>(())
/// ```
pub struct Remote {
    link: Link,
    spec: ClientSpec,
    sizes: MessageBytes,
    /// The id of the model's version.
    version: String,
    /// The most that stored data may take. It may be another model's, so this one's sizes do not bound it.
    max_data_bytes: u64,
}

impl Remote {
    /// Fetches the model's client part, and checks the security of its parameters and of each key that it asks for.
    pub fn connect(url: &str, options: &RemoteOptions) -> Result<Self> {
        let link = Link::new(url, options)?;
        let response = link.accepted(link.exchange(|| link.signed(link.agent.get(link.at("client"))).call())?)?;
        let bytes = link.body(response, options.max_client_spec_bytes, "raise the limit on the client part")?;
        let spec = ClientSpec::from_bytes_with(&bytes, &LoadOptions::for_messages_of(options.max_key_bytes));
        let spec = spec.map_err(|error| error.about_name("the server's client part"))?;
        if spec.parameters().security_bits().is_none() && !options.allow_insecure {
            let message = "the server's parameters are insecure, so it could read the inputs; have the model compiled \
                           with secure ones, or allow insecure parameters for a test";
            return Err(Error::new(ErrorKind::Insecure, message));
        }
        let (sizes, most) = (spec.message_bytes(), options.max_key_bytes);
        let largest = sizes.keys.max(sizes.inputs).max(sizes.results);
        if largest > most {
            return Err(
                link.error(format!("it asks for {largest} bytes, above the limit of {most}; raise the limit on keys"))
            );
        }
        let version = bytes[bytes.len() - VERSION_BYTES..].iter().map(|byte| format!("{byte:02x}")).collect();
        Ok(Self { link, spec, sizes, version, max_data_bytes: most })
    }

    /// The model's client part.
    pub fn client_spec(&self) -> &ClientSpec {
        &self.spec
    }

    /// Gives the server these keys, unless it has them. Master keys serve all of its models under the same parameters.
    pub fn upload_keys(&self, keys: &EvaluationKeys) -> Result<KeyId> {
        let (id, length) = self.spec.identify_keys(keys)?;
        self.upload(id, length, |request| {
            std::thread::scope(|scope| {
                let (reader, writer) = std::io::pipe()?;
                // It stops when the reader is dropped.
                scope.spawn(move || keys.write_to(writer));
                request.send(SendBody::from_owned_reader(reader))
            })
        })
    }

    /// The same from a file, which is not loaded. A file that holds anything but this model's keys is never sent.
    pub fn upload_key_file(&self, path: impl AsRef<Path>) -> Result<KeyId> {
        let (id, length) = self.spec.identify_key_file(path.as_ref())?;
        self.upload(id, length, |request| request.send(SendBody::from_owned_reader(File::open(&path)?)))
    }

    fn upload(
        &self,
        id: KeyId,
        length: u64,
        send: impl Fn(RequestBuilder<ureq::typestate::WithBody>) -> Exchanged,
    ) -> Result<KeyId> {
        let (link, url) = (&self.link, self.at_version(&format!("keys/{id}")));
        if link.exchange(|| link.signed(link.agent.head(&url)).call())?.status() != StatusCode::OK {
            link.accepted(
                link.exchange(|| send(link.sending(link.agent.put(&url)).header("content-length", length)))?,
            )?;
        }
        Ok(id)
    }

    /// Runs the model on one sample. If the server no longer has the keys, the error's kind is [`ErrorKind::Keys`].
    pub fn run(&self, keys: &KeyId, inputs: &Encrypted) -> Result<Encrypted> {
        self.run_with(keys, &[inputs.into()])
    }

    /// Runs the model on parts that are stored or sent, as [`Server::run_parts`](crate::Server::run_parts) does.
    ///
    /// Stored inputs stay on the server's device between requests. If one is missing or does not suit the model, the
    /// error's kind is [`ErrorKind::Input`].
    pub fn run_with(&self, keys: &KeyId, inputs: &[RemoteInput]) -> Result<Encrypted> {
        Ok(self.run_with_timed(keys, inputs)?.0)
    }

    /// Not part of the public interface: also the seconds that the server says it spent evaluating.
    #[doc(hidden)]
    pub fn run_with_timed(&self, keys: &KeyId, inputs: &[RemoteInput]) -> Result<(Encrypted, Option<f64>)> {
        self.results(self.request_run(keys, inputs, None)?)
    }

    /// As [`Self::run_with`], but the server stores the results under `name`, in place of whatever had that name.
    ///
    /// The name may be one of the inputs', as for a running total. Requests that store under one name take turns, so none
    /// is lost. If the connection breaks, the results are stored whole or not at all, and the error cannot say which.
    pub fn run_into(&self, keys: &KeyId, inputs: &[RemoteInput], name: &str) -> Result<()> {
        match self.request_run(keys, inputs, Some(name))?.status() {
            StatusCode::NO_CONTENT => Ok(()),
            _ => Err(self.link.error("it did not store the results; have its operator upgrade Comte".into())),
        }
    }

    fn request_run(&self, keys: &KeyId, inputs: &[RemoteInput], into: Option<&str>) -> Result<Response<Body>> {
        let mut url = self.at_version(&format!("keys/{keys}/run")) + &data::query(inputs)?;
        if let Some(name) = into {
            url += &format!("&into={}", data::encoded(name)?);
        }
        let mut bytes = Vec::new();
        for input in inputs {
            if let RemoteInput::Sent(part) = input {
                part.write_to(&mut bytes)?;
            }
        }
        let link = &self.link;
        link.found(link.exchange(|| link.sending(link.agent.post(&url)).send(&bytes))?, ErrorKind::Keys)
    }

    fn results(&self, response: Response<Body>) -> Result<(Encrypted, Option<f64>)> {
        let timing = response.headers().get("server-timing").and_then(|timing| timing.to_str().ok());
        let milliseconds = timing.and_then(|timing| timing.strip_prefix("evaluation;dur=")?.parse::<f64>().ok());
        let results = self.encrypted(response, self.sizes.results, "that is not this model's result")?;
        Ok((results, milliseconds.map(|milliseconds| milliseconds / 1e3)))
    }

    fn encrypted(&self, response: Response<Body>, most: u64, remedy: &str) -> Result<Encrypted> {
        let bytes = self.link.body(response, most, remedy)?;
        Encrypted::from_bytes(&bytes).map_err(|error| error.about_name("the server's answer"))
    }

    /// A route that only this version of the model may answer.
    fn at_version(&self, route: &str) -> String {
        format!("{}?version={}", self.link.at(route), self.version)
    }

    /// Has the server forget a key set, and all the data that is stored under it.
    pub fn delete_keys(&self, keys: &KeyId) -> Result<()> {
        let (link, url) = (&self.link, self.link.at(&format!("keys/{keys}")));
        link.found(link.exchange(|| link.signed(link.agent.delete(&url)).call())?, ErrorKind::Keys).map(drop)
    }
}

impl std::fmt::Debug for Remote {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Remote").field(&self.link.url).finish()
    }
}
