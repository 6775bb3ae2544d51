//! The subjects of a job, and what it did to each.

use std::collections::HashSet;

use hookrail_core::action::{Eligible, Kinds};
use hookrail_core::enums;
use hookrail_core::enums::Flag;
use hookrail_core::event::Subject;
use hookrail_core::order::Entity;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Action, RunningJob};
use crate::sql::{Bytea, Params, Record, batch, column, record, stored_enums, stored_json};
use crate::{Result, Tx};

/// How many rows one step of listing looks at.
pub(super) const PAGE: usize = 5000;

enums! {
    #[derive(utoipa::ToSchema)]
    pub enum ItemResult { Changed, Unchanged, Skipped }
}

enums! {
    /// An item that listing the scope did not give.
    pub enum ItemRole {
        /// One that gave no event.
        Delivery,
        /// An entity that events have moved to.
        Target,
    }
}
stored_enums!(ItemResult, ItemRole);

/// An entity without its data, for a job's report.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Summary {
    pub state: Option<String>,
    pub position: Option<String>,
    pub revision: u64,
    pub deleted: bool,
    pub flags: Vec<Flag>,
}

stored_json!(Summary);

impl Summary {
    /// Whether an entity is otherwise than it was, for the application or for an operator. Other
    /// rules may give the same content another position.
    pub fn differs(before: Option<&Self>, after: Option<&Self>) -> bool {
        let shown = |it: &Self| Self { position: None, ..it.clone() };
        before.map(shown) != after.map(shown)
    }

    pub(super) fn stored(summary: Option<&Self>) -> Option<Bytea> {
        summary.and_then(|summary| serde_json::to_vec(summary).ok()).map(Bytea)
    }
}

impl From<&Entity> for Summary {
    fn from(entity: &Entity) -> Self {
        let view = entity.view();
        Self {
            state: view.state,
            position: entity.position_label(),
            revision: entity.revision(),
            deleted: view.deleted,
            flags: entity.flags(),
        }
    }
}

record! {
    #[derive(Debug, Clone)]
    pub struct Item {
        pub subject: Subject,
        pub kind: Option<String>,
        pub entity_id: Option<String>,
        /// `None` until the job has been there.
        pub result: Option<ItemResult>,
        /// What was done, or why not.
        pub note: Option<String>,
        pub before: Option<Summary>,
        pub after: Option<Summary>,
        pub role: Option<ItemRole>,
        /// The subject's version that a dry run saw, or that its real run expects.
        pub version: Option<String>,
    }
}

impl Item {
    /// One that the job has not been to.
    pub fn waiting(subject: Subject) -> Self {
        Self {
            subject,
            kind: None,
            entity_id: None,
            result: None,
            note: None,
            before: None,
            after: None,
            role: None,
            version: None,
        }
    }

    /// The same with its result.
    pub fn ended(self, result: ItemResult, note: impl Into<String>) -> Self {
        Self { result: Some(result), note: Some(note.into()).filter(|it| !it.is_empty()), ..self }
    }

    fn row(&self) -> ItemRow<'_> {
        ItemRow {
            subject: self.subject,
            kind: self.kind.as_deref(),
            entity_id: self.entity_id.as_deref(),
            result: self.result,
            note: self.note.as_deref(),
            before: Summary::stored(self.before.as_ref()),
            after: Summary::stored(self.after.as_ref()),
            role: self.role,
            version: self.version.as_deref(),
        }
    }
}

batch! {
    struct ItemRow<'a> {
        subject: Subject,
        kind: Option<&'a str>,
        entity_id: Option<&'a str>,
        result: Option<ItemResult>,
        note: Option<&'a str>,
        before: Option<Bytea>,
        after: Option<Bytea>,
        role: Option<ItemRole>,
        version: Option<&'a str>,
    }
}

batch! {
    struct Named<'a> { subject: Subject, kind: &'a str, entity_id: &'a str }
}

impl RunningJob {
    /// Lists the next page of the job's subjects. Returns the cursor for the page after, if there
    /// is one. `kinds` are those that an entity id without a kind may belong to.
    pub async fn list_more(&self, tx: &mut Tx, kinds: &[&str]) -> Result<Option<Uuid>> {
        let (scope, source, selection) = (&self.scope, &self.source, self.action.selection());
        let kinds = scope.kind.as_deref().map_or(kinds.to_vec(), |kind| vec![kind]);
        let named = kinds.iter().flat_map(|kind| {
            scope.entity_ids.iter().map(move |entity_id| Named {
                subject: Subject::of_entity(source, kind, entity_id),
                kind,
                entity_id,
            })
        });
        let has_named = !kinds.is_empty() && !scope.entity_ids.is_empty();
        let (condition, params) = self.event_condition();
        let params = self.paged(params).batch("named", named);
        let of_entities = !scope.is_about_events() && selection.events == Eligible::OfEntities;
        // `page` is what this step looks at, and its column `wanted` says what is in scope.
        let all_of = "null::uuid as cursor, true as wanted, subject, kind";
        let page = match (of_entities, has_named) {
            (true, true) if selection.kinds == Kinds::Fetched && kinds.len() == 1 => {
                format!("select {all_of}, entity_id from $named")
            }
            (true, true) => format!(
                "select {all_of}, id as entity_id from entities
                 where subject = any(array(select subject from $named))"
            ),
            (true, false) => format!(
                "select subject as cursor, source = $1 and ($4 is null or kind = $4) as wanted,
                        subject, kind, id as entity_id
                 from entities where subject > $11 order by subject limit {PAGE}"
            ),
            (false, true) => format!(
                "select distinct {all_of}, entity_id from events as e
                 where {condition} and subject = any(array(
                     select subject from $named
                     union all select subject from entities where id = any($5) and source = $1))"
            ),
            (false, false) => format!(
                "select id as cursor, {condition} as wanted, subject, kind, entity_id
                 from events as e where id > $11 and id >= $2 and id < $3
                 and ($6 is null or id = $6) order by id limit {PAGE}"
            ),
        };
        self.list_page(tx, &page, params).await
    }

