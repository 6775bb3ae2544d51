//! Renews the leases of all of a worker's dispatchers in one transaction.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hookrail_core::event::Subject;
use hookrail_store::worker_leases::{self, Renewal, Renewed, WorkerLease};
use tokio::sync::{mpsc, oneshot};
use uuid::Uuid;

use crate::context::{Context, Task};
use crate::destination::Target;

/// Dispatchers ask at the same times, so this is enough for all that are not busy.
const GATHERING: Duration = Duration::from_millis(1);

/// What a dispatcher says of itself.
pub struct Request {
    pub target: Arc<Target>,
    pub holder: Uuid,
    pub in_flight: usize,
    /// The lanes that it has, if any others of its own or of ended leases are to be freed.
    pub keeps: Option<Vec<Subject>>,
    pub breaker_open: bool,
    pub last_error: Option<String>,
    pub succeeded: bool,
}

/// The lease, and how long the search for lanes to free has taken.
pub type Answer = (WorkerLease, Duration);

#[derive(Clone)]
pub struct Renewals {
    /// Renewals are due at whole periods after this.
    pub epoch: Instant,
    requests: mpsc::UnboundedSender<(Request, oneshot::Sender<Answer>)>,
}

impl Renewals {
    /// With its task, which ends with the last clone.
    pub fn new(context: Arc<Context>) -> (Self, impl Future<Output = ()>) {
        let (requests, mut waiting) = mpsc::unbounded_channel();
        let task = async move {
            while let Some(first) = waiting.recv().await {
                tokio::time::sleep(GATHERING).await;
                let others = std::iter::from_fn(|| waiting.try_recv().ok());
                renew(&context, [first].into_iter().chain(others).collect()).await;
            }
        };
        (Self { epoch: Instant::now(), requests }, task)
    }

    /// `None` after a failure, which has been told of.
    pub async fn renew(self, request: Request) -> Option<Answer> {
        let (answer, answered) = oneshot::channel();
        self.requests.send((request, answer)).ok()?;
        answered.await.ok()
    }
}

async fn renew(context: &Context, mut all: Vec<(Request, oneshot::Sender<Answer>)>) {
    all.retain(|(_, answer)| !answer.is_closed());
    let renewals: Vec<_> = all.iter().map(|(it, _)| (it.renewal(), it.keeps.is_some())).collect();
    match worker_leases::renew_all(&context.store, &renewals).await {
        Ok(Renewed { leases, search_time }) => {
            for ((_, answer), lease) in all.into_iter().zip(leases) {
                let _ = answer.send((lease, search_time));
            }
        }
        Err(error) => context.warn(Task::Delivering, &error),
    }
}

impl Request {
    fn renewal(&self) -> Renewal<'_> {
        Renewal {
            destination: &self.target.name,
            seat: self.holder,
            concurrency: self.target.settings.concurrency.into(),
            in_flight: self.in_flight,
            lanes: self.keeps.clone().unwrap_or_default(),
            breaker_open: self.breaker_open,
            last_error: self.last_error.as_deref(),
            succeeded: self.succeeded,
        }
    }
}
