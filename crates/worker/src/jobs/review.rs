//! An operator's decisions. Each is stored as evidence, so that a rebuild keeps it.

use hookrail_core::enums::{EffectType, Flag, Reason};
use hookrail_core::event::Subject;
use hookrail_core::forward::Origin;
use hookrail_core::order::{Outcome, Step};
use hookrail_store::entities::StoredEntity;
use hookrail_store::evidence::{self, Evidence, EvidenceType};
use hookrail_store::jobs::{Action, Item};
use hookrail_store::{Result, fetches, reread};
use jiff::Timestamp;
use uuid::Uuid;

use super::item::{ActionResult, Changes, ItemOutcome, ItemRun, events};
use crate::reread::pages;
use crate::unit_of_work::LockedEntity;

const NO_KIND: ItemOutcome = ItemOutcome::Skipped("the rules no longer have its kind");

impl ItemRun<'_, '_> {
    /// Applies or dismisses the subject's events that are in scope, in order of position.
    pub async fn decide_events(
        &mut self,
        subject: Subject,
        stored: Option<StoredEntity>,
    ) -> ActionResult {
        let applies = self.job.action == Action::Apply;
        let (listed, mut locked) = (
            reread::events_in_scope(self.tx, self.job, subject).await?,
            stored.map(LockedEntity::from),
        );
        for page in pages(&listed) {
            for stored in reread::events(self.tx, &page).await? {
                if applies && stored.payload.is_none() {
                    return Ok(Err(ItemOutcome::Skipped(
                        "an event's payload was purged, so it cannot be applied",
                    )));
                }
                let Some((kind, id)) = stored.event.reading.entity() else {
                    self.unit.note(None, Some(&stored), step_alone(applies));
                    continue;
                };
                let locked = locked
                    .get_or_insert_with(|| StoredEntity::new(&stored.source, kind, id).into());
                let Some(kind) = self.kind(kind) else { return Ok(Err(NO_KIND)) };
                let (step, evidence_type) = if applies {
                    (locked.entity().apply(kind, &stored.event), EvidenceType::Apply)
                } else {
                    (locked.entity().dismiss(kind, &stored.event), EvidenceType::Dismiss)
                };
                self.unit.note_from(Origin::Operator, Some(locked), Some(&stored), step);
                self.record_evidence(locked, evidence_type, Some(stored.event.id)).await?;
                if self.unit.is_full() {
                    self.unit.flush(self.tx).await?;
                }
            }
            self.unit.flush(self.tx).await?;
        }
        let more = self.unit.close(self.tx, locked.into_iter().collect()).await?;
        self.settle(more).await?;
        self.recount(subject).await?;
        let note =
            format!("{} {}", events(listed.len()), if applies { "applied" } else { "dismissed" });
        Ok(Ok(Changes { changed_events: !listed.is_empty(), note: Some(note), target: None }))
    }

    pub async fn skip_gaps(&mut self, stored: Option<StoredEntity>) -> ActionResult {
        let Some(stored) = stored.filter(|stored| stored.entity.flags().contains(&Flag::Gap))
        else {
            return Ok(Err(ItemOutcome::Skipped("it has no gap")));
        };
        let Some(kind) = self.kind(&stored.kind) else { return Ok(Err(NO_KIND)) };
        let (all, mut locked) = (self.job.action == Action::SkipGaps, LockedEntity::from(stored));
        let step = locked.entity().skip_gap(kind, all);
        self.unit.note(Some(&mut locked), None, step);
        self.record_evidence(
            &locked,
            if all { EvidenceType::SkipGaps } else { EvidenceType::SkipGap },
            None,
        )
        .await?;
        let more = self.unit.close(self.tx, vec![locked]).await?;
        self.settle(more).await?;
        Ok(Ok(Changes { changed_events: true, ..Changes::default() }))
    }

    pub async fn reconcile(&mut self, item: &Item, stored: Option<StoredEntity>) -> ActionResult {
        let named = item.kind.as_ref().zip(item.entity_id.as_ref());
        let never_seen = || named.map(|(kind, id)| StoredEntity::new(&self.job.source, kind, id));
        let Some(stored) = stored.or_else(never_seen) else {
            return Ok(Err(ItemOutcome::Skipped("it is not an entity")));
        };
        let Some(kind) = self.kind(&stored.kind) else { return Ok(Err(NO_KIND)) };
        let mut locked = LockedEntity::from(stored);
        let Some(step) = locked.entity().ask_for_answer(kind) else {
            return Ok(Err(ItemOutcome::Skipped("its kind has no `reconcile`")));
        };
        // An operator's request does not wait for the backoff of an earlier one.
        fetches::cancel(self.tx, &[item.subject]).await?;
        self.unit.note(Some(&mut locked), None, step);
        self.unit.close(self.tx, vec![locked]).await?;
        Ok(Ok(Changes {
            changed_events: true,
            note: Some("a fetch is queued".into()),
            target: None,
        }))
    }

    async fn record_evidence(
        &mut self,
        locked: &LockedEntity,
        evidence_type: EvidenceType,
        event_id: Option<Uuid>,
    ) -> Result<()> {
        let (subject, turn) = (locked.stored.subject, locked.stored.entity.evidence_number());
        let (at, job_id) = (Timestamp::now(), Some(self.job.id));
        evidence::insert(
            self.tx,
            &Evidence { subject, turn, at, evidence_type, event_id, job_id, answer: None },
        )
        .await
    }
}

/// An event without an entity that is applied is a fact.
fn step_alone(applies: bool) -> Step {
    let outcome = if applies { Outcome::APPLIED } else { Outcome::ignored(Reason::Dismissed) };
    Step { outcome: Some(outcome), notice: applies.then_some(EffectType::Fact), ..Step::default() }
}
