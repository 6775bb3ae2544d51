//! One page of a table's rows that match any mix of filters.
//!
//! An index for each mix would cost more disk than the events, and the planner, left alone, walks
//! the whole table in order when the matches are many but old. So a search first looks at the rows
//! that come next, which fills a page if matches are common there. Failing that it finds all
//! matches, by whichever index fits, and sorts them.

use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::sql::Record;
use crate::sql::{Params, Row, Value};
use crate::{Result, Store, ids};

/// How many rows the first look covers.
const NEAR: usize = 20_000;

/// Always true, and lets an index that begins with the source serve a filter that names none.
pub(super) const ANY_SOURCE: &str = "t.source = any(array(select name from sources))";

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The `cursor` of the next page; null on the last.
    pub next: Option<String>,
}

impl<R> Page<R> {
    /// From up to one row more than `limit`, each with its `page_key`.
    pub(crate) fn of(mut rows: Vec<Row>, limit: usize) -> Result<Self>
    where
        R: Record,
    {
        let more = rows.len() > limit;
        rows.truncate(limit);
        Ok(Self {
            next: rows.last().filter(|_| more).map(|row| row.get("page_key")).transpose()?,
            items: rows.iter().map(R::from_row).collect::<Result<_>>()?,
        })
    }
}

/// A page is named by the last key before it, so that rows that come or go do not shift it.
#[derive(Debug, Clone, Copy)]
pub struct Paging<Key = Uuid> {
    pub limit: usize,
    pub after: Option<Key>,
}

/// The key of a page of the latest changed entities.
#[derive(Debug, Clone, Copy)]
pub struct Change {
    minute: Timestamp,
    at: Timestamp,
    subject: Uuid,
}

impl std::str::FromStr for Change {
    type Err = ();

    fn from_str(key: &str) -> Result<Self, ()> {
        let read = || {
            let (minute, at, subject) = key.split('_').collect_tuple()?;
            Some(Self {
                minute: Timestamp::from_second(minute.parse::<u32>().ok()?.into()).ok()?,
                at: Timestamp::from_microsecond(at.parse().ok().filter(|at| *at >= 0)?).ok()?,
                subject: subject.parse().ok()?,
            })
        };
        read().ok_or(())
    }
}

#[derive(Clone, Copy)]
enum Order {
    NewestFirst,
    OldestFirst,
    BySubject,
    LatestChanged,
}

/// The table is `t` in every condition and column.
pub(crate) struct Search<'a> {
    table: &'static str,
    order: Order,
    /// Conditions that the primary key answers.
    range: String,
    filter: String,
    params: Params<'a>,
    bound: usize,
}

impl<'a> Search<'a> {
    pub fn newest_first(table: &'static str, before: Option<impl Value + 'a>) -> Self {
        Self::new(table, Order::NewestFirst).within("t.id < ?", before)
    }

    pub fn oldest_first(table: &'static str, after: Option<Uuid>) -> Self {
        Self::new(table, Order::OldestFirst).within("t.id > ?", after)
    }

    /// Subjects are hashes, so any filter's matches are spread evenly, just as the planner assumes.
    pub fn by_subject(table: &'static str, after: Option<Uuid>) -> Self {
        Self::new(table, Order::BySubject).within("t.subject > ?", after)
    }

    /// For entities. The minute is for the index.
    pub fn latest_changed(after: Option<Change>) -> Self {
        let mut search = Self::new("entities", Order::LatestChanged);
        if let Some(Change { minute, at, subject }) = after {
            (search.params, search.bound) = (search.params.one(minute).one(at).one(subject), 3);
            search.range = "t.changed_minute <= $1
                and (t.changed_minute, t.updated_at, t.subject) < ($1, $2, $3)"
                .into();
        }
        search
    }

    fn new(table: &'static str, order: Order) -> Self {
        Self {
            table,
            order,
            range: "true".into(),
            filter: "true".into(),
            params: Params::new(),
            bound: 0,
        }
    }

    /// For a table whose ids tell when its rows were made.
    pub fn between(self, since: Option<Timestamp>, until: Option<Timestamp>) -> Self {
        self.within("t.id >= ?", since.map(ids::first_at))
            .within("t.id < ?", until.map(ids::first_at))
    }

