//! What each request under `/in/` is answered, and what is stored of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use actix_web::http::{ConnectionType, StatusCode};
use actix_web::web::{self, Data, Payload};
use actix_web::{HttpRequest, HttpResponse, ResponseError};
use hookrail_core::enums::Reason;
use hookrail_core::read::{BodyError, Item, read};
use hookrail_core::request::Request;
use hookrail_core::settings::Live;
use hookrail_core::verify::{Admission, Cause, Refusal, Reply};
use hookrail_store::ids;
use hookrail_store::ingest::Delivery;
use hookrail_store::refusals::RefusalCause;
use jiff::Timestamp;

use crate::HttpError;
use crate::body;
use crate::commit::Parcel;
use crate::keep::Keeper;
use crate::notes::Refused;
use crate::sources::{SourceEndpoint, SourceEndpoints};

pub struct Ingest {
    pub sources: Live<SourceEndpoints>,
    pub keeper: Keeper,
    pub draining: AtomicBool,
}

enum Examined {
    /// To be stored, and then answered with the problem if there is one.
    Store(Box<Delivery>, Option<HttpError>),
    Reply(Reply),
    Refuse(HttpError),
}

pub fn routes(config: &mut web::ServiceConfig) {
    config
        .service(
            web::resource("/")
                .route(web::get().to(health))
                .route(web::head().to(health))
                .to(nowhere),
        )
        .route("/in/{source}/token", web::post().to(token))
        .service(web::resource(["/in/{source}", "/in/{source}/"]).to(deliver))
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
        let not_taken = |problem: HttpError| {
            let cause = match problem.status_code() {
                StatusCode::PAYLOAD_TOO_LARGE => RefusalCause::TooLarge,
                StatusCode::REQUEST_TIMEOUT => RefusalCause::TooSlow,
                StatusCode::BAD_REQUEST => RefusalCause::CutOff,
                _ => RefusalCause::Unavailable,
            };
            let request = request(http, bytes::Bytes::new());
            source.note_refusal(http.method().as_str(), &request, &[], cause, problem)
        };
        let received = body::receive(http, payload, settings, &source.memory).await;
        let (body, share) = received.map_err(not_taken)?;
        let (method, request) = (http.method().clone(), request(http, body));
        let verdict = if share.is_some() {
            // Hashing and parsing megabytes would stall every other connection of this thread.
            let source = source.clone();
            let examined = web::block(move || source.examine(method.as_str(), request)).await;
            examined.map_err(|_| HttpError::unavailable("the delivery could not be read"))?
        } else {
            source.examine(method.as_str(), request)
        };
        match verdict {
            Examined::Reply(reply) => Ok(respond(reply)),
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

impl SourceEndpoint {
    fn examine(&self, method: &str, request: Request) -> Examined {
        let (endpoint, now) = (&self.endpoint, Timestamp::now());
        let (source, handler) = (&endpoint.source, &endpoint.source.handler);
        let mut tried = Vec::new();
        let admission = endpoint.admit_noting(method, &request, now, &mut tried);
        let refuse = |cause, problem| {
            Examined::Refuse(self.note_refusal(method, &request, &tried, cause, problem))
        };
        let key_id = match admission {
            Admission::Delivery { key_id } => key_id,
            Admission::Reply(reply) => return Examined::Reply(reply),
            Admission::Refused(refusal) => {
                return refuse(refusal.cause.into(), self.refuse(refusal));
            }
            Admission::WrongMethod => {
                let problem =
                    HttpError::new(StatusCode::METHOD_NOT_ALLOWED, "deliveries are sent with POST");
                return refuse(
                    RefusalCause::WrongMethod,
                    problem.with_header("allow", Some("POST")),
                );
            }
        };
        let (provider_id, items, problem) =
            match read(&handler.rules, &request, source.intake.max_body.0, now) {
                Ok(contents) => {
                    for event_type in &contents.rejected_types {
                        self.counters.unknown("type", event_type);
                        self.counters.notes().rejected(event_type);
                    }
                    let rejection = contents
                        .rejection
                        .map(|why| HttpError::new(StatusCode::UNPROCESSABLE_ENTITY, why));
                    (contents.delivery_id, contents.items, rejection)
                }
                Err(error @ BodyError::TooLarge(_)) => {
                    return refuse(RefusalCause::TooLarge, error.into());
                }
                // Authentic bytes are kept, so that a replay under other rules can read them.
                Err(error) => (None, Vec::new(), Some(error.into())),
            };
        items.iter().for_each(|item| self.note_unknown(item));
        let delivery = Delivery {
            id: ids::new_delivery(),
            source: endpoint.name.clone(),
            environment: source.intake.environment.clone(),
            received_at: now,
            key_id,
            provider_id,
            headers: endpoint.without_credentials(&request.headers).to_lines(),
            body: request.body,
            handler: handler.clone(),
            items,
            problem: problem.as_ref().map(HttpError::to_string),
        };
        Examined::Store(Box::new(delivery), problem)
    }

    fn refuse(&self, refusal: Refusal) -> HttpError {
        self.counters.refused(refusal.cause);
        HttpError::new(StatusCode::UNAUTHORIZED, refusal.detail)
            .with_header("www-authenticate", refusal.challenge)
    }

    fn note_refusal(
        &self,
        method: &str,
        Request { headers, .. }: &Request,
        keys_tried: &[&str],
        cause: RefusalCause,
        answer: HttpError,
    ) -> HttpError {
        let endpoint = &self.endpoint;
        let refused = Refused { endpoint, method, headers, keys_tried, cause, answer: &answer };
        self.counters.notes().refused(&refused);
        answer
    }

    fn note_unknown(&self, item: &Item) {
        let reading = &item.reading;
        if let Some(state) =
            reading.state.as_ref().filter(|_| reading.has_defect(Reason::UnknownState))
        {
            self.counters.unknown("state", state);
        }
        if reading.has_defect(Reason::UnknownType) {
            self.counters.unknown("type", &reading.event_type);
        }
        item.unknown_values.iter().for_each(|(field, value)| self.counters.unknown(field, value));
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
