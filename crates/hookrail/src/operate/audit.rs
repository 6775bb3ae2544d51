//! `hookrail audit`

use anyhow::Result;
use clap::Args;
use hookrail_store::audit::Act;
use hookrail_store::reports::audit::{AuditEntry, AuditFilter};

use super::options::{Pages, Period, word};
use super::output::{at, maybe, table};
use super::{Run, Session};

#[derive(Args)]
pub struct Audit {
    /// By the token of this name
    #[arg(long)]
    actor: Option<String>,
    /// Of this action
    #[arg(long, value_parser = word::<Act>())]
    action: Option<Act>,
    /// On this id, destination, or SOURCE/KIND/ID
    #[arg(long)]
    target: Option<String>,
    #[command(flatten)]
    period: Period,
    #[command(flatten)]
    pages: Pages,
}

impl Run for Audit {
    async fn run(self, Session { api, out }: &Session) -> Result<()> {
        let Self { actor, action, target, period: Period { since, until }, pages } = self;
        let page = api
            .list(&["audit"], &AuditFilter { actor, action, target, since, until }, &pages)
            .await?;
        let row = |entry: &AuditEntry| {
            [
                entry.id.to_string(),
                at(entry.at),
                entry.actor.clone(),
                format!("{}{}", entry.action, if is_dry_run(entry) { " (dry run)" } else { "" }),
                entry.target.clone(),
                maybe(&entry.reason),
            ]
        };
        out.list(&page, "entries", |entries| {
            table(["ID", "AT", "ACTOR", "ACTION", "TARGET", "REASON"], entries.iter().map(row))
        })
    }
}

fn is_dry_run(entry: &AuditEntry) -> bool {
    entry
        .detail
        .as_ref()
        .and_then(|detail| detail.get("dry_run"))
        .is_some_and(|value| value.text() == "true")
}
