//! Keeps one destination's slots busy.
//!
//! Calls run while the dispatcher talks to the database, but it has only one operation there at a
//! time, so it always knows exactly which lanes it holds.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, OptionFuture, join_all};
use hookrail_core::event::Subject;
use hookrail_core::lane::Pick;
use hookrail_core::settings::OnDead;
use hookrail_store::dispatch::{Exchange, Exchanged, Finished, Leased};
use hookrail_store::forward::Forwarding;
use hookrail_store::worker_leases::{self, WorkerLease};
use hookrail_store::{Result, crash, destinations};
use tokio::task::{Id, JoinSet};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::attempt::Attempted;
use super::halves;
use super::pace::Pace;
use super::renewals::{Answer, Renewals, Request};
use super::schedule::{Operation, Schedule, Yield};
use crate::context::{Context, Task};
use crate::destination::Target;

/// How long calls in flight may go on after the signal to stop.
const GRACE: Duration = Duration::from_secs(10);

/// What an [`Operation`] came to.
enum Done {
    Renewed {
        began: Instant,
        answer: Option<Answer>,
    },
    /// For each transaction, with the outcomes that it was to record.
    Exchanged(Vec<(Vec<Finished>, Result<Exchanged>)>),
}

struct Dispatcher {
    context: Arc<Context>,
    target: Arc<Target>,
    renewals: Renewals,
    /// The id of its lease.
    holder: Uuid,
    lease: WorkerLease,
    schedule: Schedule,
    pace: Pace,
    /// Leased effects that wait for a slot.
    waiting: VecDeque<Leased>,
    calls: JoinSet<Option<Attempted>>,
    /// Each call's subject, and whether it is its effect's first.
    in_flight: HashMap<Id, (Subject, bool)>,
    finished: Vec<Finished>,
    /// The source of the last effect that it leased.
    last_served: String,
    unblocking: JoinSet<()>,
    /// Since the last renewal.
    last_error: Option<String>,
    succeeded: bool,
}

pub async fn run(
    context: Arc<Context>,
    target: Arc<Target>,
    renewals: Renewals,
    stop: CancellationToken,
) {
    let now = Instant::now();
    let mut dispatcher = Dispatcher {
        pace: Pace::new(&target.settings, now),
        context,
        target,
        holder: Uuid::now_v7(),
        lease: WorkerLease::default(),
        schedule: Schedule::new(renewals.epoch, now),
        renewals,
        waiting: VecDeque::new(),
        calls: JoinSet::new(),
        in_flight: HashMap::new(),
        finished: Vec::new(),
        last_served: String::new(),
        unblocking: JoinSet::new(),
        last_error: None,
        succeeded: false,
    };
    let overdue = stop.cancelled().then(|()| tokio::time::sleep(GRACE));
    dispatcher.unblocking.spawn(unblock(dispatcher.context.clone(), dispatcher.target.clone()));
    tokio::select! {
        () = dispatcher.work(&stop) => {}
        () = overdue => {}
    }
    let Dispatcher { context, target, holder, mut calls, .. } = dispatcher;
    calls.shutdown().await;
    let _ = worker_leases::leave(&context.exchanges, &target.name, holder).await;
}

