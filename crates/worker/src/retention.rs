//! Purges on schedule, in short batches with rests between them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hookrail_store::Result;
use hookrail_store::retention::{self, Table};
use jiff::Timestamp;
use uuid::Uuid;

use crate::context::{Context, Task};

pub async fn run(context: Arc<Context>) {
    let interval = || {
        let tenth = context.settings.current().retention.payloads.0 / 10;
        tenth.clamp(Duration::from_millis(500), Duration::from_secs(60))
    };
    let note =
        |outcome: Result<()>| outcome.unwrap_or_else(|error| context.warn(Task::Purging, &error));
    while context.pause(interval()).await {
        // A table that cannot be purged keeps no other from it.
        for &table in Table::ALL {
            if context.stop.is_cancelled() {
                return;
            }
            note(purge(&context, table).await);
        }
        note(retention::purge_listed(&context.store).await);
        note(retention::purge_figures(&context.store).await);
    }
}

async fn purge(context: &Context, table: Table) -> Result<()> {
    let settings = context.settings.current().retention;
    let life = if table.holds_payloads() { settings.payloads } else { settings.event_keys };
    // By this worker's own clock, one that is set wrongly would purge everything.
    let cutoff = context.store.now().await?.checked_sub(life.0).unwrap_or(Timestamp::UNIX_EPOCH);
    let mut cursor = Some(Uuid::nil());
    while let Some(after) = cursor {
        let began = Instant::now();
        let purged = retention::purge(&context.store, table, after, cutoff).await?;
        context.metrics.purged.with_label_values(&[table.as_str()]).inc_by(purged.rows);
        let goes_on = context.pause(began.elapsed() / 4).await;
        cursor = purged.next.filter(|_| goes_on);
    }
    Ok(())
}
