//! The rows of a result, read by the names of their columns.

use super::Column;
use crate::error::with_causes;
use crate::{Error, Result};

pub(crate) struct Row(pub tokio_postgres::Row);

impl Row {
    pub fn get<C: Column>(&self, name: &str) -> Result<C> {
        let wire = self.0.try_get(name).map_err(|error| Error::Unreadable(with_causes(&error)))?;
        C::read(wire).ok_or_else(|| Error::Newer(format!("a value of the column {name}")))
    }

    /// Bytes without a copy.
    pub fn bytes(&self, name: &str) -> Result<Option<&[u8]>> {
        self.0.try_get(name).map_err(|error| Error::Unreadable(with_causes(&error)))
    }
}

/// One column of all the rows.
pub(crate) fn column<C: Column>(rows: &[Row], name: &str) -> Result<Vec<C>> {
    rows.iter().map(|row| row.get(name)).collect()
}

pub(crate) trait Record: Sized {
    fn from_row(row: &Row) -> Result<Self>;
}

pub(crate) fn records<R: Record>(rows: &[Row]) -> Result<Vec<R>> {
    rows.iter().map(R::from_row).collect()
}

/// Defines a struct that reads each field from the column of its name. It derives nothing: a row
/// is a part of the operator API only where its own definition says so.
macro_rules! record {
    ($(#[$meta:meta])* $visibility:vis struct $name:ident {
        $($(#[$field_meta:meta])* $field_visibility:vis $field:ident: $kind:ty,)*
    }) => {
        $(#[$meta])*
        $visibility struct $name { $($(#[$field_meta])* $field_visibility $field: $kind,)* }

        impl $crate::sql::Record for $name {
            fn from_row(row: &$crate::sql::Row) -> $crate::Result<Self> {
                Ok(Self { $($field: row.get(stringify!($field))?,)* })
            }
        }
    };
}
pub(crate) use record;
