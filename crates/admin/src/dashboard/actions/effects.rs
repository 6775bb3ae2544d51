//! Retrying and skipping effects, one or many.

use std::time::{Duration, Instant};

use hookrail_core::action::EffectAction;
use hookrail_store::versions;
use jiff::Timestamp;

use super::{Notice, Outcome};
use crate::dashboard::prelude::*;
use crate::service::{BulkRequest, BulkResult};

/// After this long the form comes back for the rest, before a proxy gives up on the request.
const PATIENCE: Duration = Duration::from_secs(15);

const FILTER: [&str; 7] =
    ["destination", "status", "source", "entity_id", "type", "since", "until"];

/// The same text for the same filter, however its times are written.
pub(super) fn filter(params: &Params) -> String {
    let value = |name| match name {
        "since" | "until" => params.time(name).map(|time| time.as_second().to_string()),
        _ => params.get(name).map(String::from),
    };
    let filter =
        FILTER.into_iter().fold(Params::new(), |all, name| all.with_some(name, value(name)));
    filter.at("/effects")
}

/// A count is asked for, or the filter is no longer the one that was counted.
pub(super) fn needs_count(sent: &Params) -> bool {
    sent.has("dry_run") || sent.get("counted").is_some_and(|counted| counted != filter(sent))
}

async fn request(visit: &Visit, params: &Params) -> Result<BulkRequest> {
    let id = |name| params.has(name).then(|| super::id(params, name)).transpose();
    let (cursor, ids) = (id("cursor")?, Vec::from_iter(id("effect_id")?));
    let request = BulkRequest { cursor, ids, ..params.without(&["effect_id"]).parse()? };
    if let [id] = request.ids[..] {
        let status = visit.admin.effect(&visit.actor, id).await?.effect.status;
        let is_open = matches!(status, EffectStatus::Pending | EffectStatus::Dead);
        if !is_open || request.status.is_some_and(|shown| shown != status) {
            return Err(Error::Conflict(versions::refusal(format_args!("the effect is {status}"))));
        }
    }
    Ok(request)
}

/// What the action would do, and as of when. Nothing while the filter is not one that it takes.
pub(super) async fn count(
    visit: &Visit,
    action: EffectAction,
    params: &Params,
) -> Result<(Vec<String>, Option<Timestamp>)> {
    let params = params.only(&FILTER).and(&params.only(&["cursor", "effect_id"]));
    let count = async {
        let request = request(visit, &params.with("reason", "count").with("dry_run", true)).await?;
        visit.admin.retry_or_skip_all(&visit.actor, action, &request).await
    };
    match count.await {
        Err(Error::Invalid(_)) => Ok((Vec::new(), None)),
        counted => counted.map(|counted| (counted.explanation(action), counted.as_of)),
    }
}

pub(super) async fn change(
    visit: &Visit,
    action: EffectAction,
    params: &Params,
) -> Result<Outcome> {
    let mut request = request(visit, params).await?;
    let (began, mut sum) = (Instant::now(), BulkResult::default());
    loop {
        sum = sum.and(visit.admin.retry_or_skip_all(&visit.actor, action, &request).await?);
        request.cursor = sum.next;
        if sum.next.is_none() || began.elapsed() > PATIENCE {
            break;
        }
    }
    let mut lines = sum.explanation(action);
    let address = match (&request.ids[..], sum.next) {
        ([id], _) => format!("/effects/{id}"),
        (_, Some(cursor)) => {
            lines.push(format!("{} more match: send the form again.", sum.remaining.grouped()));
            visit.here(&params.with("cursor", cursor))
        }
        _ => params.only(&FILTER).without(&["status"]).at("/effects"),
    };
    let notice = Notice { is_warning: lines.len() > 1 || sum.changed == 0, text: lines.join(" ") };
    Ok(Outcome { address, notice: Some(notice) })
}
