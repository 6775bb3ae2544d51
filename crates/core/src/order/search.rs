//! Goes through the orders that the writes of one tie can have, in a bounded number of steps.
//!
//! Orders that have used the same writes and left the same content have the same future, so only
//! the first of them is followed: 8! orders become a few thousand steps. Content is followed as a
//! few small numbers, so that a step costs the same for an entity of any size.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;

use super::view::Write;
use crate::limits;
use crate::rules::Kind;

/// What one event may still spend on ties. It counts steps and not time, so that the same events
/// give the same result on any machine, and again in a rebuild.
pub(super) struct Budget(usize);

/// The budget has run out.
pub(super) struct Exhausted;

impl Budget {
    pub fn new() -> Self {
        Self(limits::TIE_STEPS)
    }

    pub fn spend(&mut self, steps: usize) -> Result<(), Exhausted> {
        if self.0 == 0 {
            return Err(Exhausted);
        }
        self.0 = self.0.saturating_sub(steps);
        Ok(())
    }

    /// Pays for one pass over these writes.
    pub fn read<'a>(
        &mut self,
        writes: impl IntoIterator<Item = &'a Write>,
    ) -> Result<(), Exhausted> {
        self.spend(writes.into_iter().map(|write| 1 + write.size() / 256).sum())
    }
}

/// What each member writes to one part of the content: 0 for nothing, and equal numbers for equal
/// values.
type Column = Vec<u8>;

/// The members of a tie, reduced to what their order can change.
pub(super) struct Search<'a> {
    kind: &'a Kind,
    members: &'a [Write],
    /// Equal numbers for members with equal content.
    contents: Column,
    /// Parts that the patches write alike share one.
    columns: IndexSet<Column>,
}

/// All that the rest of an order depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Progress<'a> {
    used: u16,
    last: Option<usize>,
    /// The state that a member last wrote.
    state: Option<&'a str>,
    /// The last snapshot or delete, and then what the patches after it left in each column.
    content: Vec<u8>,
}

/// Which orders are plausible, beyond the rules that hold for all.
#[derive(Clone, Copy)]
pub(super) struct Constraints<'a> {
    /// By member: whether it can be the first.
    pub may_start: &'a dyn Fn(usize) -> bool,
    /// By earlier and later member: whether they can be neighbours.
    pub may_follow: &'a dyn Fn(usize, usize) -> bool,
    /// By member: a bit for each of those that it must come before.
    pub precedes: &'a dyn Fn(usize) -> u16,
}

impl<'a> Search<'a> {
    /// `is_hidden` says whether a later write overwrites a field, so that its value here cannot
    /// matter.
    pub fn new(kind: &'a Kind, members: &'a [Write], is_hidden: impl Fn(&[u8]) -> bool) -> Self {
        let patches = || members.iter().map(|write| Some(write).filter(|write| !write.resets()));
        let mut fields = HashMap::new();
        for (index, patch) in patches().enumerate() {
            for (name, value) in
                patch.iter().flat_map(|patch| &patch.data).flat_map(|data| data.members())
            {
                fields.entry(name).or_insert_with(|| vec![None; members.len()])[index] =
                    Some(value);
            }
        }
        let is_contested =
            |column: &Column| column.iter().max() > column.iter().filter(|value| **value > 0).min();
        let of_fields = fields.iter().filter_map(|(name, values)| {
            Some(column(values.iter().copied(), PartialEq::eq))
                .filter(|column| !(is_contested(column) && is_hidden(name)))
        });
        let state = column(patches().map(|patch| patch?.state.as_ref()), PartialEq::eq);
        let has_data = column(patches().map(|patch| patch?.data.as_ref()), |_, _| true);
        Self {
            kind,
            members,
            contents: column(members.iter().map(Some), Write::same_content),
            columns: of_fields.chain([state, has_data]).collect(),
        }
    }

    /// Shows `goes_on` one order for each way in which the tie can end, until it says no.
    /// Says whether it went through all of them.
    pub fn each_ending(
        &self,
        constraints: Constraints<'_>,
        budget: &mut Budget,
        mut goes_on: impl FnMut(&[usize], &mut Budget) -> Result<bool, Exhausted>,
    ) -> Result<bool, Exhausted> {
        let start =
            Progress { used: 0, last: None, state: None, content: vec![0; 1 + self.columns.len()] };
        let (mut open, mut seen, mut endings) =
            (vec![(start, Vec::new())], HashSet::new(), HashSet::new());
        while let Some((progress, order)) = open.pop() {
            budget.spend(1 + self.columns.len() / 64)?;
            if order.len() == self.members.len() {
                if endings.insert(progress.content) && !goes_on(&order, budget)? {
                    return Ok(false);
                }
            } else if seen.insert(progress.clone()) {
                // Reversed, so that of equal orders the one nearest to the members' own comes out
                // first.
                let next = (0..self.members.len())
                    .rev()
                    .filter(|next| self.fits(&progress, *next, constraints));
                open.extend(
                    next.map(|next| (self.after(&progress, next), [&order[..], &[next]].concat())),
                );
            }
        }
        Ok(true)
    }

    fn fits(&self, progress: &Progress<'_>, next: usize, constraints: Constraints<'_>) -> bool {
        let write = &self.members[next];
        let follows = |last: usize| {
            self.members[last].rank() <= write.rank() && (constraints.may_follow)(last, next)
        };
        progress.used & (1 << next | (constraints.precedes)(next)) == 0
            && progress.last.map_or_else(|| (constraints.may_start)(next), follows)
            && self.kind.allows(progress.state, write.state.as_deref())
    }

    fn after(&self, progress: &Progress<'a>, next: usize) -> Progress<'a> {
        let (write, mut content) = (&self.members[next], progress.content.clone());
        if write.resets() {
            content.fill(0);
            content[0] = self.contents[next];
        }
        for (value, column) in
            content[1..].iter_mut().zip(&self.columns).filter(|(_, column)| column[next] > 0)
        {
            *value = column[next];
        }
        let state = write.state.as_deref().or(progress.state);
        Progress { used: progress.used | 1 << next, last: Some(next), state, content }
    }
}

fn column<'v, V>(
    values: impl Iterator<Item = Option<&'v V>>,
    same: impl Fn(&V, &V) -> bool,
) -> Column
where
    V: 'v,
{
    let mut known = Vec::new();
    let mut number = |value: &'v V| {
        let index = known.iter().position(|known| same(*known, value));
        known.extend(index.is_none().then_some(value));
        index.map_or(known.len(), |index| index + 1) as u8
    };
    values.map(|value| value.map_or(0, &mut number)).collect()
}
