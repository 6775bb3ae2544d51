//! Gives each source a turn beside another's backlog, behind which its messages wait in the queues.

use std::sync::Arc;
use std::time::Duration;

use hookrail_store::{Result, outbox};

use super::BATCH;
use super::isolate::apply;
use crate::context::{Context, Task};

const IDLE: Duration = Duration::from_millis(250);

pub async fn run(context: Arc<Context>) {
    let mut rest = IDLE;
    while context.pause(rest).await {
        let taken = round(&context).await.inspect_err(|error| context.warn(Task::Sweeping, error));
        rest = if taken.is_ok_and(|taken| taken >= BATCH / 16) { Duration::ZERO } else { IDLE };
    }
}

/// Says how many subjects it has taken.
async fn round(context: &Context) -> Result<usize> {
    let subjects = outbox::in_turn(&context.store, BATCH).await?;
    if subjects.is_empty() {
        return Ok(0);
    }
    let left = apply(context, &subjects).await?;
    let taken = subjects.len() - left.busy.len() - left.blocked.len();
    context.metrics.swept.inc_by(taken as u64);
    Ok(taken)
}
