//! Connecting, and connecting again for as long as it takes.

use std::sync::Arc;
use std::time::Duration;

use hookrail_core::partition::QueueRegistry;
use hookrail_core::settings;
use lapin::{Channel, Connection};

use crate::address::Address;
use crate::error::in_time;
use crate::topology::Topology;
use crate::{Error, Result};

#[derive(Clone)]
pub struct Broker {
    address: Address,
    pub(crate) topology: Topology,
    registry: Arc<dyn QueueRegistry>,
}

/// One connection, on which the exchange and the queues were declared. Dropping it closes it.
///
/// Publishing and consuming need one each: a memory alarm freezes a connection that has published.
pub struct Link {
    pub(crate) connection: Connection,
    pub(crate) topology: Topology,
}

impl Broker {
    pub fn new(
        url: &str,
        settings: &settings::Broker,
        registry: impl QueueRegistry + 'static,
    ) -> Result<Self> {
        let address = Address::new(url).map_err(Error::Address)?;
        Ok(Self { address, topology: Topology::new(settings), registry: Arc::new(registry) })
    }

    /// Declares everything anew, because the broker may have lost any of it. `name` shows in its
    /// lists.
    pub async fn connect(&self, name: &str) -> Result<Link> {
        let link = Link { connection: self.dial(name).await?, topology: self.topology.clone() };
        link.declare(&*self.registry).await?;
        Ok(link)
    }

    pub(crate) async fn dial(&self, name: &str) -> Result<Connection> {
        in_time(self.address.connect(name)).await.map_err(|error| match error {
            Error::Lost(cause) => Error::Unreachable { address: self.address.describe(), cause },
            other => other,
        })
    }

    /// Connects after a failure, however long that takes. Each different cause is logged once.
    pub async fn reconnect(&self, name: &str, mut failure: Error) -> Link {
        let (mut wait, mut logged) = (Duration::from_millis(100), String::new());
        loop {
            let message = failure.to_string();
            if message != logged {
                tracing::warn!(
                    "{message}. Until it is back, workers find their work in PostgreSQL"
                );
                logged = message;
            }
            tokio::time::sleep(wait).await;
            wait = (wait * 2).min(Duration::from_secs(2));
            match self.connect(name).await {
                Ok(link) => {
                    tracing::info!("connected to RabbitMQ");
                    return link;
                }
                Err(error) => failure = error,
            }
        }
    }
}

impl Link {
    pub(crate) async fn channel(&self) -> Result<Channel> {
        in_time(self.connection.create_channel()).await
    }

    pub fn prefix(&self) -> &str {
        &self.topology.prefix
    }

    pub fn partitions(&self) -> u16 {
        self.topology.partitions
    }

    /// Says goodbye, so that the broker hands this connection's partitions on at once.
    pub async fn close(self) {
        let _ =
            tokio::time::timeout(Duration::from_secs(1), self.connection.close(200, "bye".into()))
                .await;
    }
}
