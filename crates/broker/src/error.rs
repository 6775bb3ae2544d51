//! What can go wrong with the broker, and what to do about it.

use std::time::Duration;

use lapin::ErrorKind;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// How long any one exchange with the broker may take.
pub(crate) const DEADLINE: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("`broker.url` cannot be used; write it like amqp://USER:PASSWORD@HOST:5672/VHOST")]
    Url,
    #[error("`broker.url` cannot be used: {0}")]
    Address(String),
    #[error("RabbitMQ cannot be reached at {address}: {cause}; start it, or correct `broker.url`")]
    Unreachable { address: String, cause: String },
    #[error(
        "RabbitMQ refused access: {0}; correct the user, password or virtual host in `broker.url`"
    )]
    Access(String),
    #[error(
        "RabbitMQ lacks the consistent-hash plugin; run \
         `rabbitmq-plugins enable rabbitmq_consistent_hash_exchange`"
    )]
    MissingPlugin,
    #[error(
        "RabbitMQ has something else under one of Hookrail's names: {0}; delete it, or change \
         `broker.prefix`"
    )]
    NameTaken(String),
    #[error("the connection to RabbitMQ was lost: {0}")]
    Lost(String),
    #[error("RabbitMQ refused a message; see to the limits in its policies")]
    Refused,
    #[error("RabbitMQ's queues cannot be declared just now: {0}")]
    Store(#[from] hookrail_core::partition::RegistryError),
}

impl Error {
    /// Whether someone has to change something before another try can succeed.
    pub fn is_misconfiguration(&self) -> bool {
        matches!(
            self,
            Self::Url
                | Self::Address(_)
                | Self::Access(_)
                | Self::MissingPlugin
                | Self::NameTaken(_)
        )
    }
}

impl From<lapin::Error> for Error {
    fn from(error: lapin::Error) -> Self {
        let ErrorKind::ProtocolError(refusal) = error.kind() else {
            return Self::Lost(error.to_string());
        };
        let message = refusal.get_message().to_string();
        match refusal.get_id() {
            403 | 530 => Self::Access(message),
            _ if message.contains("exchange type") => Self::MissingPlugin,
            406 if message.contains("inequivalent") => Self::NameTaken(message),
            _ => Self::Lost(message),
        }
    }
}

/// lapin has no deadlines of its own.
pub(crate) async fn in_time<T>(call: impl Future<Output = lapin::Result<T>>) -> Result<T> {
    let answer = tokio::time::timeout(DEADLINE, call).await;
    Ok(answer.map_err(|_| Error::Lost(format!("no answer within {DEADLINE:?}")))??)
}
