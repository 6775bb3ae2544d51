//! The jobs that read a source's payloads: a search, and the erasure of a person.

use hookrail_core::search::Terms;
use hookrail_store::jobs::{Action, Job, Scope};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::JobRequest;
use crate::{Actor, Admin, Error, Result};

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SearchRequest {
    pub source: String,
    /// In any letter case. It is kept only while the job runs, and not in the audit log.
    pub text: String,
    /// The text must be this field's whole value: a name, a JSON Pointer, or names with dots.
    pub field: Option<String>,
    /// What was received or changed at this time or later.
    pub since: Option<Timestamp>,
    /// And before this time.
    pub until: Option<Timestamp>,
    /// For the audit log.
    pub reason: String,
}

/// Give entities, a text, or both.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ErasePersonRequest {
    pub source: String,
    /// Of the entities, which are erased with their children.
    pub kind: Option<String>,
    pub entity_id: Option<String>,
    /// Up to 10,000.
    #[serde(default, deserialize_with = "super::not_empty", skip_serializing_if = "Vec::is_empty")]
    pub entity_ids: Vec<String>,
    /// Whatever holds it is erased too. It is kept only while the job runs.
    pub text: Option<String>,
    /// The text must be this field's whole value.
    pub field: Option<String>,
    /// For the audit log.
    pub reason: String,
    /// It must be true. `/jobs/{id}/run` then erases what the dry run showed.
    #[serde(default)]
    pub dry_run: bool,
}

impl Admin {
    pub async fn search(&self, actor: &Actor, request: SearchRequest) -> Result<Job> {
        actor.authorize(Action::Search.act(), false)?;
        let SearchRequest { source, text, field, since, until, reason } = request;
        let scope = Scope { since, until, field, ..Scope::default() };
        let request = JobRequest::new(Action::Search, source, scope, reason, false);
        self.run_job(actor, request.looking_for(Some(&text))?).await
    }

    /// Starts the dry run.
    pub async fn erase_person(&self, actor: &Actor, request: ErasePersonRequest) -> Result<Job> {
        actor.authorize(Action::ErasePerson.act(), true)?;
        let ErasePersonRequest {
            source,
            kind,
            entity_id,
            entity_ids,
            text,
            field,
            reason,
            dry_run,
        } = request;
        let entity_ids: Vec<_> = entity_id.into_iter().chain(entity_ids).collect();
        let refusal = match (&kind, entity_ids.is_empty()) {
            _ if !dry_run => {
                "dry_run: it always begins with one; POST /jobs/ID/run then erases what that showed"
            }
            (_, true) if text.is_none() => "say whom: give an entity, a text, or both",
            (None, false) => "kind: say which these ids are",
            (Some(_), true) => {
                "kind: it belongs to an entity's id, and a text is found in any kind"
            }
            _ => {
                let scope = Scope { kind, entity_ids, field, ..Scope::default() };
                let request = JobRequest::new(Action::ErasePerson, source, scope, reason, true);
                return self.run_job(actor, request.looking_for(text.as_deref())?).await;
            }
        };
        Err(Error::Invalid(refusal.into()))
    }
}

impl JobRequest {
    fn looking_for(mut self, text: Option<&str>) -> Result<Self> {
        let field = self.scope.field.as_deref();
        if text.is_none() && field.is_some() {
            return Err(Error::Invalid("field: give the text that is its value".into()));
        }
        self.terms =
            text.map(|text| Terms::new(text, field)).transpose().map_err(Error::Invalid)?;
        self.scope.has_text = text.is_some();
        Ok(self)
    }
}
