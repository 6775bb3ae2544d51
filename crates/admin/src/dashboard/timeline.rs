//! An entity's picture: its events as they arrived on the left, as they happened on the right, and
//! a strand from each to itself. Strands cross where the provider sent events out of order.

use hookrail_core::enums::{EffectType, Order};
use hookrail_core::forward::Origin;
use hookrail_core::order::Verdict;
use hookrail_core::rules::Kind;
use hookrail_store::reports::effects::Effect;
use hookrail_store::reports::events::Decision;
use hookrail_store::reports::history::{Arrival, Evidence, History};

use super::prelude::*;

/// A longer position, such as a time, is written beside its mark, and the mark is its rank.
const MARK_CHARACTERS: usize = 6;

#[derive(Template)]
#[template(path = "timeline.html")]
pub struct Timeline<'a> {
    /// In order of arrival.
    strands: Vec<Strand<'a>>,
    /// The same number of rows on each side. A gap has the same row on both.
    left: Vec<Row>,
    right: Vec<Row>,
    order: Option<Order>,
    marks_are_positions: bool,
    pub out_of_order: usize,
    /// The answer or the import that put the entity where it stands, if no event did.
    pub current_answer: Option<&'a Evidence>,
}

struct Strand<'a> {
    arrival: &'a Arrival,
    mark: String,
    /// Its rows on the left and on the right.
    from: usize,
    to: usize,
    effects: Vec<&'a Effect>,
    /// The entity stands where this event put it.
    is_current: bool,
}

#[derive(Clone)]
enum Row {
    /// An index of `strands`.
    Event(usize),
    Gap {
        numbers: String,
        why: &'static str,
        tone: &'static str,
    },
}

impl<'a> Timeline<'a> {
    /// `whole` says that the history has all the entity's events, and is not a window on them.
    pub fn of(history: &'a History, kind: Option<&Kind>, whole: bool) -> Self {
        let (events, order) = (&history.events, kind.and_then(|kind| kind.order));
        let index = |id: &Uuid| events.iter().position(|arrival| arrival.event.id == *id);
        let logical: Vec<_> = history.logical_order.iter().filter_map(index).collect();
        let position = |index: usize| events[index].event.position.as_deref();
        let marks_are_positions = order != Some(Order::Timestamp)
            && logical
                .iter()
                .all(|index| position(*index).is_some_and(|text| text.len() <= MARK_CHARACTERS));

        let (mut left, mut right) = (Vec::new(), Vec::new());
        let sequence = kind.filter(|kind| kind.is_ordered_by(Order::Sequence));
        let mut expected = sequence.filter(|_| whole).map(|kind| kind.first().0);
        for (row, index) in happened(events.len(), &logical).into_iter().enumerate() {
            if let Some(number) =
                sequence.and(position(index)).and_then(|text| text.parse::<i128>().ok())
            {
                if let Some(first) = expected.filter(|first| *first < number) {
                    let gap = gap(history, first, number - 1, whole);
                    left.push(gap.clone());
                    right.push(gap);
                }
                expected = expected.max(Some(number.saturating_add(1)));
            }
            left.push(Row::Event(row));
            right.push(Row::Event(index));
        }

        let current_answer = current_answer(history);
        let current =
            history.entity.as_ref().filter(|_| current_answer.is_none()).and_then(|entity| {
                logical.iter().rev().copied().find(|index| {
                    let event = &events[*index].event;
                    let same_state = event.state.is_none() || event.state == entity.state;
                    event.status == Status::Applied
                        && event.position == entity.position
                        && same_state
                })
            });
        let strand = |(index, arrival): (usize, &'a Arrival)| {
            let row_in = |rows: &[Row]| {
                rows.iter().position(|row| matches!(row, Row::Event(at) if *at == index))
            };
            let mark = match logical.iter().position(|at| *at == index) {
                Some(_) if marks_are_positions => position(index).unwrap_or_default().into(),
                Some(rank) => show::ordinal(rank + 1),
                None => "–".into(),
            };
            let caused =
                history.effects.iter().filter(|effect| cause(effect) == Some(arrival.event.id));
            let (from, to) = (row_in(&left).unwrap_or(index), row_in(&right).unwrap_or(index));
            Strand {
                arrival,
                mark,
                from,
                to,
                effects: caused.collect(),
                is_current: current == Some(index),
            }
        };
        let strands = events.iter().enumerate().map(strand).collect();
        Self {
            strands,
            left,
            right,
            order,
            marks_are_positions,
            out_of_order: overtaken(&logical),
            current_answer,
        }
    }

    pub fn is_current(&self, evidence: &Evidence) -> bool {
        self.current_answer.is_some_and(|answer| answer.id == evidence.id)
    }

    fn strand(&self, index: &usize) -> &Strand<'a> {
        &self.strands[*index]
    }
}

