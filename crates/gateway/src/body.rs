//! Receives a body within its source's limits of size and time, and the process's limit of memory.

use std::time::Duration;

use actix_web::HttpRequest;
use actix_web::http::StatusCode;
use actix_web::http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use actix_web::web::Payload;
use bytes::Bytes;
use futures_util::StreamExt;
use hookrail_core::settings::Intake;
use tokio::time::{Instant, timeout, timeout_at};

use crate::HttpError;
use crate::memory::{Memory, Share};

/// Up to this size a body needs no share of [`Memory`], so that large ones never hold up the usual
/// ones.
pub const SMALL: usize = 64 << 10;

/// The bytes as they were sent. actix's own extractors would unpack them before they are verified.
pub async fn receive(
    request: &HttpRequest,
    mut payload: Payload,
    intake: &Intake,
    memory: &Memory,
) -> Result<(Bytes, Option<Share>), HttpError> {
    let (limit, patience) = (intake.max_body.0, intake.read_timeout);
    let too_large = || {
        let detail = format!("the body is over this source's limit (`max_body`) of {limit} bytes");
        HttpError::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
    };
    let too_slow = |_| {
        let detail = format!(
            "the body did not arrive within this source's limit (`read_timeout`) of {patience}"
        );
        HttpError::new(StatusCode::REQUEST_TIMEOUT, detail)
    };
    let declared =
        request.headers().get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
    if declared.is_some_and(|length| length > limit) {
        return Err(too_large());
    }

    let mut body = Vec::with_capacity(declared.unwrap_or(0).min(SMALL));
    let (mut share, mut waited, began) = (None, Duration::ZERO, Instant::now());
    // The time that it waits for memory is not the sender's, and has a limit of its own.
    let mut grow_to = async |bytes, waited: &mut Duration| {
        let (asked, share) = (Instant::now(), share.get_or_insert_with(|| memory.share()));
        let grown = timeout(patience.0.saturating_sub(*waited), share.grow_to(bytes)).await;
        *waited += asked.elapsed();
        grown.map_err(|_| {
            HttpError::unavailable(
                "too many large bodies are being received at once (`gateway.body_memory`)",
            )
        })
    };
    while let Some(chunk) =
        timeout_at(began + patience.0 + waited, payload.next()).await.map_err(too_slow)?
    {
        let chunk = chunk
            .map_err(|_| HttpError::new(StatusCode::BAD_REQUEST, "the request was cut off"))?;
        let length = body.len() + chunk.len();
        if length > limit {
            return Err(too_large());
        }
        if length > SMALL {
            grow_to(length, &mut waited).await?;
        }
        body.extend_from_slice(&chunk);
    }
    // A packed body may unpack to the source's whole limit.
    if request
        .headers()
        .get(CONTENT_ENCODING)
        .is_some_and(|coding| !coding.as_bytes().eq_ignore_ascii_case(b"identity"))
    {
        grow_to(limit, &mut waited).await?;
    }
    Ok((body.into(), share))
}
