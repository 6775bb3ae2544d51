//! What can go wrong with the database. No message quotes a stored value.

use std::time::Duration;

use hookrail_core::enums;
use itertools::Itertools;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("`database.url` cannot be used: {0}")]
    Url(String),
    #[error("PostgreSQL cannot be reached: {0}")]
    Unreachable(String),
    #[error("PostgreSQL did not answer within {0:?}")]
    Timeout(Duration),
    #[error("PostgreSQL refused a statement: {message} ({code})")]
    Refused { code: String, message: String },
    #[error("{0}")]
    Schema(String),
    #[error("stored data cannot be read: {0}")]
    Unreadable(String),
    #[error("{0} was written by a newer release of Hookrail, and is left to that")]
    Newer(String),
}

enums! {
    /// What to do about an error. Every caller goes by this, and none by the error itself.
    pub enum Remedy {
        /// The server is away, full or set up wrongly. No work can go on, and none is to blame.
        AwaitServer,
        /// Another transaction is in the way, or the server is too busy. The work is not to blame,
        /// and other work may go on.
        AwaitLock,
        /// Only a newer release understands the work. It is left as it is.
        LeaveToNewer,
        /// Some of the work is at fault. It is found by halving, and the failure is held against
        /// it.
        Isolate,
    }
}

impl Error {
    pub fn remedy(&self) -> Remedy {
        // Deadlocks, and a lock or a statement that ran out of time. What one entity can ask of a
        // statement is bounded beforehand, so running out of time is never its fault.
        const CONTENTION: [&str; 3] = ["40", "55P03", "57014"];
        // Connection, transaction state (read-only, idle too long), credentials, no such database
        // or schema, privileges and missing objects, resources, an object's state, shutdown,
        // system.
        const OUTAGE: [&str; 10] = ["08", "25", "28", "3D", "3F", "42", "53", "55", "57", "58"];
        let is_in =
            |code: &str, classes: &[&str]| classes.iter().any(|class| code.starts_with(class));
        match self {
            Self::Url(_) | Self::Unreachable(_) | Self::Timeout(_) | Self::Schema(_) => {
                Remedy::AwaitServer
            }
            Self::Refused { code, .. } if is_in(code, &CONTENTION) => Remedy::AwaitLock,
            Self::Refused { code, .. } if is_in(code, &OUTAGE) => Remedy::AwaitServer,
            Self::Refused { .. } | Self::Unreadable(_) => Remedy::Isolate,
            Self::Newer(_) => Remedy::LeaveToNewer,
        }
    }

    #[deprecated(note = "compare `remedy` with `Remedy::AwaitServer`")]
    pub fn is_outage(&self) -> bool {
        self.remedy() == Remedy::AwaitServer
    }

    #[deprecated(note = "compare `remedy` with `Remedy::AwaitLock`")]
    pub fn is_contention(&self) -> bool {
        self.remedy() == Remedy::AwaitLock
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        match error.as_db_error() {
            Some(refusal) => Self::Refused {
                code: refusal.code().code().into(),
                message: refusal.message().into(),
            },
            None => Self::Unreachable(with_causes(&error)),
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Unreadable(format!(
            "{:?} error in JSON at column {}",
            error.classify(),
            error.column()
        ))
    }
}

pub(crate) fn with_causes(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).join(": ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_row_can_cause_is_held_against_the_work() {
        let remedy =
            |code: &str| Error::Refused { code: code.into(), message: String::new() }.remedy();
        assert_eq!(["40P01", "55P03", "57014"].map(remedy), [Remedy::AwaitLock; 3]);
        assert_eq!(
            ["25006", "42501", "53100", "55000", "57P01"].map(remedy),
            [Remedy::AwaitServer; 5]
        );
        assert_eq!(["22021", "23514", "54000", "P0001"].map(remedy), [Remedy::Isolate; 4]);
    }
}
