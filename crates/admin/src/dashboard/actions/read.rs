//! Showing a payload. It is a POST, so that no link or prefetch can make an entry in the audit log.

use crate::dashboard::prelude::*;
use crate::service::{EntityKey, Payload};

/// How much of a body a page shows.
const SHOWN_BYTES: usize = 256 << 10;

#[derive(Template)]
#[template(path = "payload.html")]
struct PayloadPage {
    back: String,
    /// Each with its heading.
    texts: Vec<(String, String)>,
}

pub(super) async fn show(visit: &Visit, params: &Params, reason: &str) -> Result<HttpResponse> {
    let (Visit { admin, actor, .. }, reason) = (visit, Some(reason));
    let id = || super::id(params, "id");
    let body = async |of, heading: &str| {
        Ok::<_, Error>(text(heading, &admin.payload(actor, of, id()?, reason).await?))
    };
    let key = || {
        let field = |name| params.get(name).unwrap_or_default().to_owned();
        EntityKey { source: field("source"), kind: field("kind"), id: field("entity_id") }
    };
    let entity = links::entity(&key().source, &key().kind, &key().id);
    let (section, back, texts) = match params.get("of").unwrap_or_default() {
        "event" => (
            Section::Events,
            format!("/events/{}", id()?),
            vec![body(Payload::Event, "Payload").await?],
        ),
        "effect" => (
            Section::Effects,
            format!("/effects/{}", id()?),
            vec![body(Payload::Effect, "Body").await?],
        ),
        "answer" => (Section::Entities, entity, vec![body(Payload::Answer, "Answer").await?]),
        "delivery" => {
            let headers = admin.delivery_headers(actor, id()?, reason).await?;
            let lines = headers
                .iter()
                .map(|header| format!("{}: {}\n", header.name, header.value))
                .collect();
            let texts = vec![("Headers".into(), lines), body(Payload::Delivery, "Body").await?];
            (Section::Deliveries, format!("/deliveries/{}", id()?), texts)
        }
        "attempts" => {
            let attempts =
                admin.effect_with_excerpts(actor, id()?, reason).await?.attempts.into_iter().rev();
            let texts = attempts.filter_map(|one| {
                Some((format!("Answer of {}", one.attempt.at.clock()), one.excerpt?))
            });
            (Section::Effects, format!("/effects/{}", id()?), texts.collect())
        }
        "entity" => {
            let data = admin.entity_with_data(actor, &key(), reason).await?.data;
            (
                Section::Entities,
                entity,
                data.map(|data| text("Data", data.text().as_bytes())).into_iter().collect(),
            )
        }
        _ => return Err(Error::NotFound("such kind of payload".into())),
    };
    visit
        .page(section, "Payload")
        .lead("This reading is in the audit log.")
        .show(&PayloadPage { back, texts })
}

fn text(heading: &str, bytes: &[u8]) -> (String, String) {
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(SHOWN_BYTES)]);
    if bytes.len() > SHOWN_BYTES {
        let heading = format!(
            "{heading}: the first {} KiB of {} bytes",
            SHOWN_BYTES >> 10,
            bytes.len().grouped()
        );
        return (heading, text.into());
    }
    let is_json = serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
    (heading.into(), if is_json { indented(&text) } else { text.into() })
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
        assert_eq!(text("Body", json.as_bytes()).1, expected);
    }
}
