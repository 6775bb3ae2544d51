//! An entity's data that is no part of any event, as after a patch. The effects of one event share
//! one copy of it, whatever their destinations.

use std::collections::BTreeMap;

use hookrail_core::json::Json;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::sql::{Params, batch};
use crate::{Result, Tx};

/// The id of its payload. It has the time of `cause`, so retention finds it as it finds any other.
pub(crate) fn id(cause: Uuid, data: &Json) -> Uuid {
    let mut id = cause.into_bytes();
    let hash = Sha256::new().chain_update(id).chain_update(data.text()).finalize();
    id[6..].copy_from_slice(&hash[..10]);
    Uuid::from_bytes(id)
}

/// Stores those that are not stored, and keeps retention from the others until the commit. They go
/// in in one order, so that dispatchers cannot deadlock.
pub(crate) async fn keep(tx: &mut Tx, all: &BTreeMap<Uuid, Json>) -> Result<()> {
    batch! {
        struct DataRow<'a> { id: Uuid, body: &'a [u8] }
    }
    if all.is_empty() {
        return Ok(());
    }
    let rows = all.iter().map(|(&id, data)| DataRow { id, body: data.text().as_bytes() });
    let sql = "
        insert into payloads (id, body) select id, body from $new
        where not exists (select from payloads where id = new.id for key share)
        on conflict do nothing";
    tx.run(sql, Params::new().batch("new", rows)).await.map(drop)
}
