//! What an operator does. Each action has a page at `/do/ACTION` that says what will happen and
//! asks why.

mod effects;
mod form;
mod jobs;
mod once;
mod read;
mod shown;

use actix_web::web::Payload;
use hookrail_core::action::{Action, ActionScope};
use serde::{Deserialize, Serialize};

use super::cookies::NOTICE;
use super::prelude::*;
use super::visit::see_other;
use crate::service::{Guarded, is_own_search};

/// A link to an action's page.
pub struct Offer {
    pub action: &'static Action,
    pub address: String,
}

impl Offer {
    pub fn new(action: impl Into<&'static Action>, about: &Params) -> Self {
        let action = action.into();
        Self { action, address: about.at(&format!("/do/{}", action.name)) }
    }
}

impl Visit {
    /// `None` if the role may not.
    pub fn offer(&self, action: impl Into<&'static Action>, about: &Params) -> Option<Offer> {
        Some(Offer::new(action, about)).filter(|offer| self.actor.may(offer.action.role))
    }
}

/// What an action did, for the page that follows it.
#[derive(Serialize, Deserialize)]
pub struct Notice {
    pub text: String,
    /// It did not do all that was asked.
    pub is_warning: bool,
}

/// Where an action leads.
#[derive(Serialize, Deserialize)]
struct Outcome {
    address: String,
    notice: Option<Notice>,
}

impl Outcome {
    fn saying(text: impl Into<String>, address: impl Into<String>) -> Self {
        Self {
            address: address.into(),
            notice: Some(Notice { text: text.into(), is_warning: false }),
        }
    }
}

pub async fn ask(visit: Visit, name: Path<String>) -> Result<HttpResponse> {
    form::show(&visit, named(&visit, &name).await?, &visit.query, None).await
}

pub async fn perform(visit: Visit, name: Path<String>, body: Payload) -> Result<HttpResponse> {
    let sent = visit.query.clone().and(&visit.form(body).await?);
    let (action, params) = (named(&visit, &name).await?, sent.without(&["once", "counted"]));
    let done = async {
        let reason = params.get("reason");
        let reason = reason.ok_or(Error::Invalid("give a reason, for the audit log".into()))?;
        if action.scope == ActionScope::Payload {
            return read::show(&visit, &params, reason).await;
        }
        let work = carry_out(visit.clone(), action, params.clone());
        let Outcome { address, notice } = once::only(&visit, &sent, work).await?;
        let mut response = see_other(&address);
        if let Some(notice) = notice {
            response.cookie(NOTICE.set(&visit.request, &serde_json::to_vec(&notice)?));
        }
        Ok(response.finish())
    };
    if matches!(action.scope, ActionScope::Effects(_)) && effects::needs_count(&sent) {
        return form::show(&visit, action, &params.without(&["dry_run", "as_of"]), None).await;
    }
    if action.scope == ActionScope::Entity && params.has("dry_run") {
        return form::show(&visit, action, &params, None).await;
    }
    match done.await {
        Err(refusal @ (Error::Invalid(_) | Error::Conflict(_))) => {
            form::show(&visit, action, &params, Some(refusal)).await
        }
        outcome => outcome,
    }
}

/// One that the visitor may ask for.
async fn named(visit: &Visit, name: &str) -> Result<&'static Action> {
    let Visit { admin, actor, query, .. } = visit;
    let action = Action::named(name).ok_or_else(|| super::no_page(&visit.request))?;
    if action.scope == ActionScope::RunningJob
        && let Ok(id) = id(query, "job_id")
        && admin.job(actor, id).await.is_ok_and(|job| is_own_search(actor, &job))
    {
        return Ok(action);
    }
    actor.require(action.role).map(|()| action)
}

async fn carry_out(visit: Visit, action: &Action, params: Params) -> Result<Outcome> {
    let (Visit { admin, actor, .. }, params) = (&visit, &params);
    let reason = params.get("reason").unwrap_or_default();
    let job = match action.scope {
        ActionScope::Job(job) => jobs::start(&visit, job, params).await?,
        ActionScope::DryRun => admin.run_for_real(actor, id(params, "job_id")?, reason).await?,
        ActionScope::Effects(change) => return effects::change(&visit, change, params).await,
        ActionScope::Payload => return Err(super::no_page(&visit.request)),
        ActionScope::Destination { pauses } => {
            let name = params.get("destination").unwrap_or_default();
            let why: Guarded = params.without(&["destination"]).parse()?;
            admin.set_paused(actor, name, pauses, why).await?;
            let done = if pauses { "Paused" } else { "Resumed" };
            return Ok(Outcome::saying(format!("{done} {name}."), "/destinations"));
        }
        ActionScope::Entity => {
            let receipt = admin.erase_entity(actor, params.parse()?).await?;
            let address = format!("/receipts/{}", receipt.id);
            return Ok(Outcome::saying("The entity is erased.", address));
        }
        ActionScope::Erasure => {
            let entity = admin.lift_erasure(actor, params.parse()?).await?;
            return Ok(Outcome::saying("The erasure is lifted.", entity.address(&entity.source)));
        }
        ActionScope::RunningJob => {
            let job = admin.cancel_job(actor, id(params, "job_id")?, reason).await?;
            let notice = "Cancelled. What the job has done stays done.";
            return Ok(Outcome::saying(notice, format!("/jobs/{}", job.id)));
        }
    };
    Ok(Outcome { address: format!("/jobs/{}", job.id), notice: None })
}

fn id(params: &Params, name: &str) -> Result<Uuid> {
    params
        .get(name)
        .and_then(|id| id.parse().ok())
        .ok_or_else(|| Error::Invalid(format!("{name}: give a UUID")))
}
