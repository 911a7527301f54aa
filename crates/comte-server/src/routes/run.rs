//! Running a model on inputs that are sent, stored, or both, and returning or storing the results.

use std::io::Read;
use std::time::Duration;

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use comte::{Encrypted, Stored};

use super::Call;
use super::call::Versions;
use super::keys::check_keys;
use crate::devices::{Job, Part};
use crate::models::Version;
use crate::refusal::{Answer, Refusal, blocking};
use crate::store::KeySet;

pub async fn run(call: Call, body: Body) -> Answer {
    let (set, versions) = (call.stored_key_set()?, call.versions()?);
    let stored = call.stored()?;
    let mut targets = call.names("into")?;
    if targets.len() > 1 {
        return Err(Refusal::bad_request("the results can be stored under one name only; give `into` once"));
    }
    let incoming = call.incoming(body, &versions, |sizes| sizes.inputs)?;
    // A full queue spares the client its transfer, and a slow transfer holds no place in the queue.
    let service = call.service.clone();
    drop(service.queue.take(&call.client)?);
    let bytes = incoming.collect().await?;
    let place = service.queue.take(&call.client)?;
    let (job, _place) = blocking(move || Ok((job(&call, &versions, set, stored, &bytes)?, place))).await?;

    let Some(name) = targets.pop() else {
        let evaluated = service.pool.evaluate(job).await?;
        return blocking(move || Ok(timed(evaluated.time, evaluated.results.to_bytes()?))).await;
    };
    // The turn lasts from before the stored inputs are read until the results have replaced one of them.
    let file = job.set.data_file(&name);
    let turn = service.store.turn(&file).await;
    let (store, set, most) = (service.store.clone(), job.set.clone(), job.version.sizes.results);
    let draft = blocking(move || store.draft(&set, file, most)).await?;
    let evaluated = service.pool.evaluate(job).await?;
    blocking(move || {
        let _turn = turn;
        evaluated.results.write_to(draft.file()).map_err(Refusal::cannot_store)?;
        draft.commit().map(|()| timed(evaluated.time, StatusCode::NO_CONTENT))
    })
    .await
}

/// Checks the files of a body, and finds the version of the model that they are for.
fn job(call: &Call, versions: &Versions, set: KeySet, stored: Vec<Option<String>>, mut body: &[u8]) -> Answer<Job> {
    let mut sent = Vec::new();
    while !body.is_empty() {
        sent.push(Encrypted::read_from(body.by_ref())?);
    }
    let check = |version: &Version| {
        check_count(version, stored.iter().flatten().count() + sent.len())?;
        sent.iter().try_for_each(|inputs| version.spec.check_inputs(inputs))?;
        // Inputs that were encrypted apart may suit several versions, and the keys only one of those.
        if versions.len() > 1 { check_keys(version, &set, None) } else { Ok(()) }
    };
    let (version, ()) = call.first_fit(versions, check)?;
    Ok(Job { version, set, parts: in_order(stored, sent)? })
}

/// The files for which the query leaves no place come last.
fn in_order(stored: Vec<Option<String>>, sent: Vec<Encrypted>) -> Answer<Vec<Part>> {
    let mut sent = sent.into_iter().map(Part::Sent);
    let named = stored.into_iter().map(|name| name.map(Part::Stored).or_else(|| sent.next()));
    let message = "an empty `stored` stands for the body's next file, and there is none; give a name";
    let named: Vec<Part> = named.collect::<Option<_>>().ok_or_else(|| Refusal::bad_request(message))?;
    Ok(named.into_iter().chain(sent).collect())
}

/// Each part holds an input of its own, so no more are ever moved to a device.
fn check_count(version: &Version, parts: usize) -> Answer<()> {
    let inputs = version.spec.inputs().len();
    if (1..=inputs).contains(&parts) {
        return Ok(());
    }
    let message = format!("the request has {parts} parts, and the model has {inputs} inputs; send or name each once");
    Err(Refusal::bad_request(message))
}

fn timed(evaluation: Duration, response: impl IntoResponse) -> Response {
    ([("server-timing", format!("evaluation;dur={:.3}", 1e3 * evaluation.as_secs_f64()))], response).into_response()
}