    fn within(mut self, condition: &str, value: Option<impl Value + 'a>) -> Self {
        if let Some(value) = value {
            self.params = self.params.one(value);
            let condition = self.numbered(condition);
            self.range += &condition;
        }
        self
    }

    /// Adds a condition on `?`, if there is a value for it.
    pub fn and(mut self, condition: &str, value: Option<impl Value + 'a>) -> Self {
        if let Some(value) = value {
            self.params = self.params.one(value);
            let condition = self.numbered(condition);
            self.filter += &condition;
        }
        self
    }

    /// The same with an array, if it is not empty.
    pub fn and_any(mut self, condition: &str, values: Vec<impl Value + 'a>) -> Self {
        if !values.is_empty() {
            self.params = self.params.all(values);
            let condition = self.numbered(condition);
            self.filter += &condition;
        }
        self
    }

    /// Gives the placeholder of an array for [`query`](Self::query).
    pub fn with_array(mut self, values: Vec<impl Value + 'a>) -> (Self, String) {
        (self.params, self.bound) = (self.params.all(values), self.bound + 1);
        let placeholder = format!("${}", self.bound);
        (self, placeholder)
    }

    pub fn and_if(mut self, wanted: bool, condition: &str) -> Self {
        if wanted {
            self.filter += &format!(" and ({condition})");
        }
        self
    }

    fn numbered(&mut self, condition: &str) -> String {
        self.bound += 1;
        format!(" and ({})", condition.replace('?', &format!("${}", self.bound)))
    }

    pub async fn page<R: Record>(
        self,
        store: &Store,
        columns: &str,
        limit: usize,
    ) -> Result<Page<R>> {
        // One more than the page tells whether there is another.
        let sql = self.statement(columns, limit + 1);
        Page::of(store.report(&sql, self.params).await?, limit)
    }

    fn statement(&self, columns: &str, wanted: usize) -> String {
        let Self { table, range, filter, .. } = self;
        let order = match self.order {
            Order::NewestFirst => "t.id desc",
            Order::OldestFirst => "t.id",
            Order::BySubject => {
                return format!(
                    "select t.subject::text as page_key, {columns} from {table} as t
                     where {range} and {filter} order by t.subject limit {wanted}"
                );
            }
            Order::LatestChanged => {
                return format!(
                    "select concat_ws('_', extract(epoch from t.changed_minute)::bigint,
                                (extract(epoch from t.updated_at) * 1000000)::bigint, t.subject)
                                as page_key, {columns}
                     from {table} as t where {range} and {filter}
                     order by t.changed_minute desc, t.updated_at desc, t.subject desc
                     limit {wanted}"
                );
            }
        };
        format!(
            "with near as materialized (
                 select id
                 from (select * from {table} as t where {range} order by {order} limit {NEAR}) as t
                 where {filter} limit {wanted}
             ), found as (
                 select id from near where (select count(*) from near) = {wanted}
                 union all
                 (select id
                  from (select * from {table} as t where {range} and {filter} offset 0) as t
                  where (select count(*) from near) < {wanted} order by {order} limit {wanted})
             )
             select t.id::text as page_key, {columns} from {table} as t
             where t.id = any(array(select id from found)) order by {order}"
        )
    }

    pub async fn count(self, store: &Store) -> Result<i64> {
        self.count_up_to(store, i64::MAX).await
    }

    pub async fn count_up_to(self, store: &Store, limit: i64) -> Result<i64> {
        let sql = |all: &str| format!("select count(*) from ({all} limit {limit}) as t");
        self.query(store, sql).await?.first().map_or(Ok(0), |row| row.get("count"))
    }

    /// `around` is given a statement for all the matches, in no order.
    pub async fn query(self, store: &Store, around: impl Fn(&str) -> String) -> Result<Vec<Row>> {
        let Self { table, range, filter, params, .. } = self;
        let all = format!("select * from {table} as t where {range} and {filter}");
        store.report(&around(&all), params).await
    }
}
