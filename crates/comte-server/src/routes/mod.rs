//! The routes, which openapi.json describes.

mod call;
mod data;
mod keys;
mod log;
mod run;

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get, head, post};
use serde_json::json;

use self::call::Call;
use crate::refusal::{Answer, Refusal, blocking};
use crate::{Service, metrics};

const OPENAPI: &str = include_str!("../../openapi.json");
/// The only route that needs no token.
const HEALTH: &str = "/health";
/// A model's own address. With it or without, the routes below it are the same, so a client needs nothing but a URL.
const MODEL: &str = "/models/{model}";

type Route = (&'static str, MethodRouter<Arc<Service>>);

fn server_routes() -> Vec<Route> {
    vec![
        (HEALTH, get(health)),
        ("/metrics", get(figures)),
        ("/models", get(list_models)),
        ("/openapi.json", get(async || json_response(OPENAPI))),
    ]
}

fn model_routes() -> Vec<Route> {
    vec![
        ("/v1/client", get(client_part)),
        ("/v1/keys/{id}", head(keys::find).put(keys::upload).delete(keys::delete)),
        ("/v1/keys/{id}/run", post(run::run)),
        ("/v1/keys/{id}/data", get(data::list)),
        ("/v1/keys/{id}/data/{name}", get(data::download).put(data::upload).delete(data::delete)),
    ]
}

pub fn router(service: Arc<Service>) -> Router {
    let mut router = Router::new();
    for (path, methods) in server_routes() {
        router = router.route(path, methods);
    }
    for (path, methods) in model_routes() {
        router = router.route(path, methods.clone()).route(&format!("{MODEL}{path}"), methods);
    }
    router
        .fallback(async || Refusal::new(StatusCode::NOT_FOUND, "there is no such route; check the address"))
        .method_not_allowed_fallback(async || {
            Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "this route takes another method; see the Allow header")
        })
        .layer(from_fn_with_state(service.clone(), log::admit))
        .with_state(service)
}

fn json_response(text: impl Into<Bytes>) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], text.into()).into_response()
}

async fn health(State(service): State<Arc<Service>>) -> Answer<&'static str> {
    if service.pool.failed_devices() > 0 {
        let message = "a device has failed; read the server's log, and restart it";
        return Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, message));
    }
    Ok("ok\n")
}

async fn figures(State(service): State<Arc<Service>>) -> Answer<String> {
    blocking(move || metrics::render(&service).map_err(Refusal::internal)).await
}

async fn list_models(State(service): State<Arc<Service>>) -> Response {
    let models = service.models.list().into_iter().map(|(name, version)| json!({ "name": name, "version": version }));
    json_response(json!({ "models": models.collect::<Vec<_>>() }).to_string())
}

async fn client_part(call: Call) -> Answer<Bytes> {
    Ok(call.versions()?[0].client_part.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The command's tests hold the methods and the statuses to the description as well.
    #[test]
    fn the_description_has_exactly_the_routes() {
        let description: serde_json::Value = serde_json::from_str(OPENAPI).unwrap();
        let paths = description["paths"].as_object().unwrap();
        for (routes, last_address) in [(server_routes(), "/"), (model_routes(), MODEL)] {
            let mut served: Vec<&str> = routes.iter().map(|route| route.0).collect();
            served.sort();
            let is_here = |path: &&String| {
                let servers = paths[*path].get("servers").unwrap_or(&description["servers"]);
                servers.as_array().unwrap().last().unwrap()["url"] == last_address
            };
            assert_eq!(paths.keys().filter(is_here).collect::<Vec<_>>(), served);
        }
    }
}
