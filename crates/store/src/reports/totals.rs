//! How long a list is.

use hookrail_core::event::Subject;

use super::audit::{self, AuditFilter};
use super::deliveries::{self, DeliveryFilter};
use super::effects::{self, EffectFilter};
use super::entities::{self, EntityFilter};
use super::events::{self, EventFilter};
use super::jobs::{self, JobFilter};
use super::search::Search;
use crate::sql::{Params, column};
use crate::{Result, Store};

/// Where counting stops, so that it costs no more than a few pages do.
const COUNTED: i64 = 10_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Total {
    Exactly(i64),
    MoreThan(i64),
}

#[derive(Debug, Clone, Copy)]
pub enum List<'a> {
    Events(&'a EventFilter),
    Deliveries(&'a DeliveryFilter),
    Entities(&'a EntityFilter),
    Effects(&'a EffectFilter),
    Jobs(&'a JobFilter),
    Audit(&'a AuditFilter),
}

/// `unstored` as for [`events::list`].
pub async fn of(store: &Store, list: List<'_>, unstored: &[Subject]) -> Result<Total> {
    if let Some((measure, source, label, detail)) = kept_count(list) {
        let sql = "
            select coalesce(sum(n), 0)::bigint as n from current_counts
            where measure = $1 and ($2 is null or source = $2) and ($3 is null or label = $3)
              and ($4 is null or detail = $4)";
        let params = Params::new().one(measure).one(source).one(label).one(detail);
        let count = column(&store.rows(sql, params).await?, "n")?.pop();
        return Ok(Total::Exactly(count.unwrap_or_default()));
    }
    let search = match list {
        List::Events(filter) => events::search(store, filter, unstored, None).await?,
        List::Deliveries(filter) => deliveries::search(filter, None),
        List::Entities(filter) => entities::narrowed(Search::by_subject("entities", None), filter),
        List::Effects(filter) => effects::search(filter, None),
        List::Jobs(filter) => jobs::search(filter, None),
        List::Audit(filter) => audit::search(filter, None),
    };
    let count = search.count_up_to(store, COUNTED + 1).await?;
    Ok(if count > COUNTED { Total::MoreThan(COUNTED) } else { Total::Exactly(count) })
}

type CountKey<'a> = (&'static str, Option<&'a String>, Option<&'a str>, Option<&'a str>);

/// The measure, source, label and detail of a filter that asks for nothing but what is counted as
/// things happen.
fn kept_count(list: List<'_>) -> Option<CountKey<'_>> {
    match list {
        List::Events(all @ EventFilter { source, status, reason, .. }) => {
            let rest = EventFilter { source: None, status: None, reason: None, ..all.clone() };
            let (status, reason) = (status.map(Into::into), reason.map(Into::into));
            (rest == EventFilter::default()).then_some(("event", source.as_ref(), status, reason))
        }
        List::Effects(all @ EffectFilter { source, status, destination, .. }) => {
            let rest =
                EffectFilter { source: None, status: None, destination: None, ..all.clone() };
            let key = ("effect", source.as_ref(), status.map(Into::into), destination.as_deref());
            (rest == EffectFilter::default()).then_some(key)
        }
        List::Entities(all @ EntityFilter { source, flag: Some(flag), .. }) => {
            let rest = EntityFilter { source: None, flag: None, latest: None, ..all.clone() };
            let key = ("flag", source.as_ref(), Some(flag.as_str()), None);
            (rest == EntityFilter::default()).then_some(key)
        }
        _ => None,
    }
}
