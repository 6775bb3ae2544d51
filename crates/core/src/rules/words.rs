//! A kind's rules as sentences.

use itertools::Itertools;

use super::{Kind, OnGap, OnLate, Pattern};
use crate::enums::{Meaning, Order};
use crate::selector::Selector;
use crate::settings::Span;

/// How many types are written out.
const NAMED: usize = 8;

impl Kind {
    pub fn in_words(&self) -> Vec<String> {
        let mut all = vec![match &self.types {
            Some(types) => format!("It takes the types {}.", listed(types)),
            None => "It takes every type that no kind above it does.".into(),
        }];
        all.push(match &self.id {
            Some(id) => format!("An entity's id is read from {}.", id.in_words()),
            None => "Its events are about no entity.".into(),
        });
        let usual = self.meaning.unwrap_or_default();
        all.push(format!("An event {}.", effect_of(usual)));
        for meaning in Meaning::ALL.iter().filter(|meaning| **meaning != usual) {
            let rules = self.rules.iter().filter(|(_, rule)| rule.meaning == Some(*meaning));
            let types: Vec<_> = rules.map(|(pattern, _)| pattern).collect();
            let sentence = || {
                format!("An event of the type {} {}.", listed(types.clone()), effect_of(*meaning))
            };
            all.extend((!types.is_empty()).then(sentence));
        }
        all.extend(self.order.map(|order| self.ordering(order)).into_iter().flatten());
        all.extend(
            self.state
                .as_ref()
                .map(|state| format!("Its state is read from {}.", state.in_words())),
        );
        for (from, to) in
            self.transitions.iter().flat_map(|all| all.states().map(|it| (it, all.successors(it))))
        {
            all.extend(
                (!to.is_empty()).then(|| format!("From {from} it may go to {}.", to.join(", "))),
            );
        }
        all.extend(
            self.parents.keys().map(|parent| format!("Its parent is of the kind {parent}.")),
        );
        all.extend(
            self.reconcile
                .as_ref()
                .map(|_| "In doubt it is fetched from the provider's API.".into()),
        );
        all
    }

    fn ordering(&self, order: Order) -> Vec<String> {
        let position = self.position.as_ref().map(Selector::in_words).unwrap_or_default();
        let newer = match order {
            Order::Version => format!("The newer event has the higher number in {position}."),
            Order::Sequence => format!("Events are numbered by {position}, with none left out."),
            Order::Timestamp => format!("The newer event has the later time in {position}."),
            Order::State => "The event whose state is further along is the newer.".into(),
        };
        let late = match self.on_late.unwrap_or_default() {
            OnLate::Ignore => "is stored and ignored",
            OnLate::Alert => "goes to review",
            OnLate::Reconcile => "leads to a fetch",
            OnLate::Compensate => "is sent as a compensation",
        };
        let gap = (order == Order::Sequence).then(|| match self.on_gap.unwrap_or_default() {
            OnGap::Hold => format!(
                "After a missing number events are held, and the gap is overdue after {}.",
                Span(self.gap_timeout())
            ),
            OnGap::Apply => "After a missing number events go on, and the gap is flagged.".into(),
        });
        [newer, format!("An event that comes after a newer one {late}.")]
            .into_iter()
            .chain(gap)
            .collect()
    }
}

fn effect_of(meaning: Meaning) -> &'static str {
    match meaning {
        Meaning::Snapshot => "replaces the entity's data",
        Meaning::Create => "creates the entity",
        Meaning::Patch => "changes only the fields that it has",
        Meaning::Delete => "deletes the entity",
        Meaning::Fact => "is a fact: it is passed on, and is never late",
        Meaning::Signal => "only says that something has changed",
    }
}

fn listed<'a>(types: impl IntoIterator<Item = &'a Pattern>) -> String {
    let mut names = types.into_iter().map(Pattern::as_str);
    let first = names.by_ref().take(NAMED).join(", ");
    match names.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}
