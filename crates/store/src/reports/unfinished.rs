//! The pending and dead effects that an operator's action is about, and what a retry does to them.

use jiff::Timestamp;
use uuid::Uuid;

use super::effects::{EffectFilter, narrowed};
use super::search::Search;
use crate::retry_or_skip::IS_OVERTAKEN;
use crate::sql::{Record, record};
use crate::{Result, Store};

#[derive(Debug, Clone, Copy)]
pub struct Unfinished<'a> {
    pub filter: &'a EffectFilter,
    /// Empty for all that the filter matches.
    pub ids: &'a [Uuid],
    pub after: Option<Uuid>,
}

impl<'a> Unfinished<'a> {
    pub async fn next(self, store: &Store, limit: usize) -> Result<Vec<Uuid>> {
        self.as_of(None).next(store, limit).await
    }

    pub async fn count(self, store: &Store) -> Result<i64> {
        self.as_of(None).count(store).await
    }

    /// Without those that have been made since, or have died since if the filter is for dead ones.
    pub fn as_of(self, time: Option<Timestamp>) -> Chosen<'a> {
        Chosen { all: self, as_of: time }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Chosen<'a> {
    all: Unfinished<'a>,
    as_of: Option<Timestamp>,
}

record! {
    /// What a retry does not send, or not now.
    #[derive(Debug, Clone, Default)]
    pub struct Prospects {
        pub matching: i64,
        /// Their destination has left the settings.
        pub gone: usize,
        /// Dead, and a later change of their entity has been sent.
        pub overtaken: usize,
        /// Pending behind a dead effect that is not among them.
        pub blocked: usize,
        /// They are sent once their destination is resumed.
        pub paused: usize,
        /// The first 10,000 of the first three.
        pub in_vain: Vec<Uuid>,
    }
}

record! {
    struct Id {
        id: Uuid,
    }
}

impl<'a> Chosen<'a> {
    /// Oldest first, so that no retried effect overtakes one that is about to be retried.
    pub async fn next(self, store: &Store, limit: usize) -> Result<Vec<Uuid>> {
        let page = self.search().page(store, "t.id", limit).await?;
        Ok(page.items.into_iter().map(|Id { id }| id).collect())
    }

    pub async fn count(self, store: &Store) -> Result<i64> {
        self.search().count(store).await
    }

    /// `configured` are the destinations in the settings.
    pub async fn prospects(self, store: &Store, configured: Vec<&'a str>) -> Result<Prospects> {
        let (search, configured) = self.search().with_array(configured);
        let sql = |chosen: &str| {
            format!(
                "with judged as (
                     select id, case
                         when destination <> all({configured}) then 'gone'
                         when status = 'dead' and {IS_OVERTAKEN} then 'overtaken'
                         when not bool_or(status = 'dead') over (partition by subject, destination)
                              and (select state from lanes where subject = f.subject
                                   and destination = f.destination) = 'blocked' then 'blocked'
                         when destination in (select name from destinations
                                              where paused_at is not null) then 'paused'
                     end as fate from ({chosen}) as f)
                 select count(*) as matching,
                        count(*) filter (where fate = 'gone')::int as gone,
                        count(*) filter (where fate = 'overtaken')::int as overtaken,
                        count(*) filter (where fate = 'blocked')::int as blocked,
                        count(*) filter (where fate = 'paused')::int as paused,
                        array(select id from judged where fate <> 'paused' limit 10000) as in_vain
                 from judged"
            )
        };
        let rows = search.query(store, sql).await?;
        rows.first().map_or(Ok(Prospects::default()), Prospects::from_row)
    }

    fn search(self) -> Search<'a> {
        let Unfinished { filter, ids, after } = self.all;
        let of_dead = filter.status == Some(hookrail_core::enums::EffectStatus::Dead);
        narrowed(Search::oldest_first("effects", after), filter)
            .between(None, self.as_of)
            .and("t.finished_at < ?", self.as_of.filter(|_| of_dead))
            .and_if(true, "t.status in ('pending', 'dead')")
            .and_any("t.id = any(?)", ids.to_vec())
    }
}
