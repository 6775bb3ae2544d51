//! `hookrail effects`

use anyhow::Result;
use clap::{Args, Subcommand};
use hookrail_admin::service::{BulkRequest, BulkResult};
use hookrail_core::action::EffectAction;
use hookrail_core::enums::{EffectStatus, EffectType};
use hookrail_store::reports::effects::{Answered, Effect, EffectDetail, EffectFilter};
use uuid::Uuid;

use super::options::{Pages, Period, Purpose, word};
use super::output::{Progress, at, entity, fields, maybe, maybe_at, outcome, section, table};
use super::{Run, Session};

#[derive(Args)]
pub struct Effects {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    pages: Pages,
}

#[derive(Subcommand)]
enum Command {
    /// Show an effect with its attempts
    Show {
        id: Uuid,
        #[command(flatten)]
        purpose: Purpose,
    },
    /// Print the bytes that the destination is sent
    Body {
        id: Uuid,
        #[command(flatten)]
        purpose: Purpose,
    },
}

#[derive(Args)]
struct Filter {
    /// To this destination
    #[arg(long)]
    destination: Option<String>,
    /// Of this source
    #[arg(long)]
    source: Option<String>,
    /// About this entity
    #[arg(long, alias = "entity-id", value_name = "ID")]
    entity: Option<String>,
    /// In this status
    #[arg(long, value_parser = word::<EffectStatus>())]
    status: Option<EffectStatus>,
    /// Of this type
    #[arg(long = "type", value_parser = word::<EffectType>(), value_name = "TYPE")]
    effect_type: Option<EffectType>,
    #[command(flatten)]
    period: Period,
}

impl Run for Effects {
    async fn run(self, Session { api, out }: &Session) -> Result<()> {
        match self.command {
            None => {
                let Filter { destination, source, entity: entity_id, status, effect_type, period } =
                    self.filter;
                let Period { since, until } = period;
                let filter = EffectFilter {
                    destination,
                    source,
                    entity_id,
                    status,
                    effect_type,
                    since,
                    until,
                };
                out.list(&api.list(&["effects"], &filter, &self.pages).await?, "effects", list)
            }
            Some(Command::Show { id, purpose }) => {
                out.show(&api.get(&["effects", &id.to_string()], &purpose).await?, detail)
            }
            Some(Command::Body { id, purpose }) => {
                out.bytes(&api.bytes(&["effects", &id.to_string(), "body"], &purpose).await?)
            }
        }
    }
}

/// Counts the effects first, and then calls until none remain.
pub(super) async fn retry_or_skip(
    Session { api, out }: &Session,
    action: EffectAction,
    path: &[&str],
    mut request: BulkRequest,
) -> Result<()> {
    let dry_run = std::mem::replace(&mut request.dry_run, true);
    let past = if action == EffectAction::Retry { "Retried" } else { "Skipped" };
    let counted: BulkResult = api.post(path, &request).await?;
    if dry_run {
        return out.show(&counted, |counted| {
            let as_of = maybe(&counted.as_of);
            format!(
                "Effects that match: {}. Nothing was changed.\n{}\nTo take no others, run this \
                 again with --as-of {as_of} in place of --dry-run.",
                counted.remaining,
                counted.explanation(action).join("\n"),
            )
        });
    }
    anyhow::ensure!(
        request.ids.is_empty() || counted.remaining > 0,
        "no such effect is pending or dead"
    );

    let (mut progress, mut sum) = (Progress::new(), BulkResult::default());
    request.dry_run = false;
    loop {
        sum = sum.and(api.post(path, &request).await?);
        let done = counted.remaining.saturating_sub(sum.remaining).max(0).unsigned_abs();
        progress.show(done, Some(counted.remaining.unsigned_abs()), "effects");
        request.cursor = sum.next;
        if request.cursor.is_none() {
            break;
        }
    }
    drop(progress);
    out.show(&sum, |sum| {
        let caveats = sum.explanation(action).split_off(1);
        format!("{past}: {}. {}", sum.changed, caveats.join(" "))
    })
}

fn status(effect: &Effect) -> String {
    outcome(effect.status, effect.blocked.then_some("blocked").or(effect.treatment()))
}

fn state(effect: &Effect) -> String {
    if effect.deleted == Some(true) { "(deleted)".into() } else { maybe(&effect.state) }
}

pub fn list(effects: &[Effect]) -> String {
    let row = |effect: &Effect| {
        [
            effect.id.to_string(),
            at(effect.created_at),
            effect.destination.clone(),
            effect.effect_type.to_string(),
            entity(&effect.entity),
            maybe(&effect.revision),
            state(effect),
            status(effect),
            effect.attempt_count.to_string(),
            maybe(&effect.last_error),
            if effect.is_remarkable() { effect.explanation() } else { String::new() },
        ]
    };
    let header = [
        "ID",
        "MADE",
        "DESTINATION",
        "TYPE",
        "ENTITY",
        "REVISION",
        "STATE",
        "STATUS",
        "ATTEMPTS",
        "LAST ERROR",
        "WHY",
    ];
    table(header, effects.iter().map(row))
}

fn detail(EffectDetail { effect, attempts }: &EffectDetail) -> String {
    let head = fields([
        ("effect", effect.id.to_string()),
        ("resent under", maybe(&effect.resent_key)),
        ("type", effect.effect_type.to_string()),
        ("destination", effect.destination.clone()),
        ("source", effect.source.clone()),
        ("entity", entity(&effect.entity)),
        ("revision", maybe(&effect.revision)),
        ("state", state(effect)),
        ("previous state", maybe(&effect.previous_state)),
        ("event", maybe(&effect.cause())),
        ("event type", maybe(&effect.event_type)),
        ("format", maybe(&effect.format)),
        ("origin", maybe(&effect.origin)),
        ("status", status(effect)),
        ("why", effect.explanation()),
        ("made", at(effect.created_at)),
        ("next attempt", maybe_at(effect.next_attempt_at)),
        ("finished", maybe_at(effect.finished_at)),
    ]);
    let row = |Answered { attempt, excerpt }: &Answered| {
        [
            at(attempt.at),
            maybe(&attempt.duration_ms),
            maybe(&attempt.http_status),
            maybe(&attempt.error),
            maybe(excerpt),
        ]
    };
    head + &section("Attempts", attempts, |attempts| {
        table(["AT", "MS", "HTTP", "ERROR", "ANSWER"], attempts.iter().map(row))
    })
}
