//! What the entity should be, said as plainly as it can be and at any cost.

use itertools::Itertools;
use serde_json::{Map, Value};

use super::super::support::Run;
use super::provider::{Happening, Meaning, Provider};

pub const SUCCESSORS: [(&str, &[&str]); 7] = [
    ("new", &["open", "held"]),
    ("open", &["paid"]),
    ("held", &["paid", "void"]),
    ("paid", &["sent", "void"]),
    ("sent", &["done"]),
    ("done", &[]),
    ("void", &[]),
];

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Content {
    pub deleted: bool,
    pub state: Option<String>,
    pub fields: Option<Map<String, Value>>,
}

impl Content {
    pub fn of(run: &Run<'_>) -> Self {
        let view = run.entity().view();
        Self { deleted: view.deleted, state: view.state, fields: run.data().as_object().cloned() }
    }

    /// What these happenings leave, in the order given.
    pub fn after<'a>(&self, happenings: impl IntoIterator<Item = &'a Happening>) -> Self {
        let mut content = self.clone();
        happenings.into_iter().for_each(|happening| content.take(happening));
        content
    }

    pub fn take(&mut self, happening: &Happening) {
        let (state, fields) = (happening.state.map(String::from), happening.fields.clone());
        match happening.meaning {
            Meaning::Create | Meaning::Snapshot => {
                *self = Self { deleted: false, state, fields: Some(fields) }
            }
            Meaning::Delete => *self = Self { deleted: true, ..Self::default() },
            Meaning::Patch if !self.deleted => {
                self.state = state.or(self.state.take());
                self.fields.get_or_insert_default().extend(fields);
            }
            Meaning::Patch | Meaning::Fact => {}
        }
    }
}

fn reaches(from: &str, to: &str) -> bool {
    let successors = SUCCESSORS.iter().find(|(state, _)| *state == from).unwrap().1;
    from == to || successors.iter().any(|next| reaches(next, to))
}

/// Whether the rules for ties, tried on every ordering, leave one content at each instant that no
/// newer snapshot or delete overwrites. `known` is in the true order.
pub fn ties_are_decidable(provider: &Provider, known: &[&Happening]) -> bool {
    let writes = Vec::from_iter(known.iter().copied().filter(|it| it.meaning != Meaning::Fact));
    let since = writes.iter().rfind(|it| it.meaning != Meaning::Patch).map_or(0, |it| it.at);
    let mut content = Content::default();
    writes.chunk_by(|a, b| a.at == b.at).all(|tie| {
        let allowed = Vec::from_iter(
            tie.iter().copied().permutations(tie.len()).filter(|order| is_allowed(provider, order)),
        );
        let ends = |orders: &[Vec<&Happening>]| {
            orders.iter().map(|order| content.after(order.clone())).dedup().count()
        };
        let chained = Vec::from_iter(
            allowed.iter().filter(|order| provider.previous && is_chained(order)).cloned(),
        );
        let decided = tie[0].at < since || ends(&allowed) == 1 || ends(&chained) == 1;
        content = content.after(tie.iter().copied());
        decided
    })
}

fn is_allowed(provider: &Provider, order: &[&Happening]) -> bool {
    let mut moves = order.iter().filter_map(|it| it.state).tuple_windows();
    let misplaced = |pair: &[&Happening]| {
        pair[0].meaning == Meaning::Delete || pair[1].meaning == Meaning::Create
    };
    !order.windows(2).any(misplaced)
        && (!provider.transitions || moves.all(|(from, to)| reaches(from, to)))
}

fn is_chained(order: &[&Happening]) -> bool {
    order.windows(2).all(|pair| {
        pair[1].previous.iter().all(|(name, was)| match pair[0].fields.get(name) {
            Some(value) => value == was,
            None => pair[0].meaning == Meaning::Patch || was.is_null(),
        })
    })
}

/// Whether a write is missing between two known ones of its own instant. The others may then chain
/// by their `previous` values in an order that no rule can tell from the true one.
pub fn lacks_a_link(history: &[Happening], known: &[&Happening]) -> bool {
    let writes = known.iter().filter(|it| it.meaning != Meaning::Fact);
    writes.tuple_windows().any(|(a, b)| {
        a.at == b.at && history[a.index + 1..b.index].iter().any(|it| it.meaning != Meaning::Fact)
    })
}
