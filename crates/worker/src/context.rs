//! What all of a worker's tasks share.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use hookrail_core::enums;
use hookrail_core::settings::{Live, SettingsHandle};
use hookrail_store::{Error, Result, Store};
use jiff::Timestamp;
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::destination::Targets;
use crate::handlers::Handlers;
use crate::{Metrics, Observer};

pub struct Context {
    pub settings: SettingsHandle,
    /// When they were read.
    pub settings_at: Live<Timestamp>,
    pub targets: Live<Targets>,
    pub store: Store,
    /// For providers' APIs.
    pub client: reqwest::Client,
    pub handlers: Handlers,
    pub metrics: Metrics,
    pub observer: Option<Observer>,
    pub stop: CancellationToken,
    /// These spare this worker's own tasks the wait for their next look at the database.
    pub fetches_due: Notify,
    pub events_due: Notify,
}

impl Context {
    /// Waits, and says whether to go on.
    pub async fn pause(&self, time: Duration) -> bool {
        self.stop.run_until_cancelled(tokio::time::sleep(time)).await.is_some()
    }

    /// Like [`pause`](Self::pause), but ends early when there is work.
    pub async fn pause_until(&self, due: &Notify, at_most: Duration) -> bool {
        self.stop.run_until_cancelled(tokio::time::timeout(at_most, due.notified())).await.is_some()
    }

    /// Tells of a failure that its task will try again.
    pub fn warn(&self, task: Task, error: &Error) {
        self.metrics.failures.note(task.as_str(), error);
    }
}

enums! {
    pub enum Task {
        Applying, Sweeping, Delivering, Reconciling, Listing, Jobs, Purging, CheckingIn,
    }
}

/// Runs work that keeps a processor busy, while other threads take over the heartbeats and the
/// other tasks.
pub fn off_runtime<T>(work: impl FnOnce() -> T) -> T {
    match Handle::current().runtime_flavor() {
        RuntimeFlavor::MultiThread => tokio::task::block_in_place(work),
        _ => work(),
    }
}

/// Makes a bug that one entity runs into that entity's failure, and not the end of the worker.
pub async fn contained<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let outcome = AssertUnwindSafe(work).catch_unwind().await;
    outcome.unwrap_or_else(|_| {
        Err(Error::Unreadable("it ran into a bug in Hookrail; see the worker's log".into()))
    })
}
