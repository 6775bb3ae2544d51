//! `hookrail destinations`

use anyhow::Result;
use clap::Args;
use hookrail_admin::service::{Destination, Items};

use super::options::NO_QUERY;
use super::output::{at, maybe, maybe_at, span, table};
use super::{Run, Session};

#[derive(Args)]
pub struct Destinations {}

impl Run for Destinations {
    async fn run(self, Session { api, out }: &Session) -> Result<()> {
        let all: Items<Destination> = api.get(&["destinations"], NO_QUERY).await?;
        out.show(&all, |all| list(&all.items))
    }
}

pub fn list(destinations: &[Destination]) -> String {
    let row = |destination: &Destination| {
        let state = match destination {
            Destination { configured: false, .. } => "not in the settings".into(),
            Destination { paused: true, paused_by, .. } => {
                format!("paused by {} ({})", maybe(paused_by), destination.version)
            }
            Destination { breaker_open: true, .. } => "breaker open".into(),
            _ => "active".into(),
        };
        let error = destination.last_error.as_ref().zip(destination.last_error_at);
        [
            destination.name.clone(),
            state,
            destination.effects.pending.to_string(),
            span(destination.effect_age_seconds),
            destination.effects.dead.to_string(),
            destination.effects.delivered.to_string(),
            maybe(
                &destination
                    .rate_limit_per_second
                    .map(|rate| format!("{}/s", (rate * 1000.0).round() / 1000.0)),
            ),
            maybe_at(destination.last_success_at),
            maybe(&error.map(|(error, when)| format!("{} {error}", at(when)))),
        ]
    };
    let header = [
        "DESTINATION",
        "STATE",
        "PENDING",
        "OLDEST",
        "DEAD",
        "DELIVERED",
        "RATE LIMIT",
        "LAST SUCCESS",
        "LAST ERROR",
    ];
    table(header, destinations.iter().map(row))
}
