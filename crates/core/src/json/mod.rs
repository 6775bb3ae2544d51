//! JSON that is kept as the text it arrived in.
//!
//! Providers send 25-digit numbers, `\u0000` and half surrogate pairs, none of which survives a
//! trip through floats and Rust strings. A [`Json`] is a checked slice of the original, whose
//! members are located when first asked for.

mod canonical;
mod edit;
mod scan;

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use itertools::EitherOrBoth::{Both, Left, Right};
use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use crate::limits;

/// Why a text is not acceptable JSON. It never quotes the text.
#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    #[error("it is not valid JSON: {0}")]
    Syntax(#[from] serde_json::Error),
    #[error("it nests deeper than the limit of {} levels", limits::NESTING)]
    TooDeep,
}

/// One JSON value. Cheap to clone; equal to another when they are the same JSON value, whatever
/// their white space, order of keys, escapes or spelling of numbers.
#[derive(Clone)]
pub struct Json(Arc<Node>);

struct Node {
    document: Arc<str>,
    span: Range<usize>,
    children: OnceLock<Vec<Child>>,
    /// A large object's members in order of name, so that looking up each of them is not quadratic.
    by_name: OnceLock<Box<[u32]>>,
    digest: OnceLock<[u8; 32]>,
}

/// A member or an element. Bodies are far below 4 GiB, and small spans keep a long array cheap.
struct Child {
    name: Range<u32>,
    value: Range<u32>,
    node: OnceLock<Json>,
}

impl Json {
    pub fn parse(text: &str) -> Result<Self, JsonError> {
        if scan::nests_deeper_than(text, limits::NESTING) {
            return Err(JsonError::TooDeep);
        }
        Self::stored(text)
    }

    /// From the body of an answer, which may have a byte order mark.
    pub fn decode(body: &[u8]) -> Result<Self, JsonError> {
        Self::parse(&encoding_rs::UTF_8.decode(body).0)
    }

    /// What Hookrail stored. It may have put input of the greatest depth inside an envelope.
    pub fn stored(text: &str) -> Result<Self, JsonError> {
        Ok(Self::checked(serde_json::from_str::<&RawValue>(text)?.get()))
    }

    /// A JSON string with this content.
    pub fn string(text: &str) -> Self {
        Self::checked(&serde_json::Value::from(text).to_string())
    }

