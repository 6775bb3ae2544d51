//! Rust's types as PostgreSQL's, and back.
//!
//! All text passes through here, and is escaped here: PostgreSQL's `text` cannot hold NUL, and an
//! id from a provider can.

use std::borrow::Cow;
use std::time::Duration;

use hookrail_core::event::Subject;
use hookrail_core::json::Json;
use hookrail_core::position::Position;
use jiff::Timestamp;
use tokio_postgres::types::{FromSql, ToSql, Type};
use uuid::Uuid;

pub(crate) trait Value {
    type Wire: ToSql + Send + Sync;
    /// Of one value, and of an array.
    const TYPES: (Type, Type);

    fn wire(self) -> Self::Wire;
}

pub(crate) trait Column: Sized {
    type Wire<'a>: FromSql<'a>;

    fn read(wire: Self::Wire<'_>) -> Option<Self>;
}

macro_rules! convert {
    ($($rust:ty as $wire:ty: $one:ident $many:ident, $to:expr, $from:expr;)*) => {$(
        impl Value for $rust {
            type Wire = $wire;
            const TYPES: (Type, Type) = (Type::$one, Type::$many);

            fn wire(self) -> $wire {
                $to(self)
            }
        }

        impl Column for $rust {
            type Wire<'a> = $wire;

            fn read(wire: $wire) -> Option<Self> {
                $from(wire)
            }
        }
    )*};
}

/// The year 1. PostgreSQL refuses the earliest times that a `Timestamp` can hold.
const EARLIEST: Timestamp = Timestamp::constant(-62_135_596_800, 0);

convert! {
    bool as bool: BOOL BOOL_ARRAY, std::convert::identity, Some;
    i32 as i32: INT4 INT4_ARRAY, std::convert::identity, Some;
    i64 as i64: INT8 INT8_ARRAY, std::convert::identity, Some;
    f64 as f64: FLOAT8 FLOAT8_ARRAY, std::convert::identity, Some;
    Uuid as Uuid: UUID UUID_ARRAY, std::convert::identity, Some;
    Timestamp as Timestamp: TIMESTAMPTZ TIMESTAMPTZ_ARRAY, |at: Timestamp| at.max(EARLIEST), Some;
    u16 as i32: INT4 INT4_ARRAY, i32::from, |n| u16::try_from(n).ok();
    u32 as i32: INT4 INT4_ARRAY, |n| i32::try_from(n).unwrap_or(i32::MAX), |n| u32::try_from(n).ok();
    u64 as i64: INT8 INT8_ARRAY, |n| i64::try_from(n).unwrap_or(i64::MAX), |n| u64::try_from(n).ok();
    usize as i32: INT4 INT4_ARRAY, |n| i32::try_from(n).unwrap_or(i32::MAX), |n| usize::try_from(n).ok();
    Subject as Uuid: UUID UUID_ARRAY, |subject: Subject| subject.0, |id| Some(Subject(id));
    // In seconds: `make_interval(secs => $1)` on the way in, `date_part('epoch', …)` on the way
    // out.
    Duration as f64: FLOAT8 FLOAT8_ARRAY, |span: Duration| span.as_secs_f64(), |seconds: f64| Duration::try_from_secs_f64(seconds.max(0.0)).ok();
    Position as Vec<u8>: BYTEA BYTEA_ARRAY, |at: Position| at.to_sort_key().to_vec(), |key: Vec<u8>| key.try_into().ok().map(Position::from_sort_key);
    Bytea as Vec<u8>: BYTEA BYTEA_ARRAY, |bytes: Bytea| bytes.0, |bytes| Some(Bytea(bytes));
    String as String: TEXT TEXT_ARRAY, |text: String| escape(&text).into_owned(), |text| Some(unescape(text));
}

/// Owned bytes, as opposed to an array of numbers.
#[derive(Debug, Clone)]
pub(crate) struct Bytea(pub Vec<u8>);

/// Lets enums from `enums!` be parameters and columns.
macro_rules! stored_enums {
    ($($word:ty),*) => {$(
        impl $crate::sql::Value for $word {
            type Wire = &'static str;
            const TYPES: (tokio_postgres::types::Type, tokio_postgres::types::Type) = <&str as $crate::sql::Value>::TYPES;

            fn wire(self) -> &'static str {
                self.as_str()
            }
        }

        impl $crate::sql::Column for $word {
            type Wire<'a> = &'a str;

            fn read(wire: &str) -> Option<Self> {
                wire.parse().ok()
            }
        }
    )*};
}
pub(crate) use stored_enums;

