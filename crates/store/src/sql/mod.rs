//! Values on their way into statements and out of rows.

mod params;
mod rows;
mod values;

pub(crate) use self::params::{BatchRow, Param, Params, batch};
pub(crate) use self::rows::{Record, Row, column, record, records};
pub(crate) use self::values::{Bytea, Column, Value, stored_enums, stored_json};
