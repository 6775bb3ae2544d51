//! What a worker has just done, for someone who is watching.

use std::sync::Arc;

use hookrail_core::enums::{EffectStatus, EffectType, Flag};
use hookrail_core::forward::Remark;
use hookrail_core::order::Outcome;
use uuid::Uuid;

/// Called after the commit.
pub type Observer = Arc<dyn Fn(Report) + Send + Sync>;

#[derive(Debug, Clone)]
pub enum Report {
    Decision {
        source: String,
        event_type: String,
        /// Its kind and id.
        entity: Option<(String, String)>,
        position: Option<String>,
        /// The state that the event names.
        state: Option<String>,
        outcome: Outcome,
        flags: Vec<Flag>,
    },
    Effect {
        id: Uuid,
        destination: String,
        effect_type: EffectType,
        entity: Option<(String, String)>,
        revision: Option<u64>,
        state: Option<String>,
    },
    /// An ordered destination's effect has got its body, or is withheld.
    Ordered { id: Uuid, destination: String, remark: Remark },
    Attempt {
        id: Uuid,
        destination: String,
        status: EffectStatus,
        /// Failed attempts before this one.
        failures: u32,
        error: Option<String>,
    },
}
