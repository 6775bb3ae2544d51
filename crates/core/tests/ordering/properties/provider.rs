//! A provider that lives through a history and writes an event for each step of it.
//!
//! The tests in `tests/it/properties.rs` include this file too, so it names nothing by `crate::`.

use fastrand::Rng;
use serde_json::{Map, Value};

use super::super::support::{self, Sent, Shop, create, delete, fact, patch, signal, snapshot};
use super::truth::{Content, SUCCESSORS};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Order {
    Version,
    /// A sequence with `on_gap = "hold"`.
    Hold,
    /// A sequence with `on_gap = "apply"`.
    Apply,
    Timestamp,
    State,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Meaning {
    Create,
    Snapshot,
    Patch,
    Delete,
    Fact,
}

#[derive(Debug, Clone, Copy)]
pub struct Provider {
    pub order: Order,
    pub transitions: bool,
    pub patches: bool,
    /// Its events say which values they replaced.
    pub previous: bool,
    /// No field ever returns to a value that it had.
    pub counts_up: bool,
    pub on_late: &'static str,
}

/// One step of the true history.
#[derive(Debug, Clone)]
pub struct Happening {
    /// Its place in the true order.
    pub index: usize,
    pub at: i64,
    pub meaning: Meaning,
    pub state: Option<&'static str>,
    pub fields: Map<String, Value>,
    pub previous: Map<String, Value>,
}

impl Provider {
    pub fn draw(order: Order, random: &mut Rng) -> Self {
        Self {
            order,
            transitions: order == Order::State || random.bool(),
            patches: random.bool(),
            previous: order == Order::Timestamp && random.bool(),
            counts_up: random.u8(..3) == 0,
            on_late: random.choice(["ignore", "alert", "compensate"]).unwrap(),
        }
    }

    pub fn shop(&self, more: &[&str]) -> Shop {
        let order = match self.order {
            Order::Version => support::VERSION,
            Order::Hold | Order::Apply => support::SEQUENCE,
            Order::Timestamp => support::SECONDS,
            Order::State => support::STATE,
        };
        let states =
            SUCCESSORS.map(|(state, next)| format!("transitions.{state} = {next:?}")).join("\n");
        let on_late = format!("on_late = '{}'", self.on_late);
        let optional = [
            (self.order == Order::Apply, "on_gap = 'apply'"),
            (self.order == Order::Timestamp, "clock_skew = '2s'"),
            (self.transitions, &states),
            (self.patches, support::PATCHES),
            (self.previous, support::PREVIOUS),
        ];
        let chosen = optional.into_iter().filter_map(|(chosen, line)| chosen.then_some(line));
        Shop::new(&Vec::from_iter(
            [order, &on_late].into_iter().chain(chosen).chain(more.iter().copied()),
        ))
    }

    pub fn history(&self, random: &mut Rng) -> Vec<Happening> {
        let (mut history, mut content) = (Vec::<Happening>::new(), Content::default());
        let mut last_state = "new";
        for index in 0..random.usize(2..10) {
            let meaning = match random.u8(..10) {
                0 => Meaning::Fact,
                _ if content.state.is_none() && random.bool() => Meaning::Create,
                _ if content.state.is_none() => Meaning::Snapshot,
                1 => Meaning::Delete,
                2..6 if self.patches => Meaning::Patch,
                _ => Meaning::Snapshot,
            };
            let at = self.next_position(&history, meaning, random);
            let (fields, previous) = Default::default();
            let mut happening = Happening { index, at, meaning, state: None, fields, previous };
            if !matches!(meaning, Meaning::Fact | Meaning::Delete) {
                let Some(state) = self.next_state(last_state, content.deleted, random) else {
                    break;
                };
                let by_state = self.order == Order::State;
                let says_state =
                    meaning != Meaning::Patch || by_state || state != last_state || random.bool();
                (happening.state, last_state) = (says_state.then_some(state), state);
                self.change_fields(&content, &mut happening, random);
            }
            content.take(&happening);
            history.push(happening);
        }
        history
    }

    fn next_position(&self, history: &[Happening], meaning: Meaning, random: &mut Rng) -> i64 {
        let last = history.last().map_or(0, |last| last.at);
        let tied = Vec::from_iter(history.iter().filter(|earlier| earlier.at == last));
        let may_tie = meaning != Meaning::Create
            && tied.len() < 4
            && tied.iter().all(|earlier| earlier.meaning != Meaning::Delete);
        match self.order {
            Order::Timestamp if may_tie && random.u8(..5) < 3 => last,
            Order::Timestamp | Order::Version => last + random.i64(1..5),
            _ => last + 1,
        }
    }

    /// `None` if the history cannot go on.
    fn next_state(
        &self,
        last: &'static str,
        deleted: bool,
        random: &mut Rng,
    ) -> Option<&'static str> {
        let successors = SUCCESSORS.iter().find(|(state, _)| *state == last).unwrap().1;
        match self.order {
            Order::State if deleted => None,
            Order::State => random.choice(successors).copied(),
            _ if random.bool() => Some(last),
            _ if self.transitions => Some(random.choice(successors).map_or(last, |next| next)),
            _ => random.choice(SUCCESSORS).map(|(state, _)| state),
        }
    }

    fn change_fields(&self, content: &Content, happening: &mut Happening, random: &mut Rng) {
        let before = content.fields.clone().unwrap_or_default();
        if happening.meaning != Meaning::Patch {
            happening.fields.clone_from(&before);
        }
        for name in random.choose_multiple(["x", "y", "z"], 1 + happening.index % 2) {
            happening.previous.insert(name.into(), before.get(name).cloned().unwrap_or_default());
            match random.usize(..4) {
                _ if self.counts_up => happening.fields.insert(name.into(), happening.index.into()),
                0 if happening.meaning == Meaning::Patch => {
                    happening.fields.insert(name.into(), Value::Null)
                }
                0 => happening.fields.remove(name),
                value => happening.fields.insert(name.into(), value.into()),
            };
        }
    }
}

impl Happening {
    pub fn sent(&self, key: &str) -> Sent {
        let sent = match self.meaning {
            Meaning::Create => create(key, self.at, ""),
            Meaning::Snapshot => snapshot(key, self.at, ""),
            Meaning::Patch => patch(key, self.at),
            Meaning::Delete => return delete(key, self.at),
            Meaning::Fact => return fact(key, self.at),
        };
        sent.set("status", self.state)
            .set("data", self.fields.clone())
            .set("previous", self.previous.clone())
    }
}

/// An event that follows no true history, and may be malformed.
pub fn any_event(key: &str, random: &mut Rng) -> Sent {
    let at = if random.u8(..12) == 0 { Value::from("soon") } else { random.i64(1..6).into() };
    let state = if random.u8(..12) == 0 { "lost" } else { random.choice(SUCCESSORS).unwrap().0 };
    let event = match random.u8(..10) {
        0 => create(key, at, state),
        1 => delete(key, at),
        2 => fact(key, at),
        3 => signal(key, at),
        4 => patch(key, at),
        5 => patch(key, at).state(state),
        _ => snapshot(key, at, state),
    };
    event.changing(random.choice(["x", "y"]).unwrap(), random.u8(..3), random.u8(..3))
}
