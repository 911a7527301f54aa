//! Encrypted inputs and results that are stored under a key set, each with a name.
//!
//! Only storing needs the keys to be there. Data can still be listed, fetched and deleted after they have been removed.

use std::fs::File;
use std::io::{self, Read};

use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use comte::{Encrypted, Stored};
use serde_json::json;

use super::keys::check_keys;
use super::{Call, json_response};
use crate::models::Version;
use crate::refusal::{Answer, Refusal, blocking};
use crate::store::KeySet;

/// A file is sent in pieces of this size, so that a large one takes little memory.
const PIECE_BYTES: u64 = 1 << 20;

pub async fn list(call: Call) -> Answer {
    let set = call.key_set()?;
    let data = blocking(move || Ok(set.list_data())).await?;
    let data = data.into_iter().map(|(name, bytes)| json!({ "name": name, "bytes": bytes }));
    Ok(json_response(json!({ "data": data.collect::<Vec<_>>() }).to_string()))
}

pub async fn upload(call: Call, body: Body) -> Answer<StatusCode> {
    let (set, name, versions) = (call.stored_key_set()?, call.name()?, call.versions()?);
    let incoming = call.incoming(body, &versions, |sizes| sizes.inputs.max(sizes.results))?;
    let place = call.service.uploads.take(&call.client)?;
    let (service, file) = (call.service.clone(), set.data_file(&name));
    let (draft, place) = blocking(move || {
        let draft = call.service.store.draft(&set, set.data_file(&name), incoming.length)?;
        incoming.save(draft.file())?;
        let inputs = read_whole(draft.read()?)?;
        call.first_fit(&versions, |version| check(version, &set, &inputs))?;
        Ok((draft, place))
    })
    .await?;
    let turn = service.store.turn(&file).await;
    blocking(move || {
        let _held = (turn, place);
        let status = if file.exists() { StatusCode::OK } else { StatusCode::CREATED };
        draft.commit().map(|()| status)
    })
    .await
}

fn check(version: &Version, set: &KeySet, inputs: &Encrypted) -> Answer<()> {
    version.spec.check_inputs(inputs)?;
    check_keys(version, set, None)?;
    check_keys(version, set, Some(inputs))
}

fn read_whole(mut file: File) -> Answer<Encrypted> {
    let inputs = Encrypted::read_from(&mut file)?;
    match file.read(&mut [0]).map_err(Refusal::internal)? {
        0 => Ok(inputs),
        _ => Err(Refusal::bad_request("the body has bytes after its end; send one file for each name")),
    }
}

pub async fn download(call: Call) -> Answer {
    let name = call.name()?;
    let file = File::open(call.key_set()?.data_file(&name)).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Refusal::missing_data(StatusCode::NOT_FOUND, &name),
        _ => Refusal::internal(error),
    })?;
    let length = file.metadata().map_err(Refusal::internal)?.len();
    let pieces =
        futures_util::stream::try_unfold(file, async |file| tokio::task::spawn_blocking(|| piece(file)).await?);
    let headers =
        [(header::CONTENT_TYPE, "application/octet-stream".into()), (header::CONTENT_LENGTH, length.to_string())];
    Ok((headers, Body::from_stream(pieces)).into_response())
}

/// The next piece of a file with the file itself, unless it has ended.
fn piece(file: File) -> io::Result<Option<(Vec<u8>, File)>> {
    let mut bytes = Vec::with_capacity(PIECE_BYTES as usize);
    (&file).take(PIECE_BYTES).read_to_end(&mut bytes)?;
    Ok((!bytes.is_empty()).then_some((bytes, file)))
}

pub async fn delete(call: Call) -> Answer<StatusCode> {
    let (set, name) = (call.key_set()?, call.name()?);
    let turn = call.service.store.turn(&set.data_file(&name)).await;
    blocking(move || {
        let _turn = turn;
        let removed = set.remove_data(&name);
        call.service.pool.forget(&set, Some(&name));
        if removed.map_err(Refusal::internal)? {
            Ok(StatusCode::NO_CONTENT)
        } else {
            Err(Refusal::missing_data(StatusCode::NOT_FOUND, &name))
        }
    })
    .await
}
