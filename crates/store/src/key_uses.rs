//! When each of a source's keys last verified a delivery.

use jiff::Timestamp;

use crate::sql::{Params, batch, record};
use crate::{Result, Store, Tx};

record! {
    #[derive(Debug, Clone)]
    pub struct KeyUse {
        pub source: String,
        pub key_id: String,
        pub last_at: Timestamp,
    }
}

pub async fn note(tx: &mut Tx, uses: &[KeyUse]) -> Result<()> {
    if uses.is_empty() {
        return Ok(());
    }
    batch! {
        struct New<'a> { source: &'a str, key_id: &'a str, last_at: Timestamp }
    }
    let rows =
        uses.iter().map(|it| New { source: &it.source, key_id: &it.key_id, last_at: it.last_at });
    let sql = "
        insert into key_uses select source, key_id, last_at from $new order by 1, 2
        on conflict (source, key_id) do update
        set last_at = greatest(key_uses.last_at, excluded.last_at)";
    tx.run(sql, Params::new().batch("new", rows)).await.map(drop)
}

pub async fn read(store: &Store, source: Option<&str>) -> Result<Vec<KeyUse>> {
    let sql = "select * from key_uses where $1 is null or source = $1";
    store.records(sql, Params::new().one(source)).await
}
