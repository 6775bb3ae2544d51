//! Takes batches from the partitions: lock, decide, commit, and only then acknowledge.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::try_join_all;
use hookrail_broker::{Broker, Link, Receipt, Result, Subscription};
use hookrail_core::event::Subject;
use hookrail_core::partition::Rank;
use hookrail_store::batching::linger;
use hookrail_store::{outbox, topology};
use indexmap::IndexSet;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::BATCH;
use super::isolate::apply;
use crate::context::{Context, Task};

pub const NAME: &str = "hookrail worker";

/// A subject that another transaction has is tried again this often, and then left to the sweep.
const BUSY_WAIT: Duration = Duration::from_millis(10);
const BUSY_TRIES: u32 = 50;
/// With this many subjects unfinished, no new message is taken.
const UNFINISHED: usize = 4 * BATCH;

/// `link` is the first attempt to connect.
pub async fn run(
    context: Arc<Context>,
    broker: Broker,
    mut link: Result<Link>,
    mut rank: watch::Receiver<Rank>,
) {
    loop {
        let failure = match link {
            Ok(link) => {
                let outcome = consume(&context, &link, &mut rank).await;
                context.metrics.broker_connected.set(0);
                link.close().await;
                let Err(failure) = outcome else { return };
                failure
            }
            Err(failure) => failure,
        };
        let Some(next) = context.stop.run_until_cancelled(broker.reconnect(NAME, failure)).await
        else {
            return;
        };
        link = Ok(next);
    }
}

/// Subscribes anew whenever a worker comes or goes, with priorities that share the partitions.
async fn consume(context: &Context, link: &Link, rank: &mut watch::Receiver<Rank>) -> Result<()> {
    let appliers = context.settings.current().worker.appliers.min(link.partitions());
    while !context.stop.is_cancelled() {
        let (present, leave) = (*rank.borrow_and_update(), context.stop.child_token());
        let applier = async |first: u16| {
            let partitions: Vec<_> = (first..link.partitions()).step_by(appliers.into()).collect();
            let subscription = link.subscribe(&partitions, present).await?;
            context.metrics.broker_connected.set(1);
            Applier::new(subscription).run(context, &leave).await
        };
        let watcher = async {
            tokio::select! {
                _ = rank.changed() => leave.cancel(),
                failure = remove_surplus_queues(context, link) => return failure,
                () = leave.cancelled() => {}
            }
            Ok(())
        };
        tokio::try_join!(try_join_all((0..appliers).map(applier)), watcher)?;
    }
    Ok(())
}

/// After the partition count was lowered, the surplus queues go once the last worker has left them.
async fn remove_surplus_queues(context: &Context, link: &Link) -> Result<()> {
    loop {
        sleep(Duration::from_secs(5)).await;
        let existing = topology::partitions(&context.store, link.prefix()).await;
        if existing.is_ok_and(|existing| existing != Some(link.partitions())) {
            link.declare(&context.store).await?;
        }
    }
}

struct Applier {
    subscription: Subscription,
    /// Subjects with more pending events than one round took, in turn.
    unfinished: IndexSet<Subject>,
    busy: Vec<Subject>,
    busy_tries: u32,
}

impl Applier {
    fn new(subscription: Subscription) -> Self {
        Self { subscription, unfinished: IndexSet::new(), busy: Vec::new(), busy_tries: 0 }
    }

    async fn run(mut self, context: &Context, leave: &CancellationToken) -> Result<()> {
        while let Some((batch, receipt)) =
            leave.run_until_cancelled(self.next_batch()).await.transpose()?
        {
            let left = loop {
                match apply(context, &batch, outbox::OVERDUE).await {
                    Ok(left) => break left,
                    Err(error) => context.warn(Task::Applying, &error),
                }
                if leave.run_until_cancelled(sleep(Duration::from_millis(250))).await.is_none() {
                    return Ok(());
                }
            };
            self.subscription.ack(receipt).await?;
            self.unfinished.extend(left.more);
            self.busy_tries = if left.busy.is_empty() { 0 } else { self.busy_tries + 1 };
            self.busy =
                if self.busy_tries.is_multiple_of(BUSY_TRIES) { Vec::new() } else { left.busy };
            if self.unfinished.is_empty() && batch.len() < BATCH / 2 {
                linger(batch.len()).await;
            }
        }
        Ok(())
    }

    /// New messages share each batch with what is unfinished. It waits only if there is nothing
    /// else to do.
    async fn next_batch(&mut self) -> Result<(Vec<Subject>, Receipt)> {
        let room = BATCH - (self.unfinished.len() + self.busy.len()).min(BATCH / 2);
        let receive = self.subscription.receive(room);
        let received = match (self.unfinished.len(), self.busy.len()) {
            (0, 0) => Some(receive.await),
            (0, _) => timeout(BUSY_WAIT, receive).await.ok(),
            (..UNFINISHED, _) => receive.now_or_never(),
            _ => None,
        };
        let (subjects, receipt) = received.transpose()?.unwrap_or_default();
        self.unfinished.extend(self.busy.drain(..));
        let mut batch: IndexSet<Subject> = subjects.into_iter().collect();
        batch.extend(self.unfinished.drain(..self.unfinished.len().min(BATCH - batch.len())));
        Ok((batch.into_iter().collect(), receipt))
    }
}
