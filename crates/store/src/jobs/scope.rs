//! Which events or entities of a source a job is about. It is stored as JSON, and the operator API
//! shows it in that same shape.

use hookrail_core::enums::{Flag, Reason, Status};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::sql::stored_json;

/// All that is set must hold. A rebuild, a skip or a fetch takes the entities that have such an
/// event.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default)]
pub struct Scope {
    pub kind: Option<String>,
    /// With `kind`, a job that reconciles may name ids that were never seen.
    pub entity_ids: Vec<String>,
    pub flag: Option<Flag>,
    pub event_id: Option<Uuid>,
    pub event_type: Option<String>,
    pub status: Option<Status>,
    pub reason: Option<Reason>,
    /// Times of receipt: from `since`, and before `until`. They are the provider's times for
    /// catching up, and times of delivery for a resend.
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// Of a seed or a resend.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub destination: Option<String>,
    /// The one account whose list is read, or whose objects a file has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub from_file: bool,
    /// An import tells the destinations.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub effects: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub new_keys: bool,
    /// The dry run that it carries out. It takes only what that showed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shown_by: Option<Uuid>,
    /// The version that its one entity or event must have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub if_version: Option<String>,
    /// A search or an erasure is for a text, which is not shown and not kept.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_text: bool,
    /// The field that must have that text as its value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// An erasure takes only what earlier rules have left of its entity under other names.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub only_copies: bool,
}

stored_json!(Scope);

impl Scope {
    /// Without what ties it to what an operator saw.
    pub fn unguarded(&self) -> Self {
        Self { shown_by: None, if_version: None, ..self.clone() }
    }

    pub(super) fn is_only_time(&self) -> bool {
        self.unguarded() == Self { since: self.since, until: self.until, ..Self::default() }
    }

    pub(super) fn is_about_events(&self) -> bool {
        self.unguarded()
            != Self {
                kind: self.kind.clone(),
                entity_ids: self.entity_ids.clone(),
                flag: self.flag,
                ..Self::default()
            }
    }
}
