//! One round: decides some of the pending events of subjects that are locked.
//!
//! A round is bounded in what it reads, what it makes and how long it takes, and each subject has a
//! share of that. What is left over comes in the next, first the subjects that got no share.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hookrail_core::event::{Defect, Subject};
use hookrail_core::order::decide_alone;
use hookrail_core::rules::Handler;
use hookrail_store::entities::{self, StoredEntity};
use hookrail_store::events::StoredEvent;
use hookrail_store::outbox::{self, OutboxRow, Pending, Portion};
use hookrail_store::{Remedy, Result, Tx};
use indexmap::{IndexMap, IndexSet};

use super::corrected;
use crate::context::{Context, Task, off_runtime};
use crate::handlers::kind_of;
use crate::unit_of_work::{LockedEntity, UnitOfWork};

/// About how many events one round decides, and how many bytes of their payloads it reads.
const EVENTS: usize = 1024;
const PAYLOAD_BYTES: usize = 2 << 20;
/// No subject's share begins after this time.
pub const TIME: Duration = Duration::from_millis(250);
/// A subject's share ends with the event that takes it past this time, or past this many bytes of
/// effects.
const SHARE_TIME: Duration = Duration::from_millis(50);
const SHARE_BYTES: usize = 4 << 20;
/// How long work that is left to a newer release rests before this one looks at it again.
const LEFT_FOR: Duration = Duration::from_secs(3);
const AWAITING_SETTINGS: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Round {
    /// One event for each subject, to find the one that fails.
    pub singly: bool,
    /// The events are not taken at their word, but get this.
    pub defect: Option<Defect>,
}

/// All that deciding a subject's next events needs.
struct SubjectShare {
    subject: Subject,
    locked: Option<LockedEntity>,
    /// Each with the rules that read it, if it has an entity.
    events: Vec<(OutboxRow, StoredEvent, Option<Arc<Handler>>)>,
    has_more: bool,
}

impl Round {
    /// Returns the subjects that have more.
    pub async fn decide(
        &self,
        context: &Context,
        tx: &mut Tx,
        unit: &mut UnitOfWork<'_>,
        subjects: &[Subject],
    ) -> Result<Vec<Subject>> {
        if subjects.is_empty() {
            return Ok(Vec::new());
        }
        let (shares, mut waiting) = self.load(context, tx, unit, subjects).await?;
        let (mut all, mut more) = (Vec::new(), Vec::new());
        off_runtime(|| {
            let began = Instant::now();
            for (place, mut share) in shares.into_iter().enumerate() {
                if place > 0 && (unit.is_full() || began.elapsed() > TIME) {
                    waiting.push(share.subject);
                    continue;
                }
                self.decide_share(unit, &mut share)?;
                all.extend(share.locked);
                more.extend(share.has_more.then_some(share.subject));
            }
            Ok::<_, hookrail_store::Error>(())
        })?;
        more.extend(unit.close(tx, all).await?);
        Ok(waiting.into_iter().chain(more).collect::<IndexSet<_>>().into_iter().collect())
    }

    /// Gives the shares, and the subjects that have work and get none.
    async fn load(
        &self,
        context: &Context,
        tx: &mut Tx,
        unit: &UnitOfWork<'_>,
        subjects: &[Subject],
    ) -> Result<(Vec<SubjectShare>, Vec<Subject>)> {
        let per_subject = if self.singly { 1 } else { (EVENTS / subjects.len()).clamp(4, 256) };
        let mut queues: IndexMap<Subject, Vec<Pending>> = IndexMap::new();
        for pending in
            outbox::load(tx, subjects, Portion { per_subject, bytes: PAYLOAD_BYTES }).await?
        {
            queues.entry(pending.ticket.subject).or_default().push(pending);
        }
        let fits =
            |queue: &mut Vec<Pending>| queue.first().is_some_and(|pending| pending.event.is_some());
        let mut waiting: Vec<_> =
            queues.extract_if(.., |_, queue| !fits(queue)).map(|(subject, _)| subject).collect();
        let mut known =
            entities::load_within(tx, &queues.keys().copied().collect::<Vec<_>>()).await?;

        let mut shares = Vec::new();
        for (subject, queue) in queues {
            let stored = match known.remove(&subject) {
                Some(None) => {
                    waiting.push(subject);
                    continue;
                }
                stored => stored.flatten(),
            };
            let share = SubjectShare {
                subject,
                locked: None,
                events: Vec::new(),
                has_more: queue.len() == per_subject,
            };
            match share.prepare(context, tx, stored, queue).await {
                Ok(share) if share.events.first().is_some_and(|it| unit.awaits_settings(&it.1)) => {
                    let cause = "it waits for a worker whose settings have its source";
                    outbox::defer(tx, subject, AWAITING_SETTINGS, cause).await?;
                }
                Ok(share) => shares.push(share),
                // Here and not by halving the batch, because during an upgrade a whole source may
                // be so.
                Err(error) if error.remedy() == Remedy::LeaveToNewer => {
                    context.warn(Task::Applying, &error);
                    outbox::defer(tx, subject, LEFT_FOR, &error.to_string()).await?;
                }
                Err(error) => return Err(error),
            }
        }
        Ok((shares, waiting))
    }

    fn decide_share(&self, unit: &mut UnitOfWork<'_>, share: &mut SubjectShare) -> Result<()> {
        let (began, made_before) = (Instant::now(), unit.bytes_made());
        let mut events = std::mem::take(&mut share.events).into_iter();
        for (queued, mut stored, handler) in events.by_ref() {
            stored.event.reading.defect = self.defect.clone().or(stored.event.reading.defect);
            if let Some(((kind, id), handler)) = stored.event.reading.entity().zip(handler) {
                let locked = share
                    .locked
                    .get_or_insert_with(|| StoredEntity::new(&stored.source, kind, id).into());
                let kind = kind_of(&handler, kind)?;
                if locked.keeps_out(kind, &stored) {
                    unit.erase(&stored);
                    continue;
                }
                let step = locked.entity().decide(kind, &stored.event);
                unit.note(Some(locked), Some(&stored), step);
            } else {
                unit.note(None, Some(&stored), decide_alone(&stored.event));
            }
            unit.dequeue(queued);
            let is_over =
                began.elapsed() > SHARE_TIME || unit.bytes_made() - made_before >= SHARE_BYTES;
            if is_over || share.locked.as_ref().is_some_and(LockedEntity::lets_others_through) {
                break;
            }
        }
        share.has_more |= events.len() > 0;
        Ok(())
    }
}

impl SubjectShare {
    async fn prepare(
        mut self,
        context: &Context,
        tx: &mut Tx,
        stored: Option<Result<StoredEntity>>,
        queue: Vec<Pending>,
    ) -> Result<Self> {
        self.locked = stored.transpose()?.map(LockedEntity::from);
        for Pending { ticket: queued, event } in queue {
            let Some(stored) = event.transpose()? else {
                self.has_more = true;
                break;
            };
            let handler = match stored.event.reading.entity() {
                Some(_) => {
                    Some(context.handlers.get(tx, &stored.source, &stored.handler_version).await?)
                }
                None => None,
            };
            self.events.push((queued, stored, handler));
        }
        if self.locked.is_none() {
            let events = self
                .events
                .iter()
                .filter_map(|(_, stored, handler)| Some((stored, handler.as_deref()?)));
            let moved = corrected::move_events(context, tx, self.subject, events.collect()).await?;
            self.events.retain(|(queued, ..)| !moved.contains(&queued.event_id));
        }
        Ok(self)
    }
}