    /// A JSON object with these members.
    pub fn object<'a>(members: impl IntoIterator<Item = (&'a str, Json)>) -> Self {
        let member =
            |(name, value): (&str, Json)| [Self::string(name).text(), value.text()].join(":");
        Self::checked(&format!("{{{}}}", members.into_iter().map(member).join(",")))
    }

    fn checked(text: &str) -> Self {
        Self::node(text.into(), 0..text.len())
    }

    fn node(document: Arc<str>, span: Range<usize>) -> Self {
        let (children, by_name, digest) = Default::default();
        Self(Arc::new(Node { document, span, children, by_name, digest }))
    }

    /// The value exactly as it was written.
    pub fn text(&self) -> &str {
        &self.0.document[self.0.span.clone()]
    }

    pub fn is_null(&self) -> bool {
        self.text() == "null"
    }

    pub fn is_object(&self) -> bool {
        self.text().starts_with('{')
    }

    pub fn is_array(&self) -> bool {
        self.text().starts_with('[')
    }

    /// The content of a string, or a number or boolean as written. `None` for anything else, and
    /// for a string that holds half a surrogate pair.
    pub fn scalar(&self) -> Option<Cow<'_, str>> {
        match self.text().as_bytes().first()? {
            b'{' | b'[' | b'n' => None,
            b'"' => match scan::unescape(self.text()) {
                Cow::Borrowed(bytes) => str::from_utf8(bytes).ok().map(Cow::Borrowed),
                Cow::Owned(bytes) => String::from_utf8(bytes).ok().map(Cow::Owned),
            },
            _ => Some(Cow::Borrowed(self.text())),
        }
    }

    /// An object's member (the last, if the name is repeated) or an array's element.
    pub fn get(&self, step: &str) -> Option<&Json> {
        if self.is_array() {
            return self
                .children()
                .get(step.parse::<usize>().ok()?)
                .map(|child| self.value_of(child));
        }
        self.member(step.as_bytes())
    }

    pub(crate) fn member(&self, name: &[u8]) -> Option<&Json> {
        let members = self.fields();
        if members.len() <= 128 {
            return members
                .iter()
                .rfind(|child| *self.name_of(child) == *name)
                .map(|child| self.value_of(child));
        }
        let name_at = |index: &u32| self.name_of(&members[*index as usize]);
        let by_name = self
            .0
            .by_name
            .get_or_init(|| (0..members.len() as u32).sorted_by_cached_key(name_at).collect());
        let last = by_name[..by_name.partition_point(|index| *name_at(index) <= *name)].last()?;
        (*name_at(last) == *name).then(|| self.value_of(&members[*last as usize]))
    }

    /// The names of an object's members.
    pub(crate) fn names(&self) -> impl ExactSizeIterator<Item = Cow<'_, [u8]>> {
        self.fields().iter().map(|child| self.name_of(child))
    }

    /// An object's members. Names are bytes because they may hold half a surrogate pair.
    pub fn members(&self) -> impl Iterator<Item = (Cow<'_, [u8]>, &Json)> {
        self.fields().iter().map(|child| (self.name_of(child), self.value_of(child)))
    }

    /// An array's elements.
    pub fn elements(&self) -> impl ExactSizeIterator<Item = &Json> {
        let children = if self.is_array() { self.children() } else { &[] };
        children.iter().map(|child| self.value_of(child))
    }

    /// Whether it has more members or elements than this. Locating millions of them would take
    /// many times the memory of their text.
    pub fn is_longer_than(&self, limit: usize) -> bool {
        let mut count = 0;
        if self.text().len() > 2 * limit {
            scan::children(self.text(), |_, _| count += 1);
        }
        count > limit
    }

    /// One object with the members of all these, a later one replacing an earlier of its name.
    pub fn merged(layers: &[&Json]) -> Self {
        let mut members =
            IndexMap::with_capacity(layers.iter().map(|layer| layer.fields().len()).sum());
        for layer in layers {
            for child in layer.fields() {
                members.insert(
                    layer.name_of(child),
                    (layer.slice(&child.name), layer.slice(&child.value)),
                );
            }
        }
        let (mut text, mut children) = (String::from("{"), Vec::with_capacity(members.len()));
        for (name, value) in members.into_values() {
            let mut push = |before: &str, part: &str| {
                text.extend([before, part]);
                (text.len() - part.len()) as u32..text.len() as u32
            };
            let name = push(if children.is_empty() { "" } else { "," }, name);
            children.push(Child { name, value: push(":", value), node: OnceLock::new() });
        }
        let merged = Self::checked(&(text + "}"));
        merged.0.children.get_or_init(|| children);
        merged
    }

    /// Where this value's text stands inside `outer`, if both came from one document.
    pub fn span_in(&self, outer: &Json) -> Option<Range<usize>> {
        let (inner, around) = (&self.0.span, &outer.0.span);
        let inside = around.start <= inner.start && inner.end <= around.end;
        (inside && Arc::ptr_eq(&self.0.document, &outer.0.document))
            .then(|| inner.start - around.start..inner.end - around.start)
    }

    /// The inverse of [`span_in`](Self::span_in). `None` if no JSON value stands there.
    pub fn part(&self, span: Range<usize>) -> Option<Json> {
        serde_json::from_str::<&RawValue>(self.text().get(span.clone())?).ok()?;
        let start = self.0.span.start;
        Some(Self::node(self.0.document.clone(), start + span.start..start + span.end))
    }

    /// A SHA-256 that is the same for every spelling of this value.
    pub fn digest(&self) -> &[u8; 32] {
        self.0.digest.get_or_init(|| canonical::digest(self.text()))
    }

    fn fields(&self) -> &[Child] {
        if self.is_object() { self.children() } else { &[] }
    }

    fn name_of(&self, child: &Child) -> Cow<'_, [u8]> {
        scan::unescape(self.slice(&child.name))
    }

    /// Whether the first member that two objects spell differently has different values. That is
    /// how most revisions differ, and it spares hashing all the other members.
    fn differs_in_a_member(&self, other: &Self) -> bool {
        fn spelt<'a>(json: &'a Json, child: &Child) -> (&'a str, &'a str) {
            (json.slice(&child.name), json.slice(&child.value))
        }
        let pairs = self.fields().iter().zip_longest(other.fields());
        let mut names = pairs.filter_map(|pair| match pair {
            Both(ours, theirs) if spelt(self, ours) == spelt(other, theirs) => None,
            Both(ours, _) | Left(ours) => Some(self.name_of(ours)),
            Right(theirs) => Some(other.name_of(theirs)),
        });
        names.next().is_some_and(|name| {
            let value = |json: &Json| {
                let last = json.fields().iter().rfind(|child| json.name_of(child) == name);
                last.map(|child| *json.value_of(child).digest())
            };
            value(self) != value(other)
        })
    }

    fn children(&self) -> &[Child] {
        self.0.children.get_or_init(|| {
            let span = |part: &str| {
                let start = part.as_ptr().addr() - self.0.document.as_ptr().addr();
                start as u32..(start + part.len()) as u32
            };
            let mut children = Vec::new();
            scan::children(self.text(), |name, value| {
                children.push(Child {
                    name: name.map_or(0..0, span),
                    value: span(value),
                    node: OnceLock::new(),
                });
            });
            children
        })
    }

    fn slice(&self, span: &Range<u32>) -> &str {
        &self.0.document[span.start as usize..span.end as usize]
    }

    fn value_of<'a>(&self, child: &'a Child) -> &'a Json {
        let span = child.value.start as usize..child.value.end as usize;
        child.node.get_or_init(|| Self::node(self.0.document.clone(), span))
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        let are_hashed = self.0.digest.get().and(other.0.digest.get()).is_some();
        self.text() == other.text()
            || ((are_hashed || !self.differs_in_a_member(other)) && self.digest() == other.digest())
    }
}

