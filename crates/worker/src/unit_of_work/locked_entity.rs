//! An entity that a transaction is changing.

use std::time::Duration;

use hookrail_core::enums::{Meaning, Reason};
use hookrail_core::forward::Progress;
use hookrail_core::order::{Entity, Reopen, Step};
use hookrail_core::rules::Kind;
use hookrail_store::entities::StoredEntity;
use hookrail_store::events::StoredEvent;
use hookrail_store::{Result, Tx, outbox};
use jiff::Timestamp;

/// How many events beyond a closed gap one statement lets through.
const RELEASE_PAGE: usize = 1000;

/// An entity whose lock the transaction holds, with what its steps have asked for.
pub struct LockedEntity {
    pub stored: StoredEntity,
    pub(super) needed_answer: bool,
    /// Where a lane starts that one of its steps makes.
    pub(super) start: Progress,
    reopens: Vec<Reopen>,
    pub(super) fetch: Option<Duration>,
}

impl From<StoredEntity> for LockedEntity {
    fn from(stored: StoredEntity) -> Self {
        Self {
            needed_answer: stored.entity.needs_answer(),
            start: Progress::starting_from(&stored.entity),
            stored,
            reopens: Vec::new(),
            fetch: None,
        }
    }
}

impl LockedEntity {
    pub fn entity(&mut self) -> &mut Entity {
        &mut self.stored.entity
    }

    /// Whether the entity is erased, and this event is from before that. A newer one that can
    /// bring data lifts the erasure.
    pub fn keeps_out(&mut self, kind: &Kind, stored: &StoredEvent) -> bool {
        let Some(erased_at) = self.stored.erased_at.filter(|_| self.stored.is_erased()) else {
            return false;
        };
        let (event, by_position) =
            (&stored.event, self.stored.entity.has_passed(kind, &stored.event));
        let by_time =
            event.received_at.min(stored.occurred_at.unwrap_or(Timestamp::MAX)) < erased_at;
        let is_old = by_position.unwrap_or(by_time);
        let brings_data = !matches!(event.reading.meaning, Meaning::Fact | Meaning::Delete)
            && !event.reading.has_defect(Reason::Filtered);
        if !is_old && brings_data {
            self.stored.erased_at = None;
        }
        is_old
    }

    /// Whether events that had waited are to be decided next, before any other.
    pub fn lets_others_through(&self) -> bool {
        !self.reopens.is_empty() || self.stored.entity.can_release()
    }

    /// Notes what a step asks for beside effects.
    pub(super) fn follow(&mut self, step: &Step) {
        self.fetch = self.fetch.into_iter().chain(step.fetch).min();
        self.reopens.extend(step.reopen.filter(|reopen| !self.reopens.contains(reopen)));
    }

    pub(super) fn name(&self) -> (String, String) {
        (self.stored.kind.clone(), self.stored.id.clone())
    }

    /// Makes the events that its steps let through pending again, and overdue after `grace`.
    pub(super) async fn let_through(&mut self, tx: &mut Tx, grace: Duration) -> Result<()> {
        let subject = self.stored.subject;
        for reopen in self.reopens.drain(..) {
            outbox::reopen_with_grace(tx, subject, reopen, grace).await?;
        }
        // Most gaps hold an event or two, and the many beyond the next gap need not be read.
        let mut page = 8;
        while self.stored.entity.can_release() {
            let ahead = outbox::ahead(tx, subject, page).await?;
            let positions: Vec<_> = ahead.iter().map(|event| event.position).collect();
            let released = self.stored.entity.release(&positions, ahead.len() == page);
            outbox::release_with_grace(tx, &ahead[..released], grace).await?;
            page = (page * 8).min(RELEASE_PAGE);
        }
        Ok(())
    }
}
