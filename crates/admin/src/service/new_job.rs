//! Checks a job against the rules and against what its operator saw, and stores it.

use hookrail_core::action::Kinds;
use hookrail_core::event::Subject;
use hookrail_core::rules::Rules;
use hookrail_store::audit::{self, Entry};
use hookrail_store::jobs::{self, Action, Background, DryRun, JobStatus, NewJob, Scope};
use hookrail_store::{Tx, entities, handlers, versions};
use uuid::Uuid;

use super::{JobRequest, check_version, checked_reason, entry};
use crate::{Actor, Admin, Error, Result};

impl Admin {
    pub(super) async fn create_job(
        &self,
        tx: &mut Tx,
        actor: &Actor,
        mut request: JobRequest,
    ) -> Result<Uuid> {
        actor.authorize(request.action.act(), request.dry_run)?;
        let reason = checked_reason(&request.reason)?.to_owned();
        let present = self.present_version(tx, request.action, &request.source, &request.scope);
        let present = present.await?;
        request.check_scope()?;
        let version = request.handler_version.take().unwrap_or_else(|| present.clone());
        let mut named = Vec::new();
        match handlers::load(tx, &request.source, &version).await? {
            _ if request.action.lists() || request.scope.destination.is_some() => {
                request.check_recovery(&self.settings.current()).map_err(Error::Invalid)?;
            }
            Some(handler) => {
                checked(tx, &mut request, &handler.rules).await?;
                named = named_subjects(tx, &request, &handler.rules).await?;
            }
            None => {
                return Err(Error::Invalid(format!(
                    "handler_version: {:?} has no version {version:?}; its present one is \
                     {present}",
                    request.source
                )));
            }
        }
        let JobRequest { action, source, scope, dry_run, terms, .. } = request;
        if let Some(shown) = &scope.if_version {
            let [subject] = named[..] else {
                let why = "if_version: name one event, or one entity with its kind";
                return Err(Error::Invalid(why.into()));
            };
            check_version(tx, subject, Some(shown)).await?;
        }
        let detail = serde_json::json!({
            "source": source, "handler_version": version, "dry_run": dry_run, "scope": scope,
        });
        let requested_by = actor.name().into();
        let job = NewJob {
            action,
            source,
            scope,
            handler_version: version,
            dry_run,
            reason,
            requested_by,
        };
        let id = jobs::create(tx, &job).await?;
        let (target, detail) = (id.to_string(), detail.to_string());
        let entry = entry(actor, action.act(), &target, &job.reason);
        let (audit_entry, _) = audit::append(tx, Entry { detail: Some(&detail), ..entry }).await?;
        audit::link(tx, audit_entry, &named, &[]).await?;
        let background =
            Background { audit_entry, present_version: &present, terms: terms.as_ref() };
        jobs::set_background(tx, id, background).await?;
        Ok(id)
    }

    /// The job that does what this dry run showed.
    pub(super) async fn create_real_run(
        &self,
        tx: &mut Tx,
        actor: &Actor,
        id: Uuid,
        reason: &str,
    ) -> Result<Uuid> {
        let dry_run = jobs::lock_dry_run(tx, id).await?;
        let DryRun { job, present_version } =
            dry_run.ok_or(Error::NotFound(format!("job {id}")))?;
        actor.authorize(job.action.act(), false)?;
        let present = self.present_version(tx, job.action, &job.source, &job.scope).await?;
        let refusal = match job.real_run {
            _ if !job.dry_run => format!("the job {id} is no dry run"),
            Some(real_run) => format!("this dry run has been carried out, by the job {real_run}"),
            None if job.status != JobStatus::Done => {
                format!("the dry run is {}, so it has not shown all that would happen", job.status)
            }
            None if job.scope.from_file => {
                "a file is not kept: import it again without --dry-run".into()
            }
            None if present != present_version => format!(
                "the rules have changed since the dry run, from {present_version} to {present}, so \
                 nothing was done; make a new dry run"
            ),
            None => {
                let scope = Scope { shown_by: Some(id), ..job.scope.unguarded() };
                let request = JobRequest {
                    handler_version: Some(job.handler_version),
                    ..JobRequest::new(job.action, job.source, scope, reason.into(), false)
                };
                let real_run = self.create_job(tx, actor, request).await?;
                jobs::set_real_run(tx, id, real_run).await?;
                return Ok(real_run);
            }
        };
        Err(Error::Conflict(refusal))
    }

    /// Empty for a job of all of a destination's sources. What is left of a source that has gone
    /// from the settings can still be found, set aside and erased, under its last rules.
    async fn present_version(
        &self,
        tx: &mut Tx,
        action: Action,
        source: &str,
        scope: &Scope,
    ) -> Result<String> {
        match self.settings.current().source(source) {
            Ok(source) => Ok(source.handler.version.clone()),
            Err(_) if source.is_empty() && scope.destination.is_some() => Ok(String::new()),
            Err(why) if action == Action::Dismiss || action.searches() => {
                let last = handlers::all(tx, source).await?.into_iter().next();
                last.map(|handler| handler.version).ok_or(Error::Invalid(why))
            }
            Err(why) => Err(Error::Invalid(why)),
        }
    }
}

/// What the scope's event or ids may stand for.
async fn named_subjects(tx: &mut Tx, request: &JobRequest, rules: &Rules) -> Result<Vec<Subject>> {
    let Scope { event_id, kind, entity_ids, .. } = &request.scope;
    if let Some(event) = event_id {
        return Ok(Vec::from_iter(versions::subject_of_event(tx, *event).await?));
    }
    let kinds = rules.entities.keys().filter(|name| kind.as_ref().is_none_or(|kind| kind == *name));
    let subjects =
        |kind| entity_ids.iter().map(move |id| Subject::of_entity(&request.source, kind, id));
    Ok(kinds.map(String::as_str).flat_map(subjects).collect())
}

/// A fetch makes the entity that it names, so its kind is not guessed for an id that another kind
/// has.
async fn checked(tx: &mut Tx, request: &mut JobRequest, rules: &Rules) -> Result<()> {
    let guesses =
        request.action.selection().kinds == Kinds::Fetched && request.scope.kind.is_none();
    request.check(rules)?;
    let Some(guessed) = request.scope.kind.as_ref().filter(|_| guesses) else { return Ok(()) };
    for kind in rules.entities.keys().filter(|kind| *kind != guessed) {
        let named =
            request.scope.entity_ids.iter().map(|id| Subject::of_entity(&request.source, kind, id));
        if let Some(other) = entities::load(tx, &named.collect::<Vec<_>>()).await?.pop() {
            return Err(Error::Invalid(format!(
                "kind: {:?} is of the kind {kind}, which has no `reconcile`; to fetch it as \
                 {guessed}, give that kind",
                other.id
            )));
        }
    }
    Ok(())
}
