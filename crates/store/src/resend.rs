//! Sends delivered effects again, as copies that take their originals' places in the lane. So they
//! go in the order in which they went, and ahead of whatever is pending.

use std::collections::{HashMap, HashSet};

use hookrail_core::event::Subject;
use hookrail_core::request::Request;
use hookrail_core::settings::Format;
use jiff::Timestamp;
use uuid::Uuid;

use crate::sql::{Bytea, Params, Record, batch, column, record};
use crate::{Result, Tx};

record! {
    #[derive(Debug, Clone)]
    pub struct Delivered {
        pub id: Uuid,
        pub subject: Subject,
        pub source: String,
        pub format: Format,
        /// Nothing that its body is made from was purged or erased.
        pub is_whole: bool,
    }
}

/// Locks these lanes, and gives those that are sending. An effect in flight is newer than the
/// copies, and would reach the application before them.
pub async fn lock_lanes(
    tx: &mut Tx,
    destination: &str,
    subjects: &[Subject],
) -> Result<HashSet<Subject>> {
    let params = || Params::new().one(destination).all(subjects.iter().copied());
    let sql = "
        insert into lanes (subject, destination, source, is_bulk, state, due_at)
        select wanted.subject, $1, coalesce(
                   (select source from entities where subject = wanted.subject),
                   (select source from events where id = wanted.subject), ''),
               true, 'due', now()
        from unnest($2) as wanted (subject) order by 1
        on conflict (subject, destination) do update set failures = lanes.failures where false";
    tx.run(sql, params()).await?;
    let sql = "
        select subject from unnest($2) as wanted (subject) where 'leased' = (
            select state from lanes where subject = wanted.subject and destination = $1)";
    Ok(column(&tx.rows(sql, params()).await?, "subject")?.into_iter().collect())
}

/// Each subject's effects from the first that was delivered at `since` or later, in order. An
/// effect and its earlier copies count once.
pub async fn delivered(
    tx: &mut Tx,
    destination: &str,
    subjects: &[Subject],
    since: Timestamp,
) -> Result<HashMap<Subject, Vec<Delivered>>> {
    let sql = "
        select f.id, wanted.subject, p.source, coalesce(p.format, 'hookrail') as format,
               (p.event_id is null or p.key is not null)
               and (p.payload_id is null or exists (select from payloads where id = p.payload_id))
               and (not p.own_data or exists (select from payloads where id = p.data_id))
                   as is_whole
        from unnest($2) as wanted (subject) cross join lateral (
            select distinct on (sequence) id, sequence from (
                select *, min(sequence) filter (where finished_at >= $3) over () as first
                from (select id, sequence, finished_at, status, destination from effects
                      where subject = wanted.subject and destination = $1 and type = 'changed'
                      union all
                      select id, sequence, finished_at, status, destination from effects
                      where subject = wanted.subject and type <> 'changed' offset 0) as own
                where destination = $1 and status = 'delivered') as sent
            where sequence >= first order by sequence, id desc) as f
        cross join lateral (select * from effect_parts where id = f.id offset 0) as p
        order by f.sequence";
    let params = Params::new().one(destination).all(subjects.iter().copied()).one(since);
    let mut all: HashMap<_, Vec<_>> = HashMap::new();
    for row in tx.rows(sql, params).await? {
        let effect = Delivered::from_row(&row)?;
        all.entry(effect.subject).or_default().push(effect);
    }
    Ok(all)
}

#[derive(Debug, Clone)]
pub struct Copy {
    pub original: Uuid,
    pub has_new_key: bool,
    /// In place of the original's.
    pub request: Option<Request>,
}

/// Under its old key a copy has the very bytes of its original, `origin` included.
pub async fn insert(tx: &mut Tx, copies: &[Copy]) -> Result<()> {
    batch! {
        struct CopyRow<'a> {
            id: Uuid,
            original: Uuid,
            has_new_key: bool,
            headers: Option<Bytea>,
            body: Option<&'a [u8]>,
        }
    }
    if copies.is_empty() {
        return Ok(());
    }
    let rows = copies.iter().map(|copy| CopyRow {
        id: Uuid::now_v7(),
        original: copy.original,
        has_new_key: copy.has_new_key,
        headers: copy.request.as_ref().map(|request| Bytea(request.headers.to_lines().into())),
        body: copy.request.as_ref().map(|request| &*request.body),
    });
    let sql = "
        with bodies as (
            insert into payloads (id, headers, body)
            select new.id, coalesce(new.headers, own.headers), coalesce(new.body, own.body)
            from $new
            left join lateral (select * from payloads where id = original offset 0) as own on true
            where new.body is not null or own.body is not null
        )
        insert into effects (
            id, origin, body_origin, resent_key, resent_event, own_message, size, remark,
            subject, sequence, revision, data_from, data_to, own_data, deleted, destination, source,
            type, state, previous_state, position, sort_key, event_type, event_status, event_reason,
            compensates, format, is_part, is_late, doubt, data_id)
        select new.id, 'resend', case when has_new_key then 'resend' else body_origin end,
               case when not has_new_key then coalesce(resent_key, f.id) end,
               coalesce(event_id, resent_event), own_message or new.body is not null,
               coalesce(octet_length(new.body), size),
               case when new.body is null then remark else 'refreshed' end,
               subject, sequence, revision, data_from, data_to, own_data, deleted, destination,
               source, type, state, previous_state, position, sort_key, event_type, event_status,
               event_reason, compensates, format, is_part, is_late, doubt, data_id
        from $new cross join lateral (select * from effects where id = original offset 0) as f";
    tx.run(sql, Params::new().batch("new", rows)).await.map(drop)
}
