//! Why an operator's request was not carried out, and the HTTP status of each cause.

use actix_web::http::StatusCode;
use hookrail_core::enums::Role;
use hookrail_store::Remedy;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Malformed(String),
    #[error("{0}")]
    Unauthenticated(&'static str),
    #[error("this needs the role {needs}, and the token has the role {has}")]
    Forbidden { needs: Role, has: Role },
    #[error("this form is out of date, or came from another site; load its page again")]
    Forged,
    #[error("there is no {0}")]
    NotFound(String),
    #[error("this path does not take that method")]
    WrongMethod,
    #[error("the body was not sent in time")]
    TooSlow,
    /// The thing is not in a state in which this can be done.
    #[error("{0}")]
    Conflict(String),
    #[error("{0} was purged or erased")]
    Gone(String),
    #[error("{0}")]
    TooLarge(String),
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Store(#[from] hookrail_store::Error),
    #[error("JSON could not be written: {0}")]
    Json(#[from] serde_json::Error),
    #[error("the page could not be written: {0}")]
    Page(#[from] askama::Error),
    #[error("the system gave no random bytes: {0}")]
    Random(getrandom::Error),
}

impl Error {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::Malformed(_) => StatusCode::BAD_REQUEST,
            Self::Unauthenticated(_) => StatusCode::UNAUTHORIZED,
            Self::Forbidden { .. } | Self::Forged => StatusCode::FORBIDDEN,
            Self::NotFound(_) => StatusCode::NOT_FOUND,
            Self::WrongMethod => StatusCode::METHOD_NOT_ALLOWED,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Self::Conflict(_) => StatusCode::CONFLICT,
            Self::Gone(_) => StatusCode::GONE,
            Self::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Invalid(_) => StatusCode::UNPROCESSABLE_ENTITY,
            Self::Store(error) if error.remedy() != Remedy::Isolate => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            Self::Store(_) | Self::Json(_) | Self::Page(_) | Self::Random(_) => {
                StatusCode::INTERNAL_SERVER_ERROR
            }
        }
    }
}
