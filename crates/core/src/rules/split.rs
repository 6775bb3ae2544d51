//! Splits a body into the events that it carries.

use std::borrow::Cow;
use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use toml::Value;

use crate::json::Json;
use crate::limits;
use crate::request::Request;
use crate::selector::{SelectorInput, pointer};

#[derive(Debug, thiserror::Error)]
#[error("it carries more than the limit of {} events", limits::ITEMS)]
pub struct TooManyItems;

/// Paths to the events in a body, by name. In a path, `*` is every element of an array, and
/// `{name}` is every member of an object, whose name then names the split.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub struct Splits(IndexMap<String, String>);

/// The name of the split that takes only what holds no event of the others.
const OTHERWISE: &str = "otherwise";

/// One event's place in a body.
pub struct Piece<'a> {
    /// A JSON Pointer to the event; empty if it is the whole body.
    pub path: String,
    pub value: Json,
    name: Option<Cow<'a, str>>,
    trail: Vec<Json>,
}

impl Piece<'_> {
    pub fn scope<'a>(&'a self, request: &'a Request) -> SelectorInput<'a> {
        SelectorInput { request, trail: &self.trail, split: self.name.as_deref() }
    }
}

impl Splits {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The events in a body. One that has none of the paths is itself the event, so that a shape
    /// nobody expected is kept and not dropped; an empty array is a batch of none.
    pub fn pieces(&self, body: &Json) -> Result<Vec<Piece<'_>>, TooManyItems> {
        let mut walk = Walk::default();
        for (name, path) in self.0.iter().filter(|(name, _)| *name != OTHERWISE) {
            walk.name = Some(name.into()).filter(|_| !name.is_empty());
            walk.descend(body, &pointer(path).unwrap_or_default(), String::new())?;
        }
        if let Some(path) = self.0.get(OTHERWISE) {
            walk.name = None;
            walk.taken = walk.pieces.iter().map(|piece| format!("{}/", piece.path)).collect();
            walk.descend(body, &pointer(path).unwrap_or_default(), String::new())?;
        }
        if walk.pieces.is_empty() && !walk.saw_empty_batch {
            walk.name = None;
            walk.descend(body, &[], String::new())?;
        }
        Ok(walk.pieces)
    }
}

#[derive(Default)]
struct Walk<'a> {
    pieces: Vec<Piece<'a>>,
    /// The paths of pieces that no later piece may hold, each with a closing slash.
    taken: BTreeSet<String>,
    saw_empty_batch: bool,
    trail: Vec<Json>,
    name: Option<Cow<'a, str>>,
}

impl Walk<'_> {
    fn descend(&mut self, at: &Json, steps: &[String], path: String) -> Result<(), TooManyItems> {
        let below = |step: &str| format!("{path}/{}", step.replace('~', "~0").replace('/', "~1"));
        self.trail.push(at.clone());
        match steps {
            [] if self.holds_taken(&path) => {}
            [] if self.pieces.len() == limits::ITEMS => return Err(TooManyItems),
            [] => self.pieces.push(Piece {
                path,
                value: at.clone(),
                name: self.name.clone(),
                trail: self.trail.clone(),
            }),
            [star, rest @ ..] if star == "*" => {
                if at.is_array() && at.is_longer_than(limits::ITEMS) {
                    return Err(TooManyItems);
                }
                self.saw_empty_batch |= at.is_array() && at.elements().len() == 0;
                for (index, element) in at.elements().enumerate() {
                    self.descend(element, rest, format!("{path}/{index}"))?;
                }
            }
            [each, rest @ ..] if each == "{name}" => {
                if at.is_object() && at.is_longer_than(limits::ITEMS) {
                    return Err(TooManyItems);
                }
                let members = at
                    .members()
                    .map(|(name, value)| (String::from_utf8_lossy(&name).into_owned(), value));
                // Of a name that is repeated, the last counts.
                for (name, member) in IndexMap::<_, _>::from_iter(members)
                    .into_iter()
                    .filter(|(_, member)| !member.is_null())
                {
                    let path = below(&name);
                    self.name = Some(name.into());
                    self.descend(member, rest, path)?;
                }
            }
            [step, rest @ ..] => {
                if let Some(child) = at.get(step).filter(|child| !child.is_null()) {
                    self.descend(child, rest, below(step))?;
                }
            }
        }
        self.trail.pop();
        Ok(())
    }

    fn holds_taken(&self, path: &str) -> bool {
        let within = format!("{path}/");
        self.taken.range(within.clone()..).next().is_some_and(|taken| taken.starts_with(&within))
    }
}

impl TryFrom<Value> for Splits {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let expected = r#"write a path such as "/items/*", or a table of named paths"#;
        let splits: IndexMap<String, String> = match value {
            Value::String(path) => [(String::new(), path)].into(),
            other => other.try_into().map_err(|_| expected)?,
        };
        match splits.values().find(|path| pointer(path).is_none()) {
            Some(path) => Err(format!("{path:?} does not begin with `/`; {expected}")),
            None => Ok(Self(splits)),
        }
    }
}
