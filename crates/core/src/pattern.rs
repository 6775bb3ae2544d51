//! Globs.

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

/// An event type, or a glob over types with `*` and `?`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Pattern(String, WildMatch);

impl Pattern {
    pub fn matches(&self, event_type: &str) -> bool {
        self.1.matches(event_type)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_glob(&self) -> bool {
        self.0.contains(['*', '?'])
    }
}

impl From<String> for Pattern {
    fn from(text: String) -> Self {
        let glob = WildMatch::new(&text);
        Self(text, glob)
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.0
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Eq for Pattern {}

impl std::hash::Hash for Pattern {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}
