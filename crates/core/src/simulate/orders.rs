//! Looks for two arrival orders that leave an entity unflagged and yet different.

use indexmap::IndexMap;
use itertools::{Either, Itertools};
use jiff::Timestamp;
use serde::Serialize;

use super::input::{Arrival, Fate, arrivals};
use super::{EntityName, FinalEntity, LineError};
use crate::order::History;
use crate::rules::Kind;
use crate::settings::Source;

/// All the orders of seven events. An entity with more gets a sample of this size.
pub const MAX_ORDERS: usize = 5040;

/// What the arrival orders of one entity's events came to.
#[derive(Debug, Clone, Serialize)]
pub struct EntityOrders {
    pub kind: String,
    pub id: String,
    /// How many distinct events it has.
    pub events: usize,
    pub tried: usize,
    /// Whether there are more orders than were tried. The sample is the same on every run.
    pub sampled: bool,
    /// How many of the orders ended with a flag.
    pub flagged: usize,
    pub difference: Option<Difference>,
}

/// The first two unflagged results that differ in state, data or `deleted`.
#[derive(Debug, Clone, Serialize)]
pub struct Difference {
    pub first: Trial,
    pub second: Trial,
}

#[derive(Debug, Clone, Serialize)]
pub struct Trial {
    /// The events' lines, in order of arrival.
    pub lines: Vec<usize>,
    pub entity: FinalEntity,
}

/// Tries each entity's events in every arrival order. Duplicates are taken out first, in the order
/// of the file.
pub fn all_orders(
    source: &Source,
    text: &str,
    now: Timestamp,
) -> Result<Vec<EntityOrders>, LineError> {
    let arrivals = arrivals(source, text, now)?;
    let mut entities = IndexMap::new();
    for arrival in arrivals.iter().filter(|arrival| matches!(arrival.fate, Fate::New)) {
        if let Some((name, kind)) = arrival.entity(source) {
            entities.entry(name).or_insert((kind, Vec::new())).1.push(arrival);
        }
    }
    Ok(entities.into_iter().map(|(name, (kind, events))| try_orders(name, kind, &events)).collect())
}

fn try_orders(name: EntityName, kind: &Kind, events: &[&Arrival]) -> EntityOrders {
    let sampled = (1..=events.len()).fold(1, usize::saturating_mul) > MAX_ORDERS;
    let orders = if sampled {
        Either::Left(sample(events))
    } else {
        Either::Right(events.iter().copied().permutations(events.len()))
    };
    let (mut tried, mut flagged, mut first, mut difference) = (0, 0, None, None);
    for order in orders {
        let mut history = History::new(kind);
        order.iter().for_each(|arrival| drop(history.receive(arrival.event.clone())));
        tried += 1;
        if !history.entity.flags().is_empty() {
            flagged += 1;
            continue;
        }
        let trial = || Trial {
            lines: order.iter().map(|arrival| arrival.line).collect(),
            entity: FinalEntity::of(&name, &history.entity),
        };
        let view = history.entity.view();
        let (first_view, first) = first.get_or_insert_with(|| (view.clone(), trial()));
        if view != *first_view {
            difference.get_or_insert_with(|| Difference { first: first.clone(), second: trial() });
        }
    }
    EntityOrders {
        kind: name.kind,
        id: name.id,
        events: events.len(),
        tried,
        sampled,
        flagged,
        difference,
    }
}

/// The order of the file, its reverse, and then seeded shuffles.
fn sample<T: Copy>(events: &[T]) -> impl Iterator<Item = Vec<T>> {
    let mut random = fastrand::Rng::with_seed(0);
    (0..MAX_ORDERS).map(move |round| {
        let mut order = events.to_vec();
        match round {
            0 => {}
            1 => order.reverse(),
            _ => random.shuffle(&mut order),
        }
        order
    })
}
