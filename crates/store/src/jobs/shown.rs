//! Ties a real run to its dry run.

use std::collections::HashMap;

use hookrail_core::event::Subject;
use uuid::Uuid;

use super::items::PAGE;
use super::{Item, Job, RunningJob};
use crate::sql::{Params, Record, records};
use crate::{Result, Tx};

pub struct DryRun {
    pub job: Job,
    /// Its source's handler version when it was asked for.
    pub present_version: String,
}

/// Whoever comes second waits, and then sees the real run of the first.
pub async fn lock_dry_run(tx: &mut Tx, id: Uuid) -> Result<Option<DryRun>> {
    let sql = "
        select *, coalesce(present_version, handler_version) as version from jobs where id = $1
        for no key update";
    let Some(row) = tx.row(sql, Params::new().one(id)).await? else { return Ok(None) };
    Ok(Some(DryRun { job: Job::from_row(&row)?, present_version: row.get("version")? }))
}

pub async fn set_real_run(tx: &mut Tx, dry_run: Uuid, real_run: Uuid) -> Result<()> {
    let sql = "update jobs set real_run = $2 where id = $1";
    tx.run(sql, Params::new().one(dry_run).one(real_run)).await.map(drop)
}

impl RunningJob {
    /// Lists the next page of what its dry run showed. What that skipped is skipped at once.
    pub async fn list_shown(&self, tx: &mut Tx, dry_run: Uuid) -> Result<Option<Uuid>> {
        let sql = format!(
            "with page as materialized (
                 select * from job_items where job_id = $2 and subject > $3
                 order by subject limit {PAGE}
             ), listed as (
                 insert into job_items (job_id, subject, kind, entity_id, version, result, note)
                 select $1, subject, kind, entity_id, case when $4 then version end,
                        case when result = 'skipped' then result end,
                        case when result = 'skipped' then note end
                 from page where role is null on conflict do nothing returning result
             )
             update jobs set (total, done, skipped) = (
                 select total + count(*), done + count(result), skipped + count(result) from listed)
             where id = $1
             returning (select subject from page order by subject offset {PAGE} - 1) as cursor"
        );
        let params = Params::new().one(self.id).one(dry_run).one(self.cursor.unwrap_or_default());
        let row = tx.row(&sql, params.one(!self.action.follows_changes())).await?;
        row.map_or(Ok(None), |row| row.get("cursor"))
    }

    /// What its dry run showed of these subjects. `None` if it has none.
    pub async fn shown(
        &self,
        tx: &mut Tx,
        subjects: Vec<Subject>,
    ) -> Result<Option<HashMap<Subject, Item>>> {
        let Some(dry_run) = self.scope.shown_by else { return Ok(None) };
        let sql = "select * from job_items where job_id = $1 and subject = any($2)";
        let items: Vec<Item> =
            records(&tx.rows(sql, Params::new().one(dry_run).all(subjects)).await?)?;
        Ok(Some(items.into_iter().map(|item| (item.subject, item)).collect()))
    }
}
