//! One entity taking evidence. Whatever a test is about, each step is checked against what must
//! always hold, and the entity goes through its stored form in between.

use std::time::Duration;

use hookrail_core::enums::{EffectType, Flag, Reason, Status};
use hookrail_core::event::{Defect, Event};
use hookrail_core::order::{Answer, Decided, Entity, History, Outcome, Verdict, View};
use hookrail_core::read::read_answer;
use indexmap::IndexMap;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{NOW, Sent, Shop, instant};

#[derive(Debug, Clone)]
enum Evidence {
    Event(String),
    Answer(Answer),
    Apply(String),
    Uphold(String),
    Dismiss(String),
    Skip { all: bool },
}

struct Record {
    sent: Sent,
    event: Event,
    outcome: Option<Outcome>,
}

pub struct Run<'a> {
    shop: &'a Shop,
    pub history: History<'a>,
    events: IndexMap<String, Record>,
    /// Each with the turn that it took.
    evidence: Vec<(u64, Evidence)>,
    /// Each with the key of the event that it names.
    effects: Vec<(EffectType, String)>,
    /// The content of each revision.
    pub told: Vec<View>,
    /// The wait before each fetch that was asked for.
    pub fetches: Vec<Duration>,
    /// The time at which answers are given, in seconds.
    pub clock: i64,
}

impl<'a> Run<'a> {
    pub fn new(shop: &'a Shop) -> Self {
        let (events, evidence, effects, told, fetches) = Default::default();
        Self {
            shop,
            history: History::new(shop.kind()),
            events,
            evidence,
            effects,
            told,
            fetches,
            clock: NOW,
        }
    }

    pub fn send(&mut self, sent: &Sent) {
        self.send_with(sent, None);
    }

    /// Sends an event with a defect that reading alone does not find.
    pub fn send_with(&mut self, sent: &Sent, defect: Option<Reason>) {
        let mut event = sent.read(self.shop, Uuid::from_u128(self.events.len() as u128));
        event.reading.defect =
            defect.map(|reason| Defect::new(reason, "")).or(event.reading.defect);
        let earlier = self
            .events
            .insert(sent.key().into(), Record { sent: sent.clone(), event, outcome: None });
        assert!(earlier.is_none(), "a duplicate never reaches the ordering rules");
        self.take(Evidence::Event(sent.key().into()));
    }

    /// The answer to a call that begins now. `Value::Null` is a 404.
    pub fn call(&self, body: &Value) -> Answer {
        let kind = self.shop.kind();
        let read = || {
            read_answer(kind, kind.reconcile.as_ref().unwrap(), body.to_string().as_bytes())
                .unwrap()
        };
        let (asked_at_turn, at) = (self.entity().evidence_number(), instant(self.clock));
        Answer { found: (!body.is_null()).then(read), asked_at_turn, events_pending: false, at }
    }

    pub fn take_answer(&mut self, answer: Answer) -> Verdict {
        self.evidence.push((self.entity().evidence_number() + 1, Evidence::Answer(answer.clone())));
        let (verdict, decided) = self.history.take_answer(&answer);
        self.note(decided);
        verdict
    }

    /// A whole call, answered with this position and state.
    pub fn answer(&mut self, at: impl Into<Value>, state: &str) -> Verdict {
        self.take_answer(self.call(&json!({ "at": at.into(), "order": { "status": state } })))
    }

    pub fn answer_404(&mut self) -> Verdict {
        self.take_answer(self.call(&Value::Null))
    }

    /// As a worker does: only a late event moves the entity back.
    pub fn apply(&mut self, key: &str) {
        let is_late = self.outcome(key).ends_with("late");
        self.take(if is_late { Evidence::Apply(key.into()) } else { Evidence::Uphold(key.into()) });
    }

    pub fn dismiss(&mut self, key: &str) {
        self.take(Evidence::Dismiss(key.into()));
    }

    pub fn skip_gap(&mut self, all: bool) {
        self.take(Evidence::Skip { all });
    }

    /// Reads an event anew under these rules, and decides it again.
    pub fn replay(&mut self, key: &str, shop: &Shop) {
        let Record { sent, event, .. } = &mut self.events[key];
        event.reading = sent.read(shop, event.id).reading;
        let decided = self.history.replay(event.clone());
        self.note(decided);
    }

    fn take(&mut self, evidence: Evidence) {
        let turn = self.entity().evidence_number() + 1;
        if let Evidence::Event(key) = &evidence {
            self.events[key].event.turn = Some(turn);
        }
        let decided = feed(&mut self.history, &evidence, |key| self.events[key].event.clone());
        self.evidence.push((turn, evidence));
        self.note(decided);
    }

