//! Messages that have left the spool, and are no delivery yet: the parts of a large one until all
//! are there, and one that cannot be read or stored.

use jiff::Timestamp;
use uuid::Uuid;

use crate::sql::{Bytea, Params, batch, record, records};
use crate::{Result, Store, Tx};

batch! {
    pub struct Part<'a> {
        pub delivery_id: Uuid,
        pub part: u32,
        pub parts: u32,
        pub bytes: &'a [u8],
    }
}

record! {
    /// The deliveries whose last try has failed.
    #[derive(Debug, Clone)]
    pub struct Unstored {
        pub count: i64,
        pub since: Timestamp,
        /// Of one of them.
        pub error: String,
    }
}

pub async fn hold(store: &Store, parts: Vec<Part<'_>>) -> Result<()> {
    // Even a repeat is written, so that the commit waits for the standbys.
    let sql = "
        insert into spooled (delivery_id, part, parts, bytes)
        select distinct on (delivery_id, part) delivery_id, part, parts, bytes from $new
        on conflict (delivery_id, part) do update set parts = excluded.parts";
    store.rows(sql, Params::new().batch("new", parts)).await.map(drop)
}

/// The oldest whole message that is due. It is due again after a quarter of the time that it has
/// been held, from 5 seconds to 10 minutes.
pub async fn take(store: &Store) -> Result<Option<(Uuid, Vec<u8>)>> {
    let sql = "
        update spooled as s
        set retry_at = now() + least(greatest((now() - held_at) / 4, '5 seconds'), '10 minutes')
        where part = 0 and delivery_id = (
            select delivery_id from spooled as first where part = 0 and retry_at <= now()
              and parts = (select count(*) from spooled where delivery_id = first.delivery_id)
            order by delivery_id limit 1 for update skip locked)
        returning delivery_id, (select string_agg(bytes, '' order by part) from spooled
                                where delivery_id = s.delivery_id) as bytes";
    let row = store.rows(sql, Params::new()).await?.pop();
    row.map(|row| Ok((row.get("delivery_id")?, row.get::<Bytea>("bytes")?.0))).transpose()
}

pub async fn fail(store: &Store, id: Uuid, error: &str) -> Result<()> {
    let sql = "update spooled set error = $2 where delivery_id = $1 and part = 0";
    store.rows(sql, Params::new().one(id).one(error)).await.map(drop)
}

pub async fn remove(store: &Store, id: Uuid) -> Result<()> {
    store.rows("delete from spooled where delivery_id = $1", Params::new().one(id)).await.map(drop)
}

/// Removes the parts of what PostgreSQL has had another way. Those that have lacked the others for
/// 30 days go too: their gateway stopped halfway, and gave no 2xx.
pub async fn clear(store: &Store) -> Result<()> {
    let sql = "
        delete from spooled where ctid = any(array(
            select ctid from spooled as s
            where exists (select from deliveries where id = s.delivery_id offset 0)
               or held_at < now() - interval '30 days'
                  and parts > (select count(*) from spooled where delivery_id = s.delivery_id)
            for update skip locked))";
    store.report(sql, Params::new()).await.map(drop)
}

pub(crate) async fn unstored(tx: &mut Tx) -> Result<Option<Unstored>> {
    let sql = "
        select count(*), min(held_at) as since, min(error) as error
        from spooled where delivery_id > '00000000-0000-0000-0000-000000000000'
        and error is not null having count(*) > 0";
    Ok(records(&tx.rows(sql, Params::new()).await?)?.pop())
}
