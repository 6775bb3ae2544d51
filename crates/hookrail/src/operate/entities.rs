//! `hookrail entities`

use anyhow::Result;
use clap::{Args, Subcommand};
use hookrail_admin::query::PageQuery;
use hookrail_admin::service::{EntityKey, EntityWithData};
use hookrail_core::enums::Flag;
use hookrail_store::reports::entities::{Entity, EntityFilter};
use hookrail_store::reports::history::{Arrival, Evidence, History};
use uuid::Uuid;

use super::options::{Pages, Purpose, word};
use super::output::{at, fields, joined, lines, maybe, outcome, section, table};
use super::{Run, Session, effects, review};
use crate::terminal::plain;

#[derive(Args)]
pub struct Entities {
    #[command(subcommand)]
    command: Option<Command>,
    /// Of this source
    #[arg(long)]
    source: Option<String>,
    /// Of this kind
    #[arg(long)]
    kind: Option<String>,
    /// With this id
    #[arg(long)]
    id: Option<String>,
    /// In this state
    #[arg(long)]
    state: Option<String>,
    /// With this flag
    #[arg(long, value_parser = word::<Flag>())]
    flag: Option<Flag>,
    /// With any flag
    #[arg(long)]
    flagged: bool,
    /// The latest changed first
    #[arg(long)]
    latest: bool,
    #[command(flatten)]
    pages: Pages,
}

#[derive(Subcommand)]
enum Command {
    /// Show an entity: its events in arrival and logical order, its evidence and its effects
    Show {
        #[command(flatten)]
        entity: Named,
        /// How many of its latest events to show
        #[arg(long, default_value = "50", value_name = "N")]
        limit: usize,
        /// Go on where an earlier history ended
        #[arg(long)]
        cursor: Option<String>,
    },
    /// Print an entity's data
    Data {
        #[command(flatten)]
        entity: Named,
        #[command(flatten)]
        purpose: Purpose,
    },
    /// Print what the provider's API answered
    Answer {
        /// As an entity's evidence lists it
        id: Uuid,
        #[command(flatten)]
        purpose: Purpose,
    },
}

#[derive(Args)]
struct Named {
    source: String,
    kind: String,
    id: String,
}

impl Run for Entities {
    async fn run(self, Session { api, out }: &Session) -> Result<()> {
        let Self { command, source, kind, id, state, flag, flagged, latest, pages } = self;
        match command {
            None => {
                let filter = EntityFilter {
                    source,
                    kind,
                    id,
                    state,
                    flag,
                    flagged: flagged.then_some(true),
                    latest: latest.then_some(true),
                };
                out.list(&api.list(&["entities"], &filter, &pages).await?, "entities", list)
            }
            Some(Command::Show { entity: Named { source, kind, id }, limit, cursor }) => {
                let page = PageQuery { limit: Some(limit), cursor };
                out.show(
                    &api.page(&["history"], &EntityKey { source, kind, id }, &page).await?,
                    history,
                )
            }
            Some(Command::Data { entity: Named { source, kind, id }, purpose }) => {
                let query = [
                    ("source", source),
                    ("kind", kind),
                    ("id", id),
                    ("reason", purpose.reason.unwrap_or_default()),
                ];
                let found: EntityWithData = api.get(&["entity"], &query).await?;
                anyhow::ensure!(
                    !found.redacted,
                    "this needs the role reader, and the token has the role viewer"
                );
                out.show(&found, |found| {
                    lines(found.data.as_ref().map_or("null", |data| data.text()))
                })
            }
            Some(Command::Answer { id, purpose }) => {
                out.bytes(&api.bytes(&["answers", &id.to_string(), "body"], &purpose).await?)
            }
        }
    }
}

fn state(entity: &Entity) -> String {
    if entity.deleted { "(deleted)".into() } else { maybe(&entity.state) }
}

fn list(entities: &[Entity]) -> String {
    let row = |entity: &Entity| {
        let Entity { source, kind, id, position, revision, flags, updated_at, .. } = entity;
        [
            source.clone(),
            kind.clone(),
            id.clone(),
            state(entity),
            maybe(position),
            revision.to_string(),
            joined(flags),
            at(*updated_at),
        ]
    };
    table(
        ["SOURCE", "KIND", "ID", "STATE", "POSITION", "REVISION", "FLAGS", "UPDATED"],
        entities.iter().map(row),
    )
}

fn history(history: &History) -> String {
    let head =
        history.entity.as_ref().map_or("No event of it has been decided yet.\n".into(), |entity| {
            fields([
                ("entity", format!("{} {} {}", entity.source, entity.kind, entity.id)),
                ("state", state(entity)),
                ("position", maybe(&entity.position)),
                ("revision", entity.revision.to_string()),
                ("flags", joined(&entity.flags)),
                ("awaits number", maybe(&history.awaits)),
                ("updated", at(entity.updated_at)),
                ("version", entity.version.clone()),
                ("erased", maybe(&entity.erased_at.map(at))),
                ("history", maybe(&entity.history_purged.then_some("partly purged or erased"))),
            ])
        });
    let row = |(index, Arrival { event, duplicates, .. }): (usize, &Arrival)| {
        [
            (index + 1).to_string(),
            maybe(
                &history.logical_order.iter().position(|id| *id == event.id).map(|place| place + 1),
            ),
            event.id.to_string(),
            at(event.received_at),
            event.event_type.clone(),
            maybe(&event.position),
            maybe(&event.state),
            maybe(&Some(duplicates).filter(|count| **count > 0)),
            outcome(event.status, event.reason),
            maybe(&event.detail),
        ]
    };
    let header = [
        "ARRIVED",
        "LOGICAL",
        "ID",
        "RECEIVED",
        "TYPE",
        "POSITION",
        "STATE",
        "DUPLICATES",
        "STATUS",
        "DETAIL",
    ];
    [
        head,
        section("Events", &history.events, |events| {
            table(header, events.iter().enumerate().map(row))
        }),
        section("Evidence", &history.evidence, evidence),
        section("Effects", &history.effects, effects::list),
        section("Reconciliation", history.reconciliation.as_slice(), review::fetches),
        maybe(
            &history
                .next
                .as_ref()
                .map(|next| format!("\nThere are earlier events: add --cursor {}", plain(next))),
        ),
    ]
    .concat()
}

fn evidence(pieces: &[Evidence]) -> String {
    let row = |piece: &Evidence| {
        let answer = piece.http_status.map(|status| outcome(status, piece.verdict));
        let Evidence { id, evidence_type, event_id, requested_by, reason, .. } = piece;
        [
            id.to_string(),
            at(piece.at),
            evidence_type.to_string(),
            maybe(&answer),
            maybe(&piece.position),
            maybe(&piece.state),
            maybe(event_id),
            maybe(requested_by),
            joined(reason.iter().chain(&piece.error)),
        ]
    };
    table(
        ["ID", "AT", "TYPE", "ANSWER", "POSITION", "STATE", "EVENT", "BY", "REASON"],
        pieces.iter().map(row),
    )
}
