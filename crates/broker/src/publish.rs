//! Publishing with confirms.

use hookrail_core::partition::Work;
use lapin::options::BasicPublishOptions;
use lapin::types::ShortString;
use lapin::{BasicProperties, Channel, Confirmation};
use sha2::{Digest, Sha256};

use crate::error::{DEADLINE, in_time};
use crate::{Error, Link, Result};

pub struct Publisher {
    link: Link,
    channel: Channel,
}

impl Publisher {
    pub async fn new(link: Link) -> Result<Self> {
        let channel = link.channel().await?;
        in_time(channel.confirm_select(Default::default())).await?;
        Ok(Self { link, channel })
    }

    /// Returns once queues hold all the messages. While an alarm blocks the broker it waits,
    /// because a new connection would be blocked as well.
    pub async fn publish(&self, work: &[Work]) -> Result<()> {
        let mut confirmed = std::pin::pin!(self.send(work));
        loop {
            match tokio::time::timeout(DEADLINE, &mut confirmed).await {
                Ok(outcome) => return outcome,
                Err(_) if self.is_blocked() => {
                    tracing::warn!("RabbitMQ blocks publishing; see to its memory or disk alarm");
                }
                Err(_) => return Err(Error::Lost(format!("no confirm within {DEADLINE:?}"))),
            }
        }
    }

    /// Whether the broker's memory or disk alarm holds up what it has published.
    pub fn is_blocked(&self) -> bool {
        self.link.connection.status().blocked() && self.check().is_ok()
    }

    /// Fails if the connection is known to be gone.
    pub fn check(&self) -> Result<()> {
        self.channel
            .status()
            .connected()
            .then_some(())
            .ok_or_else(|| Error::Lost("it was closed".into()))
    }

    /// How many messages wait in all the queues. Those that consumers hold are not counted.
    pub async fn depth(&self) -> Result<usize> {
        let mut depth = 0;
        for partition in 0..self.link.partitions() {
            depth +=
                self.link.topology.declare_queue(&self.channel, partition).await?.message_count()
                    as usize;
        }
        Ok(depth)
    }

    async fn send(&self, work: &[Work]) -> Result<()> {
        let exchange = self.link.topology.exchange();
        let mandatory = BasicPublishOptions { mandatory: true, ..Default::default() };
        // Each call waits for its bytes to be written, so they are made together.
        let sent = work.iter().map(async |Work { subject, routing_key: key }| {
            let mut body = uuid::Uuid::encode_buffer();
            let body = subject.0.as_hyphenated().encode_lower(&mut body).as_bytes();
            let properties = BasicProperties::default();
            self.channel
                .basic_publish(exchange.clone(), routing_key(key), mandatory, body, properties)
                .await?
                .await
        });
        // A returned message is acknowledged too, and the return may come with another message's
        // confirm.
        let confirms = futures_util::future::try_join_all(sent).await?;
        let routed = confirms.iter().all(|confirm| matches!(confirm, Confirmation::Ack(None)));
        routed.then_some(()).ok_or_else(|| Error::Lost("a message reached no queue".into()))
    }
}

/// The id itself, or its hash if it is longer than the 255 bytes that a routing key holds.
pub(crate) fn routing_key(id: &str) -> ShortString {
    ShortString::try_new(id).unwrap_or_else(|_| hex::encode(Sha256::digest(id)).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_routing_key_is_the_bare_id_while_that_fits() {
        assert_eq!(routing_key("gid://shop/Order/1").as_str(), "gid://shop/Order/1");
        assert_eq!(routing_key(&"x".repeat(255)).as_str().len(), 255);
        assert_eq!(routing_key(&"é".repeat(128)).as_str().len(), 64);
    }
}
