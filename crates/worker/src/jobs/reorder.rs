//! Takes an entity whose history is gone over to another `order`.

use hookrail_core::rules::Kind;
use hookrail_store::entities::StoredEntity;
use hookrail_store::reread;

use super::item::{ActionResult, ItemRun};
use crate::reread::{Reread, read_again};
use crate::unit_of_work::LockedEntity;

impl ItemRun<'_, '_> {
    /// Stands in for a rebuild that cannot be done. Without it, an entity whose position the rules
    /// cannot compare would turn every further event away.
    pub async fn reorder(&mut self, stored: StoredEntity, kind: &Kind) -> ActionResult {
        let (subject, mut locked) = (stored.subject, LockedEntity::from(stored));
        let newest = read_again(
            self.tx,
            self.handler,
            &locked.entity().newest_event().into_iter().collect::<Vec<_>>(),
        )
        .await?;
        let position = newest
            .into_iter()
            .find_map(Reread::into_read)
            .and_then(|stored| kind.position_of(&stored.event.reading));
        locked.entity().change_order(kind, position);
        reread::set_ahead(self.tx, subject, &[]).await?;
        self.unit.close(self.tx, vec![locked]).await?;

        let waiting = reread::waiting(self.tx, subject).await?;
        let mut changes = self.replay_events(subject, &waiting).await?.unwrap_or_default();
        let how = if position.is_some() {
            "took the position of its last event"
        } else {
            "counts every further event as newer"
        };
        let replayed = changes.note.map(|note| format!("; {note}")).unwrap_or_default();
        changes.note =
            Some(format!("its history was purged, so it kept its content and {how}{replayed}"));
        Ok(Ok(changes))
    }
}
