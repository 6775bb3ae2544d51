//! What each request under `/in/` is answered, and what is stored of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use actix_web::http::header::CONTENT_TYPE;
use actix_web::http::{ConnectionType, StatusCode};
use actix_web::web::{self, Data, Payload};
use actix_web::{HttpRequest, HttpResponse, ResponseError};
use hookrail_core::request::Request;
use hookrail_core::settings::Live;
use hookrail_core::verify::{Cause, Reply};
use hookrail_store::refusals::RefusalCause;
use jiff::Timestamp;

use crate::HttpError;
use crate::body;
use crate::commit::Parcel;
use crate::examine::Examined;
use crate::keep::Keeper;
use crate::sources::{SourceEndpoint, SourceEndpoints};

pub struct Ingest {
    pub sources: Live<SourceEndpoints>,
    pub keeper: Keeper,
    pub draining: AtomicBool,
}

pub fn routes(config: &mut web::ServiceConfig) {
    config
        .service(
            web::resource("/")
                .route(web::get().to(health))
                .route(web::head().to(health))
                .to(nowhere),
        )
        .service(web::resource(["/in/{source}", "/in/{source}/"]).to(deliver))
        .route("/in/{source}/token", web::post().to(token))
        .default_service(web::to(nowhere));
}

async fn nowhere() -> HttpResponse {
    no_such_source().error_response()
}

fn no_such_source() -> HttpError {
    HttpError::new(StatusCode::NOT_FOUND, "there is no such source; providers post to /in/SOURCE")
}

/// For a load balancer that checks the port which it serves. Anyone can ask, so it costs nothing.
async fn health(ingest: Data<Ingest>) -> Result<&'static str, HttpError> {
    if ingest.draining.load(Ordering::Relaxed) {
        return Err(HttpError::unavailable("it is stopping"));
    }
    Ok("ok\n")
}

async fn deliver(
    ingest: Data<Ingest>,
    http: HttpRequest,
    payload: Payload,
) -> Result<HttpResponse, HttpError> {
    let (source, began) = (ingest.source(&http)?, Instant::now());
    let outcome = ingest.take(&source, &http, payload).await;
    let mut response = outcome.unwrap_or_else(|problem| problem.error_response());
    if !source.endpoint.source.intake.ack.explain_refusals && !response.status().is_success() {
        response.headers_mut().remove(CONTENT_TYPE);
        response = response.drop_body().map_into_boxed_body();
    }
    source.counters.answered(response.status(), began.elapsed());
    // So that a sender's next request goes to another gateway, and does not race this one's exit.
    if ingest.draining.load(Ordering::Relaxed) {
        response.head_mut().set_connection_type(ConnectionType::Close);
    }
    Ok(response)
}

async fn token(
    ingest: Data<Ingest>,
    http: HttpRequest,
    payload: Payload,
) -> Result<HttpResponse, HttpError> {
    let source = ingest.source(&http)?;
    let SourceEndpoint { endpoint, counters, memory, .. } = &*source;
    let (body, _share) = body::receive(&http, payload, &endpoint.source.intake, memory).await?;
    let request = request(&http, body);
    let reply = endpoint.issue_token(&request, Timestamp::now());
    if reply.as_ref().is_some_and(|reply| reply.status == StatusCode::UNAUTHORIZED) {
        counters.refused(Cause::BadCredentials);
        let why = "a token was asked for with a client and secret that match no key";
        let answer = HttpError::new(StatusCode::UNAUTHORIZED, why);
        source.note_refusal("POST", &request, &[], RefusalCause::BadCredentials, answer);
    }
    reply
        .map(respond)
        .ok_or_else(|| HttpError::new(StatusCode::NOT_FOUND, "this source issues no tokens"))
}

impl Ingest {
    fn source(&self, http: &HttpRequest) -> Result<Arc<SourceEndpoint>, HttpError> {
        let name = http.match_info().query("source");
        self.sources.current().get(name).cloned().ok_or_else(no_such_source)
    }

    async fn take(
        &self,
        source: &Arc<SourceEndpoint>,
        http: &HttpRequest,
        payload: Payload,
    ) -> Result<HttpResponse, HttpError> {
        let settings = &source.endpoint.source.intake;
        let refuse = |cause, problem| {
            let request = request(http, bytes::Bytes::new());
            source.note_refusal(http.method().as_str(), &request, &[], cause, problem)
        };
        let not_taken = |problem: HttpError| {
            let cause = match problem.status_code() {
                StatusCode::PAYLOAD_TOO_LARGE => RefusalCause::TooLarge,
                StatusCode::REQUEST_TIMEOUT => RefusalCause::TooSlow,
                StatusCode::BAD_REQUEST => RefusalCause::CutOff,
                _ => RefusalCause::Unavailable,
            };
            refuse(cause, problem)
        };
        let received = body::receive(http, payload, settings, &source.memory).await;
        let (body, share) = received.map_err(not_taken)?;
        let (method, request) = (http.method(), request(http, body));
        let unreachable =
            |why: String| refuse(RefusalCause::ProviderUnreachable, HttpError::unavailable(why));
        match source.examine_with_keys(method, request, share.is_some()).await? {
            Examined::Reply(reply) => Ok(respond(reply)),
            Examined::NeedsKey(_) => Err(unreachable("the key cannot be fetched now".into())),
            Examined::Confirm(url, reply) => {
                let confirmed = source.calls.confirm(&url).await;
                source.counters.called(&confirmed);
                confirmed.map_err(|why| {
                    unreachable(format!("the subscription is not confirmed: {why}"))
                })?;
                tracing::info!(source = source.endpoint.name, "a subscription is confirmed");
                Ok(respond(reply))
            }
            Examined::Refuse(problem) => Err(problem),
            Examined::Store(delivery, problem) => {
                let (at, key_id) = (delivery.received_at, delivery.key_id.clone());
                let parcel = Parcel { delivery: *delivery, _share: share };
                let kept = self.keeper.keep(parcel, &source.is_proven).await;
                source.counters.stored(kept.map_err(not_taken)?);
                source.counters.notes().delivered(at, key_id.as_deref());
                let ack = &settings.ack;
                problem.map_or(Ok(()), Err)?;
                Ok(HttpResponse::build(status(ack.status))
                    .content_type(&*ack.content_type)
                    .body(ack.body.clone()))
            }
        }
    }
}

fn request(http: &HttpRequest, body: bytes::Bytes) -> Request {
    let headers = http
        .headers()
        .iter()
        .map(|(name, value)| (name, String::from_utf8_lossy(value.as_bytes())));
    Request { query: http.query_string().into(), headers: headers.collect(), body }
}

fn respond(reply: Reply) -> HttpResponse {
    let mut response = HttpResponse::build(status(reply.status));
    for header in reply.headers {
        response.insert_header(header);
    }
    // A handshake echoes what its caller sent.
    response.insert_header(("x-content-type-options", "nosniff")).body(reply.body)
}

fn status(code: u16) -> StatusCode {
    StatusCode::from_u16(code).unwrap_or(StatusCode::OK)
}