impl Eq for Json {}

impl std::hash::Hash for Json {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.digest().hash(state);
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text())
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(self.text())
            .map_err(serde::ser::Error::custom)?
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::checked(Box::<RawValue>::deserialize(deserializer)?.get()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn json(text: &str) -> Json {
        Json::parse(text).unwrap()
    }

    #[test]
    fn spellings_of_one_value_are_equal() {
        assert_eq!(
            json(r#"{"a":1.50,"b":["\u00e9",-0]}"#),
            json(r#" { "b": ["é", 0], "a": 15e-1 } "#)
        );
        assert_eq!(json(r#"{"a":1,"a":2}"#), json(r#"{"a":2}"#));
    }

    #[test]
    fn other_values_differ() {
        for (left, right) in [
            ("1234567890123456789012345", "1234567890123456789012346"),
            ("1", r#""1""#),
            ("[[1],2]", "[[1,2]]"),
            (r#"{"a":null}"#, "{}"),
            (r#""\ud83d""#, r#""\ud83e""#),
            (
                "1e99999999999999999999999999999999999999999",
                "1e99999999999999999999999999999999999999998",
            ),
        ] {
            assert_ne!(json(left), json(right));
        }
    }

    #[test]
    fn a_large_object_finds_the_last_member_of_each_name() {
        let members = (0..500).map(|number| format!(r#""f{}":{number}"#, number % 300)).join(",");
        let large = json(&format!(r#"{{{members},"\u00e9":"escaped"}}"#));
        let found = ["f7", "f299", "é", "f", "g"].map(|name| large.get(name).map(Json::text));
        assert_eq!(found, [Some("307"), Some("299"), Some(r#""escaped""#), None, None]);
    }

    #[test]
    fn a_merge_keeps_what_no_string_or_float_could() {
        let merged = Json::merged(&[
            &json(r#"{"\ud83d":"\u0000","n":1}"#),
            &json(r#"{"n":1234567890123456789012345}"#),
        ]);
        assert_eq!(merged.text(), r#"{"\ud83d":"\u0000","n":1234567890123456789012345}"#);
    }

    #[test]
    fn nesting_is_limited_but_brackets_in_strings_are_not_nesting() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(Json::parse(&nested(limits::NESTING)).is_ok());
        assert!(matches!(Json::parse(&nested(limits::NESTING + 1)), Err(JsonError::TooDeep)));
        assert!(Json::stored(&nested(limits::NESTING + 1)).is_ok());
        assert!(Json::parse(&format!(r#""\"{}""#, nested(500))).is_ok());
    }

    #[test]
    fn a_part_is_found_again_by_its_span() {
        let whole = json(r#"{"items":[{"data":{"x":1}}]}"#);
        let item = whole.get("items").unwrap().get("0").unwrap();
        let span = item.get("data").unwrap().span_in(item).unwrap();
        assert_eq!(json(item.text()).part(span).unwrap().text(), r#"{"x":1}"#);
        assert_eq!(whole.span_in(item), None);
    }
}
