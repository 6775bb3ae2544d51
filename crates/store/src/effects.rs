//! Stores new effects, and reads one back as its body.

use std::ops::Range;

use hookrail_core::effect::{Body, EntityBody, EventBody};
use hookrail_core::enums::{EffectType, Reason, Status};
use hookrail_core::event::{Cause, Subject};
use hookrail_core::json::Json;
use hookrail_core::limits;
use hookrail_core::position::Position;
use uuid::Uuid;

use crate::events::parse_payload;
use crate::sql::{Params, Row, batch, column};
use crate::{Error, Result, Tx};

#[derive(Debug, Clone)]
pub struct NewEffect {
    pub id: Uuid,
    pub destination: String,
    pub source: String,
    pub subject: Subject,
    pub effect_type: EffectType,
    pub cause: Option<Cause>,
    /// The event's status and reason, for the type `event`.
    pub outcome: Option<(Status, Option<Reason>)>,
    /// The entity's position for a change, and otherwise the event's.
    pub sort_key: Option<Position>,
    pub entity: Option<Snapshot>,
    /// About how large its body is.
    pub size: usize,
}

/// The entity as the effect shows it.
#[derive(Debug, Clone)]
pub struct Snapshot {
    pub revision: u64,
    pub state: Option<String>,
    pub previous_state: Option<String>,
    pub position: Option<String>,
    pub deleted: bool,
    pub data: Option<Data>,
}

#[derive(Debug, Clone)]
pub enum Data {
    /// These bytes of the cause's payload.
    InPayload(Range<usize>),
    Own(Json),
}

impl Data {
    pub fn size(&self) -> usize {
        match self {
            Self::InPayload(span) => span.len(),
            Self::Own(data) => data.text().len(),
        }
    }
}

batch! {
    struct EffectRow<'a> {
        id: Uuid,
        subject: Subject,
        destination: &'a str,
        source: &'a str,
        effect_type: EffectType,
        event_id: Option<Uuid>,
        event_type: Option<&'a str>,
        event_status: Option<Status>,
        event_reason: Option<Reason>,
        sort_key: Option<Position>,
        size: usize,
        revision: Option<u64>,
        state: Option<&'a str>,
        previous_state: Option<&'a str>,
        position: Option<&'a str>,
        deleted: Option<bool>,
        data_from: Option<usize>,
        data_to: Option<usize>,
        own_data: bool,
        data: Option<&'a [u8]>,
    }
}

impl NewEffect {
    fn row(&self) -> EffectRow<'_> {
        let (cause, entity) = (self.cause.as_ref(), self.entity.as_ref());
        let (span, data) = match entity.and_then(|entity| entity.data.as_ref()) {
            Some(Data::InPayload(span)) => (Some(span), None),
            Some(Data::Own(data)) => (None, Some(data.text().as_bytes())),
            None => (None, None),
        };
        EffectRow {
            id: self.id,
            subject: self.subject,
            destination: &self.destination,
            source: &self.source,
            effect_type: self.effect_type,
            event_id: cause.map(|cause| cause.id),
            event_type: cause.map(|cause| &*cause.event_type),
            event_status: self.outcome.map(|(status, _)| status),
            event_reason: self.outcome.and_then(|(_, reason)| reason),
            sort_key: self.sort_key,
            size: self.size,
            revision: entity.map(|entity| entity.revision),
            state: entity.and_then(|entity| entity.state.as_deref()),
            previous_state: entity.and_then(|entity| entity.previous_state.as_deref()),
            position: entity.and_then(|entity| entity.position.as_deref()),
            deleted: entity.map(|entity| entity.deleted),
            data_from: span.map(|span| span.start),
            data_to: span.map(|span| span.end),
            own_data: data.is_some(),
            data,
        }
    }
}

/// Stores effects in this order. One that its event has had before is left out.
pub async fn insert(tx: &mut Tx, effects: &[NewEffect]) -> Result<()> {
    if effects.is_empty() {
        return Ok(());
    }
    let params = Params::new().batch("new", effects.iter().map(NewEffect::row));
    let compensations: Vec<Uuid> =
        column(&tx.routine("insert_effects", "*", params).await?, "compensation")?;
    if compensations.is_empty() {
        return Ok(());
    }
    // Positions rise with revisions, so the scan stops at the first change that is not later.
    let sql = "
        update effects as c set compensates = array(
            select id from (
                select id, sequence from effects
                where subject = c.subject and destination = c.destination and type = 'changed'
                    and sequence < c.sequence and revision > coalesce((
                        select revision from effects
                        where subject = c.subject and destination = c.destination
                          and type = 'changed' and sort_key <= c.sort_key
                        order by revision desc limit 1), 0)
                union all
                select id, sequence from effects
                where subject = c.subject and destination = c.destination and type <> 'changed'
                    and type = 'fact' and sort_key > c.sort_key and sequence < c.sequence
            ) as later order by sequence limit $2)
        where id = any($1)";
    tx.run(sql, Params::new().all(compensations).one(limits::COMPENSATED)).await.map(drop)
}

/// From the columns of `effect_parts`, with `payload` and `data`. `None` if the entity's data was
/// purged or erased.
pub(crate) fn body_of(row: &Row) -> Result<Option<Body>> {
    let effect_type = row.get("type")?;
    let payload = row.bytes("payload")?.map(parse_payload).transpose()?;
    let span =
        row.get::<Option<usize>>("data_from")?.zip(row.get("data_to")?).map(|(from, to)| from..to);
    let has_data = span.is_some() || row.get("own_data")?;
    let data = match span {
        Some(span) => payload.as_ref().and_then(|payload| payload.part(span)),
        None => row.bytes("data")?.map(parse_payload).transpose()?,
    };
    if has_data && data.is_none() {
        return Ok(None);
    }
    let entity = row.get::<Option<i64>>("revision")?.map(|revision| {
        Ok::<_, Error>(EntityBody {
            kind: row.get("kind")?,
            id: row.get("entity_id")?,
            revision,
            state: row.get("state")?,
            previous_state: row.get("previous_state")?,
            position: row.get("position")?,
            deleted: row.get("deleted")?,
            data,
        })
    });
    let event = row.get::<Option<String>>("key")?.map(|key| {
        Ok::<_, Error>(EventBody {
            id: row.get("event_id")?,
            key,
            event_type: row.get("event_type")?,
            status: row.get("event_status")?,
            reason: (effect_type == EffectType::Event)
                .then(|| row.get("event_reason"))
                .transpose()?,
            payload,
        })
    });
    let (entity, event) = (entity.transpose()?, event.transpose()?);
    Ok(Some(Body {
        id: row.get("id")?,
        effect_type,
        source: row.get("source")?,
        entity,
        event,
        compensates: row.get("compensates")?,
    }))
}

/// An effect's body; `None` if there is no such effect, or its data is gone.
pub async fn body(tx: &mut Tx, id: Uuid) -> Result<Option<Body>> {
    let sql = "
        select *, (select body from payloads where id = payload_id) as payload,
               (select body from payloads where id = parts.id and own_data) as data
        from effect_parts as parts where id = $1";
    Ok(tx.row(sql, Params::new().one(id)).await?.as_ref().map(body_of).transpose()?.flatten())
}
