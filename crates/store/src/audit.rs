//! The append-only record of what operators did and read.

pub use hookrail_core::action::Act;
use hookrail_core::event::Subject;
use jiff::Timestamp;
use uuid::Uuid;

use crate::sql::{Params, stored_enums};
use crate::{Error, Result, Tx};

stored_enums!(Act);

#[derive(Debug, Clone, Copy)]
pub struct Entry<'a> {
    /// The name of the token, or of the person.
    pub actor: &'a str,
    pub action: Act,
    pub target: &'a str,
    pub reason: Option<&'a str>,
    /// JSON, which never quotes a payload: nothing here can be erased.
    pub detail: Option<&'a str>,
}

/// Call it in the transaction of the action, so that neither happens without the other. Returns the
/// entry's number and time.
pub async fn append(tx: &mut Tx, entry: Entry<'_>) -> Result<(i64, Timestamp)> {
    let Entry { actor, action, target, reason, detail } = entry;
    let params = Params::new().one(actor).one(action).one(target).one(reason).one(detail);
    let sql = "
        insert into audit_log (actor, action, target, reason, detail) values ($1, $2, $3, $4, $5)
        returning id, at";
    let row = tx.row(sql, params).await?;
    let row = row.ok_or_else(|| Error::Unreadable("the audit log took no entry".into()))?;
    Ok((row.get("id")?, row.get("at")?))
}

/// Lets an entry be found by these entities, and by those of these records: events, deliveries,
/// effects or answers.
pub async fn link(tx: &mut Tx, entry: i64, subjects: &[Subject], records: &[Uuid]) -> Result<()> {
    let sql = "
        insert into audited_subjects (entry, subject)
        select $1, unnest($2)
        union
        select $1, subject from unnest($3) as record (id) cross join lateral (
            select subject from events where id between record.id and
                case when record.id = delivery_of(record.id) then last_event_of(record.id)
                     else record.id end
            union all select subject from effects where id = record.id
            union all select subject from evidence where id = record.id) as of_record
        on conflict do nothing";
    let params = Params::new().one(entry).all(subjects.iter().copied());
    tx.run(sql, params.all(records.iter().copied())).await.map(drop)
}
