//! The binary mode of CloudEvents, in which the body is only the data and `ce-` headers hold the
//! rest.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;

use super::body::{BodyError, charset, decode, is_json, media_type, unpack};
use crate::json::Json;
use crate::request::Request;

pub(crate) fn is_binary(request: &Request) -> bool {
    let structured = media_type(request)
        .is_some_and(|media| media.subtype().as_str().starts_with("cloudevents"));
    !structured && request.headers.iter().any(|(name, _)| name.starts_with("ce-"))
}

/// The same event in structured mode, so that rules and applications see one form.
pub(super) fn structured(request: &Request, max_body: usize) -> Result<Json, BodyError> {
    let mut members = Vec::new();
    for (name, value) in request.headers.iter() {
        let Some(attribute) = name.strip_prefix("ce-") else { continue };
        let unquoted =
            value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(value);
        let text = percent_decode_str(unquoted).decode_utf8();
        let text = text.map_err(|_| {
            BodyError::Malformed("a ce- header is not percent-encoded UTF-8".into())
        })?;
        members.push((attribute, Json::string(&text)));
    }
    members.extend(
        request.headers.get("content-type").map(|media| ("datacontenttype", Json::string(media))),
    );

    let bytes = unpack(request, max_body)?;
    let text = || decode(&bytes, charset(request)?);
    let data = match media_type(request) {
        _ if bytes.is_empty() => return Ok(Json::object(members)),
        Some(media) if is_json(&media) => Some(Json::parse(&text()?)?),
        Some(media)
            if media.type_() == mime::TEXT
                || media.suffix().unwrap_or(media.subtype()) == mime::XML =>
        {
            text().ok().map(|text| Json::string(&text))
        }
        Some(_) => None,
        None => text().ok().and_then(|text| Json::parse(&text).ok()),
    };
    members.push(match data {
        Some(data) => ("data", data),
        None => ("data_base64", Json::string(&STANDARD.encode(&bytes))),
    });
    Ok(Json::object(members))
}
