//! The writes that still matter to an entity: its newest snapshot or delete, the patches after it
//! that own a field, and whatever shares a position with one of those.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::group::{Group, agreed};
use super::search::Budget;
use super::tie::{self, Tie};
use super::view::{View, Write};
use crate::enums::{Meaning, Order};
use crate::event::Cause;
use crate::json::Json;
use crate::limits;
use crate::position::Position;
use crate::rules::Kind;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Writes {
    /// In order of position.
    groups: Vec<Group>,
    /// The newest position whose patches were dropped because other patches overwrote them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    forgotten: Option<Position>,
    /// What the groups come to. Merging patches is most of what an event costs, so it is done once.
    #[serde(skip)]
    view: OnceLock<View>,
}

impl Writes {
    pub fn only(position: Position, write: Write) -> Self {
        Self { groups: vec![Group::new(position, write)], ..Self::default() }
    }

    pub fn view(&self) -> View {
        self.view.get_or_init(|| View::default().after(agreed(&self.groups))).clone()
    }

    pub fn at(&self, position: Position) -> Option<&Group> {
        self.groups.iter().find(|group| group.position == position)
    }

    /// Whether this event is among the writes at this position.
    pub fn has(&self, position: Position, event: Uuid) -> bool {
        self.at(position).is_some_and(|group| group.members().any(|member| member.is_event(event)))
    }

    pub fn newest(&self) -> Option<Position> {
        self.groups.last().map(|group| group.position)
    }

    /// The position of the newest write that `counts`.
    pub fn newest_where(&self, counts: impl Fn(&Write) -> bool) -> Option<Position> {
        self.groups
            .iter()
            .rfind(|group| group.agreed.iter().any(&counts))
            .map(|group| group.position)
    }

    /// The newest snapshot or delete.
    pub fn newest_reset(&self) -> Option<(Position, &Write)> {
        let mut groups = self.groups.iter().rev();
        groups.find_map(|group| {
            Some((group.position, group.agreed.iter().rfind(|write| write.resets())?))
        })
    }

    /// The event that has deleted the entity, if one has.
    pub fn tombstone(&self) -> Option<(Position, Cause)> {
        let (position, write) =
            self.newest_reset().filter(|(_, write)| write.meaning == Meaning::Delete)?;
        Some((position, write.event.clone()?))
    }

    pub fn newest_event(&self) -> Option<Cause> {
        agreed(&self.groups).next_back()?.event.clone()
    }

    /// Whether all that the entity has is an answer at this position.
    pub fn is_answer_at(&self, position: Position) -> bool {
        self.groups.iter().all(|group| {
            group.position == position && group.members().all(|write| write.event.is_none())
        })
    }

    /// The position of the write that gave the entity its present state.
    pub fn state_position(&self) -> Option<Position> {
        self.newest_where(|write| write.resets() || write.state.is_some())
    }

    pub fn unsettled(&self) -> impl Iterator<Item = Position> {
        self.groups.iter().filter(|group| !group.is_settled()).map(|group| group.position)
    }

    /// Whether no later write has overwritten all of this event's.
    pub fn counts(&self, event: Uuid) -> bool {
        let mut shadow = Shadow::default();
        for (age, write) in agreed(&self.groups).rev().enumerate() {
            if write.is_event(event) {
                return age == 0 || shadow.leaves_some_of(write);
            }
            shadow.add(write);
        }
        false
    }

    /// Whether a tie is unsettled only because it does not follow from this older event.
    pub fn casts_doubt(&self, event: Uuid) -> bool {
        let mut doubted =
            self.groups.iter().filter(|group| group.unsettled && group.waiting.is_empty());
        doubted.any(|group| group.prior().iter().any(|write| write.is_event(event)))
    }

    /// Adds a write, unless it is a patch that would leave more of them than the limits allow, and
    /// more than there are. Says whether it did.
    pub fn try_insert(&mut self, kind: &Kind, position: Position, write: Write) -> bool {
        let at_most = || {
            let sizes = self.patches().chain([&write]).map(|patch| {
                (patch.data.as_ref().map_or(0, |data| data.names().len()), patch.size())
            });
            sizes.fold((0, 0), |(fields, bytes), (more_fields, more_bytes)| {
                (fields + more_fields, bytes + more_bytes)
            })
        };
        let fits =
            |(fields, bytes)| fields <= limits::PATCHED_FIELDS && bytes <= limits::KEPT_BYTES;
        let before = (!write.resets() && !fits(at_most())).then(|| self.clone());
        self.insert(kind, position, write);
        let Some(before) = before else { return true };
        let (fields, bytes) = self.patched();
        let is_taken = fits((fields, bytes)) || {
            let had = before.patched();
            fields <= had.0.max(limits::PATCHED_FIELDS) && bytes <= had.1.max(limits::KEPT_BYTES)
        };
        if !is_taken {
            *self = before;
        }
        is_taken
    }

    /// Every write that is kept, whether it counts or not.
    pub fn all(&self) -> impl Iterator<Item = &Write> {
        self.groups.iter().flat_map(|group| group.members().chain(group.prior()))
    }

    fn patches(&self) -> impl Iterator<Item = &Write> {
        self.groups.iter().flat_map(Group::members).filter(|write| !write.resets())
    }

