//! The present figures of the whole system, at a cost that does not grow with what is stored.

use std::collections::HashMap;
use std::time::Duration;

use hookrail_core::enums::{EffectStatus, Flag, Reason, Status};
use hookrail_core::rules::Rules;
use hookrail_core::settings::Source;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::listing::{self, CatchUpHealth};
use crate::spooled::{self, Unstored};
use crate::sql::{Params, Row, record, records};
use crate::{Result, Store, Tx, ids};

/// With a plain `=` the planner drops the status from the order. After a backlog its statistics
/// then make it look for the oldest pending row along the primary key, through the whole table.
pub(crate) const PENDING: &str = "status = any('{pending}')";

#[derive(Debug, Clone, Default)]
pub struct Gauges {
    pub sources: Vec<SourceGauges>,
    pub destinations: Vec<DestinationGauges>,
    /// (source, status, reason, count)
    pub events: Vec<(String, Status, Option<Reason>, i64)>,
    /// (source, destination, status, count)
    pub effects: Vec<(String, String, EffectStatus, i64)>,
    /// (source, flag, count of entities)
    pub flags: Vec<(String, Flag, i64)>,
    pub workers: i64,
    /// (source, kind, backlog)
    pub fetches: Vec<(String, String, FetchBacklog)>,
    /// By source.
    pub catch_ups: HashMap<String, CatchUpHealth>,
    /// What has left the spool, and cannot be stored.
    pub unstored: Option<Unstored>,
}

/// The fetches that a source's API has yet to answer.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct FetchBacklog {
    /// Those that are due, or that wait to be tried again.
    pub waiting: i64,
    /// Those of them whose last call failed.
    pub failing: i64,
    /// How long the oldest has been due or failing; 0 if there is none.
    pub age_seconds: f64,
}

impl Gauges {
    /// What a source had under `catch_up` says nothing once it has lost that.
    pub fn catch_up(&self, name: &str, source: &Source) -> CatchUpHealth {
        let health = self.catch_ups.get(name).cloned().unwrap_or_default();
        match source.intake.catch_up {
            Some(_) => CatchUpHealth { is_on: true, ..health },
            None => CatchUpHealth { recovered: health.recovered, ..Default::default() },
        }
    }

    /// Without the kinds that have lost their `reconcile`, whose fetches nobody is going to make.
    pub fn fetch_backlog(&self, source: &str, rules: &Rules) -> FetchBacklog {
        let is_fetched =
            |kind: &str| rules.entities.get(kind).is_some_and(|kind| kind.reconcile.is_some());
        let kinds = self.fetches.iter().filter(|(of, kind, _)| of == source && is_fetched(kind));
        kinds.fold(FetchBacklog::default(), |sum, (.., backlog)| FetchBacklog {
            waiting: sum.waiting + backlog.waiting,
            failing: sum.failing + backlog.failing,
            age_seconds: sum.age_seconds.max(backlog.age_seconds),
        })
    }
}

record! {
    #[derive(Debug, Clone)]
    pub struct SourceGauges {
        pub name: String,
        /// Of the oldest event that is waiting for its first decision; zero if there is none.
        pub queue_age: Duration,
        /// Pending events whose processing has failed at least once.
        pub retrying: i64,
        pub last_delivery_at: Option<Timestamp>,
    }
}

#[derive(Debug, Clone)]
pub struct DestinationGauges {
    pub name: String,
    /// Of the oldest pending effect; zero if there is none.
    pub effect_age: Duration,
    pub paused_at: Option<Timestamp>,
    pub paused_by: Option<String>,
    pub breaker_open: bool,
    pub last_error: Option<String>,
    pub last_error_at: Option<Timestamp>,
    pub last_success_at: Option<Timestamp>,
}

/// For every source and destination that has ever been in the settings.
pub async fn read(store: &Store) -> Result<Gauges> {
    let mut tx = store.begin().await?;
    let mut gauges = Gauges {
        sources: sources(&mut tx).await?,
        destinations: destinations(&mut tx).await?,
        fetches: fetches(&mut tx).await?,
        catch_ups: listing::health(&mut tx).await?,
        unstored: spooled::unstored(&mut tx).await?,
        ..Gauges::default()
    };
    // One statement, so that an event that has just been decided is seen with its effects.
    let sql = "
        select measure, source, label, nullif(detail, '') as detail, n from current_counts
        where measure in ('event', 'effect', 'flag')
        union all select 'workers', '', '', null, count(*) from workers where expires_at > now()";
    for row in tx.rows(sql, Params::new()).await? {
        let (source, n) = (row.get("source")?, row.get("n")?);
        match row.get::<String>("measure")?.as_str() {
            "event" => gauges.events.push((source, row.get("label")?, row.get("detail")?, n)),
            "effect" => gauges.effects.push((source, row.get("detail")?, row.get("label")?, n)),
            "flag" => gauges.flags.push((source, row.get("label")?, n)),
            _ => gauges.workers = n,
        }
    }
    tx.commit().await?;
    Ok(gauges)
}

pub async fn sources(tx: &mut Tx) -> Result<Vec<SourceGauges>> {
    let sql = format!(
        "with retrying as (
             select (select source from events where id = event_id) as source, count(*) as n
             from outbox where retry_at is not null group by 1)
         select name, last_delivery_at,
                coalesce((select n from retrying where source = name), 0) as retrying,
                coalesce((select date_part('epoch', now() - received_at) from events
                          where {PENDING} and source = name and turn is null
                          order by status, source, id limit 1), 0) as queue_age
         from sources order by name"
    );
    records(&tx.rows(&sql, Params::new()).await?)
}

/// The one figure that is counted when it is asked for: the table holds only what is still to do.
async fn fetches(tx: &mut Tx) -> Result<Vec<(String, String, FetchBacklog)>> {
    let sql = "
        select source, kind, count(*) as waiting, count(*) filter (where failures > 0) as failing,
               date_part('epoch', now() - min(least(due_at, failing_since))) as age
        from fetches where due_at <= now() or failures > 0 group by source, kind";
    let backlog = |row: &Row| {
        let (waiting, failing, age) =
            (row.get("waiting")?, row.get("failing")?, row.get::<Duration>("age")?);
        Ok((
            row.get("source")?,
            row.get("kind")?,
            FetchBacklog { waiting, failing, age_seconds: age.as_secs_f64() },
        ))
    };
    tx.rows(sql, Params::new()).await?.iter().map(backlog).collect()
}

async fn destinations(tx: &mut Tx) -> Result<Vec<DestinationGauges>> {
    let sql = format!(
        "select name, paused_at, paused_by, last_error, last_error_at, last_success_at, now(),
                exists (select from seats where destination = name and breaker_open
                        and expires_at > now()) as breaker_open,
                (select id from effects where {PENDING} and destination = name
                 order by status, destination, id limit 1) as oldest
         from destinations order by name"
    );
    let destination = |row: &Row| {
        let now: Timestamp = row.get("now")?;
        let age = row
            .get::<Option<Uuid>>("oldest")?
            .and_then(|id| now.duration_since(ids::time_of(id)).try_into().ok());
        Ok(DestinationGauges {
            name: row.get("name")?,
            effect_age: age.unwrap_or_default(),
            paused_at: row.get("paused_at")?,
            paused_by: row.get("paused_by")?,
            breaker_open: row.get("breaker_open")?,
            last_error: row.get("last_error")?,
            last_error_at: row.get("last_error_at")?,
            last_success_at: row.get("last_success_at")?,
        })
    };
    tx.rows(&sql, Params::new()).await?.iter().map(destination).collect()
}
