//! Writes a JSON value back into a request, in the way that the request holds its events.

use crate::json::Json;
use crate::limits;
use crate::read::{form_fields, holds_form, is_binary, media_type};
use crate::request::Request;
use crate::rules::{Binding, Rules};

const ABOUT_THE_BYTES: [&str; 5] =
    ["content-digest", "content-encoding", "content-md5", "digest", "repr-digest"];

/// The inverse of reading the request's document. The body is UTF-8, and is not packed.
pub(crate) fn with_document(rules: &Rules, request: &Request, document: &Json) -> Request {
    let is_binary = rules.binding == Some(Binding::Cloudevents) && is_binary(request);
    let body = if is_binary {
        let data = document.get("data");
        let is_text = media_type(request).is_some_and(|media| media.type_() == mime::TEXT);
        match data.and_then(Json::scalar).filter(|_| is_text) {
            Some(text) => text.into_owned(),
            None => data.map(Json::text).unwrap_or_default().into(),
        }
    } else if holds_form(request, limits::BODY_BYTES) {
        form(rules, request, document)
    } else {
        document.text().into()
    };
    let mut headers = request.headers.clone();
    headers.retain(|name| !ABOUT_THE_BYTES.contains(&name));
    let other_charset = media_type(request)
        .filter(|media| media.get_param(mime::CHARSET).is_some_and(|set| set != mime::UTF_8));
    if let Some(media) = other_charset {
        headers.set("content-type", format!("{}; charset=utf-8", media.essence_str()));
    }
    Request { query: String::new(), headers, body: body.into() }
}

fn form(rules: &Rules, request: &Request, document: &Json) -> String {
    let mut form = form_urlencoded::Serializer::new(String::new());
    let fields = form_fields(request, limits::BODY_BYTES).unwrap_or_default();
    let holds_json = |name: &String| rules.json_field.as_ref() == Some(name);
    if fields.iter().any(|(name, _)| holds_json(name)) {
        for (name, value) in &fields {
            form.append_pair(name, if holds_json(name) { document.text() } else { value });
        }
        return form.finish();
    }
    for (name, value) in document.members().filter(|(_, value)| !value.is_null()) {
        let values: Vec<_> =
            if value.is_array() { value.elements().collect() } else { vec![value] };
        for value in values {
            let text = value.scalar().unwrap_or(value.text().into());
            form.append_pair(&String::from_utf8_lossy(&name), &text);
        }
    }
    form.finish()
}
