//! Showing a payload. It is a POST, so that no link or prefetch can make an entry in the audit log.

use actix_web::http::header::{self, ContentDisposition};
use hookrail_core::read::{Readable, readable};
use hookrail_core::request::Request;

use super::shown;
use crate::dashboard::prelude::*;
use crate::service::{EntityKey, Payload};

/// How much of a body a page shows.
const SHOWN_BYTES: usize = 256 << 10;

#[derive(Template)]
#[template(path = "payload.html")]
struct PayloadPage<'a> {
    visit: &'a Visit,
    back: String,
    texts: Vec<Text>,
    /// The address that gives the exact bytes, and the reason to send it.
    download: Option<(String, &'a str)>,
}

struct Text {
    heading: String,
    /// How it differs from what is stored, or was sent.
    note: Option<String>,
    text: String,
}

pub(super) async fn show(visit: &Visit, params: &Params, why: &str) -> Result<HttpResponse> {
    let (Visit { admin, actor, .. }, reason) = (visit, Some(why));
    let (id, key) = (|| super::id(params, "id"), shown::key(params));
    let EntityKey { source, kind, id: entity_id } = &key;
    let (entity, record) =
        (links::entity(source, kind, entity_id), |list| id().map(|id| format!("/{list}/{id}")));
    let of = params.get("of").unwrap_or_default();
    let (section, back, payload) = match of {
        "event" => (Section::Events, record("events")?, Some((Payload::Event, "Payload"))),
        "effect" => (Section::Effects, record("effects")?, Some((Payload::Effect, "Body"))),
        "answer" => (Section::Entities, entity, Some((Payload::Answer, "Answer"))),
        "delivery" => {
            (Section::Deliveries, record("deliveries")?, Some((Payload::Delivery, "Body")))
        }
        "attempts" => (Section::Effects, record("effects")?, None),
        "entity" => (Section::Entities, entity, None),
        _ => return Err(Error::NotFound("such kind of payload".into())),
    };
    let texts: Vec<_> = match payload {
        Some((payload, _)) if params.has("download") => {
            return Ok(HttpResponse::Ok()
                .content_type("application/octet-stream")
                .insert_header(ContentDisposition::attachment(format!("{}.bin", id()?)))
                .insert_header((header::CONTENT_SECURITY_POLICY, "sandbox"))
                .body(admin.payload(actor, payload, id()?, reason).await?));
        }
        Some((Payload::Delivery, heading)) => {
            let request = admin.delivery_request(actor, id()?, reason).await?;
            let lines = request.headers.iter().map(|(name, value)| format!("{name}: {value}\n"));
            let note = "Headers with credentials, such as Authorization and Cookie, are never \
                        stored, and neither is the query.";
            let headers =
                Text { heading: "Headers".into(), note: Some(note.into()), text: lines.collect() };
            vec![headers, Text::of(heading, &request)]
        }
        Some((payload, heading)) => {
            vec![Text::of_bytes(heading, admin.payload(actor, payload, id()?, reason).await?)]
        }
        None if of == "attempts" => {
            let attempts = admin.effect_with_excerpts(actor, id()?, reason).await?.attempts;
            let texts = attempts.into_iter().rev().filter_map(|one| {
                let heading = format!("Answer of {}", one.attempt.at.clock());
                Some(Text { heading, note: None, text: one.excerpt? })
            });
            texts.collect()
        }
        None => {
            let data = admin.entity_with_data(actor, &key, reason).await?.data;
            data.iter().map(|data| Text::of_bytes("Data", data.text().into())).collect()
        }
    };
    let download = payload.map(|_| (visit.here(&params.without(&["reason"])), why));
    visit
        .page(section, "Payload")
        .lead(if texts.is_empty() { "" } else { "This reading is in the audit log." })
        .show(&PayloadPage { visit, back, texts, download })
}

impl Text {
    fn of_bytes(heading: &str, bytes: Vec<u8>) -> Self {
        Self::of(heading, &Request { body: bytes.into(), ..Request::default() })
    }

    fn of(heading: &str, request: &Request) -> Self {
        let Readable { mut text, mut changes } = readable(request);
        if text.len() > SHOWN_BYTES {
            let (shown, all) = (SHOWN_BYTES >> 10, text.len().grouped());
            changes.push(format!("cut to the first {shown} KiB of {all} bytes"));
            text.truncate(text.floor_char_boundary(SHOWN_BYTES));
        } else if serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok() {
            changes.push("indented".into());
            text = indented(&text);
        }
        let note = (!changes.is_empty())
            .then(|| format!("Not the exact bytes. It is shown {}.", changes.join(", ")));
        Self { heading: heading.into(), note, text }
    }
}

/// Changes only the white space of valid JSON. Parsing it would round long numbers and refuse half
/// an emoji.
fn indented(json: &str) -> String {
    let (mut out, mut depth, mut in_string, mut escaped) = (String::new(), 0_usize, false, false);
    let mut previous = ' ';
    for character in json.chars() {
        if in_string {
            (in_string, escaped) = (escaped || character != '"', !escaped && character == '\\');
            out.push(character);
            continue;
        }
        if character.is_whitespace() {
            continue;
        }
        let (opened, closes) = (matches!(previous, '{' | '['), matches!(character, '}' | ']'));
        depth = (depth + usize::from(opened)).saturating_sub(usize::from(closes));
        if opened != closes || previous == ',' {
            out.push('\n');
            out.push_str(&"  ".repeat(depth.min(16)));
        }
        out.push(character);
        out.extend((character == ':').then_some(' '));
        (in_string, previous) = (character == '"', character);
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indenting_changes_no_value() {
        let json = r#"{"n":1234567890123456789012345, "s":"a\\\",{\ud83d\\","e":[],"l":[{},[1]]}"#;
        let expected = r#"{
  "n": 1234567890123456789012345,
  "s": "a\\\",{\ud83d\\",
  "e": [],
  "l": [
    {},
    [
      1
    ]
  ]
}"#;
        assert_eq!(Text::of_bytes("Body", json.into()).text, expected);
    }
}
