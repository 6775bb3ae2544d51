//! Finds the deliveries in a file: JSON values one after another, or one array of them.

use serde_json::Deserializer;
use serde_json::value::RawValue;

use super::LineError;
use crate::json::Json;
use crate::read::{BodyError, Contents};
use crate::request::Request;

/// Each delivery with the line on which it begins. `read` reads a request as the source does.
pub(super) fn deliveries(
    text: &str,
    read: impl Fn(&Request) -> Result<Contents, BodyError>,
) -> Result<Vec<(usize, Json)>, LineError> {
    let mut values = values(text)?;
    if let [only] = values[..]
        && only.starts_with('[')
        && !is_one_body(only, read)
        && let Ok(elements) = serde_json::from_str::<Vec<&RawValue>>(only)
    {
        values = elements.into_iter().map(RawValue::get).collect();
    }
    let (mut line, mut counted) = (1, 0);
    let delivery = |value: &str| {
        let start = value.as_ptr().addr() - text.as_ptr().addr();
        (line, counted) = (line + text[counted..start].matches('\n').count(), start);
        Json::parse(value)
            .map(|json| (line, json))
            .map_err(|error| LineError { line, problem: error.to_string() })
    };
    values.into_iter().map(delivery).collect()
}

/// The headers and the body, if the value is an object of just those.
pub(super) fn envelope(json: &Json) -> Option<(&Json, &Json)> {
    json.get("headers").zip(json.get("body")).filter(|_| json.members().count() == 2)
}

fn values(text: &str) -> Result<Vec<&str>, LineError> {
    let (mut stream, mut values) =
        (Deserializer::from_str(text).into_iter::<&RawValue>(), Vec::new());
    while let Some(value) = stream.next() {
        // A value that is cut off takes the next lines for its rest, so the parser's line may be a
        // later one.
        let value = value.map_err(|error| LineError {
            line: 1 + text[..text.len() - text[stream.byte_offset()..].trim_start().len()]
                .matches('\n')
                .count(),
            problem: format!("the delivery that begins here is not valid JSON: {error}"),
        })?;
        values.push(value.get());
    }
    Ok(values)
}

/// Some providers send an array as one body. It is one if the rules find events in it, and not
/// further arrays or requests.
fn is_one_body(array: &str, read: impl Fn(&Request) -> Result<Contents, BodyError>) -> bool {
    read(&Request { body: array.to_owned().into(), ..Request::default() }).is_ok_and(|contents| {
        contents.rejection.is_none()
            && contents.items.iter().all(|item| {
                item.reading.entity().is_some()
                    || !(item.payload.is_array() || envelope(&item.payload).is_some())
            })
    })
}
