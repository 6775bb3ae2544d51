//! Rebuilds many entities with the statements of one. Most have a few events and nothing else, and
//! the statements would cost more than the events.

use std::collections::HashMap;

use hookrail_core::event::Subject;
use hookrail_core::rules::Kind;
use hookrail_store::entities::{self, StoredEntity};
use hookrail_store::events::StoredEvent;
use hookrail_store::jobs::{Item, ItemResult, Summary};
use hookrail_store::reread::{self, PlainHistory};
use hookrail_store::{Result, Tx};

use super::Fold;
use crate::jobs::item::ItemRun;
use crate::reread::{Reread, pages, read_again, store_readings};

/// An entity with more events is rebuilt alone.
const EVENTS: usize = 100;

struct Plain<'k> {
    stored: StoredEntity,
    kind: &'k Kind,
    history: PlainHistory,
    events: Vec<StoredEvent>,
}

impl<'v> ItemRun<'_, 'v> {
    /// Gives the results of the first of these items. It stops before one that needs a visit of its
    /// own, because that may move events to those after it.
    pub async fn rebuild_together(&mut self, items: &[Item]) -> Result<Vec<Item>> {
        let mut all = self.load_plain(items).await?;
        self.read_events(&mut all).await?;
        let (mut finished, mut concluded) = (Vec::new(), Vec::new());
        for (Plain { stored, kind, history, events }, item) in all.into_iter().zip(items) {
            let mut fold = Fold::new(stored.subject, Some(kind), Vec::new());
            for event in events {
                fold.take(self.tx, event).await?;
            }
            let (before, name) = (Summary::from(&stored.entity), (&stored.kind, &stored.id));
            let (kind, entity_id) = (Some(name.0.clone()), Some(name.1.clone()));
            let (changes, conclusion) = self.conclude(fold, stored.into()).await?;
            let version = (self.job.dry_run || self.expected_version(item).is_some())
                .then_some(history.version);
            let (before, note) = (Some(before), changes.note);
            let item = Item { kind, entity_id, before, note, version, ..item.clone() };
            finished.push((item, changes.changed_events));
            concluded.push(conclusion);
        }
        self.store_conclusions(concluded).await?;
        with_results(self.tx, finished).await
    }

    async fn load_plain(&mut self, items: &[Item]) -> Result<Vec<Plain<'v>>> {
        let subjects: Vec<_> = items.iter().map(|item| item.subject).collect();
        let locked = entities::try_lock(self.tx, &subjects).await?;
        let mut histories = reread::plain_histories(self.tx, self.job.id, &locked, EVENTS).await?;
        let subjects: Vec<_> = locked.into_iter().filter(|it| histories.contains_key(it)).collect();
        let mut known = entities::load_within(self.tx, &subjects).await?;
        let plain = |item: &Item| {
            let (history, stored) =
                (histories.remove(&item.subject)?, known.remove(&item.subject)??.ok()?);
            let kind = self.kind(&stored.kind).filter(|kind| stored.entity.is_comparable(kind))?;
            let is_expected = self.expected_version(item).is_none_or(|it| *it == history.version);
            let is_plain = is_expected && !stored.history_purged && item.role.is_none();
            is_plain.then_some(Plain { stored, kind, history, events: Vec::new() })
        };
        Ok(items.iter().map_while(plain).collect())
    }

    /// Keeps the first entities whose events are all in one page, and all stay theirs.
    async fn read_events(&mut self, all: &mut Vec<Plain<'v>>) -> Result<()> {
        let listed: Vec<_> = all.iter().flat_map(|plain| &plain.history.events).copied().collect();
        let page = pages(&listed).into_iter().next().unwrap_or_default();
        let read = read_again(self.tx, self.handler, &page).await?;
        let mut read: HashMap<_, _> =
            read.into_iter().filter_map(Reread::into_read).map(|it| (it.event.id, it)).collect();
        let fill = |mut plain: Plain<'v>| {
            let subject = plain.stored.subject;
            let own = |(id, _): &_| read.remove(id).filter(|event| event.subject == subject);
            plain.events = plain.history.events.iter().map(own).collect::<Option<_>>()?;
            Some(plain)
        };
        *all = std::mem::take(all).into_iter().map_while(fill).collect();
        store_readings(self.tx, self.handler, all.iter().flat_map(|plain| &plain.events)).await
    }
}

/// Each comes with whether any of its events has changed.
async fn with_results(tx: &mut Tx, finished: Vec<(Item, bool)>) -> Result<Vec<Item>> {
    let subjects: Vec<_> = finished.iter().map(|(item, _)| item.subject).collect();
    let stored = entities::load(tx, &subjects).await?;
    let mut after: HashMap<Subject, _> =
        stored.iter().map(|it| (it.subject, Summary::from(&it.entity))).collect();
    let with_result = |(item, changed_events): (Item, bool)| {
        let after = after.remove(&item.subject);
        let is_changed = changed_events || Summary::differs(item.before.as_ref(), after.as_ref());
        let result = Some(if is_changed { ItemResult::Changed } else { ItemResult::Unchanged });
        Item { result, after, ..item }
    };
    Ok(finished.into_iter().map(with_result).collect())
}
