//! The turn of an entry that is one [part](crate::forward::parts) of its event.

use super::{Fate, Planner};
use crate::enums::Meaning;
use crate::forward::parts::{self, STALLED_FOR, Turn};
use crate::forward::{Marks, PartState, Queued, Remark};
use crate::lane::after;

impl<'a> Planner<'a, '_> {
    /// Says whether the lane can go on past this part.
    pub(super) fn send_whole(&mut self, queued: &'a Queued) -> bool {
        if self.plan.fates.iter().any(|(_, fate)| matches!(fate, Fate::Send(_))) {
            self.look_at(self.at.now);
            return false;
        }
        // It leaves the event to another part, so that it can repeat the deletion afterwards.
        let yields = self.is_gone(queued)
            && (queued.parts.iter())
                .any(|part| matches!(part.state, PartState::AtHead { .. }) && !part.is_gone());
        let turn = match parts::turn(&queued.parts) {
            Turn::Carry if yields => Turn::Wait { is_stalled: true },
            turn => turn,
        };
        match turn {
            Turn::Follow(remark) => self.leave(queued, remark),
            Turn::Wait { is_stalled } if !self.gives_up_on_parts(is_stalled) => {
                self.wait(queued, Remark::AwaitsParts, self.is_late(queued));
                return false;
            }
            Turn::Carry | Turn::Wait { .. } => self.carry(queued),
        }
        (self.progress.waiting_since, self.progress.stalled_since) = (None, None);
        true
    }

    /// Sends the whole event, unless it is too late for that.
    pub(super) fn carry(&mut self, queued: &'a Queued) {
        let (is_late, view) = (self.is_late(queued), self.at.entity.view());
        if let Err(remark) = parts::judge(self.at, queued, is_late) {
            return self.leave(queued, remark);
        }
        if is_late || queued.stale_parts(is_late).next().is_some() {
            let content = Some(view).filter(|view| is_late && !view.deleted);
            self.send(queued, Remark::Refreshed, Marks { late: true, ..Marks::default() }, content);
            if !is_late {
                self.pass(queued);
            }
        } else {
            self.send_as_it_came(queued, queued.defect());
        }
    }

    /// For a part that does not send its event. It describes its entity instead, if the application
    /// would otherwise be left with other content.
    fn leave(&mut self, queued: &'a Queued, remark: Remark) {
        let (is_sent, is_late) = (remark == Remark::SentWithPart, self.is_late(queued));
        let is_newest = queued.entry.revision == Some(self.at.entity.revision());
        // Older effects may have reached the application after the event.
        let is_overwritten = !queued.has_reached_head && self.progress.told.is_some();
        let is_revived = is_sent && self.is_gone(queued);
        if is_revived {
            self.progress.told = None;
        }
        if is_revived || (is_newest && (!is_sent || is_overwritten)) {
            self.send_change(queued, Some(remark));
        } else {
            self.plan.fates.push((queued, Fate::Withhold(remark)));
        }
        if is_sent && !is_late {
            self.pass(queued);
        }
    }

    /// Whether it shows an entity whose deletion has gone out.
    fn is_gone(&self, queued: &Queued) -> bool {
        let entity = self.at.entity;
        self.is_late(queued)
            && entity.view().deleted
            && self.progress.through >= entity.position()
            && queued.event().is_some_and(|event| event.reading.meaning != Meaning::Delete)
    }

    fn gives_up_on_parts(&mut self, is_stalled: bool) -> bool {
        let now = self.at.now;
        let since = self.progress.stalled_since.or(Some(now)).filter(|_| is_stalled);
        self.progress.stalled_since = since;
        since.is_some_and(|since| after(since, STALLED_FOR) <= now)
    }
}
