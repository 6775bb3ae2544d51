//! A job in a worker's hands.

use std::time::Duration;

use hookrail_core::action::Eligible;
use jiff::Timestamp;
use uuid::Uuid;

use super::{Action, Phase, Scope};
use crate::sql::{Params, Record, column, record};
use crate::{Result, Tx, ids, strict};

record! {
    /// A job whose row the transaction has locked.
    #[derive(Debug, Clone)]
    pub struct RunningJob {
        pub id: Uuid,
        pub action: Action,
        pub source: String,
        pub scope: Scope,
        pub handler_version: String,
        pub dry_run: bool,
        pub phase: Phase,
        /// How far the phase has come.
        pub cursor: Option<Uuid>,
        pub changed: i64,
        pub skipped: i64,
    }
}

impl RunningJob {
    /// Locks the one that has waited longest for its next step.
    pub async fn take(tx: &mut Tx) -> Result<Option<Self>> {
        let sql = "
            update jobs set worked_at = now(), leased_until = null where id = (
                select id from jobs
                where status = 'running' and (leased_until is null or leased_until <= now())
                order by worked_at limit 1 for no key update skip locked)
            returning *";
        let Some(row) = tx.row(sql, Params::new()).await? else { return Ok(None) };
        // Without a part of its scope, a job would do more than was asked.
        let scope = strict::from_json("the job", row.bytes("scope")?.unwrap_or_default())?;
        Ok(Some(Self { scope, ..Self::from_row(&row)? }))
    }

    /// Commits the step so far, makes a call with no transaction open, and locks the job again in a
    /// new one. No other worker takes the job for as long as the `lease`, which should outlast the
    /// call.
    ///
    /// `None` if the job was cancelled or taken over meanwhile. The step must then write nothing
    /// more.
    pub async fn call_outside<T>(
        &self,
        tx: &mut Tx,
        lease: Duration,
        call: impl Future<Output = T>,
    ) -> Result<Option<T>> {
        let sql = "
            update jobs set leased_until = clock_timestamp() + make_interval(secs => $2)
            where id = $1 returning leased_until";
        let leased = tx.rows(sql, Params::new().one(self.id).one(lease)).await?;
        let until = column::<Timestamp>(&leased, "leased_until")?.pop();
        tx.commit_so_far().await?;
        let answer = call.await;
        let sql = "
            update jobs set leased_until = null
            where id = $1 and leased_until = $2 and status = 'running'";
        Ok((tx.run(sql, Params::new().one(self.id).one(until)).await? > 0).then_some(answer))
    }

    /// The ids from and before which events are in scope. Those received after the request are not.
    pub(crate) fn id_range(&self) -> (Uuid, Uuid) {
        let scope = &self.scope;
        (
            scope.since.map_or(Uuid::nil(), ids::first_at),
            scope.until.map_or(self.id, ids::first_at).min(self.id),
        )
    }

    /// A condition on `events as e`, over the parameters `$1` to `$9`. The flag is not part of it,
    /// because the job's own work changes flags.
    pub(crate) fn event_condition(&self) -> (String, Params<'_>) {
        let scope = &self.scope;
        let named = scope.event_id.is_some() || scope.status.is_some();
        let open = "e.status in ('review', 'held', 'failed')";
        let eligible = match self.action.selection().events {
            Eligible::Unapplied if scope.event_id.is_some() || scope.reason.is_some() => {
                "e.status not in ('applied', 'pending')".into()
            }
            Eligible::Unapplied => {
                "e.status not in ('applied', 'pending') and e.reason is distinct from 'dismissed'"
                    .into()
            }
            Eligible::OpenOrNamed if named => "e.status not in ('applied', 'pending')".into(),
            Eligible::OpenOrNamed => open.into(),
            Eligible::OpenOrUnknownState => {
                format!("({open} or e.status = 'ignored' and e.reason = 'unknown_state')")
            }
            Eligible::All => "true".into(),
            Eligible::OfEntities => "e.entity_id is not null".into(),
        };
        let condition = format!(
            "e.source = $1 and e.id >= $2 and e.id < $3 and ($4 is null or e.kind = $4)
             and (cardinality($5) = 0 or e.entity_id = any($5))
             and ($6 is null or e.id = $6) and ($7 is null or e.type = $7)
             and ($8 is null or e.status = $8) and ($9 is null or e.reason = $9)
             and {eligible}"
        );
        let (from, before) = self.id_range();
        let params = Params::new()
            .one(&self.source)
            .one(from)
            .one(before)
            .one(scope.kind.as_ref())
            .all(&scope.entity_ids)
            .one(scope.event_id)
            .one(scope.event_type.as_ref())
            .one(scope.status)
            .one(scope.reason);
        (condition, params)
    }
}
