//! `hookrail status` and `stats`

use anyhow::Result;
use clap::Args;
use hookrail_admin::health::{Concern, Health, HealthStatus};
use hookrail_admin::service::{Overview, SourceOverview, Window};
use hookrail_store::reports::figures;

use super::options::{Pages, word};
use super::output::{at, joined, maybe, maybe_at, section, span, table};
use super::{Run, Session, destinations};
use crate::terminal::plain;

#[derive(Args)]
pub struct Status {
    /// Of this source
    #[arg(long)]
    source: Option<String>,
    /// How far back the traffic figures go
    #[arg(long, default_value = "1h", value_parser = word::<Window>())]
    window: Window,
    #[command(flatten)]
    pages: Pages,
}

impl Run for Status {
    async fn run(self, Session { api, out }: &Session) -> Result<()> {
        let query =
            [("source", self.source.unwrap_or_default()), ("window", self.window.to_string())];
        let overview = api.joined(&["overview"], &query, &self.pages, |it: &mut Overview| {
            (&mut it.sources, &mut it.next)
        });
        let overview = overview.await?;
        out.show(&overview, |overview| {
            let workers = format!("\nWorkers running: {}\n", overview.workers);
            let fetching: Vec<_> =
                overview.sources.iter().filter(|source| source.fetches.waiting > 0).collect();
            let mut listing: Vec<_> = overview.sources.iter().collect();
            listing.retain(|source| source.catch_up.is_on || source.catch_up.recovered > 0);
            [
                health(&overview.health),
                workers,
                section("Now", &overview.sources, now),
                section("Fetches from providers' APIs", &fetching, fetches),
                section("Catching up", &listing, catch_ups),
                section(&format!("In the last {}", overview.window), &overview.sources, traffic),
                section("Effects", &overview.destinations, destinations::list),
            ]
            .concat()
        })?;
        out.point_to(&overview.next, "sources");
        Ok(())
    }
}

fn health(Health { status, concerns }: &Health) -> String {
    let concern = |it: &Concern| {
        let command = it.command.as_ref().map(|command| format!("  $ {command}"));
        let head = format!("{}: {}, since {}", it.severity, it.what, at(it.since));
        let all = [head, format!("  {}", it.cause), format!("  {}", it.next_step)];
        all.iter().chain(&command).map(|line| plain(line) + "\n").collect::<String>()
    };
    match status {
        HealthStatus::Ok => "Nothing needs attention.\n".into(),
        HealthStatus::Idle => {
            "No event has come yet. For what to enter at the provider: hookrail sources NAME\n"
                .into()
        }
        _ => concerns.iter().map(concern).collect::<Vec<_>>().join("\n"),
    }
}

fn now(sources: &[SourceOverview]) -> String {
    let row = |source: &SourceOverview| {
        let flags = source
            .flags
            .iter()
            .filter(|(_, count)| **count > 0)
            .map(|(flag, count)| format!("{count} {flag}"));
        [
            source.name.clone(),
            source.events.pending.to_string(),
            span(source.queue_age_seconds),
            source.retrying.to_string(),
            source.events.held.to_string(),
            source.events.review.to_string(),
            source.events.failed.to_string(),
            source.late.to_string(),
            maybe_at(source.last_delivery_at),
            joined(flags),
        ]
    };
    let header = [
        "SOURCE",
        "PENDING",
        "OLDEST",
        "RETRYING",
        "HELD",
        "REVIEW",
        "FAILED",
        "LATE",
        "LAST DELIVERY",
        "FLAGGED ENTITIES",
    ];
    table(header, sources.iter().map(row))
}

fn fetches(sources: &[&SourceOverview]) -> String {
    let row = |SourceOverview { name, fetches, .. }: &SourceOverview| {
        [
            name.clone(),
            fetches.waiting.to_string(),
            span(fetches.age_seconds),
            fetches.failing.to_string(),
        ]
    };
    table(["SOURCE", "WAITING", "OLDEST", "FAILING"], sources.iter().copied().map(row))
}

fn catch_ups(sources: &[&SourceOverview]) -> String {
    let row = |SourceOverview { name, catch_up, .. }: &SourceOverview| {
        [
            name.clone(),
            maybe_at(catch_up.listed_through),
            catch_up.recovered.to_string(),
            maybe(&catch_up.error.as_ref().map(|_| span(catch_up.failing_seconds))),
            maybe(&catch_up.error),
        ]
    };
    let header = ["SOURCE", "LISTED THROUGH", "RECOVERED IN A DAY", "FAILING FOR", "ERROR"];
    table(header, sources.iter().copied().map(row))
}

fn traffic(sources: &[SourceOverview]) -> String {
    let row = |SourceOverview { name, totals, .. }: &SourceOverview| {
        [
            name.clone(),
            totals.requests.to_string(),
            maybe(&totals.error_rate.map(|rate| format!("{:.1}%", rate * 100.0))),
            totals.refused.to_string(),
            totals.duplicates.to_string(),
            totals.applied.to_string(),
            totals.late.to_string(),
            maybe(&totals.lag_seconds.map(span)),
        ]
    };
    table(
        ["SOURCE", "REQUESTS", "NON-2XX", "REFUSED", "DUPLICATES", "APPLIED", "LATE", "MEAN LAG"],
        sources.iter().map(row),
    )
}

#[derive(Args)]
pub struct Stats {
    /// Of this source
    #[arg(long)]
    source: Option<String>,
}

impl Run for Stats {
    async fn run(self, Session { api, out }: &Session) -> Result<()> {
        let stats = api.get(&["stats"], &[("source", self.source.unwrap_or_default())]).await?;
        out.show(&stats, |figures::Stats { events, effects }| {
            let row = |of: &str, (status, count): (&str, i64)| {
                [of.into(), status.into(), count.to_string()]
            };
            let figures::EventCounts { pending, held, applied, ignored, failed, review } = *events;
            let events = [
                ("pending", pending),
                ("held", held),
                ("applied", applied),
                ("ignored", ignored),
                ("failed", failed),
                ("review", review),
            ];
            let figures::EffectCounts { pending, delivered, dead, skipped, withheld } = *effects;
            let effects = [
                ("pending", pending),
                ("delivered", delivered),
                ("dead", dead),
                ("skipped", skipped),
                ("withheld", withheld),
            ];
            let rows = events
                .map(|count| row("events", count))
                .into_iter()
                .chain(effects.map(|count| row("effects", count)));
            table(["OF", "STATUS", "COUNT"], rows)
        })
    }
}
