//! One box for whatever was copied from a log or a provider's console.

use hookrail_store::reports::deliveries::{Delivery, DeliveryFilter};
use hookrail_store::reports::entities::{Entity, EntityFilter};
use hookrail_store::reports::events::{Event, EventFilter};

use crate::dashboard::prelude::*;
use crate::dashboard::visit::see_other;
use crate::query::PageQuery;

const FIRST: usize = 20;

#[derive(Template)]
#[template(path = "search.html")]
struct Results {
    entities: Vec<Entity>,
    /// Those to which their provider gave this id.
    deliveries: Vec<Delivery>,
    in_payloads: Option<Offer>,
    /// Each with its heading, and the address of the whole list.
    lists: Vec<(&'static str, String, Vec<Event>)>,
}

pub async fn search(visit: Visit) -> Result<HttpResponse> {
    let Visit { admin, actor, .. } = &visit;
    let Some(text) = visit.query.get("q").map(str::trim).filter(|text| !text.is_empty()) else {
        return Ok(see_other("/events").finish());
    };
    let first = PageQuery { limit: Some(FIRST), cursor: None };
    let by_id = EntityFilter { id: Some(text.into()), ..Default::default() };
    let entities = admin.entities(actor, &by_id, &first).await?.items;
    let mut lists = Vec::new();
    for (heading, name) in [
        ("Events with this key", "key"),
        ("Events of this type", "type"),
        ("Events of this entity", "entity_id"),
    ] {
        // Only an entity that no worker has made yet needs to be found by its events.
        if name != "entity_id" || entities.is_empty() {
            let filter = Params::new().with(name, text);
            let events = admin.events(actor, &filter.parse::<EventFilter>()?, &first).await?.items;
            lists.extend((!events.is_empty()).then(|| (heading, filter.at("/events"), events)));
        }
    }
    let by_provider = DeliveryFilter { provider_id: Some(text.into()), ..Default::default() };
    let mut deliveries = Vec::new();
    // Many providers' id for a delivery is its event's key, and that event lists its deliveries.
    if lists.is_empty() {
        deliveries = admin.deliveries(actor, &by_provider, &first).await?.items;
    }
    let only = match (&entities[..], &lists[..], text.parse()) {
        ([], [], _) if deliveries.len() == 1 => Some(format!("/deliveries/{}", deliveries[0].id)),
        _ if !deliveries.is_empty() => None,
        ([entity], [], _) => Some(entity.address(&entity.source)),
        ([], [(_, _, events)], _) if events.len() == 1 => Some(format!("/events/{}", events[0].id)),
        ([], [], Ok(id)) => record(&visit, id).await?,
        _ => None,
    };
    match only {
        Some(address) => Ok(see_other(&address).finish()),
        None => visit.page(None, format!("Search for “{text}”")).show(&Results {
            entities,
            deliveries,
            lists,
            in_payloads: visit.offer(Act::Search, &Params::new()),
        }),
    }
}

/// The address of what Hookrail gave this id to.
async fn record(Visit { admin, actor, .. }: &Visit, id: Uuid) -> Result<Option<String>> {
    let tries = [
        ("effects", admin.effect(actor, id).await.map(drop)),
        ("events", admin.event(actor, id).await.map(drop)),
        ("deliveries", admin.delivery(actor, id).await.map(drop)),
        ("jobs", admin.job(actor, id).await.map(drop)),
    ];
    let found = tries.into_iter().find(|(_, tried)| !matches!(tried, Err(Error::NotFound(_))));
    found.map(|(list, tried)| tried.map(|()| format!("/{list}/{id}"))).transpose()
}
