//! How each source is doing, now and over time.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use hookrail_core::enums::{Flag, Reason, Status};
use hookrail_store::gauges::{self, FetchBacklog, Gauges, SourceGauges};
use hookrail_store::listing::CatchUpHealth;
use hookrail_store::reports::Page;
use hookrail_store::reports::figures::{self, EffectCounts, EventCounts, Figures};
use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Destination;
use super::destinations::count_effects;
use crate::health::Health;
use crate::query::PageQuery;
use crate::{Actor, Admin, Result};

/// How far back the figures go.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
pub enum Window {
    #[default]
    #[serde(rename = "1h")]
    #[strum(serialize = "1h")]
    Hour,
    #[serde(rename = "6h")]
    #[strum(serialize = "6h")]
    SixHours,
    #[serde(rename = "24h")]
    #[strum(serialize = "24h")]
    Day,
    #[serde(rename = "7d")]
    #[strum(serialize = "7d")]
    Week,
}

impl Window {
    /// The length of each point of a series, and their number.
    fn steps(self) -> (Duration, usize) {
        let (minutes, count) = match self {
            Self::Hour => (1, 60),
            Self::SixHours => (5, 72),
            Self::Day => (20, 72),
            Self::Week => (120, 84),
        };
        (Duration::from_mins(minutes), count)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Overview {
    pub window: Window,
    /// The length of each point of a series.
    pub step_seconds: u64,
    /// How many are running.
    pub workers: i64,
    #[serde(default)]
    pub health: Health,
    /// In the order of the settings, and then those that have left them with undecided events.
    pub sources: Vec<SourceOverview>,
    pub destinations: Vec<Destination>,
    /// The `cursor` of the next page of sources. Left out on the last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SourceOverview {
    pub name: String,
    /// It is no longer in the settings.
    #[serde(default)]
    pub removed: bool,
    pub environment: Option<String>,
    pub handler_version: String,
    pub last_delivery_at: Option<Timestamp>,
    /// Of the oldest event that waits for its first decision; 0 if there is none.
    pub queue_age_seconds: f64,
    pub events: EventCounts,
    /// Pending events whose processing has failed at least once.
    pub retrying: i64,
    /// Events that are ignored as late.
    pub late: i64,
    /// How many entities have each flag.
    pub flags: BTreeMap<Flag, i64>,
    #[serde(default)]
    pub fetches: FetchBacklog,
    #[serde(default)]
    pub catch_up: CatchUpHealth,
    pub effects: EffectCounts,
    /// Over the whole window.
    pub totals: Figures,
    /// Oldest first. The last point is still running.
    pub series: Vec<Figures>,
}

impl Admin {
    /// The first page.
    pub async fn overview(
        &self,
        actor: &Actor,
        source: Option<&str>,
        window: Window,
    ) -> Result<Overview> {
        self.overview_page(actor, source, window, &PageQuery::default()).await
    }

    pub async fn overview_page(
        &self,
        _: &Actor,
        source: Option<&str>,
        window: Window,
        page: &PageQuery,
    ) -> Result<Overview> {
        self.check_source(source).await?;
        let (gauges, (step, steps)) = (gauges::read(&self.store).await?, window.steps());
        let (all, health) = (self.settings.current(), self.health_by(&gauges, source).await?);
        let named = health.concerns.iter().filter_map(|concern| concern.source.as_ref());
        let names = all.sources.keys().chain(named).unique();
        let Page { items: names, next } =
            page.of(names.filter(|name| source.is_none_or(|only| only == *name)))?;
        let stored: HashMap<_, _> = gauges.sources.iter().map(|it| (&it.name, it)).collect();
        let all_series =
            figures::series_of(&self.store, names.iter().map(|it| &***it), step, steps);
        let mut sources = Vec::new();
        for (name, series) in names.iter().copied().zip(all_series.await?) {
            let (settings, mut series) = (all.sources.get(name), series.into_iter());
            let Some(SourceGauges { queue_age, retrying, last_delivery_at, .. }) = stored.get(name)
            else {
                continue;
            };
            let Some(totals) = series.next() else { continue };
            let flagged = |of| {
                gauges
                    .flags
                    .iter()
                    .filter(|(source, flag, _)| source == name && *flag == of)
                    .map(|row| row.2)
                    .sum()
            };
            sources.push(SourceOverview {
                name: name.clone(),
                removed: settings.is_none(),
                environment: settings.and_then(|it| it.intake.environment.clone()),
                handler_version: settings.map(|it| it.handler.version.clone()).unwrap_or_default(),
                last_delivery_at: *last_delivery_at,
                queue_age_seconds: queue_age.as_secs_f64(),
                events: count_events(&gauges, name, |_| true),
                retrying: *retrying,
                late: count_events(&gauges, name, |reason| reason == Some(Reason::Late)).ignored,
                flags: Flag::ALL.iter().map(|flag| (*flag, flagged(*flag))).collect(),
                fetches: settings
                    .map(|it| gauges.fetch_backlog(name, &it.handler.rules))
                    .unwrap_or_default(),
                catch_up: settings.map(|it| gauges.catch_up(name, it)).unwrap_or_default(),
                effects: count_effects(&gauges, |source, _| source == name),
                totals,
                series: series.collect(),
            });
        }
        let destinations = self.describe_destinations(&gauges);
        Ok(Overview {
            window,
            step_seconds: step.as_secs(),
            workers: gauges.workers,
            health,
            sources,
            destinations,
            next,
        })
    }
}

fn count_events(
    gauges: &Gauges,
    name: &str,
    wanted: impl Fn(Option<Reason>) -> bool,
) -> EventCounts {
    let count = |of| {
        let rows = gauges.events.iter();
        rows.filter(|(source, status, reason, _)| {
            source == name && *status == of && wanted(*reason)
        })
        .map(|row| row.3)
        .sum()
    };
    EventCounts {
        pending: count(Status::Pending),
        held: count(Status::Held),
        applied: count(Status::Applied),
        ignored: count(Status::Ignored),
        failed: count(Status::Failed),
        review: count(Status::Review),
    }
}