/// Lets types that are stored as the bytes of their JSON be columns.
macro_rules! stored_json {
    ($kind:ty) => {
        impl $crate::sql::Column for $kind {
            type Wire<'a> = &'a [u8];

            fn read(wire: &[u8]) -> Option<Self> {
                serde_json::from_slice(wire).ok()
            }
        }
    };
}
pub(crate) use stored_json;

mod core_enums {
    use hookrail_core::enums::{EffectStatus, EffectType, Flag, Meaning, Reason, Status};
    use hookrail_core::forward::{Claim, Origin, Remark};
    use hookrail_core::order::Verdict;
    use hookrail_core::settings::Format;

    super::stored_enums!(Status, Reason, Flag, Meaning, EffectType, EffectStatus, Verdict);
    super::stored_enums!(Claim, Format, Origin, Remark);
}

impl<'a> Value for &'a str {
    type Wire = Cow<'a, str>;
    const TYPES: (Type, Type) = (Type::TEXT, Type::TEXT_ARRAY);

    fn wire(self) -> Cow<'a, str> {
        escape(self)
    }
}

impl<'a> Value for &'a String {
    type Wire = Cow<'a, str>;
    const TYPES: (Type, Type) = (Type::TEXT, Type::TEXT_ARRAY);

    fn wire(self) -> Cow<'a, str> {
        escape(self)
    }
}

impl<'a> Value for &'a [u8] {
    type Wire = &'a [u8];
    const TYPES: (Type, Type) = (Type::BYTEA, Type::BYTEA_ARRAY);

    fn wire(self) -> &'a [u8] {
        self
    }
}

impl<V: Value> Value for Option<V> {
    type Wire = Option<V::Wire>;
    const TYPES: (Type, Type) = V::TYPES;

    fn wire(self) -> Self::Wire {
        self.map(V::wire)
    }
}

impl<C: Column> Column for Option<C> {
    type Wire<'a> = Option<C::Wire<'a>>;

    fn read(wire: Self::Wire<'_>) -> Option<Self> {
        wire.map_or(Some(None), |wire| C::read(wire).map(Some))
    }
}

impl<C: Column> Column for Vec<C> {
    type Wire<'a> = Vec<C::Wire<'a>>;

    fn read(wire: Self::Wire<'_>) -> Option<Self> {
        wire.into_iter().map(C::read).collect()
    }
}

impl Column for Json {
    type Wire<'a> = &'a str;

    fn read(wire: &str) -> Option<Self> {
        Self::parse(wire).ok()
    }
}

fn escape(text: &str) -> Cow<'_, str> {
    if text.bytes().any(|byte| byte <= 1) {
        text.replace('\x01', "\x011").replace('\0', "\x010").into()
    } else {
        text.into()
    }
}

fn unescape(text: String) -> String {
    if text.contains('\x01') { text.replace("\x010", "\0").replace("\x011", "\x01") } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_is_stored_without_nul_and_comes_back_whole() {
        for text in ["plain", "a\0b", "\x010", "\x011\0\x01", "\0\x0001"] {
            assert!(!escape(text).contains('\0'));
            assert_eq!(unescape(escape(text).into_owned()), text);
        }
    }
}
