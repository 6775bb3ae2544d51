//! Keeps an event that was read before its kind's `id` was corrected from making an entity under
//! the former id. While gateways are replaced one by one, an object would otherwise get one under
//! each.

use hookrail_core::event::Subject;
use hookrail_core::rules::Handler;
use hookrail_store::events::StoredEvent;
use hookrail_store::{Result, Tx, handlers, outbox};
use uuid::Uuid;

use crate::context::Context;
use crate::reread::{Reread, read_again, store_readings};

/// Takes the pending events of a subject that has no entity yet, each with the rules that read it.
/// Moves those that the present rules give another id, and returns them.
pub async fn move_events(
    context: &Context,
    tx: &mut Tx,
    subject: Subject,
    events: Vec<(&StoredEvent, &Handler)>,
) -> Result<Vec<Uuid>> {
    let Some((first, _)) = events.first() else { return Ok(Vec::new()) };
    let settings = context.settings.current();
    let Some((source, kind)) =
        settings.sources.get(&first.source).zip(first.event.reading.kind.as_ref())
    else {
        return Ok(Vec::new());
    };
    let is_corrected = |handler: &Handler| {
        handler.rules.entities.get(kind).is_some_and(|kind| kind.former_id.is_some())
    };
    let from_before = events
        .iter()
        .filter(|(_, handler)| is_corrected(&source.handler) && !is_corrected(handler));
    let ids: Vec<_> = from_before.map(|(stored, _)| stored.event.id).collect();
    // Until a gateway has the present rules, a worker that does not understand them may be running.
    if ids.is_empty() || !handlers::is_served(tx, &first.source, &source.handler.version).await? {
        return Ok(Vec::new());
    }

    let read =
        read_again(tx, &source.handler, &ids).await?.into_iter().filter_map(Reread::into_read);
    let moved: Vec<_> = read.filter(|stored| stored.subject != subject).collect();
    let ids: Vec<_> = moved.iter().map(|stored| stored.event.id).collect();
    if !moved.is_empty() {
        store_readings(tx, &source.handler, &moved).await?;
        outbox::follow(tx, subject, &ids).await?;
    }
    Ok(ids)
}