/// Lanes may be blocked from when the destination had another `on_dead`.
async fn unblock(context: Arc<Context>, target: Arc<Target>) {
    while target.settings.on_dead == OnDead::Continue
        && let Err(error) = destinations::unblock(&context.exchanges, &target.name).await
    {
        context.warn(Task::Delivering, &error);
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

async fn commit(context: &Context, target: &Target, exchange: Exchange<'_>) -> Result<Exchanged> {
    // Other destinations wait for its connection.
    let mut tx = context.exchanges.begin_impatient().await?;
    target.pause_if_gone(&mut tx, exchange.finished).await?;
    let exchanged = exchange.run(&mut tx).await?;
    if !exchange.finished.is_empty() {
        crash::point("effect-before-record");
    }
    tx.commit().await.map(|()| exchanged)
}

impl Dispatcher {
    async fn work(&mut self, stop: &CancellationToken) {
        let mut running: Option<BoxFuture<'static, Done>> = None;
        loop {
            if running.is_none() {
                self.follow_settings();
            }
            let (now, stopping) = (Instant::now(), stop.is_cancelled());
            let may_call = !stopping && !self.lease.paused && now < self.schedule.lease_until();
            let slots = if may_call { self.pace.usable(self.lease.slots) } else { 0 };
            self.start_calls(slots, now);
            running = running.or_else(|| self.begin_operation(slots, now));
            if stopping && running.is_none() && self.calls.is_empty() && self.finished.is_empty() {
                return;
            }
            let wake_at = self.schedule.wake_at(self.pace.next_call(), now);
            tokio::select! {
                Some(done) = OptionFuture::from(running.as_mut()) => {
                    running = None;
                    self.end_operation(done, Instant::now());
                }
                Some(ended) = self.calls.join_next_with_id() => {
                    let (call, attempted) = ended.unwrap_or_else(|failure| (failure.id(), None));
                    self.call_ended(call, attempted);
                }
                () = self.target.effects_due.notified() => self.schedule.effects_due(),
                () = tokio::time::sleep_until(wake_at.into()) => {}
            }
        }
    }

    /// Calls in flight end as they began.
    fn follow_settings(&mut self) {
        let targets = self.context.targets.current();
        let new = targets.get(&self.target.name).filter(|new| !Arc::ptr_eq(new, &self.target));
        let Some(new) = new else { return };
        self.pace.follow(&new.settings, Instant::now());
        if new.settings.on_dead != self.target.settings.on_dead {
            self.unblocking = JoinSet::new();
            self.unblocking.spawn(unblock(self.context.clone(), new.clone()));
        }
        self.target = new.clone();
    }

    fn start_calls(&mut self, slots: usize, now: Instant) {
        if slots == 0 {
            self.waiting.clear();
        }
        while self.calls.len() < slots && self.pace.next_call() <= now {
            let Some(leased) = self.waiting.pop_front() else { break };
            self.pace.call_started(slots, now);
            let (lane, start_by) =
                ((leased.subject, leased.failures == 0), self.schedule.lease_until());
            let attempt = self.target.clone().attempt(self.context.clone(), leased, start_by);
            self.in_flight.insert(self.calls.spawn(attempt).id(), lane);
        }
    }

    /// A call without an outcome was not made. The next renewal frees its lane.
    fn call_ended(&mut self, call: Id, attempted: Option<Attempted>) {
        let Some(((subject, is_first), Attempted { finished, retry_after })) =
            self.in_flight.remove(&call).zip(attempted)
        else {
            return;
        };
        let (was_open, now) = (self.pace.is_open(), Instant::now());
        if is_first && self.pace.slow_down(finished.http_status, retry_after, self.lease.slots, now)
        {
            self.context.metrics.slowdowns.with_label_values(&[&self.target.name]).inc();
            self.waiting.clear();
        }
        match &finished.error {
            Some(error) => {
                self.pace.call_failed(subject, is_first, finished.duration, now);
                self.last_error = Some(error.clone());
            }
            None => {
                self.pace.call_succeeded(finished.duration);
                self.succeeded = true;
            }
        }
        if self.pace.is_open() != was_open {
            let destination = &self.target.name;
            if was_open {
                tracing::info!(destination, "the circuit breaker has closed");
            } else {
                tracing::warn!(
                    destination,
                    error = finished.error,
                    "the circuit breaker has opened"
                );
                self.waiting.clear();
            }
            self.schedule.breaker_changed(now);
        }
        self.finished.push(finished);
        self.stop_if_gone();
    }

    /// The next exchange pauses it for every worker.
    fn stop_if_gone(&mut self) {
        self.lease.paused |= self.target.gone_at(&self.finished).is_some();
    }

    fn begin_operation(&mut self, slots: usize, now: Instant) -> Option<BoxFuture<'static, Done>> {
        let (wanted, pick) = self.pace.wanted(slots, self.calls.len(), self.waiting.len(), now);
        Some(match self.schedule.begin(!self.finished.is_empty(), wanted > 0, now)? {
            Operation::Renew => self.renew(now),
            Operation::Exchange => self.exchange(wanted, pick, now),
        })
    }

    fn renew(&mut self, began: Instant) -> BoxFuture<'static, Done> {
        let lanes = self.started().chain(self.waiting.iter().map(|leased| leased.subject));
        let keeps = self.schedule.frees_lanes(began).then(|| lanes.collect());
        let request = Request {
            target: self.target.clone(),
            holder: self.holder,
            in_flight: self.calls.len(),
            keeps,
            breaker_open: self.pace.is_open(),
            last_error: self.last_error.take(),
            succeeded: std::mem::take(&mut self.succeeded),
        };
        let answer = self.renewals.clone().renew(request);
        Box::pin(answer.map(move |answer| Done::Renewed { began, answer }))
    }

    fn exchange(&mut self, wanted: usize, pick: Pick, now: Instant) -> BoxFuture<'static, Done> {
        if wanted > 0 {
            self.pace.probes_leased(now);
        }
        let finished = std::mem::take(&mut self.finished);
        let parts = if self.schedule.halves(wanted) {
            halves::split(finished, wanted)
        } else {
            vec![(finished, wanted)]
        };
        let (context, target, holder) = (self.context.clone(), self.target.clone(), self.holder);
        let last_served = self.last_served.clone();
        Box::pin(async move {
            let (destination, settings) = (&target.name, context.settings.current());
            let run = async |(finished, wanted): (Vec<Finished>, usize)| {
                let exchange = Exchange {
                    destination,
                    holder,
                    finished: &finished,
                    on_dead: target.settings.on_dead,
                    wanted,
                    pick,
                    last_served: &last_served,
                    floor: context.floors.borrow().of_lanes(destination),
                    forwarding: Some(Forwarding {
                        settings: &settings,
                        destination: &target.settings,
                    }),
                };
                let result = commit(&context, &target, exchange).await;
                (finished, result)
            };
            let mut parts = join_all(parts.into_iter().map(run)).await;
            if let [(first_ends, first), (second_ends, second)] = &mut parts[..] {
                for (result, others) in [(first, second_ends), (second, first_ends)] {
                    let Ok(exchanged) = result else { continue };
                    halves::drop_recorded(&mut exchanged.leased, others);
                }
            }
            Done::Exchanged(parts)
        })
    }

    fn end_operation(&mut self, done: Done, now: Instant) {
        match done {
            Done::Renewed { began, answer: Some((lease, search_time)) } => {
                // Lanes from before a lapse may be another worker's by now.
                if now >= self.schedule.lease_until() {
                    self.waiting.clear();
                }
                self.lease = lease;
                self.stop_if_gone();
                self.schedule.renewed(began, search_time);
            }
            Done::Renewed { answer: None, .. } => {}
            Done::Exchanged(parts) => {
                let (mut total, mut has_failed) = (Yield::default(), false);
                for (finished, result) in parts {
                    match result {
                        Ok(exchanged) => self.take(&finished, exchanged, &mut total),
                        Err(error) => {
                            self.context.warn(Task::Delivering, &error);
                            self.finished.extend(finished);
                            has_failed = true;
                        }
                    }
                }
                if has_failed {
                    self.schedule.exchange_failed(now);
                } else {
                    self.schedule.exchanged(total, now);
                }
            }
        }
    }

    /// Takes what a transaction has leased, and what it could not record of `finished`.
    fn take(&mut self, finished: &[Finished], exchanged: Exchanged, total: &mut Yield) {
        self.target.announce(&self.context, &exchanged);
        let Exchanged { unrecorded, leased, is_full, .. } = exchanged;
        leased.last().inspect(|last| self.last_served.clone_from(&last.source));
        let ended: HashSet<_> = finished.iter().map(|end| end.subject).collect();
        let continued = leased.iter().filter(|one| ended.contains(&one.subject)).count();
        total.new += leased.len() - continued;
        total.continued += continued;
        total.busy += unrecorded.len();
        total.is_full |= is_full;
        self.finished.extend(unrecorded);
        // After a lapse of the lease, a lane can be leased again while its call is still out.
        let started: HashSet<_> = self.started().collect();
        self.waiting.extend(leased.into_iter().filter(|one| !started.contains(&one.subject)));
    }

    /// The lanes whose call has begun and is not recorded yet.
    fn started(&self) -> impl Iterator<Item = Subject> {
        let in_flight = self.in_flight.values().map(|(subject, _)| *subject);
        in_flight.chain(self.finished.iter().map(|finished| finished.subject))
    }
}
