//! Sends effects: each is leased, sent with no transaction open, and then recorded.
//!
//! Which effect may go is up to [`hookrail_core::lane`]. For one destination, `pace` says how many,
//! `schedule` says when to go to the database, and `dispatcher` carries that out. `renewals` serves
//! all destinations.

mod announce;
mod attempt;
mod dispatcher;
mod gone;
mod halves;
mod pace;
mod renewals;
mod schedule;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;

use self::renewals::Renewals;
use crate::context::Context;

/// How often it looks whether the settings have been replaced.
const WATCH: Duration = Duration::from_millis(250);

/// Runs a dispatcher for each destination of the present settings. One whose destination changes
/// goes on, with its lease, its calls and its breaker.
pub async fn run(context: Arc<Context>) {
    let (mut tasks, mut running, mut known) = (JoinSet::new(), HashMap::new(), None);
    let (renewals, renewing) = Renewals::new(context.clone());
    tasks.spawn(renewing);
    loop {
        let settings = context.settings.current();
        if !known.replace(settings.clone()).is_some_and(|known| Arc::ptr_eq(&known, &settings)) {
            context.metrics.declare(&settings);
            let targets = context.targets.current();
            running.retain(|name, _| targets.contains_key(name));
            for (name, target) in targets.iter() {
                running.entry(name.clone()).or_insert_with(|| {
                    let stop = context.stop.child_token();
                    tasks.spawn(dispatcher::run(
                        context.clone(),
                        target.clone(),
                        renewals.clone(),
                        stop.clone(),
                    ));
                    stop.drop_guard()
                });
            }
        }
        // A worker that has lost a task must not look healthy.
        if let Some(Err(failure)) = tasks.try_join_next() {
            std::panic::resume_unwind(failure.into_panic());
        }
        if !context.pause(WATCH).await {
            drop(renewals);
            return drop(tasks.join_all().await);
        }
    }
}