    /// How many different fields the patches write, and how many bytes they hold.
    fn patched(&self) -> (usize, usize) {
        let names: HashSet<_> =
            self.patches().flat_map(|patch| &patch.data).flat_map(Json::names).collect();
        (names.len(), self.patches().map(Write::size).sum())
    }

    /// Adds a write, and drops what no longer matters.
    fn insert(&mut self, kind: &Kind, position: Position, write: Write) {
        match self.groups.binary_search_by_key(&position, |group| group.position) {
            Ok(index) => self.groups[index].join(write),
            Err(index) => self.groups.insert(index, Group::new(position, write)),
        }
        if let [.., older, newest] = &mut self.groups[..]
            && tie::checks_prior(kind)
        {
            older.members().for_each(|write| newest.note_prior(older.position, write));
        }
        self.settle(kind, position);
    }

    /// Makes this write the last word at its position. What else counts there is folded into it, so
    /// that no later search of the tie can undo that.
    pub fn uphold(&mut self, kind: &Kind, position: Position, write: Write) {
        let mut members = Vec::new();
        for group in self.groups.extract_if(.., |group| group.position == position) {
            members.extend(group.agreed);
        }
        let is_tie = kind.is_ordered_by(Order::Timestamp);
        members.retain(|it| it.event != write.event && (is_tie || it.rank() != write.rank()));
        members.push(write.clone());
        members.sort_by_key(Write::rank);
        let view = View::default().after(&members);
        let mut folded = Write::whole(view, write.event);
        if !members.iter().any(Write::resets) {
            folded.meaning = Meaning::Patch;
        }
        self.insert(kind, position, folded);
    }

    /// Takes a waiting event out of its tie.
    pub fn withdraw(&mut self, kind: &Kind, event: Uuid) {
        for group in &mut self.groups {
            group.waiting.retain(|write| !write.is_event(event));
            group.prior.take_if(|(_, writes)| writes.iter().any(|write| write.is_event(event)));
        }
        self.settle(kind, Position::END);
    }

    /// No event beyond those kept here is undecided any more.
    pub fn clear_overflow(&mut self, kind: &Kind) {
        self.groups.iter_mut().for_each(|group| group.overflowed = false);
        self.settle(kind, Position::END);
    }

    /// Under `order = "state"`, places move when `transitions` change. A delete stays where it was
    /// put: one that no event made must not end the entity for good.
    pub fn follow_transitions(&mut self, kind: &Kind) {
        let is_delete = |write: &Write| write.meaning == Meaning::Delete;
        for group in self.groups.iter_mut().filter(|group| !group.agreed.iter().any(is_delete)) {
            let place = group
                .agreed
                .last()
                .and_then(|write| kind.place(write.meaning, write.state.as_deref()));
            group.position = place.unwrap_or(Position::ORIGIN);
        }
    }

    /// Breaks the ties that a write at `from` may have changed. A newer write can settle a tie, by
    /// overwriting what it disagrees on, but cannot unsettle one.
    fn settle(&mut self, kind: &Kind, from: Position) {
        let mut budget = Budget::new();
        self.view.take();
        for index in 0..self.groups.len() {
            let (older, [group, newer @ ..]) = self.groups.split_at_mut(index) else { continue };
            let untouched = group.is_settled() && group.position < from;
            if untouched || group.overflowed || (group.members().count() == 1 && group.is_settled())
            {
                continue;
            }
            let members: Vec<_> = group.members().cloned().collect();
            let may_lack_patches = Some(group.position) <= self.forgotten;
            let tie =
                Tie { members: &members, prior: group.prior(), older, newer, may_lack_patches };
            let order = tie.order(kind, &mut budget).unwrap_or_default();
            group.unsettled = order.is_none();
            if let Some(order) = order {
                group.agreed = order.into_iter().map(|member| members[member].clone()).collect();
                group.waiting.clear();
            }
        }
        self.prune();
    }

    fn prune(&mut self) {
        let (mut shadow, mut matters) = (Shadow::default(), Vec::with_capacity(self.groups.len()));
        shadow.fields.reserve(self.groups.len().saturating_sub(1));
        for group in self.groups.iter().rev() {
            let is_kept =
                matters.is_empty() || group.members().any(|write| shadow.leaves_some_of(write));
            if is_kept {
                group.agreed.iter().for_each(|write| shadow.add(write));
            } else if !shadow.everything {
                self.forgotten = self.forgotten.max(Some(group.position));
            }
            matters.push(is_kept);
        }
        self.groups.retain(|_| matters.pop().unwrap_or(true));
    }
}

/// What newer writes have overwritten.
#[derive(Default)]
struct Shadow<'a> {
    everything: bool,
    state: bool,
    fields: HashSet<Cow<'a, [u8]>>,
}

impl<'a> Shadow<'a> {
    fn add(&mut self, write: &'a Write) {
        self.everything |= write.resets();
        self.state |= write.state.is_some();
        if !self.everything {
            self.fields.extend(write.data.iter().flat_map(Json::names));
        }
    }

    fn leaves_some_of(&self, write: &Write) -> bool {
        !self.everything
            && (write.resets()
                || (write.state.is_some() && !self.state)
                || write
                    .data
                    .iter()
                    .flat_map(Json::names)
                    .any(|name| !self.fields.contains(&*name)))
    }
}
