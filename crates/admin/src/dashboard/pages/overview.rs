//! How each source and destination is doing.

use hookrail_store::listing::CatchUpHealth;
use hookrail_store::reports::figures::Figures;
use itertools::Itertools;
use jiff::SignedDuration;
use serde::Deserialize;
use strum::VariantArray;

use crate::dashboard::chart::Chart;
use crate::dashboard::prelude::*;
use crate::health::HealthStatus;
use crate::service::{Overview, SourceOverview, Window};

/// How many sources a page shows.
const SOURCES: usize = 20;

#[derive(Deserialize)]
struct View {
    source: Option<String>,
    #[serde(default)]
    window: Window,
}

#[derive(Template)]
#[template(path = "overview.html")]
struct OverviewPage<'a> {
    visit: &'a Visit,
    overview: &'a Overview,
    pager: Pager,
}

struct Tile {
    label: &'static str,
    count: i64,
    /// While the count is not zero.
    tone: &'static str,
    address: String,
}

pub async fn overview(visit: Visit) -> Result<HttpResponse> {
    let overview = read(&visit).await?;
    let page =
        OverviewPage { visit: &visit, overview: &overview, pager: visit.pager(&overview.next) };
    visit.page(Section::Overview, "Overview").headless().refresh(10).show(&page)
}

async fn read(visit: &Visit) -> Result<Overview> {
    let (View { source, window }, page) = (visit.query.parse()?, visit.query.page(SOURCES)?);
    visit.admin.overview_page(&visit.actor, source.as_deref(), window, &page).await
}

fn flagged(source: &SourceOverview, flag: Flag) -> i64 {
    source.flags.get(&flag).copied().unwrap_or_default()
}

fn fetches(source: &SourceOverview) -> String {
    Params::new().with("source", &source.name).at("/review") + "#fetches"
}

fn recovered_events(source: &SourceOverview) -> String {
    Params::new().with("source", &source.name).with("recovered", true).at("/events")
}

fn tiles(source: &SourceOverview) -> Vec<Tile> {
    let of = Params::new().with("source", &source.name);
    let events = |name, value| of.with(name, value).at("/events");
    let tile = |label, count, tone, address| Tile { label, count, tone, address };
    let mut tiles = vec![
        tile("Applied", source.events.applied, "", events("status", "applied")),
        tile("Pending", source.events.pending, "busy", events("status", "pending")),
        tile(
            "Ignored as late",
            source.late,
            "",
            of.with("status", "ignored").with("reason", "late").at("/events"),
        ),
        tile("Gaps", flagged(source, Flag::Gap), "warn", of.with("flag", "gap").at("/entities")),
        tile("In review", source.events.review, "warn", events("status", "review")),
        tile("Failing repeatedly", source.retrying, "bad", events("retrying", "true")),
        tile("Failed", source.events.failed, "bad", events("status", "failed")),
    ];
    // Most sources never fetch.
    let waiting = source.fetches.waiting;
    tiles.extend((waiting > 0).then(|| tile("Fetches waiting", waiting, "busy", fetches(source))));
    let CatchUpHealth { is_on, recovered, .. } = source.catch_up;
    let recovered = tile("Recovered in a day", recovered, "", recovered_events(source));
    tiles.extend((is_on || recovered.count > 0).then_some(recovered));
    tiles
}

impl OverviewPage<'_> {
    fn of_one(&self, source: &SourceOverview) -> String {
        self.visit.here(&self.visit.query.without(&["cursor", "back"]).with("source", &source.name))
    }

    fn channels(&self) -> String {
        self.visit.settings.notify.keys().join(", ")
    }

    /// Where an installation without events leads.
    fn set_up(&self) -> String {
        match &self.overview.sources[..] {
            [only] => format!("/sources/{}", only.name),
            _ => "/sources".into(),
        }
    }

    fn charts(&self, source: &SourceOverview) -> Vec<Chart> {
        let (of, series, totals) =
            (Params::new().with("source", &source.name), &source.series, &source.totals);
        let traffic = of.with("window", self.overview.window).at("/traffic");
        let (count, span) = (|count: f64| (count as i64).grouped(), |seconds: f64| seconds.span());
        let (rate, lag) = (totals.error_rate.map(show::percent), totals.lag_seconds.map(span));
        let or_dash = |text: Option<String>| text.unwrap_or("–".into());
        vec![
            Chart::of(series, |point| point.requests as f64, count).titled(
                "Requests",
                totals.requests.grouped(),
                "busy",
                &traffic,
            ),
            Chart::of(series, |point| point.error_rate.unwrap_or_default(), show::percent).titled(
                "Non-2xx rate",
                or_dash(rate),
                "bad",
                &traffic,
            ),
            Chart::of(series, |point| point.refused as f64, count).titled(
                "Refused by signature",
                totals.refused.grouped(),
                "warn",
                &traffic,
            ),
            Chart::of(series, |point| point.lag_seconds.unwrap_or_default(), span).titled(
                "Receipt to applied",
                or_dash(lag),
                "busy",
                &traffic,
            ),
            Chart::of(series, |point| point.queue_age_seconds, span).titled(
                "Queue age now",
                span(source.queue_age_seconds),
                "busy",
                &of.with("status", "pending").at("/events"),
            ),
        ]
    }
}

/// Each window's name and address, and whether it is the one shown.
fn windows(visit: &Visit, shown: &Window) -> Vec<(Window, String, bool)> {
    let tab = |window: &Window| {
        (*window, visit.here(&visit.query.with("window", window)), window == shown)
    };
    Window::VARIANTS.iter().map(tab).collect()
}

#[derive(Template)]
#[template(path = "traffic.html")]
struct Traffic<'a> {
    visit: &'a Visit,
    overview: &'a Overview,
    pager: Pager,
}

/// The charts as a table.
pub async fn traffic(visit: Visit) -> Result<HttpResponse> {
    let overview = read(&visit).await?;
    visit
        .page(Section::Overview, "Traffic")
        .lead("Each time leads to its deliveries. Refused requests are counted, and a sample is kept.")
        .show(&Traffic { visit: &visit, overview: &overview, pager: visit.pager(&overview.next) })
}

impl Traffic<'_> {
    /// The whole window, and then the spans in which something happened, newest first.
    fn busy<'s>(&self, source: &'s SourceOverview) -> Vec<&'s Figures> {
        let busy =
            |point: &&Figures| point.requests + point.decided > 0 || point.queue_age_seconds > 0.0;
        std::iter::once(&source.totals).chain(source.series.iter().rev()).filter(busy).collect()
    }

    fn deliveries(&self, source: &str, point: &Figures, is_whole: bool) -> String {
        let until =
            point.at.checked_add(SignedDuration::from_secs(self.overview.step_seconds as i64)).ok();
        Params::new()
            .with("source", source)
            .with("since", point.at)
            .with_some("until", until.filter(|_| !is_whole))
            .at("/deliveries")
    }

    fn counts(&self, point: &Figures) -> Vec<i64> {
        vec![point.duplicates, point.applied, point.late, point.gaps, point.review, point.failed]
    }

    fn rate(&self, point: &Figures) -> String {
        point.error_rate.map(show::percent).unwrap_or_default()
    }
}
