//! Evidence that is not an event: what came of asking the provider's API, and operators' decisions.

use hookrail_core::enums;
use hookrail_core::enums::{Reason, Status};
use hookrail_core::event::Subject;
use hookrail_core::order::{Finding, Verdict};
use hookrail_core::rules::Kind;
use jiff::Timestamp;
use uuid::Uuid;

use crate::sql::{Bytea, Params, Row, batch, record, records, stored_enums};
use crate::{Result, Tx};

enums! {
    #[derive(utoipa::ToSchema)]
    pub enum EvidenceType { Answer, Apply, Dismiss, SkipGap, SkipGaps, FetchFailed, Import }
}
stored_enums!(EvidenceType);

#[derive(Debug, Clone)]
pub struct Evidence {
    pub subject: Subject,
    /// The evidence number that it took.
    pub turn: u64,
    pub at: Timestamp,
    pub evidence_type: EvidenceType,
    /// The event that an operator applied or dismissed.
    pub event_id: Option<Uuid>,
    pub job_id: Option<Uuid>,
    pub answer: Option<StoredAnswer>,
}

#[derive(Debug, Clone)]
pub struct StoredAnswer {
    pub http_status: u16,
    pub verdict: Verdict,
    pub asked_at_turn: u64,
    pub events_pending: bool,
    /// `None` unless the status is 2xx, and once it is purged.
    pub body: Option<Vec<u8>>,
}

/// What the entity's history shows of a piece of evidence, even once its body is gone.
#[derive(Debug, Clone, Default)]
pub struct Gist {
    /// These two as an answer or an import gave them.
    pub state: Option<String>,
    pub position: Option<String>,
    /// Why the last call of a fetch failed.
    pub error: Option<String>,
}

impl Gist {
    pub fn of(kind: &Kind, finding: &Finding) -> Self {
        let Finding::Found(found) = finding else { return Self::default() };
        let position = found.position.and_then(|position| kind.scale().label(position));
        Self { state: found.state.clone(), position, error: None }
    }
}

batch! {
    struct EvidenceRow<'a> {
        id: Uuid,
        subject: Subject,
        turn: u64,
        at: Timestamp,
        evidence_type: EvidenceType,
        event_id: Option<Uuid>,
        job_id: Option<Uuid>,
        http_status: Option<u16>,
        verdict: Option<Verdict>,
        asked_at_turn: Option<u64>,
        events_pending: Option<bool>,
        body: Option<&'a [u8]>,
        state: Option<&'a str>,
        position: Option<&'a str>,
        error: Option<&'a str>,
    }
}

pub async fn insert(tx: &mut Tx, evidence: &Evidence) -> Result<()> {
    insert_all(tx, &[(evidence.clone(), Gist::default())]).await
}

pub async fn insert_all(tx: &mut Tx, all: &[(Evidence, Gist)]) -> Result<()> {
    let rows = all.iter().map(|(evidence, gist)| {
        let Evidence { subject, turn, at, evidence_type, event_id, job_id, .. } = *evidence;
        let answer = evidence.answer.as_ref();
        EvidenceRow {
            id: Uuid::now_v7(),
            subject,
            turn,
            at,
            evidence_type,
            event_id,
            job_id,
            http_status: answer.map(|answer| answer.http_status),
            verdict: answer.map(|answer| answer.verdict),
            asked_at_turn: answer.map(|answer| answer.asked_at_turn),
            events_pending: answer.map(|answer| answer.events_pending),
            body: answer.and_then(|answer| answer.body.as_deref()),
            state: gist.state.as_deref(),
            position: gist.position.as_deref(),
            error: gist.error.as_deref(),
        }
    });
    let sql = "
        with bodies as (
            insert into payloads (id, body) select id, body from $new where body is not null)
        insert into evidence (id, subject, turn, at, type, event_id, job_id,
                              http_status, verdict, asked_at_turn, events_pending,
                              state, position, error)
        select id, subject, turn, at, evidence_type, event_id, job_id,
               http_status, verdict, asked_at_turn, events_pending, state, position, error
        from $new";
    tx.run(sql, Params::new().batch("new", rows)).await.map(drop)
}

