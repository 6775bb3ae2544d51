//! Sources: how each is set up, and what it has refused.

use hookrail_store::refusals::{Refusal, RefusalCause, RefusalFilter};
use hookrail_store::reports::deliveries::{Delivery, DeliveryFilter};
use jiff::SignedDuration;

use crate::dashboard::prelude::*;
use crate::health::Concern;
use crate::query::PageQuery;
use crate::service::SourceDetail;

/// How many deliveries and refusals a source's page shows.
const LAST: usize = 5;

#[derive(Template)]
#[template(path = "sources.html")]
struct List {
    sources: Vec<SourceDetail>,
    pager: Pager,
}

pub async fn list(visit: Visit) -> Result<HttpResponse> {
    let Page { items: sources, next } = visit.admin.sources(&visit.actor, &visit.paging()?).await?;
    visit.page(Section::Sources, "Sources").show(&List { sources, pager: visit.pager(&next) })
}

#[derive(Template)]
#[template(path = "source.html")]
struct Record<'a> {
    source: &'a SourceDetail,
    is_public: bool,
    concerns: Vec<Concern>,
    deliveries: Vec<Delivery>,
    refusals: Vec<Refusal>,
}

pub async fn source(visit: Visit, name: Path<String>) -> Result<HttpResponse> {
    let (Visit { admin, actor, .. }, last) =
        (&visit, PageQuery { limit: Some(LAST), cursor: None });
    let (source, of) = (admin.source(actor, &name).await?, Params::new().with("source", &*name));
    let mut concerns = admin.health(actor, Some(&name)).await?.concerns;
    concerns.retain(|concern| concern.source.is_some());
    // No index has a source's deliveries, so only the day before its last one is searched.
    let mut deliveries = Vec::new();
    if let Some(at) = source.last_delivery_at {
        let [since, until] =
            [-24, 1].map(|hours| at.checked_add(SignedDuration::from_hours(hours)).ok());
        let filter = DeliveryFilter { since, until, ..of.parse()? };
        deliveries = admin.deliveries(actor, &filter, &last).await?.items;
    }
    let record = Record {
        source: &source,
        is_public: visit.settings.gateway.public_url.is_some(),
        concerns,
        deliveries,
        refusals: admin.refusals(actor, &of.parse()?, &last).await?.items,
    };
    let has_any = source.last_delivery_at.is_some();
    visit
        .page(Section::Sources, &source.name)
        .offer_if(has_any, Act::Search, &of)
        .offer_if(has_any, Act::ErasePerson, &of)
        .refresh((!has_any).then_some(2))
        .show(&record)
}

#[derive(Template)]
#[template(path = "refusals.html")]
struct Refusals {
    filters: Filters,
    pager: Pager,
    refusals: Vec<Refusal>,
}

pub async fn refusals(mut visit: Visit) -> Result<HttpResponse> {
    let filter: RefusalFilter = visit.filter()?;
    let Page { items, next } =
        visit.admin.refusals(&visit.actor, &filter, &visit.paging()?).await?;
    let fields = vec![visit.sources(), Field::word("cause", "Cause", RefusalCause::ALL)];
    visit
        .page(Section::Refusals, "Refusals")
        .lead("A sample: the newest 20 of each source and cause. No secret and no body is kept.")
        .show(&Refusals {
            filters: visit.filters(fields, Vec::new()),
            pager: visit.pager(&next),
            refusals: items,
        })
}
