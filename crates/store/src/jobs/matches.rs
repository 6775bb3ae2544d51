//! What a search or an erasure has found, and what the erasure has removed.

use hookrail_core::enums;
use hookrail_core::event::Subject;
use hookrail_core::search::Terms;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::RunningJob;
use crate::audit::Act;
use crate::sql::{Bytea, Params, batch, column, stored_enums, stored_json};
use crate::{Result, Tx};

enums! {
    /// Where something was found.
    #[derive(ToSchema)]
    pub enum Place {
        Event,
        /// In its headers, or in one that has no event of its own.
        Delivery,
        /// In its data.
        Entity,
        Answer,
        /// In its body, or in what its destination answered.
        Effect,
    }
}
stored_enums!(Place);

batch! {
    /// A delivery is its own subject, and an entity's id is its subject.
    #[derive(Debug, Clone, Copy)]
    pub struct Match { pub id: Uuid, pub found_in: Place, pub subject: Subject }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct ErasureCounts {
    /// Those that are erased whole.
    pub entities: i64,
    pub events: i64,
    /// Those that had no event of their own: repeats, and what could not be read.
    pub deliveries: i64,
    pub answers: i64,
    pub effects: i64,
    /// Those of the effects that had not been delivered, and now never will be.
    pub effects_skipped: i64,
    /// Those that were being sent, and may still arrive.
    pub effects_in_flight: i64,
}
stored_json!(ErasureCounts);
stored_json!(Terms);

impl std::ops::AddAssign for ErasureCounts {
    fn add_assign(&mut self, more: Self) {
        self.entities += more.entities;
        self.events += more.events;
        self.deliveries += more.deliveries;
        self.answers += more.answers;
        self.effects += more.effects;
        self.effects_skipped += more.effects_skipped;
        self.effects_in_flight += more.effects_in_flight;
    }
}

impl RunningJob {
    pub async fn terms(&self, tx: &mut Tx) -> Result<Option<Terms>> {
        let rows =
            tx.rows("select terms from jobs where id = $1", Params::new().one(self.id)).await?;
        Ok(column(&rows, "terms")?.pop().flatten())
    }

    /// Stores what a page held. A search's total counts the matches, and an erasure's their
    /// subjects, which become its items. Gives that total.
    pub async fn add_matches(&self, tx: &mut Tx, found: &[Match], read: usize) -> Result<i64> {
        let sql = "
            with found as (
                insert into job_matches (job_id, id, place, subject)
                select $1, id, found_in, subject from $new on conflict do nothing returning subject
            ), listed as (
                insert into job_items (job_id, subject)
                select distinct $1, subject from found where $3 on conflict do nothing returning 1
            )
            update jobs set listed = listed + $2, total = total +
                case when $3 then (select count(*) from listed)
                     else (select count(*) from found) end
            where id = $1 returning total";
        let erases = self.action == super::Action::ErasePerson;
        let params = Params::new().one(self.id).one(read).one(erases);
        let rows = tx.rows(sql, params.batch("new", found.iter().copied())).await?;
        Ok(column(&rows, "total")?.pop().unwrap_or_default())
    }

    /// Notes how far the search has come: `passes` is the table that it reads.
    pub async fn searched_to(
        &self,
        tx: &mut Tx,
        (passes, cursor): (u32, Option<Uuid>),
        percent: i32,
    ) -> Result<()> {
        let sql = "update jobs set passes = $2, cursor = $3, percent = $4 where id = $1";
        tx.run(sql, Params::new().one(self.id).one(passes).one(cursor).one(percent)).await.map(drop)
    }

    /// Those of one subject. A real run has its dry run's.
    pub async fn matches(&self, tx: &mut Tx, subject: Subject) -> Result<Vec<Match>> {
        let sql = "select id, place from job_matches where job_id = $1 and subject = $2";
        let params = Params::new().one(self.scope.shown_by.unwrap_or(self.id)).one(subject);
        let rows = tx.rows(sql, params).await?;
        rows.iter()
            .map(|row| Ok(Match { id: row.get("id")?, found_in: row.get("place")?, subject }))
            .collect()
    }

    pub async fn count_erased(&self, tx: &mut Tx, more: ErasureCounts) -> Result<()> {
        let of_job = || Params::new().one(self.id);
        let rows = tx.rows("select erased from jobs where id = $1", of_job()).await?;
        let mut counts =
            column::<Option<ErasureCounts>>(&rows, "erased")?.pop().flatten().unwrap_or_default();
        counts += more;
        let counts = Bytea(serde_json::to_vec(&counts)?);
        tx.run("update jobs set erased = $2 where id = $1", of_job().one(counts)).await.map(drop)
    }

    /// A job is purged in time, and the audit log is not.
    pub async fn write_receipt(&self, tx: &mut Tx) -> Result<()> {
        let sql = "
            insert into audit_log (actor, action, target, reason, detail)
            select requested_by, $2, id::text, reason, jsonb_build_object(
                'source', source, 'left_alone', skipped,
                'erased', convert_from(erased, 'UTF8')::jsonb)::text
            from jobs where id = $1";
        tx.run(sql, Params::new().one(self.id).one(Act::ErasureDone)).await.map(drop)
    }
}
