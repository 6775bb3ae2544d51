//! The steps that a seed and a resend have in common. Both are about one destination, and take
//! their subjects a batch at a time.

use hookrail_core::settings::{Destination, Settings};
use hookrail_store::jobs::{self, Action, Item, JobStatus, Phase, RunningJob};
use hookrail_store::{Result, Tx, entities};

use crate::context::Context;
use crate::unit_of_work::UnitOfWork;

const BATCH: usize = 200;

pub struct Sending<'a, 'v> {
    pub tx: &'v mut Tx,
    pub job: &'v RunningJob,
    pub settings: &'v Settings,
    pub name: &'v str,
    pub destination: &'v Destination,
    pub unit: UnitOfWork<'a>,
}

/// Says whether it got on. `None` once no subject waits beyond the job's cursor.
pub async fn advance<'a>(
    context: &'a Context,
    tx: &mut Tx,
    job: &RunningJob,
    units: &mut Vec<UnitOfWork<'a>>,
) -> Result<Option<bool>> {
    let (settings, name) = (context.settings.current(), job.scope.destination.as_deref());
    let Some((name, destination)) = name.and_then(|name| settings.destinations.get_key_value(name))
    else {
        let error = "the workers' settings lack its destination";
        return jobs::end(tx, job.id, JobStatus::Failed, Some(error)).await.map(Some);
    };
    if job.phase == Phase::Listing {
        let cursor = job.list_for_destination(tx, &destination.followed(&settings)).await?;
        return super::listed_to(tx, job, cursor).await.map(Some);
    }

    let unit = UnitOfWork::new(context, Some(job.id)).in_bulk(true);
    let mut sending = Sending { tx, job, settings: &settings, name, destination, unit };
    let mut items = job.waiting_items(sending.tx, BATCH).await?;
    let Some(last) = items.last().map(|item| item.subject) else { return Ok(None) };
    let is_seed = job.action == Action::Seed;
    let waiting = items.len();
    items.retain(|item| !is_seed || sending.is_in_turn(item));
    let is_deferring = items.len() < waiting;
    let subjects: Vec<_> = items.iter().map(|item| item.subject).collect();
    let locked = entities::try_lock(sending.tx, &subjects).await?;
    items.retain(|item| locked.contains(&item.subject));

    sending.tx.savepoint().await?;
    let finished: Vec<Item> =
        if is_seed { sending.seed(items).await? } else { sending.resend(items).await? };
    let unit = sending.unit;
    if job.dry_run {
        tx.rollback_to().await?;
    } else {
        units.push(unit);
    }
    jobs::finish_items(tx, job.id, &finished).await?;
    jobs::advance(tx, job.id, job.phase, Some(last.0)).await?;
    Ok(Some(is_deferring || !finished.is_empty()))
}
