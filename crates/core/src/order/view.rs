//! An entity's content, and the writes that it is computed from.

use serde::{Deserialize, Serialize};

use super::queue::rank;
use crate::enums::Meaning;
use crate::event::{Cause, Event};
use crate::json::Json;

/// What one event, or one answer, writes.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Write {
    /// `None` for an answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub event: Option<Cause>,
    pub meaning: Meaning,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Json>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous: Option<Json>,
}

impl Write {
    pub fn of(event: &Event) -> Self {
        let reading = &event.reading;
        let has_content = reading.meaning != Meaning::Delete;
        Self {
            event: Some(event.cause()),
            meaning: reading.meaning,
            state: reading.state.clone().filter(|_| has_content),
            data: reading.data.clone().filter(|data| has_content && !data.is_null()),
            previous: reading.previous.clone().filter(|_| has_content),
        }
    }

    /// The write that makes an entity exactly this.
    pub fn whole(view: View, event: Option<Cause>) -> Self {
        let meaning = if view.deleted { Meaning::Delete } else { Meaning::Snapshot };
        Self { event, meaning, state: view.state, data: view.data, previous: None }
    }

    /// Whether it overwrites everything before it.
    pub fn resets(&self) -> bool {
        self.meaning != Meaning::Patch
    }

    pub fn rank(&self) -> u8 {
        rank(self.meaning)
    }

    /// The bytes of JSON that it holds.
    pub fn size(&self) -> usize {
        self.data.iter().chain(&self.previous).map(|json| json.text().len()).sum()
    }

    pub fn same_content(&self, other: &Self) -> bool {
        let shape = |write: &Self| (write.resets(), write.meaning == Meaning::Delete);
        shape(self) == shape(other) && self.state == other.state && self.data == other.data
    }

    pub fn is_event(&self, id: uuid::Uuid) -> bool {
        self.event.as_ref().is_some_and(|event| event.id == id)
    }
}

/// An entity's content, as the application is told it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct View {
    pub deleted: bool,
    pub state: Option<String>,
    pub data: Option<Json>,
}

impl View {
    /// The content after these writes, oldest first.
    pub(super) fn after<'a>(&'a self, writes: impl IntoIterator<Item = &'a Write>) -> Self {
        let (mut deleted, mut state, mut layers) =
            (self.deleted, self.state.as_ref(), self.data.iter().collect::<Vec<_>>());
        for write in writes {
            if write.resets() {
                (deleted, state) = (write.meaning == Meaning::Delete, None);
                layers.clear();
            }
            if !deleted {
                state = write.state.as_ref().or(state);
                layers.extend(&write.data);
            }
        }
        let data = match layers[..] {
            [] => None,
            [only] => Some(only.clone()),
            _ => Some(Json::merged(&layers)),
        };
        Self { deleted, state: state.cloned(), data }
    }
}
