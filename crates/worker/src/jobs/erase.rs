//! Erases what the search has found of one subject.

use hookrail_core::event::Subject;
use hookrail_store::entities::StoredEntity;
use hookrail_store::erase::{self, Records};
use hookrail_store::jobs::{ErasureCounts, Place};

use super::item::{ActionResult, Changes, ItemRun, counted};

impl ItemRun<'_, '_> {
    /// An entity goes whole if it was found itself, or if its data comes from an event that was.
    pub async fn erase(&mut self, subject: Subject, stored: Option<StoredEntity>) -> ActionResult {
        let matches = self.job.matches(self.tx, subject).await?;
        let at = |place| matches.iter().filter(|it| it.found_in == place).map(|it| it.id).collect();
        let records = Records {
            events: at(Place::Event),
            effects: at(Place::Effect),
            answers: at(Place::Answer),
            deliveries: at(Place::Delivery),
        };
        let mut writers = stored.iter().flat_map(|stored| stored.entity.writers());
        let is_whole = matches.iter().any(|it| it.found_in == Place::Entity)
            || writers.any(|event| records.events.contains(&event));
        drop(writers);
        let deliveries = records.deliveries.len() as i64;
        let removed = if is_whole {
            erase::erase(self.tx, subject).await?.unwrap_or_default()
        } else {
            let removed = erase::erase_some(self.tx, subject, records).await?;
            self.recount(subject).await.map(|()| removed)?
        };
        if removed.payloads == 0 && stored.as_ref().is_some_and(StoredEntity::is_erased) {
            return Ok(Ok(Changes {
                note: Some("it was erased before".into()),
                ..Changes::default()
            }));
        }

        let erased = ErasureCounts {
            entities: is_whole.into(),
            events: removed.events,
            deliveries,
            answers: removed.answers,
            effects: removed.effects,
            effects_skipped: removed.effects_skipped,
            effects_in_flight: removed.effects_in_flight,
        };
        let parts =
            [(erased.events, "event"), (erased.answers, "answer"), (erased.effects, "effect")];
        let parts = parts.iter().filter(|(count, _)| *count > 0);
        let mut parts: Vec<_> = parts.map(|(count, noun)| counted(*count, noun)).collect();
        parts.splice(0..0, is_whole.then(|| "its data".into()));
        parts.extend((deliveries > 0).then(|| "the body and headers".into()));
        let mut note = parts.join(", ");
        if erased.effects_skipped > 0 {
            note += &format!("; {} will never be sent", counted(erased.effects_skipped, "effect"));
        }
        if removed.shared_deliveries > 0 {
            note += "; a batch that it shared with others loses its raw body";
        }
        Ok(Ok(Changes { changed_events: true, note: Some(note), erased, ..Changes::default() }))
    }
}
