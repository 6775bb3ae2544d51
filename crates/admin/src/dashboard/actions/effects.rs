//! Retrying and skipping effects, one or many.

use std::time::{Duration, Instant};

use hookrail_core::action::EffectAction;

use crate::dashboard::prelude::*;
use crate::service::BulkRequest;

/// After this long the form comes back for the rest, before a proxy gives up on the request.
const PATIENCE: Duration = Duration::from_secs(15);

/// `None` while the filter is not one that the action would take.
pub(super) async fn count(
    visit: &Visit,
    action: EffectAction,
    params: &Params,
) -> Result<Option<i64>> {
    let count = async {
        let request = params.with("reason", "count").with("dry_run", true).parse()?;
        let request = BulkRequest { cursor: super::id(params, "cursor").ok(), ..request };
        visit.admin.retry_or_skip_all(&visit.actor, action, &request).await
    };
    match count.await {
        Err(Error::Invalid(_)) => Ok(None),
        counted => Ok(Some(counted?.remaining)),
    }
}

pub(super) async fn change(
    visit: &Visit,
    action: EffectAction,
    params: &Params,
    reason: &str,
) -> Result<HttpResponse> {
    let Visit { admin, actor, .. } = visit;
    let done = if action == EffectAction::Retry { "will be sent again" } else { "skipped" };
    if params.has("effect_id") {
        let effect =
            admin.retry_or_skip(actor, action, super::id(params, "effect_id")?, reason).await?;
        let caveat = if action == EffectAction::Skip {
            " If it was being sent just now, it may still arrive."
        } else {
            ""
        };
        return Ok(
            visit.tell(&format!("1 effect {done}.{caveat}"), &format!("/effects/{}", effect.id))
        );
    }
    let cursor = params.has("cursor").then(|| super::id(params, "cursor")).transpose()?;
    let mut request = BulkRequest { cursor, ..params.parse()? };
    let (began, mut changed, mut left_alone, mut in_flight) = (Instant::now(), 0, 0, 0);
    let remaining = loop {
        let result = admin.retry_or_skip_all(actor, action, &request).await?;
        (changed, left_alone, request.cursor) =
            (changed + result.changed, left_alone + result.left_alone, result.next);
        in_flight += result.in_flight;
        if result.next.is_none() || began.elapsed() > PATIENCE {
            break result.remaining;
        }
    };
    let mut notice = format!("{} {done}.", changed.of("effect", "effects"));
    if left_alone > 0 {
        notice += &format!(
            " {} left alone: delivered meanwhile, or overtaken by a later change.",
            left_alone.grouped()
        );
    }
    if in_flight > 0 {
        notice += &format!(
            " {} being sent, and not skipped: pause the destination, and skip again.",
            in_flight.grouped()
        );
    }
    Ok(match request.cursor {
        Some(cursor) => {
            let notice =
                format!("{notice} {} more match: send the form again.", remaining.grouped());
            visit.tell(&notice, &visit.here(&params.with("cursor", cursor)))
        }
        None => {
            visit.tell(&notice, &params.without(&["reason", "status", "cursor"]).at("/effects"))
        }
    })
}
