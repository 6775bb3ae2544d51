//! Conditions on the values that selectors find.

use serde::{Deserialize, Serialize};
use toml::Value;

use super::{Join, NotText, Selector, SelectorInput};

/// Values that a request must hold: a table from selectors to a value, or to a list of values.
/// `"*"` stands for any value that is present.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "toml::Table", into = "toml::Table")]
pub struct Conditions(Vec<(Selector, Vec<String>)>);

impl Conditions {
    /// The first selector whose value is absent or not among those listed.
    pub fn first_unmet(&self, input: SelectorInput<'_>) -> Option<&Selector> {
        self.0
            .iter()
            .find(|(selector, values)| !holds(selector, values, input))
            .map(|(selector, _)| selector)
    }

    /// Whether there are conditions, and all of them hold.
    pub fn all_met(&self, input: SelectorInput<'_>) -> bool {
        !self.is_empty() && self.first_unmet(input).is_none()
    }

    pub fn any_met(&self, input: SelectorInput<'_>) -> bool {
        self.0.iter().any(|(selector, values)| holds(selector, values, input))
    }

    /// The values that are present but not among those listed, each with its selector.
    pub fn unlisted<'a>(
        &'a self,
        input: SelectorInput<'a>,
    ) -> impl Iterator<Item = (&'a Selector, String)> {
        self.0.iter().filter_map(move |(selector, values)| {
            Some((
                selector,
                selector.text(input, Join::Id).ok()?.filter(|found| !lists(values, found))?,
            ))
        })
    }

    pub fn selectors(&self) -> impl Iterator<Item = &Selector> {
        self.0.iter().map(|(selector, _)| selector)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl TryFrom<toml::Table> for Conditions {
    type Error = String;

    fn try_from(table: toml::Table) -> Result<Self, String> {
        let scalar = |value: Value| match value {
            Value::String(text) => Ok(text),
            Value::Integer(_) | Value::Boolean(_) => Ok(value.to_string()),
            _ => Err("compare with a string, an integer, a boolean, or a list of these".to_owned()),
        };
        let condition = |(key, value): (String, Value)| {
            let values = if let Value::Array(values) = value { values } else { vec![value] };
            if values.is_empty() {
                return Err(format!(
                    "no value of {key} is in an empty list; add one, or remove the condition"
                ));
            }
            Ok((Selector::parse(&key)?, values.into_iter().map(scalar).collect::<Result<_, _>>()?))
        };
        table.into_iter().map(condition).collect::<Result<_, String>>().map(Self)
    }
}

impl From<Conditions> for toml::Table {
    fn from(conditions: Conditions) -> Self {
        let entry = |(selector, values): (Selector, Vec<String>)| {
            (selector.written.as_str().unwrap_or_default().to_owned(), values.into())
        };
        conditions.0.into_iter().map(entry).collect()
    }
}

fn holds(selector: &Selector, values: &[String], input: SelectorInput<'_>) -> bool {
    match selector.text(input, Join::Id) {
        Ok(found) => found.is_some_and(|found| lists(values, &found)),
        // An object or an array is present, and equals no text.
        Err(NotText) => values.iter().any(|value| value == "*"),
    }
}

fn lists(values: &[String], found: &str) -> bool {
    values.iter().any(|value| value == found || value == "*")
}
