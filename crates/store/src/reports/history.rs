//! All that happened to one entity.

use hookrail_core::event::Subject;
use hookrail_core::order::Verdict;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::Paging;
use super::effects::{self, Effect};
use super::entities::{self, Entity, Reconciliation};
use super::events::{self, Decision, Event};
use super::search::Search;
use crate::evidence::EvidenceType;
use crate::sql::{Bytea, Params, Row};
use crate::sql::{Record, record};
use crate::{Result, Store};

/// An entity's latest events, with what was decided and sent in their time.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct History {
    /// Null until its first event is decided.
    pub entity: Option<Entity>,
    /// While it has a gap, the lowest number of its sequence that is missing.
    pub awaits: Option<String>,
    /// In order of arrival.
    pub events: Vec<Arrival>,
    /// The ids of those events that have a position, by position. At one position a create comes
    /// first, a delete last, and the others as they arrived.
    pub logical_order: Vec<Uuid>,
    /// Oldest first.
    pub evidence: Vec<Evidence>,
    /// In the order in which they are sent.
    pub effects: Vec<Effect>,
    pub reconciliation: Option<Reconciliation>,
    /// The `cursor` of the events before these; null if there are none.
    pub next: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Arrival {
    #[serde(flatten)]
    pub event: Event,
    /// How many later deliveries carried it again.
    pub duplicates: i64,
    /// Oldest first.
    pub decisions: Vec<Decision>,
}

record! {
    /// An answer of the provider's API, a fetch whose retries ran out, or an operator's decision.
    #[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
    pub struct Evidence {
        pub id: Uuid,
        pub at: Timestamp,
        #[serde(rename = "type")]
        pub evidence_type: EvidenceType,
        /// The event that was applied or dismissed.
        pub event_id: Option<Uuid>,
        pub job_id: Option<Uuid>,
        pub requested_by: Option<String>,
        pub reason: Option<String>,
        pub http_status: Option<i32>,
        pub verdict: Option<Verdict>,
        /// Whether the answer's body is stored.
        pub has_body: bool,
        /// As an answer or an import gave it, like `position`.
        #[serde(default)]
        pub state: Option<String>,
        #[serde(default)]
        pub position: Option<String>,
        /// Why the last call failed, of a fetch whose retries ran out.
        #[serde(default)]
        pub error: Option<String>,
    }
}

struct Placed {
    arrival: Arrival,
    place: Option<Bytea>,
}

impl Record for Placed {
    fn from_row(row: &Row) -> Result<Self> {
        let arrival = Arrival {
            event: Event::from_row(row)?,
            duplicates: row.get("duplicates")?,
            decisions: Vec::new(),
        };
        Ok(Self { arrival, place: row.get("place")? })
    }
}

/// `None` if there is neither such an entity nor an event for it.
pub async fn read(store: &Store, subject: Subject, paging: Paging) -> Result<Option<History>> {
    let entity = entities::get(store, subject).await?;
    let columns = format!(
        "{}, (select count(*) from repeats where event_id = t.id) as duplicates,
         case when t.sort_key is not null then queue_key(t.sort_key, t.meaning) end as place",
        super::received::event_columns(),
    );
    let search = Search::newest_first("events", paging.after).and("t.subject = ?", Some(subject));
    let page = search.page::<Placed>(store, &columns, paging.limit).await?;
    if entity.is_none() && page.items.is_empty() {
        return Ok(None);
    }
    let mut places: Vec<_> = page
        .items
        .iter()
        .filter_map(|item| Some((&item.place.as_ref()?.0, item.arrival.event.id)))
        .collect();
    places.sort();
    let logical_order = places.into_iter().map(|(_, id)| id).collect();

    let mut arrivals: Vec<_> = page.items.into_iter().rev().map(|item| item.arrival).collect();
    let ids: Vec<_> = arrivals.iter().map(|arrival| arrival.event.id).collect();
    for decision in events::decisions(store, &ids).await? {
        if let Ok(index) = ids.binary_search(&decision.event_id) {
            arrivals[index].decisions.push(decision);
        }
    }
    let from = page.next.as_ref().and(ids.first().copied()).unwrap_or_default();
    let span = (from, paging.after.unwrap_or(Uuid::max()));
    Ok(Some(History {
        entity,
        awaits: entities::awaits(store, subject).await?,
        events: arrivals,
        logical_order,
        evidence: evidence(store, subject, span).await?,
        effects: effects::of_history(store, subject, &ids, span).await?,
        reconciliation: entities::reconciliation(store, subject).await?,
        next: page.next,
    }))
}

async fn evidence(
    store: &Store,
    subject: Subject,
    (from, before): (Uuid, Uuid),
) -> Result<Vec<Evidence>> {
    let sql = "
        select t.*, t.type as evidence_type, job.requested_by, job.reason,
               exists (select from payloads where id = t.id offset 0) as has_body
        from (select * from evidence where subject = $1 and id >= $2 and id < $3
              order by turn desc limit 1000) as t
        left join jobs as job on job.id = t.job_id order by t.turn";
    store.records(sql, Params::new().one(subject).one(from).one(before)).await
}
