//! The routes, and the way of a request through the guards, the queue and the compiler to its reply.

use crate::{
    State, Store,
    anthropic::Anthropic,
    ask::Ask,
    fault::Fault,
    fields::Fields,
    guard,
    openai::OpenAi,
    reply::{Item, Reply, Usage},
};
use axum::{
    Json, Router,
    body::Body,
    extract::{self, MatchedPath, Request},
    http::{HeaderValue, StatusCode, header},
    middleware::{self, Next},
    response::{
        IntoResponse, Response,
        sse::{Event, KeepAlive, Sse},
    },
    routing::{get, post},
};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};
use tokio::sync::OwnedSemaphorePermit;

/// A client that sends its body more slowly would hold a place in the queue.
const BODY_TIME: Duration = Duration::from_secs(30);

type Shared = extract::State<Arc<State>>;

/// One API's way to read a request and to write its reply.
pub(crate) trait Api: Sized + Send + 'static {
    fn read(fields: Fields, store: &Store, model: &str) -> Result<(Self, Ask), Fault>;
    fn error(fault: &Fault) -> Value;

    /// The events before the first item, and those of each item.
    fn begin(&mut self, usage: Usage) -> Vec<Event>;
    fn stream(&mut self, item: Result<Item, Fault>) -> Vec<Event>;

    fn whole(self, items: Vec<Item>) -> Value;
}

fn refusal(fault: &Fault, error: fn(&Fault) -> Value) -> Response {
    let mut response = (fault.status, Json(error(fault))).into_response();
    if fault.status == StatusCode::TOO_MANY_REQUESTS {
        response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from(1));
    }
    response
}

/// Stops at the limit, so a longer body is never held.
async fn read_body(body: Body, most: usize) -> Result<Value, Fault> {
    let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::new());
    while let Some(chunk) = chunks.next().await {
        bytes.extend(chunk.map_err(|cause| Fault::new(StatusCode::BAD_REQUEST, cause))?);
        if bytes.len() > most {
            return Err(Fault::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is longer than {most} bytes")));
        }
    }
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    serde_json::from_slice(text)
        .map_err(|cause| Fault::new(StatusCode::BAD_REQUEST, format!("the body is not JSON: {cause}")))
}

/// Takes a place in the queue, reads the body, and runs `work` on a thread that may block.
async fn admit<T: Send + 'static>(
    state: Arc<State>,
    body: Body,
    work: impl FnOnce(&State, Fields, OwnedSemaphorePermit) -> Result<T, Fault> + Send + 'static,
) -> Result<T, Fault> {
    let full = |_| Fault::new(StatusCode::TOO_MANY_REQUESTS, "the queue is full; try again soon");
    let place = state.places.clone().try_acquire_owned().map_err(full)?;
    let slow = |_| Fault::new(StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time");
    let body = tokio::time::timeout(BODY_TIME, read_body(body, state.config.body_bytes)).await.map_err(slow)??;
    // The place goes along, so that compiles whose clients have left still count against the queue.
    tokio::task::spawn_blocking(move || work(&state, Fields::new("", body)?, place)).await.map_err(Fault::internal)?
}

async fn answer<A: Api>(state: Arc<State>, body: Body) -> Result<Response, Fault> {
    let timing = (Instant::now(), state.metrics.clone());
    let prepared = admit(state, body, |state, fields, place| {
        let (api, mut ask) = A::read(fields, &state.config.store, &state.config.name)?;
        let (job, protocol) = state.compiler.prepare(&mut ask, &state.metrics)?;
        let (streams, prompt, parser) = (ask.streams, job.prompt().len(), protocol.map(|protocol| protocol.parser()));
        Ok((api, streams, Reply::new(ask, prompt, parser, state.engine.submit(job), place, timing)))
    });
    let (mut api, streams, mut reply) = prepared.await?;
    if !streams {
        let mut items = Vec::new();
        while let Some(item) = reply.next().await {
            items.push(item?);
        }
        return Ok(Json(api.whole(items)).into_response());
    }
    let first = stream::iter(api.begin(reply.usage));
    let items = stream::unfold(reply, |mut reply| async move { reply.next().await.map(|item| (item, reply)) });
    let events = first.chain(items.flat_map(move |item| stream::iter(api.stream(item))));
    Ok(Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default()).into_response())
}

async fn generate<A: Api>(extract::State(state): Shared, body: Body) -> Response {
    answer::<A>(state, body).await.unwrap_or_else(|fault| refusal(&fault, A::error))
}

async fn count_tokens(extract::State(state): Shared, body: Body) -> Result<Json<Value>, Response> {
    let counted = admit(state, body, |state, mut fields, _place| {
        let mut ask = Anthropic::read_prompt(&mut fields, &state.config.store)?;
        fields.finish()?;
        Ok(Json(json!({"input_tokens": state.compiler.count(&mut ask)?})))
    });
    counted.await.map_err(|fault| refusal(&fault, Anthropic::error))
}

/// It has the fields of both APIs.
async fn model(extract::State(state): Shared) -> Json<Value> {
    let name = &state.config.name;
    Json(
        json!({"id": name, "object": "model", "created": 0, "owned_by": "local", "type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z", "lifecycle": "active"}),
    )
}

async fn models(state: Shared) -> Json<Value> {
    let Json(model) = model(state).await;
    Json(json!({"object": "list", "data": [model], "has_more": false, "first_id": model["id"], "last_id": model["id"]}))
}

async fn health(extract::State(state): Shared) -> Response {
    let (status, word) =
        if state.engine.is_alive() { (StatusCode::OK, "ok") } else { (StatusCode::SERVICE_UNAVAILABLE, "stopped") };
    (status, Json(json!({"status": word}))).into_response()
}

async fn metrics(extract::State(state): Shared) -> Response {
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &state.metrics.registry).ok();
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text).into_response()
}

async fn guarded(extract::State(state): Shared, request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().map_or("other", MatchedPath::as_str).to_owned();
    let error = if request.uri().path().starts_with("/v1/messages") { Anthropic::error } else { OpenAi::error };
    let is_open = route == "/health";
    let checked = guard::check_page(&state.config, request.headers())
        .and_then(|()| if is_open { Ok(()) } else { guard::check_key(&state.config, request.headers()) });
    let response = match checked {
        Ok(()) if route == "other" => refusal(&Fault::new(StatusCode::NOT_FOUND, "there is no such route"), error),
        Ok(()) => match next.run(request).await {
            wrong if wrong.status() == StatusCode::METHOD_NOT_ALLOWED => {
                refusal(&Fault::new(wrong.status(), "this route takes another method"), error)
            }
            response => response,
        },
        Err(fault) => refusal(&fault, error),
    };
    state.metrics.requests.get_or_create(&[("route", route), ("status", response.status().as_str().to_owned())]).inc();
    response
}

pub(crate) fn router(state: Arc<State>) -> Router {
    let routes = Router::new()
        .route("/v1/chat/completions", post(generate::<OpenAi>))
        .route("/v1/messages", post(generate::<Anthropic>))
        .route("/v1/messages/count_tokens", post(count_tokens))
        .route("/v1/models", get(models))
        .route("/v1/models/{*name}", get(model))
        .route("/health", get(health))
        .route("/metrics", get(metrics));
    routes
        .layer(middleware::from_fn_with_state(state.clone(), guarded))
        .layer(guard::cors(&state.config))
        .with_state(state)
}
