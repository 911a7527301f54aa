//! What the address of a request to a model names: the model's version, a key set, and stored data.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{FromRequestParts, RawPathParams};
use axum::http::StatusCode;
use axum::http::request::Parts;
use comte::{KeyId, MessageBytes};

use crate::body::Incoming;
use crate::models::Version;
use crate::refusal::{Answer, Refusal};
use crate::store::KeySet;
use crate::{Client, Service, check_name};

pub struct Call {
    pub service: Arc<Service>,
    pub client: Arc<Client>,
    path: RawPathParams,
    query: Vec<(String, String)>,
}

/// At least one version of a model, newest first.
pub type Versions = Vec<Arc<Version>>;

pub fn parameter<'a>(path: &'a RawPathParams, name: &str) -> Option<&'a str> {
    path.iter().find(|parameter| parameter.0 == name).map(|parameter| parameter.1)
}

impl FromRequestParts<Arc<Service>> for Call {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> Answer<Self> {
        let not_text = |_| Refusal::bad_request("the address is not text; encode names in UTF-8");
        let path = RawPathParams::from_request_parts(parts, service).await.map_err(not_text)?;
        let query = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
        let client = parts.extensions.get().cloned().ok_or_else(|| Refusal::internal("a request has no client"))?;
        let call = Self { service: service.clone(), client, path, query };
        // A route that does not use the model is still not there under an address that has none.
        call.all_versions().map(|_| call)
    }
}

impl Call {
    fn all_versions(&self) -> Answer<Versions> {
        let Some(name) = parameter(&self.path, "model").or(self.service.settings.default_model.as_deref()) else {
            let message = "the address names no model; add /models/NAME to it, with a name that GET /models lists";
            return Err(Refusal::new(StatusCode::NOT_FOUND, message));
        };
        let versions = self.service.models.versions(name);
        let message = "the server has no model of this name; use one that GET /models lists";
        if versions.is_empty() { Err(Refusal::new(StatusCode::NOT_FOUND, message)) } else { Ok(versions) }
    }

    /// The version that it asks for, or else all that the model has.
    pub fn versions(&self) -> Answer<Versions> {
        let mut versions = self.all_versions()?;
        if let Some(id) = self.query("version").next() {
            versions.retain(|version| version.id == id);
        }
        let message = "this version of the model has been replaced; connect again to get the new one";
        if versions.is_empty() { Err(Refusal::new(StatusCode::GONE, message)) } else { Ok(versions) }
    }

    /// Tries a check with each version until it passes. If it never does, the newest version's refusal stands.
    pub fn first_fit<T>(
        &self,
        versions: &Versions,
        check: impl Fn(&Version) -> Answer<T>,
    ) -> Answer<(Arc<Version>, T)> {
        let mut outcomes = versions.iter().map(|version| check(version).map(|found| (version.clone(), found)));
        let newest = outcomes.next().unwrap_or_else(|| Err(Refusal::internal("a model has no version")));
        let fit = newest.or_else(|refusal| outcomes.find(Result::is_ok).unwrap_or(Err(refusal)));
        fit.inspect(|(version, _)| self.service.models.touch(version))
    }

    /// A body that is no longer than one of the versions needs.
    pub fn incoming(&self, body: Body, versions: &Versions, size: fn(&MessageBytes) -> u64) -> Answer<Incoming> {
        let most = versions.iter().map(|version| size(&version.sizes)).max().unwrap_or(0);
        Incoming::new(body, most, self.service.settings.pace)
    }

    /// The client's own key set of this id, whether or not it is stored.
    pub fn key_set(&self) -> comte::Result<KeySet> {
        let id: KeyId = parameter(&self.path, "id").unwrap_or_default().parse()?;
        Ok(self.service.store.key_set(&self.client, id))
    }

    pub fn stored_key_set(&self) -> Answer<KeySet> {
        self.key_set().ok().filter(KeySet::is_stored).ok_or_else(Refusal::unknown_keys)
    }

    /// The name of stored data in its path.
    pub fn name(&self) -> Answer<String> {
        checked(parameter(&self.path, "name").unwrap_or_default())
    }

    /// The names that its query gives under a key.
    pub fn names(&self, key: &str) -> Answer<Vec<String>> {
        self.query(key).map(checked).collect()
    }

    /// The names of a run's stored inputs, in order. An empty one is `None`, and stands for the body's next file.
    pub fn stored(&self) -> Answer<Vec<Option<String>>> {
        self.query("stored").map(|name| (!name.is_empty()).then(|| checked(name)).transpose()).collect()
    }

    fn query(&self, key: &str) -> impl Iterator<Item = &str> {
        self.query.iter().filter(move |pair| pair.0 == key).map(|pair| pair.1.as_str())
    }
}

fn checked(name: &str) -> Answer<String> {
    check_name(name).map(|()| name.to_owned()).map_err(Refusal::bad_request)
}
