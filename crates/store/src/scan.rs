//! Reads all that a source has stored of payloads, a page at a time and newest first.

use std::collections::HashMap;

use hookrail_core::event::Subject;
use hookrail_core::request::Request;
use jiff::Timestamp;
use uuid::Uuid;

use crate::events::stored_request;
use crate::sql::{Bytea, Params, Row, record, records};
use crate::{Result, Tx, ids};

/// How many rows a page looks at, and about how many bytes of payloads it loads.
const ROWS: usize = 500;
const BYTES: usize = 4 << 20;

/// What is still to be read.
#[derive(Debug, Clone, Copy)]
pub struct Range<'a> {
    pub source: &'a str,
    /// The ids of the times in scope.
    pub from: Uuid,
    pub before: Uuid,
    pub cursor: Option<Uuid>,
}

pub struct Scanned<T> {
    pub items: Vec<T>,
    /// `None` at the end.
    pub next: Option<Uuid>,
}

pub struct Delivery {
    pub id: Uuid,
    /// `None` once it is purged or erased.
    pub request: Option<Request>,
    pub events: Vec<Event>,
}

record! {
    pub struct Event {
        pub id: Uuid,
        pub subject: Subject,
        /// A JSON Pointer to it in its delivery.
        pub item: String,
        pub erased: bool,
        /// If not, its payload is its delivery's body.
        pub own_payload: bool,
        payload: Option<Bytea>,
        extra: Option<Bytea>,
    }
}

impl Event {
    pub fn parts(&self) -> impl Iterator<Item = &[u8]> {
        self.payload.iter().chain(&self.extra).map(|bytes| &bytes.0[..])
    }
}

/// An answer or an effect.
pub struct Record {
    pub id: Uuid,
    pub subject: Subject,
    /// The subject that an effect's event has now.
    pub cause: Option<Subject>,
    /// The body of an effect in the provider's format.
    pub request: Option<Request>,
    /// Any other body, and the answers of a destination.
    pub parts: Vec<Vec<u8>>,
}

/// The lowest id that still has a payload. Nothing before it is worth reading.
pub async fn first_payload(tx: &mut Tx) -> Result<Option<Uuid>> {
    let row = tx.row("select id from payloads order by id limit 1", Params::new()).await?;
    row.map(|row| row.get("id").map(ids::delivery_of)).transpose()
}

/// The next rows of a table, as `t`, by the expressions for their source and payload. Only the
/// source's have `is_wanted`, and their payloads.
async fn page(
    tx: &mut Tx,
    range: Range<'_>,
    (table, source, payload): (&str, &str, &str),
    columns: &str,
) -> Result<Scanned<Row>> {
    let sql = format!(
        "with sized as materialized (
             select *, case when is_wanted then coalesce((
                        select octet_length(body) from payloads where id = {payload}), 0)
                    else 0 end as bytes
             from (select *, {source} = $1 as is_wanted from {table} as t
                   where id >= $2 and id < $3 order by id desc limit {ROWS}) as t
         )
         select t.id, is_wanted is true as is_wanted, p.headers, p.body {columns}
         from (select *, sum(bytes) over (order by id desc) - bytes as bytes_before from sized) as t
         left join lateral (
             select * from payloads where id = {payload} and is_wanted offset 0) as p on true
         where bytes_before < {BYTES} order by t.id desc"
    );
    let before = range.cursor.unwrap_or(range.before);
    let rows = tx.rows(&sql, Params::new().one(range.source).one(range.from).one(before)).await?;
    let next = rows.last().map(|row| row.get("id")).transpose()?;
    let items = rows.into_iter().filter(|row| row.get("is_wanted").unwrap_or(true)).collect();
    Ok(Scanned { items, next })
}

pub async fn deliveries(tx: &mut Tx, range: Range<'_>) -> Result<Scanned<Delivery>> {
    let Scanned { items: rows, next } =
        page(tx, range, ("deliveries", "t.source", "t.id"), "").await?;
    let sql = "
        select e.id, subject, coalesce(item, '') as item, erased, own_payload, extra,
               (select body from payloads where id = e.id and own_payload) as payload
        from unnest($1) as wanted (id) cross join lateral (
            select * from events where id > wanted.id and id <= last_event_of(wanted.id) offset 0
        ) as e";
    let wanted: Vec<Uuid> = crate::sql::column(&rows, "id")?;
    let mut events: HashMap<_, Vec<_>> = HashMap::new();
    for event in records::<Event>(&tx.rows(sql, Params::new().all(wanted)).await?)? {
        events.entry(ids::delivery_of(event.id)).or_default().push(event);
    }
    let delivery = |row: &Row| {
        let (id, headers) = (row.get("id")?, row.bytes("headers")?);
        let request = row.bytes("body")?.map(|body| stored_request(headers, body));
        Ok(Delivery { id, request, events: events.remove(&id).unwrap_or_default() })
    };
    Ok(Scanned { items: rows.iter().map(delivery).collect::<Result<_>>()?, next })
}

pub async fn answers(tx: &mut Tx, range: Range<'_>) -> Result<Scanned<Record>> {
    let of = ("evidence", "(select source from entities where subject = t.subject)", "t.id");
    let columns = ", t.subject, null::uuid as cause, '{}'::bytea[] as excerpts";
    to_records(page(tx, range, of, columns).await?)
}

pub async fn effects(tx: &mut Tx, range: Range<'_>) -> Result<Scanned<Record>> {
    let columns = ", t.subject,
        (select subject from events where id = coalesce(t.event_id, t.resent_event) and is_wanted)
            as cause,
        array(select distinct excerpt from attempts
              where effect_id = t.id and is_wanted and excerpt is not null) as excerpts";
    to_records(
        page(tx, range, ("effects", "t.source", "coalesce(t.data_id, t.id)"), columns).await?,
    )
}

fn to_records(Scanned { items: rows, next }: Scanned<Row>) -> Result<Scanned<Record>> {
    let record = |row: &Row| {
        let mut parts: Vec<_> =
            row.get::<Vec<Bytea>>("excerpts")?.into_iter().map(|it| it.0).collect();
        let (headers, body) = (row.bytes("headers")?, row.bytes("body")?);
        parts.extend(body.filter(|_| headers.is_none()).map(Vec::from));
        let request = body.filter(|_| headers.is_some()).map(|body| stored_request(headers, body));
        let (id, subject, cause) = (row.get("id")?, row.get("subject")?, row.get("cause")?);
        Ok(Record { id, subject, cause, request, parts })
    };
    Ok(Scanned { items: rows.iter().map(record).collect::<Result<_>>()?, next })
}

/// The source's entities that were last changed in these times.
pub async fn entities(
    tx: &mut Tx,
    range: Range<'_>,
    (since, until): (Option<Timestamp>, Option<Timestamp>),
) -> Result<Scanned<Subject>> {
    let sql = format!(
        "select subject, source = $1 and updated_at >= coalesce($3, '-infinity')
                         and updated_at < coalesce($4, 'infinity') as is_wanted
         from entities where subject < $2 order by subject desc limit {ROWS}"
    );
    let params = Params::new().one(range.source).one(range.cursor.unwrap_or(Uuid::max()));
    let rows = tx.rows(&sql, params.one(since).one(until)).await?;
    let wanted = rows.iter().filter(|row| row.get("is_wanted").unwrap_or(true));
    Ok(Scanned {
        items: wanted.map(|row| row.get("subject")).collect::<Result<_>>()?,
        next: rows.last().map(|row| row.get("subject")).transpose()?,
    })
}
