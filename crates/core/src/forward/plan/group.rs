//! Sorts out the events at one place: which are late, and in what order the others go.

use super::{Planner, Situation};
use crate::enums::{Order, Reason};
use crate::forward::judge::digest;
use crate::forward::{Claim, Fate, Queued, Remark, parts};
use crate::order::View;
use crate::rules::Kind;

/// The events at one place, sorted out.
#[derive(Default)]
pub(super) struct Group<'a> {
    /// In logical order.
    pub timely: Vec<&'a Queued>,
    pub late: Vec<&'a Queued>,
    /// The rules cannot order its writes.
    pub is_tied: bool,
    /// The entity is flagged for that.
    pub is_disputed: bool,
}

impl<'a> Planner<'a, '_> {
    /// As far as it shows by itself. Its tie may yet show that it comes after what was sent.
    pub(super) fn is_late(&self, queued: &Queued) -> bool {
        let Situation { kind: Some(kind), entity, .. } = self.at else { return false };
        let (Some(position), through) = (queued.shows(kind), self.progress.through) else {
            return false;
        };
        match queued.entry.claim {
            Claim::Overruled => true,
            _ if Some(position) < through => true,
            // The next answer shows whether it is older than the one that it disputes.
            Claim::Disputes => {
                let is_open = queued.has_reason_now(Reason::Ambiguous);
                let is_right = queued.event().is_some_and(|event| entity.has_content_of(event));
                queued.entry.is_create || !(is_open || is_right)
            }
            _ if Some(position) > through => false,
            Claim::Current => false,
            _ if queued.defect().is_some() => false,
            // Only an instant holds events with different content.
            _ if !kind.is_ordered_by(Order::Timestamp) => {
                entity.view().deleted && entity.position() == Some(position)
            }
            _ if queued.write().is_some() => true,
            _ => !self.is_told(kind, queued) && queued.fact_data(kind) != entity.view().data,
        }
    }

    /// Whether a fact shows what the application has been sent last.
    fn is_told(&self, kind: &Kind, fact: &Queued) -> bool {
        let state = fact.event().and_then(|fact| fact.reading.state.clone());
        let shown = View { state, data: fact.fact_data(kind), deleted: false };
        self.progress.told == Some(digest(&shown))
    }

    pub(super) fn group(&mut self, members: &[&'a Queued]) -> Group<'a> {
        let mut members = members.to_vec();
        let is_dismissed = |queued: &mut &Queued| queued.has_reason_now(Reason::Dismissed);
        let dismissed = members.extract_if(.., is_dismissed);
        self.plan.fates.extend(dismissed.map(|queued| (queued, Fate::Withhold(Remark::Dismissed))));
        let Some((kind, place)) = self.at.kind.zip(members.first().map(|it| it.entry.place)) else {
            return Group { timely: members, ..Group::default() };
        };
        members.sort_by_key(|queued| parts::common_rank(self.at.forward, queued));
        let may_be_timely = |queued: &mut &Queued| {
            queued.write().is_some()
                && queued.entry.claim != Claim::Overruled
                && Some(place) >= self.progress.through
        };
        let writes: Vec<_> = members.extract_if(.., may_be_timely).collect();
        let events: Vec<_> = writes.iter().filter_map(|queued| queued.write()).collect();
        let tie = self.at.entity.order_tie(kind, place, &events);

        let is_disputed = !writes.is_empty()
            && (self.at.entity.is_unsettled_at(place)
                || writes.iter().any(|queued| queued.has_reason_now(Reason::Ambiguous)));
        let was_disputed = self.at.entity.is_answered()
            && writes.iter().any(|queued| queued.entry.reason == Some(Reason::Ambiguous));
        let is_tied = !tie.is_known || is_disputed || was_disputed;
        let mut group = Group { is_tied, is_disputed, ..Group::default() };
        for (rank, index) in tie.order.into_iter().enumerate() {
            let follows_sent = is_tied || tie.after_others.is_some_and(|first| rank >= first);
            let follows_sent = follows_sent && writes[index].entry.claim != Claim::Disputes;
            let is_timely = follows_sent || !self.is_late(writes[index]);
            // A part keeps its place in line, because other lanes wait for it.
            let in_line = is_timely || !writes[index].parts.is_empty();
            if in_line { &mut group.timely } else { &mut group.late }.push(writes[index]);
        }
        for other in members {
            let place = self.place_among(kind, &group.timely, other);
            if other.parts.is_empty() && place.is_none() && self.is_late(other) {
                group.late.push(other);
            } else {
                group.timely.insert(place.unwrap_or(group.timely.len()), other);
            }
        }
        group
    }

    /// A fact that shows its entity follows the write whose data it has. Failing that it stays
    /// with the writes of its state, and ahead of the last write, which then has the last word.
    fn place_among(&self, kind: &Kind, line: &[&Queued], fact: &Queued) -> Option<usize> {
        fact.shows(kind).filter(|_| fact.defect().is_none() && fact.parts.is_empty())?;
        let (data, state) = (fact.fact_data(kind), &fact.event()?.reading.state);
        let has_data = |queued: &&Queued| {
            queued.write().map_or_else(|| queued.fact_data(kind), |it| it.reading.data.clone())
                == data
        };
        let last_write = line.iter().rposition(|queued| queued.write().is_some())?;
        let is_before = |queued: &&Queued| {
            queued.entry.is_create || queued.write().is_some_and(|it| it.reading.state == *state)
        };
        let by_state = line.iter().rposition(is_before).map_or(0, |before| before + 1);
        let before_last = last_write + usize::from(line[last_write].entry.is_create);
        let is_after_sent = Some(fact.entry.place) > self.progress.through;
        (line.iter().rposition(has_data).map(|twin| twin + 1))
            .or(self.is_told(kind, fact).then_some(0))
            .or(is_after_sent.then_some(by_state.min(before_last)))
    }
}
