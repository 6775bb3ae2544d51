//! Consuming some partitions on one channel.

use std::collections::BTreeSet;

use futures_util::stream::{self, BoxStream, SelectAll};
use futures_util::{FutureExt, StreamExt};
use hookrail_core::event::Subject;
use hookrail_core::partition::Rank;
use lapin::Channel;
use lapin::message::Delivery;
use lapin::options::BasicAckOptions;
use lapin::types::{AMQPValue, FieldTable};
use uuid::Uuid;

use crate::error::in_time;
use crate::{Error, Link, Result};

/// How many messages of one partition a worker holds at once.
const PREFETCH: u16 = 256;

pub struct Subscription {
    channel: Channel,
    /// `None` marks the end of one partition's stream.
    messages: SelectAll<BoxStream<'static, Option<lapin::Result<Delivery>>>>,
    acked_through: u64,
    done: BTreeSet<u64>,
}

/// Stands for messages until they are acknowledged.
#[derive(Debug, Default)]
#[must_use]
pub struct Receipt(Vec<u64>);

impl Link {
    /// Every worker subscribes to every partition, and the broker picks one consumer for each: the
    /// one with the highest priority, which is what spreads them.
    pub async fn subscribe(&self, partitions: &[u16], rank: Rank) -> Result<Subscription> {
        let channel = self.channel().await?;
        in_time(channel.basic_qos(PREFETCH, Default::default())).await?;
        let mut messages = SelectAll::new();
        for &partition in partitions {
            let mut arguments = FieldTable::default();
            arguments.insert("x-priority".into(), AMQPValue::LongInt(priority(partition, rank)));
            let queue = self.topology.queue(partition);
            let consumer =
                in_time(channel.basic_consume(queue, "".into(), Default::default(), arguments))
                    .await?;
            messages.push(consumer.map(Some).chain(stream::iter([None])).boxed());
        }
        Ok(Subscription { channel, messages, acked_through: 0, done: BTreeSet::new() })
    }
}

/// Highest for every n-th partition, and each worker is next in line for another's.
fn priority(partition: u16, rank: Rank) -> i32 {
    (rank.of - (usize::from(partition) + rank.of - rank.index) % rank.of) as i32
}

impl Subscription {
    /// Waits for a message, and takes with it those that have already come. Safe to cancel.
    pub async fn receive(&mut self, limit: usize) -> Result<(Vec<Subject>, Receipt)> {
        let (mut subjects, mut receipt) = (Vec::new(), Receipt::default());
        let mut next = Some(self.messages.next().await);
        while let Some(message) = next {
            // Deleting a queue ends its stream without an error.
            let delivery =
                message.flatten().ok_or_else(|| Error::Lost("a queue was deleted".into()))??;
            subjects.extend(Uuid::try_parse_ascii(&delivery.data).ok().map(Subject));
            receipt.0.push(delivery.delivery_tag);
            next = (receipt.0.len() < limit).then(|| self.messages.next().now_or_never()).flatten();
        }
        Ok((subjects, receipt))
    }

    /// One frame acknowledges everything up to the first message that is still out.
    pub async fn ack(&mut self, receipt: Receipt) -> Result<()> {
        let before = self.acked_through;
        self.done.extend(receipt.0);
        while self.done.remove(&(self.acked_through + 1)) {
            self.acked_through += 1;
        }
        if self.acked_through > before {
            in_time(self.channel.basic_ack(self.acked_through, BasicAckOptions { multiple: true }))
                .await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn priorities_share_the_partitions_evenly() {
        let winner = |partition| {
            (0..3).max_by_key(|index| priority(partition, Rank { index: *index, of: 3 }))
        };
        assert_eq!(Vec::from_iter((0..8).filter_map(winner)), [0, 1, 2, 0, 1, 2, 0, 1]);
    }
}
