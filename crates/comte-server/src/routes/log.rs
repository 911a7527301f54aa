//! What every request goes through: the check of its token, and its line in the log.
//!
//! The log has a route's pattern and never its address, which may hold a key set's id.

use std::sync::Arc;
use std::time::Instant;

use axum::RequestExt;
use axum::extract::{MatchedPath, RawPathParams, Request, State};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::{HEALTH, call};
use crate::Service;

/// It is written when dropped, so that a request whose client has left is logged too.
struct Entry {
    method: Method,
    route: String,
    client: Option<String>,
    model: Option<String>,
    status: Option<StatusCode>,
    start: Instant,
}

pub async fn admit(State(service): State<Arc<Service>>, mut request: Request, next: Next) -> Response {
    let route = request.extensions().get().map_or("other", MatchedPath::as_str).to_owned();
    let parameters = request.extract_parts::<RawPathParams>().await.ok();
    // Only a name that the operator chose may reach the log.
    let model = parameters.and_then(|parameters| call::parameter(&parameters, "model").map(str::to_owned));
    let model = model.filter(|name| !service.models.versions(name).is_empty());
    let method = request.method().clone();
    let mut entry = Entry { method, route, client: None, model, status: None, start: Instant::now() };
    let response = match service.access.client(request.headers()) {
        Ok(client) => {
            entry.client.clone_from(&client.name);
            request.extensions_mut().insert(client);
            next.run(request).await
        }
        Err(_) if entry.route == HEALTH => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    entry.status = Some(response.status());
    service.metrics.answered(&entry.route, response.status().as_str());
    response
}

impl Drop for Entry {
    fn drop(&mut self) {
        tracing::info!(
            method = %self.method,
            route = %self.route,
            status = self.status.map(|status| status.as_u16()),
            client = self.client.as_ref().map(debug),
            model = self.model.as_ref().map(debug),
            ms = display(format_args!("{:.1}", 1e3 * self.start.elapsed().as_secs_f64())),
            "{}",
            if self.status.is_some() { "answered" } else { "abandoned" }
        );
    }
}