    /// The same for a seed or a resend. `followed` are the sources and kinds that a seed takes.
    pub async fn list_for_destination(
        &self,
        tx: &mut Tx,
        followed: &[(&str, &str)],
    ) -> Result<Option<Uuid>> {
        batch! {
            struct Followed<'a> { source: &'a str, kind: &'a str }
        }
        let scope = &self.scope;
        let params = (self.paged(self.event_condition().1))
            .one(scope.destination.as_ref())
            .one(scope.since)
            .one(scope.until)
            .batch("followed", followed.iter().map(|&(source, kind)| Followed { source, kind }));
        let in_scope = "$1 in ('', source) and ($4 is null or kind = $4)
            and (cardinality($5) = 0 or entity_id = any($5))";
        let page = match self.action {
            Action::Seed => format!(
                "select subject as cursor, subject, kind, entity_id, revision > 0 and {in_scope}
                        and (source, kind) in (select source, kind from $followed) as wanted
                 from (select *, id as entity_id from entities where subject > $11 {}
                       order by subject limit {PAGE}) as n",
                if scope.entity_ids.is_empty() { "" } else { "and id = any($5)" }
            ),
            _ => format!(
                "select f.id as cursor, subject, kind, entity_id, is_sent and {in_scope} as wanted
                 from (select id, subject, source, destination = $13 and status = 'delivered'
                              and finished_at >= $14 and ($15 is null or finished_at < $15)
                              as is_sent
                       from effects where id > $11 and id < $10 order by id limit {PAGE}) as f
                 left join lateral (select kind, id as entity_id from entities
                                    where is_sent and subject = f.subject offset 0) as n on true"
            ),
        };
        self.list_page(tx, &page, params).await
    }

    /// Adds the job, its cursor and its flag, as `$10` to `$12`.
    fn paged<'p>(&self, params: Params<'p>) -> Params<'p> {
        let flag = self.action.selection().flag.or(self.scope.flag);
        params.one(self.id).one(self.cursor.unwrap_or_default()).one(flag)
    }

    async fn list_page(&self, tx: &mut Tx, page: &str, params: Params<'_>) -> Result<Option<Uuid>> {
        let sql = format!(
            "with page as materialized ({page}), listed as (
                 insert into job_items (job_id, subject, kind, entity_id)
                 select $10, subject, kind, entity_id from page
                 where wanted and ($12 is null or exists (
                     select from entities
                     where subject = page.subject and $12 = any(flags) offset 0))
                 on conflict do nothing returning 1
             )
             update jobs set total = total + (select count(*) from listed) where id = $10
             returning (select cursor from page order by cursor desc offset 0 limit 1) as cursor,
                       (select count(*) = {PAGE} from page) as more"
        );
        let Some(row) = tx.row(&sql, params).await? else { return Ok(None) };
        Ok(row.get::<Option<Uuid>>("cursor")?.filter(|_| row.get("more").unwrap_or(false)))
    }

    /// Subjects that the job has not been to, from after its cursor.
    pub async fn waiting_items(&self, tx: &mut Tx, limit: usize) -> Result<Vec<Item>> {
        let sql = "
            select * from job_items where job_id = $1 and result is null and subject > $2
            order by subject limit $3";
        tx.rows(sql, Params::new().one(self.id).one(self.cursor.unwrap_or_default()).one(limit))
            .await?
            .iter()
            .map(Item::from_row)
            .collect()
    }

    /// Those of these subjects that it has yet to go to.
    pub async fn still_waiting(&self, tx: &mut Tx, of: Vec<Subject>) -> Result<HashSet<Subject>> {
        let sql = "
            select subject from job_items
            where job_id = $1 and subject = any($2) and result is null";
        let rows = tx.rows(sql, Params::new().one(self.id).all(of)).await?;
        Ok(column(&rows, "subject")?.into_iter().collect())
    }
}

/// Stores results, and adds them to the job's counts. An item that was not listed is added.
pub async fn finish_items(tx: &mut Tx, job: Uuid, items: &[Item]) -> Result<()> {
    let params = Params::new().one(job).batch("new", items.iter().map(Item::row));
    let sql = "
        with finished as (
            insert into job_items (
                job_id, subject, kind, entity_id, result, note, before, after, role, version)
            select $1, subject, kind, entity_id, result, note, before, after, role, version
            from $new
            on conflict (job_id, subject) do update
            set kind = excluded.kind, entity_id = excluded.entity_id, result = excluded.result,
                note = excluded.note, before = excluded.before, after = excluded.after,
                version = excluded.version
            where job_items.result is null
            returning subject, result, xmax = 0 as unlisted
        ), audited as (
            insert into audited_subjects (subject, entry)
            select subject, audit_entry from finished, jobs
            where id = $1 and result = 'changed' and not dry_run and audit_entry is not null
            on conflict do nothing
        )
        update jobs set (total, done, changed, skipped) = (
            select total + count(*) filter (where unlisted), done + count(*),
                   changed + count(*) filter (where result = 'changed'),
                   skipped + count(*) filter (where result = 'skipped')
            from finished)
        where id = $1";
    tx.run(sql, params).await.map(drop)
}
