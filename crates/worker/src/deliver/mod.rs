//! Sends effects: each is leased, sent with no transaction open, and then recorded.
//!
//! Which effect may go is up to [`hookrail_core::lane`]. For one destination, `pace` says how many,
//! `schedule` says when to go to the database, and `dispatcher` carries that out.

mod announce;
mod attempt;
mod dispatcher;
mod pace;
mod schedule;

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;

use crate::context::Context;

/// How often it looks whether the settings have been replaced.
const WATCH: Duration = Duration::from_secs(1);

/// Runs a dispatcher for each destination of the present settings.
pub async fn run(context: Arc<Context>) {
    while !context.stop.is_cancelled() {
        let (targets, stop) = (context.targets.current(), context.stop.child_token());
        let dispatch = |target| dispatcher::run(context.clone(), target, stop.clone());
        let dispatchers: JoinSet<_> = targets.values().cloned().map(dispatch).collect();
        let watch = async {
            while context.pause(WATCH).await && Arc::ptr_eq(&targets, &context.targets.current()) {}
            stop.cancel();
        };
        tokio::join!(dispatchers.join_all(), watch);
    }
}
