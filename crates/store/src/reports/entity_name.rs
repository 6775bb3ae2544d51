//! How reports name an entity.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::sql::Column;

/// An entity within its source.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct EntityName {
    pub kind: String,
    pub id: String,
}

/// From `array[kind, id]`.
impl Column for EntityName {
    type Wire<'a> = Vec<String>;

    fn read(wire: Vec<String>) -> Option<Self> {
        let [kind, id] = Vec::<String>::read(wire)?.try_into().ok()?;
        Some(Self { kind, id })
    }
}
