//! The actions that workers carry out as jobs.

use hookrail_core::action::JobAction;
use hookrail_core::action::parameters::HANDLER_VERSION;
use hookrail_store::jobs::Job;

use crate::dashboard::prelude::*;
use crate::service::{
    CatchUpRequest, ImportRequest, JobRequest, ReplayRequest, ResendRequest, ReviewRequest,
    SeedRequest,
};

/// The parameters that name one event or entity.
const NAMING: [&str; 5] = ["source", "kind", "entity_id", "event_id", "if_version"];

/// What stays in the form's address: all of the scope if that is one thing, and otherwise its
/// event.
pub(super) fn fixed(action: JobAction, params: &Params) -> Params {
    let names_one = params.has("event_id") || params.has("kind") && params.has("entity_id");
    let parameters = action.act().declaration().parameters.iter();
    let mut filters = parameters.filter(|one| one.narrows() && !NAMING.contains(&one.name));
    let is_whole = names_one && params.has("source") && !filters.any(|one| params.has(one.name));
    params.only(if is_whole && !action.searches() { &NAMING } else { &["event_id"] })
}

pub(super) async fn start(visit: &Visit, action: JobAction, params: &Params) -> Result<Job> {
    let Visit { admin, actor, .. } = visit;
    let request: JobRequest = match action {
        JobAction::Search => return admin.search(actor, params.parse()?).await,
        JobAction::ErasePerson => return admin.erase_person(actor, params.parse()?).await,
        JobAction::CatchUp => params.parse::<CatchUpRequest>()?.into(),
        JobAction::Import => params.parse::<ImportRequest>()?.into(),
        JobAction::Seed => params.parse::<SeedRequest>()?.into(),
        JobAction::Resend => params.parse::<ResendRequest>()?.into(),
        _ if action.act().declaration().takes(&HANDLER_VERSION) => {
            params.parse::<ReplayRequest>()?.for_job(action)
        }
        _ => params.parse::<ReviewRequest>()?.for_job(action),
    };
    if request.scope.from_file {
        return Err(Error::Invalid("a file is imported with `hookrail import --file`".into()));
    }
    admin.run_job(actor, request).await
}
