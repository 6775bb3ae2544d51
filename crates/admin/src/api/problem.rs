//! Every error leaves the API here, as a problem of RFC 9457.

use actix_web::http::{StatusCode, header};
use actix_web::{HttpResponse, ResponseError};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Error;

pub(super) const MEDIA_TYPE: &str = "application/problem+json";

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    pub title: String,
    pub status: u16,
    /// What is wrong, and what to do about it.
    pub detail: String,
}

impl ResponseError for Error {
    fn status_code(&self) -> StatusCode {
        self.status()
    }

    fn error_response(&self) -> HttpResponse {
        let status = self.status();
        let mut response = HttpResponse::build(status);
        match status {
            StatusCode::UNAUTHORIZED => {
                response.insert_header((header::WWW_AUTHENTICATE, "Bearer"))
            }
            StatusCode::SERVICE_UNAVAILABLE => response.insert_header((header::RETRY_AFTER, "5")),
            _ => &mut response,
        };
        if status.is_server_error() {
            tracing::error!(error = %self, "an operator's request failed");
        }
        let title = status.canonical_reason().unwrap_or_default().into();
        response.content_type(MEDIA_TYPE).json(Problem {
            title,
            status: status.as_u16(),
            detail: self.to_string(),
        })
    }
}
