//! Cuts one event out of a batch, in an envelope of the same shape.

use std::collections::HashSet;

use super::document::with_document;
use crate::json::Json;
use crate::limits;
use crate::read::document;
use crate::request::Request;
use crate::rules::Rules;
use crate::selector::pointer;

/// A delivery that carries several events. It is read once for all of them.
pub struct Batch<'a> {
    rules: &'a Rules,
    request: &'a Request,
    document: Json,
    /// The paths of its events, and of every value that holds one.
    holders: HashSet<Vec<String>>,
}

impl<'a> Batch<'a> {
    /// `None` if the request has one event, and so can go out as it is.
    pub fn of(rules: &'a Rules, request: &'a Request) -> Option<Self> {
        let document = document(rules, request, limits::BODY_BYTES).ok()?;
        let pieces = rules.split.pieces(&document).ok().filter(|pieces| pieces.len() > 1)?;
        let mut holders = HashSet::new();
        for mut steps in pieces.iter().filter_map(|piece| pointer(&piece.path)) {
            while holders.insert(steps.clone()) && steps.pop().is_some() {}
        }
        Some(Self { rules, request, document, holders })
    }

    /// The request with no event but the one at this path.
    pub fn only(&self, path: &str) -> Option<Request> {
        let envelope = self.cut(&self.document, &pointer(path)?, 0)?;
        Some(with_document(self.rules, self.request, &envelope))
    }

    /// For an event whose delivery was erased with another entity: the bare path to it.
    pub fn bare(path: &str, payload: &Json) -> Request {
        let wrap = |inner: Json, step: &String| match step.parse::<usize>() {
            Ok(_) => Json::array([&inner]),
            Err(_) => Json::object([(step.as_str(), inner)]),
        };
        let body = pointer(path).unwrap_or_default().iter().rev().fold(payload.clone(), wrap);
        Request {
            query: String::new(),
            headers: [("content-type", "application/json")].into_iter().collect(),
            body: body.text().to_owned().into(),
        }
    }

    fn cut(&self, value: &Json, steps: &[String], depth: usize) -> Option<Json> {
        let Some(step) = steps.get(depth) else { return Some(value.clone()) };
        let kept = self.cut(value.get(step)?, steps, depth + 1)?;
        if value.is_array() {
            return Some(Json::array([&kept]));
        }
        let holds_other = |name: &str| {
            name != step && self.holders.contains(&[&steps[..depth], &[name.to_owned()]].concat())
        };
        Some(value.without(holds_other).with(&[step], &kept))
    }
}
