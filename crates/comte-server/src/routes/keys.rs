//! Storing and deleting key sets.

use std::io;

use axum::body::Body;
use axum::http::StatusCode;
use comte::{Encrypted, ErrorKind};

use super::Call;
use crate::models::Version;
use crate::refusal::{Answer, Refusal, blocking};
use crate::store::KeySet;

pub async fn find(call: Call) -> Answer<()> {
    call.stored_key_set().map(drop)
}

/// A set that is stored already is written again, which repairs any damage to its file.
pub async fn upload(call: Call, body: Body) -> Answer<StatusCode> {
    let (set, versions) = (call.key_set()?, call.versions()?);
    let incoming = call.incoming(body, &versions, |sizes| sizes.keys)?;
    let place = call.service.uploads.take(&call.client)?;
    blocking(move || {
        let _place = place;
        let (length, was_stored) = (incoming.length, set.is_stored());
        let draft = call.service.store.draft(&set, set.key_file(), length)?;
        incoming.save(draft.file())?;
        let check = |version: &Version| Ok(version.spec.receive_keys(draft.read()?, length, &mut io::sink())?);
        if call.first_fit(&versions, check)?.1 != set.id {
            let message = "the id is not that of these keys; use their file's last 32 bytes, in hexadecimal";
            return Err(Refusal::bad_request(message));
        }
        draft.commit()?;
        Ok(if was_stored { StatusCode::OK } else { StatusCode::CREATED })
    })
    .await
}

/// The set's data goes with it.
pub async fn delete(call: Call) -> Answer<StatusCode> {
    let set = call.key_set().map_err(|_| Refusal::unknown_keys())?;
    blocking(move || {
        let removed = call.service.store.remove(&set);
        call.service.pool.forget(&set, None);
        if removed.map_err(Refusal::internal)? { Ok(StatusCode::NO_CONTENT) } else { Err(Refusal::unknown_keys()) }
    })
    .await
}

/// Checks that stored keys serve a version, or that inputs were encrypted for keys that do. The library's error names
/// their file, so the client is told in other words.
pub fn check_keys(version: &Version, set: &KeySet, inputs: Option<&Encrypted>) -> Answer<()> {
    version.spec.check_key_file(&set.key_file(), inputs).map_err(|error| match error.kind() {
        ErrorKind::Keys if inputs.is_some() => Refusal::other_keys(),
        _ => set.unusable(error),
    })
}
