//! The tables of deliveries and of events, each of which the other's record shows too.

use hookrail_store::reports::deliveries::Delivery;
use hookrail_store::reports::events::Event;

use super::output::{at, entity, maybe, outcome, table};

pub fn deliveries(deliveries: &[Delivery]) -> String {
    let row = |delivery: &Delivery| {
        let Delivery { id, received_at, source, key_id, size, status, problem, .. } = delivery;
        [
            id.to_string(),
            at(*received_at),
            source.clone(),
            maybe(key_id),
            size.to_string(),
            status.clone(),
            maybe(problem),
        ]
    };
    table(
        ["ID", "RECEIVED", "SOURCE", "KEY", "BYTES", "STATUS", "PROBLEM"],
        deliveries.iter().map(row),
    )
}

pub fn events(events: &[Event]) -> String {
    let row = |event: &Event| {
        [
            event.id.to_string(),
            at(event.received_at),
            event.source.clone(),
            event.event_type.clone(),
            entity(&event.entity),
            maybe(&event.position),
            maybe(&event.state),
            outcome(event.status, event.reason),
        ]
    };
    table(
        ["ID", "RECEIVED", "SOURCE", "TYPE", "ENTITY", "POSITION", "STATE", "STATUS"],
        events.iter().map(row),
    )
}
