//! Records what was decided about events.

use hookrail_core::enums::{Reason, Status};
use hookrail_core::event::Subject;
use hookrail_core::order::Outcome;
use hookrail_core::position::Position;
use uuid::Uuid;

use crate::outbox::OutboxRow;
use crate::sql::{Params, batch};
use crate::{Result, Tx, entities};

#[derive(Debug, Clone)]
pub struct Decision {
    pub event_id: Uuid,
    pub outcome: Outcome,
    /// The entity's evidence number. Kept only if it is the event's first.
    pub turn: u64,
    pub position: Option<Position>,
    pub ahead: bool,
    pub handler_version: String,
}

batch! {
    struct DecisionRow<'a> {
        event_id: Uuid,
        status: Status,
        reason: Option<Reason>,
        detail: Option<&'a str>,
        handler_version: &'a str,
        turn: u64,
        sort_key: Option<Position>,
        ahead: bool,
    }
}

batch! {
    struct OutboxKey<'a> { subject: Subject, queue_key: &'a [u8], event_id: Uuid }
}

/// Sets the events' statuses, appends their decisions, and takes the `done` out of the outbox.
/// An event may have only one decision in a call.
pub async fn record(
    tx: &mut Tx,
    decisions: &[Decision],
    done: &[OutboxRow],
    job: Option<Uuid>,
) -> Result<()> {
    if decisions.is_empty() && done.is_empty() {
        return Ok(());
    }
    let decisions = decisions.iter().map(|decision| DecisionRow {
        event_id: decision.event_id,
        status: decision.outcome.status,
        reason: decision.outcome.reason,
        detail: decision.outcome.detail.as_deref(),
        handler_version: &decision.handler_version,
        turn: decision.turn,
        sort_key: decision.position,
        ahead: decision.ahead,
    });
    let done = done.iter().map(|&OutboxRow { subject, ref queue_key, event_id, .. }| OutboxKey {
        subject,
        queue_key,
        event_id,
    });
    let params = Params::new().one(job).batch("new", decisions).batch("done", done);
    tx.routine("insert_decisions", "*", params).await.map(drop)
}

/// Fails an event without the ordering rules, for when its entity itself cannot be read or written.
/// If not even the entity's flag can be written, this fails, and the event stays pending.
pub async fn fail(tx: &mut Tx, queued: &OutboxRow, error: &str) -> Result<()> {
    entities::flag_failed(tx, queued.subject).await?;
    let sql = "
        with done as (
            delete from outbox where subject = $1 and queue_key = $2 and event_id = $3
            returning event_id
        ), failed as (
            update events set status = 'failed', reason = 'error', detail = $4, last_error = $4,
                attempts = attempts + 1, last_attempt_at = now()
            where id = (select event_id from done) returning id, handler_version
        )
        insert into decisions (event_id, status, reason, detail, handler_version)
        select id, 'failed', 'error', $4, handler_version from failed";
    tx.run(
        sql,
        Params::new()
            .one(queued.subject)
            .one(&queued.queue_key[..])
            .one(queued.event_id)
            .one(error),
    )
    .await
    .map(drop)
}
