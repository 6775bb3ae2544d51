//! A job in a worker's hands.

use hookrail_core::action::Eligible;
use uuid::Uuid;

use super::{Action, Phase, Scope};
use crate::evidence::{is_operators, is_overruled};
use crate::sql::{Params, Record, Row, record};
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
        /// How often it has gone through its subjects.
        pub passes: u32,
    }
}

impl RunningJob {
    /// Locks the one that has waited longest for its next step. A job that lists is left to its
    /// [`Lister`](crate::listing::Lister).
    pub async fn take(tx: &mut Tx) -> Result<Option<Self>> {
        let sql = "
            update jobs set worked_at = now() where id = (
                select id from jobs
                where status = 'running' and leased_until is null
                order by worked_at limit 1 for no key update skip locked)
            returning *";
        tx.row(sql, Params::new()).await?.as_ref().map(Self::read).transpose()
    }

    /// Waits for the lock on this one. `None` if it is not running.
    pub async fn lock(tx: &mut Tx, id: Uuid) -> Result<Option<Self>> {
        let sql = "select * from jobs where id = $1 and status = 'running' for no key update";
        tx.row(sql, Params::new().one(id)).await?.as_ref().map(Self::read).transpose()
    }

    /// Without a part of its scope, a job would do more than was asked.
    fn read(row: &Row) -> Result<Self> {
        let scope = strict::from_json("the job", row.bytes("scope")?.unwrap_or_default())?;
        Ok(Self { scope, ..Self::from_row(row)? })
    }

    /// The ids from and before which events are in scope. Those received after the request, or
    /// after its dry run's, are not.
    pub fn id_range(&self) -> (Uuid, Uuid) {
        let (scope, asked) = (&self.scope, self.scope.shown_by.unwrap_or(self.id));
        (
            scope.since.map_or(Uuid::nil(), ids::first_at),
            scope.until.map_or(asked, ids::first_at).min(asked),
        )
    }

    /// A condition on `events as e`, over the parameters `$1` to `$9`. The flag is not part of it,
    /// because the job's own work changes flags.
    pub(crate) fn event_condition(&self) -> (String, Params<'_>) {
        let scope = &self.scope;
        let open = "e.status in ('review', 'held', 'failed')";
        let eligible = match self.action.selection().events {
            Eligible::Unapplied if scope.event_id.is_some() || scope.reason.is_some() => {
                "e.status not in ('applied', 'pending')".into()
            }
            Eligible::Unapplied => {
                "e.status not in ('applied', 'pending') and e.reason is distinct from 'dismissed'"
                    .into()
            }
            Eligible::OpenOrNamed if scope.event_id.is_some() => {
                format!("(e.status not in ('applied', 'pending') or {})", is_overruled("e"))
            }
            Eligible::OpenOrNamed if scope.status.is_some() => {
                "e.status not in ('applied', 'pending')".into()
            }
            Eligible::OpenOrNamed => open.into(),
            Eligible::OpenOrUnknownState => format!(
                "({open} or e.status = 'ignored' and e.reason = 'unknown_state'
                  or $6 is not null and {})",
                is_operators("e")
            ),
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
