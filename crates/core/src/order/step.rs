//! What deciding returns: everything to record or do, as data.

use std::time::Duration;

use crate::enums::{EffectType, Reason, Status};
use crate::event::{Cause, Defect};
use crate::position::Position;

/// What became of an event, and why.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Outcome {
    pub status: Status,
    pub reason: Option<Reason>,
    /// For people. It names states and positions, never data.
    pub detail: Option<String>,
}

impl Outcome {
    pub const APPLIED: Self = Self { status: Status::Applied, reason: None, detail: None };

    pub fn ignored(reason: Reason) -> Self {
        Self { status: Status::Ignored, reason: Some(reason), detail: None }
    }

    pub(super) fn review(reason: Reason) -> Self {
        Self { status: Status::Review, reason: Some(reason), detail: None }
    }

    pub(super) fn because(self, detail: impl Into<String>) -> Self {
        Self { detail: Some(detail.into()), ..self }
    }
}

impl From<&Defect> for Outcome {
    fn from(defect: &Defect) -> Self {
        Self {
            status: defect.status(),
            reason: Some(defect.reason),
            detail: Some(defect.detail.clone()),
        }
    }
}

/// The entity has a new revision.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    /// The event that wrote it, or that led to the fetch that did.
    pub cause: Option<Cause>,
}

/// Events in `review` or `failed` that the caller must decide again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reopen {
    /// Those with the reason `ambiguous`.
    Ties,
    All,
}

impl Reopen {
    /// A late event that `on_late = "alert"` sent to review waits for an operator, whatever
    /// happens.
    pub fn includes(self, status: Status, reason: Option<Reason>) -> bool {
        let open =
            matches!(status, Status::Review | Status::Failed) && reason != Some(Reason::Late);
        open && match self {
            Self::Ties => reason == Some(Reason::Ambiguous),
            Self::All => true,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Step {
    /// The event's outcome. Evidence that is not an event has none.
    pub outcome: Option<Outcome>,
    /// The event's position, as the rules placed it.
    pub position: Option<Position>,
    /// The event stands beyond a gap. The caller keeps it until
    /// [`Entity::release`](super::Entity::release).
    pub ahead: bool,
    /// The entity's state before this step.
    pub previous_state: Option<String>,
    pub change: Option<Change>,
    /// A `fact` or `compensation` effect for the event.
    pub notice: Option<EffectType>,
    pub reopen: Option<Reopen>,
    /// Ask the provider for the entity, after this long.
    pub fetch: Option<Duration>,
}
