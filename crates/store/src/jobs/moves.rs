//! The entities that a job's events move to, when other rules read another id in them.

use hookrail_core::event::Subject;

use super::{Item, ItemResult, ItemRole, RunningJob, Summary, finish_items};
use crate::sql::{Params, Record, records};
use crate::{Result, Tx};

/// How many earlier items a dry run repeats, to show what they come to together.
const RELATED: usize = 64;

/// An entity that one item's events have moved to.
#[derive(Debug, Clone)]
pub struct Move {
    /// With its name, and as it was before and is after.
    pub target: Item,
    /// False if the item that they came from has no entity, and shows this one in its place.
    pub has_own_row: bool,
}

impl RunningJob {
    /// The entity as it was before the job first moved events to it. `None` if it has not.
    pub async fn before_moves(
        &self,
        tx: &mut Tx,
        target: Subject,
    ) -> Result<Option<Option<Summary>>> {
        let sql = "
            select before from job_moves where job_id = $1 and target = $2 order by number limit 1";
        let row = tx.row(sql, Params::new().one(self.id).one(target)).await?;
        row.map(|row| row.get("before")).transpose()
    }

    /// The items before this one that have changed its subject or these targets, in their order.
    pub async fn related(
        &self,
        tx: &mut Tx,
        item: &Item,
        targets: Vec<Subject>,
    ) -> Result<Vec<Item>> {
        let sql = format!(
            "select * from job_items where job_id = $1 and subject <> $2 and subject = any(array(
                 select mover from job_moves where job_id = $1 and target = any($3 || $2)
                 union select target from unnest($3) as target where target < $2))
               and role is distinct from 'target'
             order by role is null, subject limit {RELATED}"
        );
        records(&tx.rows(&sql, Params::new().one(self.id).one(item.subject).all(targets)).await?)
    }

    /// Adds the target to the report. One that is yet to be visited reports on itself.
    pub async fn note_move(&self, tx: &mut Tx, mover: Subject, moved: Move) -> Result<()> {
        let Move { mut target, has_own_row } = moved;
        let of_target = || Params::new().one(self.id).one(target.subject);
        let sql = "insert into job_moves (job_id, target, mover, before) values ($1, $2, $3, $4)";
        tx.run(sql, of_target().one(mover).one(Summary::stored(target.before.as_ref()))).await?;
        let sql = "select * from job_items where job_id = $1 and subject = $2";
        let known = tx.row(sql, of_target()).await?.as_ref().map(Item::from_row).transpose()?;
        let result = |before: &Option<Summary>| {
            let differs = Summary::differs(before.as_ref(), target.after.as_ref());
            if differs { ItemResult::Changed } else { ItemResult::Unchanged }
        };
        match known {
            None if has_own_row => {
                target.role = Some(ItemRole::Target);
                let result = result(&target.before);
                finish_items(tx, self.id, &[target.ended(result, "events have moved here")]).await
            }
            Some(Item { result: Some(was), before, .. }) if was != ItemResult::Skipped => {
                let is_new = was != ItemResult::Changed && result(&before) == ItemResult::Changed;
                let sql = "
                    with counted as (update jobs set changed = changed + 1 where id = $1 and $4)
                    update job_items
                    set after = $3, result = case when $4 then 'changed' else result end
                    where job_id = $1 and subject = $2";
                let after = Summary::stored(target.after.as_ref());
                tx.run(sql, of_target().one(after).one(is_new)).await.map(drop)
            }
            _ => Ok(()),
        }
    }
}
