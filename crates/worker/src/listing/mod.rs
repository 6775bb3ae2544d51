//! Catches up and imports. A round has these steps, each of them one commit:
//!
//! | Step | In | Does |
//! |---|---|---|
//! | Open | `round` | Finds the lists and accounts to read |
//! | Read a page | `page` | Calls the provider with no transaction open, and keeps the items |
//! | Take objects | `objects` | After each page |
//! | Take events | `events` | After the last page, so that the oldest goes first |
//! | End | `round` | Ends the job, or waits for the next round |

mod events;
mod objects;
mod page;
mod round;

use std::sync::Arc;
use std::time::{Duration, Instant};

use hookrail_core::settings::Settings;
use hookrail_store::jobs::{self, JobStatus};
use hookrail_store::listing::{self, Lister};
use hookrail_store::{Error, Remedy, Result};
use tokio::task::JoinSet;

use self::round::Next;
use crate::context::{Context, Task, contained};

/// How many listers one worker has at once, and for how long before others get their turn.
const LISTERS: usize = 4;
const TURN: Duration = Duration::from_secs(5);
/// A wait up to this long is spent under the lease.
const SHORT_WAIT: Duration = Duration::from_secs(1);
const AFTER_ERROR: Duration = Duration::from_secs(30);

pub async fn run(context: Arc<Context>) {
    let mut running = JoinSet::new();
    while context.pause_until(&context.listers_due).await {
        while running.try_join_next().is_some() {}
        let settings = context.settings.current();
        let sources = sources(&settings);
        while running.len() < LISTERS {
            match listing::lease(&context.store, &sources).await {
                Ok(Some(lister)) => drop(running.spawn(take_turn(context.clone(), lister))),
                Ok(None) => break,
                Err(error) => {
                    context.warn(Task::Listing, &error);
                    break;
                }
            }
        }
    }
    // A step that is cut short is made again when its lease ends.
    let _ = tokio::time::timeout(SHORT_WAIT, running.join_all()).await;
}

/// Those that catch up.
pub fn sources(settings: &Settings) -> Vec<&String> {
    let sources = settings.sources.iter().filter(|(_, it)| it.intake.catch_up.is_some());
    sources.map(|(name, _)| name).collect()
}

async fn take_turn(context: Arc<Context>, lister: Lister) {
    let outcome = match contained(work(&context, &lister)).await {
        Err(error) if error.remedy() == Remedy::Isolate => blame(&context, &lister, &error).await,
        outcome => outcome,
    };
    if let Err(error) = outcome {
        context.warn(Task::Listing, &error);
    }
}

async fn work(context: &Context, lister: &Lister) -> Result<()> {
    let began = Instant::now();
    loop {
        let Next::In(wait) = round::step(context, lister).await? else { return Ok(()) };
        if wait > SHORT_WAIT || began.elapsed() > TURN || !context.pause(wait).await {
            let mut tx = context.store.begin().await?;
            lister.release(&mut tx, wait).await?;
            return tx.commit().await;
        }
    }
}

/// For an error that the same step would run into again.
async fn blame(context: &Context, lister: &Lister, error: &Error) -> Result<()> {
    tracing::error!(source = lister.source, "listing has failed: {error}");
    let mut tx = context.store.begin().await?;
    if lister.is_job {
        jobs::end(&mut tx, lister.id, JobStatus::Failed, Some(&error.to_string())).await?;
    }
    lister.fail(&mut tx, &error.to_string()).await?;
    lister.release(&mut tx, if lister.is_job { Duration::ZERO } else { AFTER_ERROR }).await?;
    tx.commit().await
}
