//! Catching up, importing, seeding and resending: what an operator may ask for, and what is
//! refused.

use hookrail_core::api::Account;
use hookrail_core::json::Json;
use hookrail_core::settings::{Settings, Source, suggest};
use hookrail_store::jobs::{self, Action, Job, Scope};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::JobRequest;
use crate::{Actor, Admin, Error, Result};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CatchUpRequest {
    pub source: String,
    /// By the provider's time.
    pub since: Timestamp,
    /// A type or a pattern, in place of those that the source's `catch_up` takes.
    #[serde(rename = "type")]
    pub event_type: Option<String>,
    /// Only this one, such as `acct_1` or `owner=acme,repository=shop`.
    pub account: Option<String>,
    /// For the audit log.
    pub reason: String,
    /// Reports what is missing, and changes nothing.
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ImportRequest {
    pub source: String,
    pub kind: String,
    /// Only this one, such as `acct_1` or `owner=acme,repository=shop`. With a file, whose it is.
    pub account: Option<String>,
    /// The objects follow at `/imports/{id}/objects`, and no list is read.
    #[serde(default)]
    pub from_file: bool,
    /// Tells the destinations of each change.
    #[serde(default)]
    pub effects: bool,
    /// For the audit log.
    pub reason: String,
    /// Reports each entity before and after, and changes nothing.
    #[serde(default)]
    pub dry_run: bool,
}

/// A part of an import's file.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Upload {
    /// How many objects came before these. A part that is sent twice counts once.
    pub first: u32,
    #[schema(value_type = Vec<Object>)]
    pub objects: Vec<Json>,
    /// The import begins with the last part.
    #[serde(default)]
    pub last: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SeedRequest {
    pub destination: String,
    pub source: Option<String>,
    pub kind: Option<String>,
    pub entity_id: Option<String>,
    /// Up to 10,000.
    #[serde(default, deserialize_with = "super::not_empty", skip_serializing_if = "Vec::is_empty")]
    pub entity_ids: Vec<String>,
    /// For the audit log.
    pub reason: String,
    /// Reports what would be sent, and sends nothing.
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ResendRequest {
    pub destination: String,
    /// Effects that were delivered at this time or later.
    pub since: Timestamp,
    /// Only the entities that had one before this time. Their later ones are sent again too.
    pub until: Option<Timestamp>,
    pub source: Option<String>,
    pub kind: Option<String>,
    pub entity_id: Option<String>,
    /// Up to 10,000.
    #[serde(default, deserialize_with = "super::not_empty", skip_serializing_if = "Vec::is_empty")]
    pub entity_ids: Vec<String>,
    /// For an application that remembers the idempotency keys that it has had.
    #[serde(default)]
    pub new_keys: bool,
    /// For the audit log.
    pub reason: String,
    /// Reports what would be sent, and sends nothing.
    #[serde(default)]
    pub dry_run: bool,
}

impl From<CatchUpRequest> for JobRequest {
    fn from(request: CatchUpRequest) -> Self {
        let CatchUpRequest { source, since, event_type, account, reason, dry_run } = request;
        let scope = Scope { since: Some(since), event_type, account, ..Scope::default() };
        Self::new(Action::CatchUp, source, scope, reason, dry_run)
    }
}

impl From<ImportRequest> for JobRequest {
    fn from(request: ImportRequest) -> Self {
        let ImportRequest { source, kind, account, from_file, effects, reason, dry_run } = request;
        let scope = Scope { kind: Some(kind), account, from_file, effects, ..Scope::default() };
        Self::new(Action::Import, source, scope, reason, dry_run)
    }
}

impl From<SeedRequest> for JobRequest {
    fn from(request: SeedRequest) -> Self {
        let scope = Scope {
            destination: Some(request.destination),
            kind: request.kind,
            entity_ids: request.entity_id.into_iter().chain(request.entity_ids).collect(),
            ..Scope::default()
        };
        Self::new(
            Action::Seed,
            request.source.unwrap_or_default(),
            scope,
            request.reason,
            request.dry_run,
        )
    }
}

impl From<ResendRequest> for JobRequest {
    fn from(request: ResendRequest) -> Self {
        let scope = Scope {
            destination: Some(request.destination),
            since: Some(request.since),
            until: request.until,
            kind: request.kind,
            entity_ids: request.entity_id.into_iter().chain(request.entity_ids).collect(),
            new_keys: request.new_keys,
            ..Scope::default()
        };
        Self::new(
            Action::Resend,
            request.source.unwrap_or_default(),
            scope,
            request.reason,
            request.dry_run,
        )
    }
}

impl Admin {
    pub async fn catch_up(&self, actor: &Actor, request: CatchUpRequest) -> Result<Job> {
        self.run_job(actor, request.into()).await
    }

    pub async fn import(&self, actor: &Actor, request: ImportRequest) -> Result<Job> {
        self.run_job(actor, request.into()).await
    }

    pub async fn seed(&self, actor: &Actor, request: SeedRequest) -> Result<Job> {
        self.run_job(actor, request.into()).await
    }

    pub async fn resend(&self, actor: &Actor, request: ResendRequest) -> Result<Job> {
        self.run_job(actor, request.into()).await
    }

    /// Only whoever started the import may, since the audit log names them for it.
    pub async fn upload(&self, actor: &Actor, id: Uuid, upload: Upload) -> Result<Job> {
        actor.require(Action::Import.act().declaration().role)?;
        let job = self.job(actor, id).await?;
        let Upload { first, objects, last } = upload;
        for (object, number) in objects.iter().zip(u64::from(first) + 1..) {
            Json::parse(object.text())
                .map_err(|error| Error::Invalid(format!("object {number}: {error}")))?;
        }
        let mut tx = self.store.begin().await?;
        let is_taken = job.requested_by == actor.name()
            && jobs::upload(&mut tx, id, first.into(), &objects, last).await?;
        tx.commit().await?;
        if !is_taken {
            return Err(Error::Conflict(format!(
                "the job {id} is not waiting for a file of yours"
            )));
        }
        self.job(actor, id).await
    }
}

impl JobRequest {
    /// Refuses what the settings can do nothing with. The error names the parameter.
    pub(super) fn check_recovery(&self, settings: &Settings) -> Result<(), String> {
        let scope = &self.scope;
        if scope.since.is_some_and(|since| since > Timestamp::now()) {
            return Err("since: it is in the future".into());
        }
        if let Some(name) = &scope.destination {
            return self.check_sending(settings, name);
        }
        let source = settings.source(&self.source)?;
        if let Some(account) = &scope.account {
            Account::parse(&source.handler.rules, account)
                .map_err(|why| format!("account: {why}"))?;
        }
        match scope.since {
            Some(since) => check_catching_up(settings, source, since),
            None => self.check_import(source),
        }
    }

    fn check_import(&self, source: &Source) -> Result<(), String> {
        let kinds = source.handler.rules.entities.iter().filter(|(_, kind)| kind.can_import());
        let (names, name): (Vec<_>, _) = (
            kinds.map(|(name, _)| name.as_str()).collect(),
            self.scope.kind.as_deref().unwrap_or_default(),
        );
        match names[..] {
            [] => Err("kind: no kind of this source has entities with content".into()),
            _ if !names.contains(&name) => {
                Err(format!("kind: {name:?} cannot be imported; {}", suggest(name, &names)))
            }
            _ if self.scope.from_file => Ok(()),
            _ => source.can_list(name).map_err(|why| format!("kind: {why}, or give a file")),
        }
    }

    fn check_sending(&self, settings: &Settings, name: &str) -> Result<(), String> {
        let destination = settings.destinations.get(name).ok_or_else(|| {
            let names: Vec<_> = settings.destinations.keys().map(String::as_str).collect();
            format!("there is no destination {name:?}; {}", suggest(name, &names))
        })?;
        if !self.source.is_empty() && !destination.follows_source(&self.source) {
            return Err(format!("source: {name} does not take {}", self.source));
        }
        let mut followed = destination.followed(settings);
        followed.retain(|(source, _)| self.source.is_empty() || *source == self.source);
        let kinds: Vec<_> = followed.into_iter().map(|(_, kind)| kind).collect();
        match self.scope.kind.as_deref().filter(|kind| !kinds.contains(kind)) {
            Some(kind) => Err(format!("kind: {name} takes no {kind:?}; {}", suggest(kind, &kinds))),
            None => Ok(()),
        }
    }
}

/// A job that ended `done` would claim that nothing was missing.
fn check_catching_up(settings: &Settings, source: &Source, since: Timestamp) -> Result<(), String> {
    source.can_catch_up().map_err(|why| format!("source: {why}"))?;
    // So that "30d" is within a reach of 30 days.
    let ago = Timestamp::now().duration_since(since).as_secs().unsigned_abs().saturating_sub(600);
    let reach = source.intake.event_lists.values().filter_map(|list| list.reach).min();
    let keys_kept = settings.retention.event_keys;
    match reach.filter(|reach| reach.0.as_secs() < ago) {
        Some(reach) => Err(format!(
            "since: the provider lists only the last {} hours",
            reach.0.as_secs() / 3600
        )),
        None if keys_kept.0.as_secs() < ago => {
            Err("since: events from before `retention.event_keys` cannot be told from new ones"
                .into())
        }
        None => Ok(()),
    }
}
