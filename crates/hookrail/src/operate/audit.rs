//! `hookrail audit`

use anyhow::Result;
use clap::Args;
use hookrail_store::audit::Act;
use hookrail_store::reports::audit::{AuditEntry, AuditFilter};

use super::options::{Pages, Period, word};
use super::output::{at, joined, maybe, table};
use super::{Run, Session};

#[derive(Args)]
pub struct Audit {
    /// By the token or the person of this name
    #[arg(long)]
    actor: Option<String>,
    /// Of this action
    #[arg(long, value_parser = word::<Act>())]
    action: Option<Act>,
    /// On this id or destination, or about this entity: its id, or SOURCE/KIND/ID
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
                format!("{}{}", entry.action, if entry.is_dry_run() { " (dry run)" } else { "" }),
                entry.target.clone(),
                maybe(&entry.reason),
                joined(&entry.entities),
            ]
        };
        out.list(&page, "entries", |entries| {
            table(
                ["ID", "AT", "ACTOR", "ACTION", "TARGET", "REASON", "ENTITIES"],
                entries.iter().map(row),
            )
        })
    }
}
