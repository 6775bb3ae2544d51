//! A provider that keeps sending while a test breaks things, and the check of the promises
//! afterwards.
//!
//! Its events are a gapless sequence for each entity, so every one of them must have exactly one
//! effect.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::support::*;

const THREADS: usize = 3;
const ENTITIES_EACH: usize = 8;
/// So that a test which hangs does not send for ever.
const MOST_ROUNDS: u64 = 300;

pub fn ledger() -> String {
    source("ledger", "", "order = 'sequence'\nposition = '/at'") + APP
}

#[derive(Default)]
struct State {
    /// Those that a load balancer would send to.
    gateways: Mutex<Vec<String>>,
    acknowledged: AtomicUsize,
    /// The status of each request that got no 2xx; 0 if it got no answer.
    refused: Mutex<Vec<u16>>,
    finishing: AtomicBool,
    abandoned: AtomicBool,
}

pub struct Traffic {
    state: Arc<State>,
    /// Each gives its entities, and how many events each had.
    threads: Vec<JoinHandle<Vec<(String, u64)>>>,
}

impl Traffic {
    pub fn start(stack: &Stack) -> Self {
        let state = Arc::new(State {
            gateways: vec![stack.gateway.ingest.clone()].into(),
            ..State::default()
        });
        let threads = (0..THREADS as u64).map(|seed| {
            let state = state.clone();
            std::thread::spawn(move || state.provide(fastrand::Rng::with_seed(seed)))
        });
        Self { threads: threads.collect(), state }
    }

    pub fn send_to(&self, gateways: &[&Process]) {
        *self.state.gateways.lock().unwrap() =
            gateways.iter().map(|gateway| gateway.ingest.clone()).collect();
    }

    pub fn refused(&self) -> Vec<u16> {
        self.state.refused.lock().unwrap().clone()
    }

    /// Waits until more events have been acknowledged.
    #[track_caller]
    pub fn is_acknowledged(&self) {
        let before = self.state.acknowledged.load(SeqCst);
        until("more events are acknowledged", || {
            self.state.acknowledged.load(SeqCst) >= before + 30
        });
    }

    /// Waits until every entity has got further than any effect so far, so that none is stuck.
    #[track_caller]
    pub fn flows(&self, stack: &Stack) {
        let before = newest(&stack.outside);
        until("every entity gets a new effect", || {
            let now = newest(&stack.outside);
            now.len() == THREADS * ENTITIES_EACH
                && now.iter().all(|(entity, at)| before.get(entity) < Some(at))
        });
    }

    /// The same, until it happens by messages alone, with no help from the sweep.
    #[track_caller]
    pub fn flows_through_the_broker(&self, stack: &Stack) {
        until("nothing has to be swept", || {
            let swept = stack.worker.metric("hookrail_swept_total", &[]);
            self.flows(stack);
            self.flows(stack);
            stack.worker.metric("hookrail_swept_total", &[]) == swept
        });
    }

    /// Nothing acknowledged is lost, no effect has two keys or two bodies, and each entity's come
    /// in order. Returns the statuses of the requests that got no 2xx.
    #[track_caller]
    pub fn finish(self, stack: &Stack) -> Vec<u16> {
        self.finish_with(stack, |revisions| revisions.dedup())
    }

    /// `drop_repeats` says which repeats are allowed.
    #[track_caller]
    pub fn finish_with(mut self, stack: &Stack, drop_repeats: impl Fn(&mut Vec<u64>)) -> Vec<u16> {
        self.state.finishing.store(true, SeqCst);
        until("the provider has had everything acknowledged", || {
            self.threads.iter().all(JoinHandle::is_finished)
        });
        stack.settle();
        for (entity, count) in self.threads.drain(..).flat_map(|thread| thread.join().unwrap()) {
            let mut revisions = stack.outside.revisions(&entity);
            drop_repeats(&mut revisions);
            assert_eq!(revisions, Vec::from_iter(1..=count), "{entity}");

            let attempts = stack.outside.attempts("app", &entity);
            assert!(
                attempts
                    .iter()
                    .all(|call| call.json["entity"]["revision"] == call.json["entity"]["data"]["n"])
            );
            let keys_and_bodies =
                attempts.into_iter().map(|call| (call.headers["webhook-id"].clone(), call.body));
            assert_eq!(HashSet::<_>::from_iter(keys_and_bodies).len() as u64, count, "{entity}");
            assert_eq!(stack.entity("ledger", &entity)["flags"], serde_json::json!([]));
        }
        self.refused()
    }
}

impl Drop for Traffic {
    fn drop(&mut self) {
        self.state.abandoned.store(true, SeqCst);
    }
}

fn newest(outside: &Outside) -> BTreeMap<String, u64> {
    let newest = std::cell::RefCell::new(BTreeMap::new());
    outside.calls(|call| {
        if call.status == 200 {
            newest.borrow_mut().insert(
                call.entity().to_owned(),
                call.json["entity"]["revision"].as_u64().unwrap(),
            );
        }
        false
    });
    newest.into_inner()
}

impl State {
    /// In each round every entity gets two more events, all shuffled, and one of them comes twice.
    fn provide(&self, mut random: fastrand::Rng) -> Vec<(String, u64)> {
        let (entities, mut count) =
            (Vec::from_iter(std::iter::repeat_with(fresh).take(ENTITIES_EACH)), 0);
        while !self.finishing.load(SeqCst)
            && !self.abandoned.load(SeqCst)
            && count < 2 * MOST_ROUNDS
        {
            let mut round = Vec::from_iter(
                entities
                    .iter()
                    .flat_map(|entity| [change(entity, count + 1), change(entity, count + 2)]),
            );
            round.push(round[random.usize(..round.len())].clone());
            random.shuffle(&mut round);
            round.iter().for_each(|event| self.deliver(event.to_string().as_bytes(), &mut random));
            count += 2;
        }
        entities.into_iter().map(|entity| (entity, count)).collect()
    }

    /// As providers do, it sends an event until it gets 2xx, and never after that.
    fn deliver(&self, body: &[u8], random: &mut fastrand::Rng) {
        while !self.abandoned.load(SeqCst) {
            // The provider's pace, which leaves the cores to what is tested.
            std::thread::sleep(Duration::from_millis(20));
            let gateway = random.choice(self.gateways.lock().unwrap().clone()).unwrap();
            match request("POST", &format!("{gateway}/in/ledger"), &signed(body), body).status {
                200 => {
                    self.acknowledged.fetch_add(1, SeqCst);
                    return;
                }
                status => self.refused.lock().unwrap().push(status),
            }
        }
    }
}
