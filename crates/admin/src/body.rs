//! Receives a request's body within limits of size and time.

use std::time::Duration;

use actix_web::web::{Bytes, Payload};
use bytesize::ByteSize;

use crate::{Error, Result};

const PATIENCE: Duration = Duration::from_secs(10);

pub async fn receive(payload: Payload, limit: usize) -> Result<Bytes> {
    tokio::time::timeout(PATIENCE, payload.to_bytes_limited(limit))
        .await
        .map_err(|_| Error::TooSlow)?
        .map_err(|_| {
            Error::TooLarge(format!("the body is over the limit of {:.0}", ByteSize(limit as u64)))
        })?
        .map_err(cut_off)
}

pub fn cut_off(error: actix_web::Error) -> Error {
    Error::Malformed(format!("the body cannot be read: {error}"))
}
