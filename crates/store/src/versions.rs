//! A subject's version, by which an action is tied to what its operator saw.

use hookrail_core::enums::{Reason, Status};
use hookrail_core::event::Subject;
use uuid::Uuid;

use crate::evidence::EvidenceType;
use crate::sql::{Params, Row, column};
use crate::{Result, Tx};

pub async fn of(tx: &mut Tx, subject: Subject) -> Result<String> {
    let rows = tx.rows("select version_of($1) as version", Params::new().one(subject)).await?;
    Ok(column(&rows, "version")?.pop().unwrap_or_default())
}

pub async fn subject_of_event(tx: &mut Tx, event: Uuid) -> Result<Option<Subject>> {
    let rows =
        tx.rows("select subject from events where id = $1", Params::new().one(event)).await?;
    Ok(column(&rows, "subject")?.pop())
}

/// Why an action that expected another version is not done: what happened last, and where the
/// entity stands now.
pub async fn what_changed(tx: &mut Tx, subject: Subject) -> Result<String> {
    let sql = "
        select n.state, n.position, n.deleted, n.erased_at = n.updated_at as was_erased,
               v.type as evidence, (select requested_by from jobs where id = v.job_id) as asker,
               e.type as event_type, e.position as event_position, e.status, e.reason
        from (select) as one
        left join entities as n on n.subject = $1
        left join lateral (select * from (select * from events where subject = $1 offset 0) as own
                           order by status = 'pending' desc, last_attempt_at desc nulls last,
                                    id desc limit 1) as e on true
        left join lateral (select * from (select * from evidence where subject = $1
                                          order by turn desc limit 1) as newest
                           where e.id is null or e.status <> 'pending'
                             and at >= coalesce(e.last_attempt_at, at) - interval '1 second'
                             and coalesce(e.turn, 0) <= turn) as v on true";
    let mut parts = Vec::new();
    if let Some(row) = tx.row(sql, Params::new().one(subject)).await? {
        parts.extend(last_step(&row)?);
        let is_deleted = row.get::<Option<bool>>("deleted")? == Some(true);
        let state = if is_deleted { Some("deleted".into()) } else { row.get("state")? };
        let position = at(row.get("position")?);
        parts.extend(state.map(|state: String| format!("it is now {state}{position}")));
    }
    let what = if parts.is_empty() { "it is gone".into() } else { parts.join(", and ") };
    Ok(refusal(what))
}

/// Of anything that is no longer as it was shown.
pub fn refusal(what_happened: impl std::fmt::Display) -> String {
    format!("this has changed since it was shown, so nothing was done: {what_happened}")
}

fn at(position: Option<String>) -> String {
    position.map(|position| format!(" at position {position}")).unwrap_or_default()
}

fn last_step(row: &Row) -> Result<Option<String>> {
    if row.get::<Option<bool>>("was_erased")? == Some(true) {
        return Ok(Some("it was erased".into()));
    }
    let who = row.get::<Option<String>>("asker")?.unwrap_or("an operator".into());
    Ok(match row.get("evidence")? {
        Some(EvidenceType::Apply) => Some(format!("{who} applied an event")),
        Some(EvidenceType::Dismiss) => Some(format!("{who} dismissed an event")),
        Some(EvidenceType::SkipGap | EvidenceType::SkipGaps) => {
            Some(format!("{who} skipped a gap"))
        }
        Some(EvidenceType::Import) => Some(format!("{who} imported it")),
        Some(EvidenceType::Answer) => Some("the provider's API answered".into()),
        Some(EvidenceType::FetchFailed) => Some("a fetch failed".into()),
        None => {
            let Some(status) = row.get::<Option<Status>>("status")? else { return Ok(None) };
            let (name, position) = (row.get::<String>("event_type")?, row.get("event_position")?);
            let reason = row.get::<Option<Reason>>("reason")?;
            let reason = reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
            let status = if status == Status::Review { "in review" } else { status.as_str() };
            Some(format!("the event {name}{} is {status}{reason}", at(position)))
        }
    })
}