impl Strand<'_> {
    /// In a drawing that is 100 wide, and 10 high for each row.
    fn path(&self) -> String {
        let (from, to) = (self.from * 10 + 5, self.to * 10 + 5);
        format!("M0 {from}C55 {from} 45 {to} 100 {to}")
    }

    /// The decision before the present one, if it was another.
    fn earlier(&self) -> Option<&Decision> {
        self.arrival
            .decisions
            .iter()
            .rev()
            .find(|decision| decision.status != self.arrival.event.status)
    }

    fn why(&self) -> String {
        let event = &self.arrival.event;
        if let Some(error) = &event.last_error
            && matches!(event.status, Status::Pending | Status::Failed)
        {
            let next = if event.status == Status::Pending { ", and is tried again" } else { "" };
            return format!("Has failed {}{next}: {error}", event.attempts.of("time", "times"));
        }
        let why = match (&event.detail, &event.reason, self.earlier()) {
            // Their details tell where the entity stood then, which beside the picture would read
            // as now.
            (_, Some(reason @ (Reason::Late | Reason::Gap)), _) => show::reason(reason),
            (Some(detail), ..) => detail,
            (_, Some(reason), _) => show::reason(reason),
            (.., Some(earlier)) if earlier.status == Status::Held => "Waited for an earlier number",
            _ if event.status == Status::Pending => "Waits for a worker",
            _ if !event.meaning.writes() => {
                return format!("A {}, which is never late.", event.meaning);
            }
            _ => return String::new(),
        };
        let asker =
            self.arrival.decisions.last().and_then(|decision| decision.requested_by.as_ref());
        show::sentence(&asker.map_or(why.into(), |asker| format!("{why} ({asker})")))
    }
}

/// The event that caused an effect. One that only led to a fetch did not cause the change that the
/// answer made.
pub fn cause(effect: &Effect) -> Option<Uuid> {
    let is_answers = effect.effect_type == EffectType::Changed
        && matches!(effect.origin, Some(Origin::Fetch | Origin::Import));
    effect.event_id.filter(|_| !is_answers)
}

/// The last accepted answer, if the entity is as that said and no event has written to it since.
fn current_answer(history: &History) -> Option<&Evidence> {
    let entity = history.entity.as_ref().filter(|entity| entity.erased_at.is_none())?;
    let answer = history.evidence.iter().rfind(|it| it.verdict == Some(Verdict::Accepted))?;
    let wrote_later = |Arrival { event, decisions, .. }: &Arrival| {
        let is_later = decisions.last().is_some_and(|decision| decision.at > answer.at);
        event.status == Status::Applied && event.meaning.writes() && is_later
    };
    let agrees = |said: &Option<String>, is| said.is_none() || said == is;
    let stands = agrees(&answer.state, &entity.state) && agrees(&answer.position, &entity.position);
    (stands && !history.events.iter().any(wrote_later)).then_some(answer)
}

/// The event in each row on the right. One without a position stays in the row of its arrival.
fn happened(count: usize, logical: &[usize]) -> Vec<usize> {
    let mut placed = logical.iter().copied();
    (0..count)
        .map(|row| logical.contains(&row).then(|| placed.next()).flatten().unwrap_or(row))
        .collect()
}

/// How many events arrived after one that happened later.
fn overtaken(logical: &[usize]) -> usize {
    logical
        .iter()
        .enumerate()
        .filter(|(rank, index)| logical[*rank..].iter().any(|later| later < *index))
        .count()
}

fn gap(history: &History, first: i128, last: i128, whole: bool) -> Row {
    let flagged = history.entity.as_ref().is_some_and(|entity| entity.flags.contains(&Flag::Gap));
    let reached =
        history.entity.as_ref().and_then(|entity| entity.position.as_ref()?.parse::<i128>().ok());
    let (why, tone) = match (whole, flagged) {
        (false, _) => ("Not among the events shown", "quiet"),
        (true, true) if reached.is_none_or(|reached| reached < first) => {
            ("Has not arrived", "warn")
        }
        (true, true) => ("Has not arrived, and later events went on without it", "warn"),
        (true, false) => ("Never arrived, and is no longer waited for", "quiet"),
    };
    Row::Gap {
        numbers: if first == last { first.to_string() } else { format!("{first}–{last}") },
        why,
        tone,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_without_a_position_keeps_its_row() {
        assert_eq!(happened(4, &[3, 0, 2]), [3, 1, 0, 2]);
    }

    #[test]
    fn an_event_is_out_of_order_if_a_newer_one_came_before_it() {
        assert_eq!(
            [&[0, 1, 2][..], &[0, 2, 1], &[2, 1, 0], &[1, 2, 0]].map(overtaken),
            [0, 1, 2, 2]
        );
    }
}
