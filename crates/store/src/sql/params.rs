//! The parameters of a statement: single values by number, and batches by name.

use std::borrow::Cow;

use itertools::Itertools;
use tokio_postgres::types::{ToSql, Type};

use super::Value;

pub(crate) struct Param<'a>(Box<dyn ToSql + Send + Sync + 'a>, Type);

impl<'a> Param<'a> {
    pub fn array<V: Value + 'a>(values: impl IntoIterator<Item = V>) -> Self {
        Self(Box::new(values.into_iter().map(V::wire).collect::<Vec<_>>()), V::TYPES.1)
    }
}

/// A row of a batch. Only [`batch!`] implements it.
pub(crate) trait BatchRow<'a>: Sized {
    const COLUMNS: &'static [&'static str];

    /// One array for each of the columns.
    fn arrays(rows: impl Iterator<Item = Self>) -> Vec<Param<'a>>;
}

/// Defines a struct whose fields reach SQL under their own names, so that their order means
/// nothing.
macro_rules! batch {
    ($(#[$meta:meta])* $visibility:vis struct $name:ident $(<$life:lifetime>)? {
        $($(#[$field_meta:meta])* $field_visibility:vis $field:ident: $kind:ty),* $(,)?
    }) => {
        $(#[$meta])*
        $visibility struct $name $(<$life>)? { $($(#[$field_meta])* $field_visibility $field: $kind,)* }

        impl<'a> $crate::sql::BatchRow<'a> for $name $(<$life>)? {
            const COLUMNS: &'static [&'static str] = &[$(stringify!($field)),*];

            fn arrays(rows: impl Iterator<Item = Self>) -> Vec<$crate::sql::Param<'a>> {
                $(let mut $field = Vec::with_capacity(rows.size_hint().0);)*
                for row in rows {
                    $($field.push(row.$field);)*
                }
                vec![$($crate::sql::Param::array($field)),*]
            }
        }
    };
}
pub(crate) use batch;

/// Values are `$1`, `$2` and so on. The arrays of the batches come after them.
#[derive(Default)]
pub(crate) struct Params<'a> {
    values: Vec<Param<'a>>,
    batches: Vec<Batch<'a>>,
}

struct Batch<'a> {
    name: &'static str,
    columns: &'static [&'static str],
    arrays: Vec<Param<'a>>,
}

impl<'a> Params<'a> {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn one<V: Value + 'a>(mut self, value: V) -> Self {
        self.values.push(Param(Box::new(value.wire()), V::TYPES.0));
        self
    }

    /// One array.
    pub fn all<V: Value + 'a>(mut self, values: impl IntoIterator<Item = V>) -> Self {
        self.values.push(Param::array(values));
        self
    }

    /// In a statement, `$NAME` is these rows as the table `NAME`, with their `place` counted from
    /// 1. A function gets each column as its argument `NAME_COLUMN`.
    pub fn batch<R: BatchRow<'a>>(
        mut self,
        name: &'static str,
        rows: impl IntoIterator<Item = R>,
    ) -> Self {
        self.batches.push(Batch { name, columns: R::COLUMNS, arrays: R::arrays(rows.into_iter()) });
        self
    }

    /// The statement with each `$NAME` written out.
    pub fn expand<'s>(&self, sql: &'s str) -> Cow<'s, str> {
        let (mut sql, mut numbers) = (Cow::from(sql), self.values.len() + 1..);
        for Batch { name, columns, .. } in &self.batches {
            let arrays = numbers.by_ref().take(columns.len()).join(", $");
            let table = format!(
                "unnest(${arrays}) with ordinality as {name} ({}, place)",
                columns.join(", ")
            );
            sql = sql.replace(&format!("${name}"), &table).into();
        }
        sql
    }

    /// As the arguments of a function.
    pub fn arguments(&self) -> String {
        let named = self.batches.iter().flat_map(|Batch { name, columns, .. }| {
            columns.iter().map(move |column| format!("{name}_{column} => "))
        });
        let names = self.values.iter().map(|_| String::new()).chain(named);
        names.zip(1..).map(|(name, number)| format!("{name}${number}")).join(", ")
    }

    pub fn typed(&self) -> Vec<(&(dyn ToSql + Sync), Type)> {
        let all = self.values.iter().chain(self.batches.iter().flat_map(|batch| &batch.arrays));
        all.map(|Param(value, kind)| (&**value as &(dyn ToSql + Sync), kind.clone())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    batch! {
        struct Pair<'a> { id: i32, kind: &'a str }
    }

    #[test]
    fn a_batch_reaches_statements_and_functions_under_the_names_of_its_fields() {
        let params = Params::new().batch("new", [Pair { kind: "order", id: 1 }]).one(true);
        assert_eq!(
            params.expand("select from $new where $1"),
            "select from unnest($2, $3) with ordinality as new (id, kind, place) where $1"
        );
        assert_eq!(params.arguments(), "$1, new_id => $2, new_kind => $3");
        let types: Vec<_> = params.typed().into_iter().map(|(_, kind)| kind).collect();
        assert_eq!(types, [Type::BOOL, Type::INT4_ARRAY, Type::TEXT_ARRAY]);
    }
}
