//! The commands that do something: one for each declared action.

mod arguments;

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::ArgMatches;
use hookrail_admin::service::check_eligible;
use hookrail_core::action::parameters::{FILE, IF_VERSION, Parameter, SINCE};
use hookrail_core::action::{Action, ActionScope, JobAction, Route};
use hookrail_store::reports::entities::Entity;
use hookrail_store::reports::events::Event;
use serde_json::Value;

pub use self::arguments::{add_to, chosen};
use super::options::NO_QUERY;
use super::{Session, destinations, effects, erase, jobs, upload};

pub(super) async fn run(action: &Action, matches: &ArgMatches, session: &Session) -> Result<()> {
    let Session { api, out } = session;
    let route = action.routes.first().context("this action has no route")?;
    let mut request = arguments::request(action, matches)?;
    // A route that is about one thing has the first parameter in its path.
    let named = action.parameters.first().filter(|_| route.names_one());
    let named = named.and_then(|parameter| request.remove(parameter.name)).unwrap_or_default();
    let step =
        |step: &'static str| named.as_str().filter(|_| step.starts_with('{')).unwrap_or(step);
    let path: Vec<_> = route.path.split('/').skip(1).map(step).collect();
    if route.by_mode {
        request.insert("mode".into(), action.name.into());
    }

    let follows = || !matches.get_flag("no-wait");
    match action.scope {
        ActionScope::Job(JobAction::ErasePerson) => {
            ensure!(request.contains_key("source"), "say which source, with --source");
            erase::person(session, &path, request, (matches.get_flag("yes"), follows())).await
        }
        ActionScope::Job(job) => {
            // Where the API has a route for one event, the event tells its source, and may be
            // refused.
            let decides_one = action.routes.iter().any(Route::names_one);
            if let Some(id) =
                request.get("event_id").and_then(Value::as_str).filter(|_| decides_one)
            {
                let event: Event = api.get(&["events", id], NO_QUERY).await?;
                // Otherwise the gateway says what has happened since.
                if request.get(IF_VERSION.name).is_none_or(|shown| *shown == *event.version) {
                    check_eligible(job, &event)?;
                }
                request.entry("source").or_insert(event.source.into());
            }
            for needed in action.parameters.iter().filter(|one| one.unset.is_none()) {
                let Parameter { name, argument, .. } = needed;
                let flag = argument.split(' ').next().unwrap_or(argument);
                let what =
                    if *name == SINCE.name { "from when".into() } else { format!("which {name}") };
                ensure!(request.contains_key(*name), "say {what}, with {flag}");
            }
            let file = action.takes(&FILE).then(|| matches.get_one::<PathBuf>(FILE.name)).flatten();
            let file = file.map(|path| upload::open(path)).transpose()?;
            let mut job = api.post(&path, &request).await?;
            if let Some(file) = file {
                job = upload::send(session, &job, file).await?;
            }
            jobs::report(session, job, follows()).await
        }
        ActionScope::DryRun => {
            jobs::report(session, api.post(&path, &request).await?, follows()).await
        }
        ActionScope::Effects(change) => {
            effects::retry_or_skip(session, change, &path, serde_json::from_value(request.into())?)
                .await
        }
        ActionScope::Destination { .. } => out.show(&api.post(&path, &request).await?, |one| {
            destinations::list(std::slice::from_ref(one))
        }),
        ActionScope::RunningJob => out.show(&api.post(&path, &request).await?, jobs::summary),
        ActionScope::Entity => {
            let request = serde_json::from_value(request.into())?;
            erase::entity(session, &path, request, matches.get_flag("yes")).await
        }
        ActionScope::Erasure => out.show(&api.post(&path, &request).await?, |_: &Entity| {
            "The erasure is lifted. Its data comes back with a fetch, an import or an event.".into()
        }),
        ActionScope::Payload => bail!("only the dashboard has this action"),
    }
}