/// A page of a subject's evidence after this evidence number, in order.
pub async fn after(
    tx: &mut Tx,
    subject: Subject,
    turn: u64,
    limit: usize,
) -> Result<Vec<Evidence>> {
    let sql = "
        select *, (select body from payloads where id = evidence.id) as body from evidence
        where subject = $1 and turn > $2 order by turn limit $3";
    let evidence = |row: &Row| {
        let answer = row.get::<Option<Verdict>>("verdict")?.map(|verdict| {
            Ok::<_, crate::Error>(StoredAnswer {
                http_status: row.get("http_status")?,
                verdict,
                asked_at_turn: row.get("asked_at_turn")?,
                events_pending: row.get("events_pending")?,
                body: row.get::<Option<Bytea>>("body")?.map(|body| body.0),
            })
        });
        Ok(Evidence {
            subject,
            turn: row.get("turn")?,
            at: row.get("at")?,
            evidence_type: row.get("type")?,
            event_id: row.get("event_id")?,
            job_id: row.get("job_id")?,
            answer: answer.transpose()?,
        })
    };
    tx.rows(sql, Params::new().one(subject).one(turn).one(limit))
        .await?
        .iter()
        .map(evidence)
        .collect()
}

record! {
    /// An operator's word on an event, with where that event stood then.
    #[derive(Debug, Clone, Copy)]
    pub struct Ruling {
        pub turn: u64,
        pub event_id: Uuid,
        pub is_dismissal: bool,
        pub status: Option<Status>,
        pub reason: Option<Reason>,
        /// It was the decision to apply an event that [moves its entity back](rewinds).
        pub rewinds: bool,
    }
}

/// All of a subject's, in order.
pub async fn rulings(tx: &mut Tx, subject: Subject) -> Result<Vec<Ruling>> {
    let sql = format!(
        "select turn, event_id, type = 'dismiss' as is_dismissal, before.status, before.reason,
               type = 'apply' and {} as rewinds
        from (select * from evidence where subject = $1 and event_id is not null offset 0) as v
        left join lateral (
            select status, reason from all_decisions where event_id = v.event_id and at < (
                select min(at) from decisions where event_id = v.event_id and job_id = v.job_id)
            order by at desc limit 1) as before on true
        order by turn",
        rewinding("before.reason", "v.event_id")
    );
    records(&tx.rows(&sql, Params::new().one(subject)).await?)
}

/// Whether applying this event moves its entity back: it is late, and not a dispute that newer
/// events have passed.
pub async fn rewinds(tx: &mut Tx, event: Uuid) -> Result<bool> {
    let sql = format!("select from events as e where id = $1 and {}", rewinding("reason", "e.id"));
    Ok(tx.row(&sql, Params::new().one(event)).await?.is_some())
}

/// The same as a condition, on an event's reason and id.
pub(crate) fn rewinding(reason: &str, id: &str) -> String {
    format!(
        "({reason} is not distinct from 'late' and not exists (
             select from decisions as d where d.event_id = {id} and d.status = 'review'
             and d.reason in ('same_position', 'ambiguous', 'forbidden_transition') offset 0))"
    )
}

/// A condition on a row of `events`: it is applied, by an operator.
pub(crate) fn is_operators(event: &str) -> String {
    applied_beside(event, &format!("event_id = {event}.id"))
}

/// The same: it is applied, and an operator has applied another of its entity's since.
pub(crate) fn is_overruled(event: &str) -> String {
    let since = format!(
        "event_id <> {event}.id and turn > all(
             select {event}.turn union all
             select turn from evidence where subject = {event}.subject and event_id = {event}.id)"
    );
    applied_beside(event, &since)
}

fn applied_beside(event: &str, evidence: &str) -> String {
    format!(
        "({event}.status = 'applied' and {event}.meaning not in ('fact', 'signal')
          and not {event}.erased and exists (
              select from evidence where subject = {event}.subject and type = 'apply'
              and {evidence} offset 0))"
    )
}
