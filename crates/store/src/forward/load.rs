//! Loads what waits in locked lanes, and the requests that are to be rewritten.

use std::collections::HashMap;

use hookrail_core::enums::Meaning;
use hookrail_core::event::Subject;
use hookrail_core::forward::{Entry, Queued, QueuedEvent, Remark};
use hookrail_core::request::Request;
use hookrail_core::settings::Format;
use jiff::Timestamp;
use uuid::Uuid;

use crate::events::{PAYLOAD, StoredEvent, request_in};
use crate::sql::{Params, Row};
use crate::{Result, Tx, ids};

/// How many entries of one lane, and how many bytes of all lanes' payloads, an exchange takes.
const ENTRIES: usize = 256;
const PAYLOAD_BYTES: usize = 4 << 20;

/// The start of one lane's queue.
#[derive(Default)]
pub(super) struct Window {
    pub source: String,
    pub queue: Vec<Queued>,
    /// By effect.
    pub stored: HashMap<Uuid, Stored>,
    pub has_more: bool,
    pub undecided_since: Option<Timestamp>,
}

/// What an entry's row has beside what the plan needs.
pub(super) struct Stored {
    pub format: Format,
    pub is_part: bool,
    /// In the provider's format: its request has not been purged or erased.
    pub has_request: bool,
    pub remark: Remark,
}

/// A lane with an entry that cannot be read has the error.
pub(super) async fn windows(
    tx: &mut Tx,
    destination: &str,
    subjects: &[Subject],
) -> Result<HashMap<Subject, Result<Window>>> {
    let sql = format!(
        "select e.*, case when fits then {PAYLOAD} end as payload,
                format = 'provider' and (own_message is true or exists (
                    select from payloads where id = delivery_of(e.id) offset 0)) as has_request
         from (
             select e.*, lane, undecided, f.id as effect_id, f.source as lane_source, f.sequence,
                    f.ready_at, f.sort_key as place, f.claim, f.origin, f.event_reason,
                    f.revision, f.is_create, f.is_part, f.remark, f.format, f.own_message,
                    coalesce(sum(e.size) over before, 0) < $3 as fits
             from (select lane, (select event_id from (
                                     select event_id from outbox
                                     where subject = lane and retry_at is null limit {ENTRIES}
                                 ) as pending order by event_id limit 1) as undecided
                   from unnest($2) as wanted (lane) offset 0) as wanted
             cross join lateral (
                 select * from effects where subject = lane and destination = $1
                   and ready_at is not null and finished_at is null
                 order by sort_key, sequence limit {ENTRIES} + 1) as f
             left join lateral (select * from events where id = f.event_id offset 0) as e on true
             window before as (rows between unbounded preceding and 1 preceding)
         ) as e"
    );
    let params = Params::new().one(destination).all(subjects.iter().copied()).one(PAYLOAD_BYTES);
    let mut windows = HashMap::new();
    for row in tx.rows(&sql, params).await? {
        let lane = row.get("lane")?;
        let window = windows.entry(lane).or_insert_with(|| Ok(Window::default()));
        if let Ok(open) = window
            && let Err(error) = open.add(lane, &row)
        {
            *window = Err(error);
        }
    }
    Ok(windows)
}

impl Window {
    fn add(&mut self, lane: Subject, row: &Row) -> Result<()> {
        if self.queue.len() == ENTRIES || !row.get("fits")? {
            self.has_more = true;
            return Ok(());
        }
        self.source = row.get("lane_source")?;
        self.undecided_since = row.get::<Option<Uuid>>("undecided")?.map(ids::time_of);
        let stored = row.get::<Option<Uuid>>("id")?.map(|_| StoredEvent::from_row(row));
        let event = stored.transpose()?.map(|mut stored| {
            // A replay has moved it to another entity since, so it says nothing of this one.
            if stored.subject != lane {
                let reading = &mut stored.event.reading;
                (reading.meaning, reading.state) = (Meaning::Fact, None);
            }
            queued_event(stored)
        });
        let (id, remark) = (row.get("effect_id")?, row.get("remark")?);
        let entry = Entry {
            cause: event.as_ref().map(|queued| queued.event.cause()),
            origin: row.get("origin")?,
            place: row.get("place")?,
            claim: row.get("claim")?,
            reason: row.get("event_reason")?,
            revision: row.get("revision")?,
            is_create: row.get("is_create")?,
        };
        self.queue.push(Queued {
            id,
            entry,
            number: row.get("sequence")?,
            ready_at: row.get("ready_at")?,
            event,
            has_reached_head: remark == Remark::AwaitsParts,
            parts: Vec::new(),
        });
        let (format, is_part) = (row.get("format")?, row.get("is_part")?);
        self.stored
            .insert(id, Stored { format, is_part, has_request: row.get("has_request")?, remark });
        Ok(())
    }
}

pub(super) fn queued_event(stored: StoredEvent) -> QueuedEvent {
    let StoredEvent { event, reason, item: path, payload, .. } = stored;
    QueuedEvent { event, reason, path, payload }
}

/// An effect's request as it stands.
pub async fn request_of(tx: &mut Tx, effect: Uuid) -> Result<Option<Request>> {
    let sql = "
        select headers, body from payloads
        where id = (select payload_id from effect_parts where id = $1)";
    tx.row(sql, Params::new().one(effect)).await?.as_ref().map(request_in).transpose()
}

/// The last that is kept of a subject, and if possible one that wrote it.
pub(super) async fn last_request(tx: &mut Tx, subject: Subject) -> Result<Option<Request>> {
    let sql = "
        select headers, body from (
            select id from events where subject = $1 and defect is distinct from 'filtered'
            order by defect is null and meaning not in ('fact', 'signal') desc, turn desc nulls last
            limit 1) as last
        cross join lateral (
            select headers, body from payloads where id = delivery_of(last.id) offset 0) as kept";
    tx.row(sql, Params::new().one(subject)).await?.as_ref().map(request_in).transpose()
}
