//! Sends each entity as it is now to one destination.
//!
//! The job goes through its entities several times, and leaves a child until its parents have had
//! their turn. Lanes are leased oldest first, and the child's then waits for its parents'.

use hookrail_core::effect::{seed, seed_rank};
use hookrail_core::forward::taken_parents;
use hookrail_core::lane::Parent;
use hookrail_store::entities::{self, StoredEntity};
use hookrail_store::jobs::{Item, ItemResult, Summary};
use hookrail_store::{Remedy, Result, effects};

use super::sending::Sending;
use crate::unit_of_work::LockedEntity;

/// After this many passes beyond its kind's, a child is taken to be its own ancestor.
const GENERATIONS: usize = 8;

impl Sending<'_, '_> {
    fn rank(&self, item: &Item) -> usize {
        let rules =
            self.settings.sources.iter().filter(|(name, _)| self.destination.follows_source(name));
        let kind = item.kind.as_deref().unwrap_or_default();
        rules.map(|(_, source)| seed_rank(&source.handler.rules, kind)).max().unwrap_or(0)
    }

    /// Whether the kinds of its parents have had a pass.
    pub fn is_in_turn(&self, item: &Item) -> bool {
        self.rank(item) <= self.job.passes as usize
    }

    /// For locked subjects. Gives those that are done with.
    pub async fn seed(&mut self, items: Vec<Item>) -> Result<Vec<Item>> {
        let subjects: Vec<_> = items.iter().map(|item| item.subject).collect();
        let mut known = entities::load_within(self.tx, &subjects).await?;
        let (mut finished, mut loaded) = (Vec::new(), Vec::new());
        for item in items {
            match known.remove(&item.subject) {
                Some(Some(Ok(stored))) => loaded.push((item, self.parents(&stored), stored)),
                Some(Some(Err(error))) if error.remedy() == Remedy::Isolate => {
                    finished.push(item.ended(ItemResult::Skipped, error.to_string()));
                }
                None => finished.push(item.ended(ItemResult::Skipped, "it no longer exists")),
                Some(_) => {}
            }
        }
        let parents = loaded.iter().flat_map(|(_, parents, _)| parents).map(|it| it.subject);
        let waiting = self.job.still_waiting(self.tx, parents.collect()).await?;
        let deleted = loaded.iter().filter(|(.., stored)| stored.entity.view().deleted);
        let told =
            effects::told(self.tx, self.name, deleted.map(|it| it.2.subject).collect()).await?;

        let mut changed = Vec::new();
        for (mut item, parents, stored) in loaded {
            let may_wait = (self.job.passes as usize) < self.rank(&item) + GENERATIONS;
            if may_wait && parents.iter().any(|parent| waiting.contains(&parent.subject)) {
                continue;
            }
            item.before = Some(Summary::from(&stored.entity));
            item.after.clone_from(&item.before);
            let mut locked = LockedEntity::from(stored);
            let stored = &mut locked.stored;
            let verdict = match self.settings.sources.get(&stored.source) {
                None => Err("its source has left the settings"),
                _ if stored.is_erased() && !stored.entity.view().deleted => {
                    Err("its data was erased")
                }
                _ if stored.entity.view().deleted && !told.contains(&stored.subject) => {
                    Err("it is deleted, and the destination has had nothing of it")
                }
                Some(source) => {
                    seed((self.name, self.destination), source, &stored.kind, &mut stored.entity)
                }
            };
            finished.push(match verdict {
                Err(why) => item.ended(ItemResult::Skipped, why),
                Ok(()) => {
                    self.unit.seed((self.name, self.destination), &locked, parents);
                    changed.extend(self.destination.once.then_some(locked));
                    item.ended(ItemResult::Changed, "an effect is queued")
                }
            });
        }
        self.unit.close(self.tx, changed).await.map(|_| finished)
    }

    fn parents(&self, stored: &StoredEntity) -> Vec<Parent> {
        let Some(source) = self.settings.sources.get(&stored.source) else { return Vec::new() };
        let all = taken_parents(
            self.destination,
            (&stored.source, source),
            stored.subject,
            &stored.entity,
        );
        all.into_iter().map(|parent| Parent { is_seeded: true, ..parent }).collect()
    }
}
