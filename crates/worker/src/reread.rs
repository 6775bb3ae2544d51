//! Reads stored events again from their deliveries' bytes.

use std::collections::HashMap;

use hookrail_core::api::VERSION;
use hookrail_core::enums::Reason;
use hookrail_core::read::Item;
use hookrail_core::rules::Handler;
use hookrail_store::events::{ReadingRow, StoredEvent};
use hookrail_store::reread::{self, Listed};
use hookrail_store::{Result, Tx, former};
use uuid::Uuid;

const PAGE_EVENTS: usize = 500;
const PAGE_BYTES: usize = 4 << 20;

/// The ids in pages that are small enough to load with their deliveries.
pub fn pages(listed: &[Listed]) -> Vec<Vec<Uuid>> {
    let (mut pages, mut bytes) = (Vec::<Vec<Uuid>>::new(), 0);
    for &(id, size) in listed {
        match pages.last_mut().filter(|page| page.len() < PAGE_EVENTS && bytes + size <= PAGE_BYTES)
        {
            Some(page) => page.push(id),
            None => {
                pages.push(vec![id]);
                bytes = 0;
            }
        }
        bytes += size;
    }
    pages
}

pub enum Reread {
    /// With its new reading, subject and handler version, and the status that it had.
    Read(Box<StoredEvent>),
    Purged,
    /// These rules split its delivery otherwise, or turn it away.
    NotFound {
        dismissed: bool,
    },
}

impl Reread {
    pub fn into_read(self) -> Option<StoredEvent> {
        match self {
            Self::Read(stored) => Some(*stored),
            Self::Purged | Self::NotFound { .. } => None,
        }
    }
}

/// One source's events as this handler version reads them. None of them is changed.
pub async fn read_again(tx: &mut Tx, handler: &Handler, events: &[Uuid]) -> Result<Vec<Reread>> {
    let all = reread::events(tx, events).await?;
    let Some(source) = all.first().map(|stored| stored.source.clone()) else {
        return Ok(Vec::new());
    };
    let places: Vec<_> = all.iter().map(|stored| (stored.event.id, stored.item.as_str())).collect();
    let mut items = reread::items(tx, &handler.rules, &places).await?;

    let mut corrected = Vec::new();
    let subjects: HashMap<_, _> =
        all.iter().map(|stored| (stored.event.id, stored.subject)).collect();
    for (id, item) in &mut items {
        // An event that is under its corrected id already stays there.
        if let Some(Item { reading, former_entity_id: Some(former_id), .. }) = item
            && subjects.get(id) != Some(&reading.subject(&source, *id))
        {
            corrected.push((reading, former_id.as_str()));
        }
    }
    former::resolve(tx, &source, &handler.rules, corrected).await?;

    let again = |mut stored: StoredEvent| {
        let Some(item) = items.remove(&stored.event.id) else {
            // Erasing another entity takes a shared delivery, and leaves this event its own
            // payload.
            let is_whole = stored.payload.is_some() && stored.handler_version == handler.version;
            return if is_whole { Reread::Read(Box::new(stored)) } else { Reread::Purged };
        };
        let same_bytes = |item: &Item| {
            stored.payload.as_ref().is_some_and(|payload| payload.text() == item.payload.text())
        };
        let Some(Item { mut reading, payload, .. }) = item.filter(same_bytes) else {
            return Reread::NotFound { dismissed: stored.reason == Some(Reason::Dismissed) };
        };
        // Keys stay, and so does what is wrong with one.
        if let Some(defect) =
            stored.event.reading.defect.take_if(|defect| defect.reason == Reason::KeyReused)
        {
            reading.reuse_key(defect.detail);
        }
        // So does the API version that it was listed in, whatever the webhooks' is now.
        let is_other = stored.event.reading.has_defect(Reason::OtherVersion);
        if is_other && !reading.has_defect(Reason::Filtered) {
            reading.defect = stored.event.reading.defect.take();
            reading.values.extend(stored.event.reading.values.remove_entry(VERSION));
        }
        stored.subject = reading.subject(&stored.source, stored.event.id);
        (stored.event.reading, stored.payload) = (reading, Some(payload));
        stored.handler_version.clone_from(&handler.version);
        Reread::Read(Box::new(stored))
    };
    Ok(all.into_iter().map(again).collect())
}

pub async fn store_readings<'a>(
    tx: &mut Tx,
    handler: &Handler,
    events: impl IntoIterator<Item = &'a StoredEvent>,
) -> Result<()> {
    let row = |stored: &StoredEvent| {
        let (event, payload) = (&stored.event, stored.payload.as_ref()?);
        Some(ReadingRow::new(event.id, &stored.source, handler, event.reading.clone(), payload))
    };
    let rows = events.into_iter().filter_map(row).collect::<Result<Vec<_>>>()?;
    reread::replace_readings(tx, &rows).await
}
