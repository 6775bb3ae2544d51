//! `hookrail review` and `hookrail reconcile pending`

use anyhow::Result;
use clap::{Args, Subcommand};
use hookrail_core::enums::Status;
use hookrail_store::reports::entities::{Reconciliation, ReconciliationFilter};

use super::options::Pages;
use super::output::{at, entity, maybe, table};
use super::{Run, Session, events};

#[derive(Args)]
pub struct Review {
    #[command(flatten)]
    search: events::Search,
}

impl Run for Review {
    async fn run(mut self, session: &Session) -> Result<()> {
        self.search.status.get_or_insert(Status::Review);
        self.search.run(session).await
    }
}

#[derive(Args)]
pub struct Reconcile {
    #[command(subcommand)]
    command: Fetches,
}

#[derive(Subcommand)]
enum Fetches {
    /// List the fetches that have not been answered yet
    Pending {
        /// Of this source
        #[arg(long)]
        source: Option<String>,
        /// Those whose last call failed
        #[arg(long)]
        failing: bool,
        #[command(flatten)]
        pages: Pages,
    },
}

impl Run for Reconcile {
    async fn run(self, session: &Session) -> Result<()> {
        let Fetches::Pending { source, failing, pages } = self.command;
        let filter = ReconciliationFilter { source, kind: None, failing: failing.then_some(true) };
        session.out.list(
            &session.api.list(&["reconciliations"], &filter, &pages).await?,
            "fetches are waiting",
            fetches,
        )
    }
}

pub fn fetches(fetches: &[Reconciliation]) -> String {
    let row = |fetch: &Reconciliation| {
        let due = if fetch.in_flight { "in flight".into() } else { at(fetch.due_at) };
        [
            fetch.source.clone(),
            entity(&fetch.entity),
            due,
            fetch.failures.to_string(),
            maybe(&fetch.last_error),
        ]
    };
    table(["SOURCE", "ENTITY", "DUE", "FAILURES", "LAST ERROR"], fetches.iter().map(row))
}
