//! Locking, loading and saving entities.

use std::collections::HashMap;

use hookrail_core::enums::Flag;
use hookrail_core::event::Subject;
use hookrail_core::order::{Entity, Open, View};
use itertools::Itertools;
use jiff::Timestamp;

use crate::sql::{Bytea, Params, Row, batch, column};
use crate::{Result, Tx, strict};

/// How many bytes of large entities [`load_within`] reads.
const BATCH_BYTES: usize = 8 << 20;

#[derive(Debug, Clone)]
pub struct StoredEntity {
    pub subject: Subject,
    pub source: String,
    pub kind: String,
    pub id: String,
    pub entity: Entity,
    pub history_purged: bool,
    /// Set until newer evidence comes, or an admin lifts the erasure.
    pub erased_at: Option<Timestamp>,
}

impl StoredEntity {
    /// One that has no row yet.
    pub fn new(source: &str, kind: &str, id: &str) -> Self {
        let subject = Subject::of_entity(source, kind, id);
        Self {
            subject,
            source: source.into(),
            kind: kind.into(),
            id: id.into(),
            entity: Entity::default(),
            history_purged: false,
            erased_at: None,
        }
    }

    /// Whether an erasure took its data, which only a later event may bring back.
    pub fn is_erased(&self) -> bool {
        // A worker of an earlier schema brings data back without clearing the time.
        self.erased_at.is_some() && self.entity.view().data.is_none()
    }

    fn row(&self) -> Result<EntityRow<'_>> {
        let Self { subject, source, kind, id, entity, .. } = self;
        let View { state, deleted, .. } = entity.view();
        Ok(EntityRow {
            subject: *subject,
            source,
            kind,
            id,
            revision: entity.revision(),
            position: entity.position_label(),
            state,
            deleted,
            flags: entity.flags().iter().join(","),
            memory: Bytea(serde_json::to_vec(entity)?),
            erased_at: self.erased_at,
        })
    }

    /// From [`COLUMNS`] and `memory`.
    pub(crate) fn from_row(row: &Row) -> Result<Self> {
        let mut entity: Entity =
            strict::from_json("the entity", row.bytes("memory")?.unwrap_or_default())?;
        if row.get("is_failed")? && !entity.flags().contains(&Flag::Failed) {
            entity.note_failure();
        }
        Ok(Self { entity, ..Self::named_by(row)? })
    }

    /// From [`COLUMNS`], without its memory.
    pub(crate) fn named_by(row: &Row) -> Result<Self> {
        Ok(Self {
            subject: row.get("subject")?,
            source: row.get("source")?,
            kind: row.get("kind")?,
            id: row.get("id")?,
            entity: Entity::default(),
            history_purged: row.get("history_purged")?,
            erased_at: row.get("erased_at")?,
        })
    }
}

pub(crate) const COLUMNS: &str =
    "subject, source, kind, id, history_purged, erased_at, 'failed' = any(flags) as is_failed";

/// Up to this size an entity is always loaded with its batch.
const SMALL: usize = 32 << 10;

/// Two subjects that share a key only wait for each other.
fn lock_key(subject: &Subject) -> i64 {
    subject.0.as_u128() as i64
}

/// Locks those subjects that nobody else has, until the transaction ends, and returns them.
///
/// An advisory lock works before the entity has a row. Never waiting means no deadlock, and that a
/// frozen worker holds up only the entities that it has.
pub async fn try_lock(tx: &mut Tx, subjects: &[Subject]) -> Result<Vec<Subject>> {
    batch! {
        struct Lock { subject: Subject, key: i64 }
    }
    let wanted = subjects.iter().map(|subject| Lock { subject: *subject, key: lock_key(subject) });
    let sql = "select subject from $wanted where pg_try_advisory_xact_lock(key)";
    column(&tx.rows(sql, Params::new().batch("wanted", wanted)).await?, "subject")
}

/// Waits for the lock on one subject.
pub async fn lock(tx: &mut Tx, subject: Subject) -> Result<()> {
    tx.rows("select from pg_advisory_xact_lock($1)", Params::new().one(lock_key(&subject)))
        .await
        .map(drop)
}

