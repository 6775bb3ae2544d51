//! What waits for a person: events in review, flagged entities, and fetches that have no answer
//! yet.

use hookrail_store::reports::entities::{
    Entity, EntityFilter, Reconciliation, ReconciliationFilter,
};
use hookrail_store::reports::events::{Event, EventFilter};

use super::{entities, events};
use crate::dashboard::prelude::*;
use crate::query::PageQuery;

/// How many of each are shown. The rest are in their own lists.
const FIRST: usize = 20;

#[derive(Template)]
#[template(path = "review.html")]
struct Review<'a> {
    visit: &'a Visit,
    /// The source, if the page is about one.
    of: Params,
    events: Page<Event>,
    /// Those of the events.
    disputed: Vec<Entity>,
    entities: Page<Entity>,
    fetches: Page<Reconciliation>,
}

pub async fn review(visit: Visit) -> Result<HttpResponse> {
    let Visit { admin, actor, .. } = &visit;
    let (source, first) = (
        visit.query.get("source").map(|name| name.trim().to_owned()),
        PageQuery { limit: Some(FIRST), cursor: None },
    );
    let in_review =
        EventFilter { source: source.clone(), status: Some(Status::Review), ..Default::default() };
    let flagged =
        EntityFilter { source: source.clone(), flagged: Some(true), ..Default::default() };
    let fetching = ReconciliationFilter { source, ..Default::default() };
    let events = admin.events(actor, &in_review, &first).await?;
    let mut disputed = Vec::new();
    for event in &events.items {
        disputed.extend(admin.entity_of(event).await?);
    }
    let review = Review {
        visit: &visit,
        of: visit.query.only(&["source"]),
        events,
        disputed,
        entities: admin.entities(actor, &flagged, &first).await?,
        fetches: admin.reconciliations(actor, &fetching, &visit.query.page(FIRST)?).await?,
    };
    visit
        .page(Section::Review, "Review")
        .lead("Where the rules cannot know what is right, you decide.")
        .show(&review)
}

impl Review<'_> {
    fn rulings(&self, event: &Event) -> Vec<Offer> {
        let offer = |action| self.visit.offer(action, &events::about(event));
        let has_rules = self.visit.settings.sources.contains_key(&event.source);
        has_rules
            .then_some(Act::Apply)
            .into_iter()
            .chain([Act::Dismiss])
            .filter_map(offer)
            .collect()
    }

    fn entity_of(&self, event: &Event) -> Option<&Entity> {
        let name = event.entity.as_ref()?;
        let wanted = (&event.source, &name.kind, &name.id);
        self.disputed.iter().find(|it| (&it.source, &it.kind, &it.id) == wanted)
    }
}
