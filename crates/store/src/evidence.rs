//! Evidence that is not an event: what came of asking the provider's API, and operators' decisions.

use hookrail_core::enums;
use hookrail_core::event::Subject;
use hookrail_core::order::Verdict;
use jiff::Timestamp;
use uuid::Uuid;

use crate::sql::{Bytea, Params, Row, stored_enums};
use crate::{Result, Tx};

enums! {
    #[derive(utoipa::ToSchema)]
    pub enum EvidenceType { Answer, Apply, Dismiss, SkipGap, SkipGaps, FetchFailed }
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

pub async fn insert(tx: &mut Tx, evidence: &Evidence) -> Result<()> {
    let answer = evidence.answer.as_ref();
    let params = Params::new()
        .one(Uuid::now_v7())
        .one(evidence.subject)
        .one(evidence.turn)
        .one(evidence.at)
        .one(evidence.evidence_type)
        .one(evidence.event_id)
        .one(evidence.job_id)
        .one(answer.map(|answer| answer.http_status))
        .one(answer.map(|answer| answer.verdict))
        .one(answer.map(|answer| answer.asked_at_turn))
        .one(answer.map(|answer| answer.events_pending))
        .one(answer.and_then(|answer| answer.body.as_deref()));
    let sql = "
        with body as (insert into payloads (id, body) select $1, $12 where $12 is not null)
        insert into evidence (id, subject, turn, at, type, event_id, job_id,
                              http_status, verdict, asked_at_turn, events_pending)
        values ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)";
    tx.run(sql, params).await.map(drop)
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
