//! All that a viewer may not see. Each is read in the transaction that audits it.

use hookrail_core::event::Subject;
use hookrail_core::forward::Content;
use hookrail_core::json::Json;
use hookrail_core::request::{Headers, Request};
use uuid::Uuid;

use super::effects::{ATTEMPTS, Answered};
use super::entities::{self, Entity};
use crate::events::PAYLOAD;
use crate::sql::Record;
use crate::sql::{Params, Row};
use crate::{Result, Tx, effects};

/// What is left of something that retention and erasure take.
#[derive(Debug, Clone)]
pub enum Kept<T> {
    Yes(T),
    Gone,
    NeverKnown,
}

/// From a row whose column `body` is null once it is gone.
fn body(row: Option<Row>) -> Result<Kept<Vec<u8>>> {
    let Some(row) = row else { return Ok(Kept::NeverKnown) };
    Ok(row.bytes("body")?.map_or(Kept::Gone, |bytes| Kept::Yes(bytes.to_vec())))
}

pub async fn delivery_body(tx: &mut Tx, id: Uuid) -> Result<Kept<Vec<u8>>> {
    let sql =
        "select (select body from payloads where id = $1) as body from deliveries where id = $1";
    body(tx.row(sql, Params::new().one(id)).await?)
}

pub async fn delivery_headers(tx: &mut Tx, id: Uuid) -> Result<Kept<Headers>> {
    let sql = "
        select (select coalesce(headers, '') from payloads where id = $1) as body from deliveries
        where id = $1";
    Ok(match body(tx.row(sql, Params::new().one(id)).await?)? {
        Kept::Yes(lines) => Kept::Yes(Headers::from_lines(&String::from_utf8_lossy(&lines))),
        Kept::Gone => Kept::Gone,
        Kept::NeverKnown => Kept::NeverKnown,
    })
}

/// Its headers and its body.
pub async fn delivery(tx: &mut Tx, id: Uuid) -> Result<Kept<Request>> {
    Ok(match (delivery_headers(tx, id).await?, delivery_body(tx, id).await?) {
        (Kept::Yes(headers), Kept::Yes(body)) => {
            Kept::Yes(Request { query: String::new(), headers, body: body.into() })
        }
        (Kept::NeverKnown, _) => Kept::NeverKnown,
        _ => Kept::Gone,
    })
}

/// As JSON: its own part of a batch, or what a form said.
pub async fn event(tx: &mut Tx, id: Uuid) -> Result<Kept<Vec<u8>>> {
    body(
        tx.row(
            &format!("select {PAYLOAD} as body from events as e where id = $1"),
            Params::new().one(id),
        )
        .await?,
    )
}

/// The bytes that the destination is sent.
pub async fn effect(tx: &mut Tx, id: Uuid) -> Result<Kept<Vec<u8>>> {
    if tx.row("select from effects where id = $1", Params::new().one(id)).await?.is_none() {
        return Ok(Kept::NeverKnown);
    }
    Ok(match effects::outgoing(tx, id).await?.map(|outgoing| outgoing.content) {
        Some(Content::Hookrail(body))
            if body.event.as_ref().is_none_or(|event| event.payload.is_some()) =>
        {
            Kept::Yes(serde_json::to_vec(&body)?)
        }
        Some(Content::Provider(stored)) => Kept::Yes(stored.request.body.into()),
        _ => Kept::Gone,
    })
}

/// What the provider's API said.
pub async fn answer(tx: &mut Tx, id: Uuid) -> Result<Kept<Vec<u8>>> {
    let sql = "
        select (select body from payloads where id = $1) as body from evidence
        where id = $1 and type in ('answer', 'import')";
    body(tx.row(sql, Params::new().one(id)).await?)
}

/// An effect's attempts, with the start of each answer.
pub async fn attempts(tx: &mut Tx, effect: Uuid) -> Result<Vec<Answered>> {
    tx.rows(ATTEMPTS, Params::new().one(effect).one(true))
        .await?
        .iter()
        .map(Answered::from_row)
        .collect()
}

/// An entity with its data.
pub async fn entity(tx: &mut Tx, subject: Subject) -> Result<Option<(Entity, Option<Json>)>> {
    let sql = format!("select {}, memory from entities as t where subject = $1", entities::COLUMNS);
    let Some(row) = tx.row(&sql, Params::new().one(subject)).await? else { return Ok(None) };
    let memory: hookrail_core::order::Entity =
        serde_json::from_slice(row.bytes("memory")?.unwrap_or_default())?;
    Ok(Some((Entity::from_row(&row)?, memory.view().data)))
}