    fn note(&mut self, decided: Vec<Decided>) {
        for Decided { event, step, revision, view, .. } in decided {
            let key = |id: Uuid| self.events.get_index(id.as_u128() as usize).unwrap().0.clone();
            if let Some(change) = step.change {
                assert_ne!(self.told.last(), Some(&view), "a revision that changes nothing");
                self.effects.push((
                    EffectType::Changed,
                    change.cause.map_or("-".into(), |cause| key(cause.id)),
                ));
                self.told.push(view.clone());
            }
            assert_eq!(revision, self.told.len() as u64, "a hole in the revisions");
            assert_eq!(
                self.told.last().unwrap_or(&View::default()),
                &view,
                "a change that nobody is told of"
            );
            if let Some(effect) = step.notice.zip(event.map(key)) {
                assert!(!self.effects.contains(&effect), "{effect:?} is doubled");
                self.effects.push(effect);
            }
            self.fetches.extend(step.fetch);
            if let Some(id) = event {
                self.events[id.as_u128() as usize].outcome = step.outcome;
            }
        }
        let flags = self.entity().flags();
        for (key, record) in &self.events {
            let flag = match record.outcome.as_ref().map(|outcome| (outcome.status, outcome.reason))
            {
                Some((Status::Held, _)) => Flag::Gap,
                Some((Status::Review, Some(Reason::Ambiguous))) => Flag::Ambiguous,
                Some((
                    Status::Review,
                    Some(Reason::SamePosition | Reason::ForbiddenTransition),
                )) => Flag::Conflict,
                _ => continue,
            };
            assert!(flags.contains(&flag), "{key} waits, and the entity has no flag {flag}");
        }
        self.history.entity =
            serde_json::from_slice(&serde_json::to_vec(self.entity()).unwrap()).unwrap();
    }

    /// The entity that all the evidence makes under these rules.
    pub fn rebuilt(&self, shop: &Shop) -> Entity {
        let mut history = History::new(shop.kind());
        for (turn, evidence) in &self.evidence {
            history.entity.resume_at(*turn);
            feed(&mut history, evidence, |key| {
                let Record { sent, event, .. } = &self.events[key];
                let reading = if std::ptr::eq(shop, self.shop) {
                    event.clone()
                } else {
                    sent.read(shop, event.id)
                };
                Event { turn: event.turn, ..reading }
            });
        }
        history.entity
    }

    pub fn assert_rebuild_changes_nothing(&self) {
        let mut entity = self.entity().clone();
        let step = entity.rebuild_as(self.rebuilt(self.shop));
        let shown =
            |entity: &Entity| (entity.view(), entity.position(), entity.revision(), entity.flags());
        assert_eq!((step.change, shown(&entity)), (None, shown(self.entity())), "after a rebuild");
    }

    pub fn entity(&self) -> &Entity {
        &self.history.entity
    }

    /// The state (`-` for none, or `deleted`) and then the flags, such as `paid gap`.
    pub fn summary(&self) -> String {
        let view = self.entity().view();
        let state = if view.deleted { "deleted" } else { view.state.as_deref().unwrap_or("-") };
        [vec![state], self.flags()].concat().join(" ")
    }

    pub fn flags(&self) -> Vec<&'static str> {
        self.entity().flags().into_iter().map(Flag::as_str).collect()
    }

    pub fn data(&self) -> Value {
        self.entity()
            .view()
            .data
            .map_or(Value::Null, |data| serde_json::from_str(data.text()).unwrap())
    }

    pub fn position(&self) -> String {
        self.entity().position_label().unwrap_or_default()
    }

    /// The status and then the reason, such as `ignored late`.
    pub fn outcome(&self, key: &str) -> String {
        let Outcome { status, reason, .. } = self.events[key].outcome.as_ref().unwrap();
        reason.map_or(status.to_string(), |reason| format!("{status} {reason}"))
    }

    pub fn detail(&self, key: &str) -> String {
        self.events[key].outcome.clone().unwrap().detail.unwrap()
    }

    /// The keys of the events with this status, in order of arrival.
    pub fn with_status(&self, status: &str) -> Vec<String> {
        self.events.keys().filter(|key| self.outcome(key).starts_with(status)).cloned().collect()
    }

    /// Each effect's type and event, such as `changed a`.
    pub fn effects(&self) -> Vec<String> {
        self.effects.iter().map(|(effect_type, key)| format!("{effect_type} {key}")).collect()
    }

    pub fn arrived_before(&self, first: &str, second: &str) -> bool {
        self.events.get_index_of(first) < self.events.get_index_of(second)
    }
}

fn feed(
    history: &mut History<'_>,
    evidence: &Evidence,
    event: impl Fn(&str) -> Event,
) -> Vec<Decided> {
    match evidence {
        Evidence::Event(key) => history.receive(Event { turn: None, ..event(key) }),
        Evidence::Answer(answer) => history.take_answer(answer).1,
        Evidence::Apply(key) => history.apply(event(key)),
        Evidence::Uphold(key) => history.uphold(event(key)),
        Evidence::Dismiss(key) => history.dismiss(event(key)),
        Evidence::Skip { all } => history.skip_gap(*all),
    }
}

/// A failing test shows the order of arrival that it failed in.
impl Drop for Run<'_> {
    fn drop(&mut self) {
        for (turn, evidence) in self.evidence.iter().filter(|_| std::thread::panicking()) {
            match evidence {
                Evidence::Event(key) => {
                    let Record { sent, outcome, .. } = &self.events[key];
                    eprintln!(
                        "{turn}: {} {:?}",
                        sent.0,
                        outcome.as_ref().map(|it| (it.status, it.reason))
                    );
                }
                other => eprintln!("{turn}: {other:?}"),
            }
        }
    }
}