/// Those that have a row. Call it after locking, so that its snapshot is newer than the lock.
pub async fn load(tx: &mut Tx, subjects: &[Subject]) -> Result<Vec<StoredEntity>> {
    if subjects.is_empty() {
        return Ok(Vec::new());
    }
    let sql = format!("select {COLUMNS}, memory from entities where subject = any($1)");
    tx.rows(&sql, Params::new().all(subjects.iter().copied()))
        .await?
        .iter()
        .map(StoredEntity::from_row)
        .collect()
}

/// Like [`load`], for a batch: no large entity is loaded once 8 MiB of those before it are, and
/// one that cannot be read fails no other.
pub async fn load_within(
    tx: &mut Tx,
    subjects: &[Subject],
) -> Result<HashMap<Subject, Option<Result<StoredEntity>>>> {
    if subjects.is_empty() {
        return Ok(HashMap::new());
    }
    let sql = format!(
        "select {COLUMNS},
                case when large = 0 or sum(large) over (rows unbounded preceding) - large < $2
                     then memory end as memory
         from unnest($1) as wanted (key) cross join lateral (
             select *, case when octet_length(memory) > {SMALL} then octet_length(memory)
                            else 0 end as large
             from entities where subject = key offset 0) as found"
    );
    let loaded = |row: &Row| {
        Ok((row.get("subject")?, row.bytes("memory")?.map(|_| StoredEntity::from_row(row))))
    };
    tx.rows(&sql, Params::new().all(subjects.iter().copied()).one(BATCH_BYTES))
        .await?
        .iter()
        .map(loaded)
        .collect()
}

/// Gives an entity the flag `failed` without reading it. A subject that is no entity has none.
pub async fn flag_failed(tx: &mut Tx, subject: Subject) -> Result<()> {
    tx.routine("flag_failed", "*", Params::new().all([subject])).await.map(drop)
}

batch! {
    struct EntityRow<'a> {
        subject: Subject,
        source: &'a str,
        kind: &'a str,
        id: &'a str,
        revision: u64,
        position: Option<String>,
        state: Option<String>,
        deleted: bool,
        /// Joined by commas, because the rows of an array of arrays are all of one length.
        flags: String,
        memory: Bytea,
        erased_at: Option<Timestamp>,
    }
}

pub async fn save(tx: &mut Tx, entities: &[&StoredEntity]) -> Result<()> {
    if entities.is_empty() {
        return Ok(());
    }
    let rows: Vec<_> = entities.iter().map(|stored| stored.row()).collect::<Result<_>>()?;
    let sql = "
        insert into entities (
            subject, source, kind, id, revision, position, state, deleted, flags, memory,
            erased_at)
        select subject, source, kind, id, revision, position, state, deleted,
               string_to_array(flags, ','), memory, erased_at
        from $new
        on conflict (subject) do update set
            revision = excluded.revision, position = excluded.position, state = excluded.state,
            deleted = excluded.deleted, flags = excluded.flags, memory = excluded.memory,
            erased_at = excluded.erased_at, updated_at = now(),
            changed_minute = excluded.changed_minute";
    tx.run(sql, Params::new().batch("new", rows)).await.map(drop)
}

/// The events that keep a subject in doubt, for [`Entity::recount`].
pub async fn open_events(tx: &mut Tx, subject: Subject) -> Result<Vec<Open>> {
    let sql = "
        select reason, meaning, sort_key, state, coalesce(turn, 0) as turn from events
        where subject = $1 and (status in ('review', 'failed') or reason = 'unknown_state')
            and status <> 'pending'";
    let open = |row: &Row| {
        Ok(Open {
            reason: row.get("reason")?,
            meaning: row.get("meaning")?,
            position: row.get("sort_key")?,
            state: row.get("state")?,
            turn: row.get("turn")?,
        })
    };
    tx.rows(sql, Params::new().one(subject)).await?.iter().map(open).collect()
}
