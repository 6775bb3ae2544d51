//! Whether a payload holds a text, as a person would read it: unpacked, decoded, and in any case.

use percent_encoding::percent_decode;
use serde::{Deserialize, Serialize};

use crate::json::Json;
use crate::limits;
use crate::read::{parse_body, readable};
use crate::request::Request;

/// Fewer characters would be found nearly everywhere.
const SHORTEST: usize = 3;
const LONGEST: usize = 1000;

/// What a search is for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    /// In lower case.
    text: String,
    /// The last steps to the field whose whole value it must be. Empty if it may stand anywhere.
    field: Vec<String>,
}

impl Terms {
    /// `field` is a name, a JSON Pointer, or names with dots between them. The error names the
    /// parameter.
    pub fn new(text: &str, field: Option<&str>) -> Result<Self, String> {
        let text = text.trim_start_matches('\u{feff}').trim().to_lowercase();
        let shortest = if field.is_some() { 1 } else { SHORTEST };
        if !(shortest..=LONGEST).contains(&text.chars().count()) {
            return Err(format!("text: give from {shortest} to {LONGEST} characters"));
        }
        let path = field.unwrap_or_default().trim().to_lowercase();
        let steps = path.split(if path.contains('/') { '/' } else { '.' });
        let is_name = |step: &&str| *step != "*" && !step.bytes().all(|it| it.is_ascii_digit());
        let steps = steps.filter(is_name).map(|step| step.replace("~1", "/").replace("~0", "~"));
        let terms = Self { text, field: steps.collect() };
        if field.is_some() && terms.field.is_empty() {
            return Err("field: name one, such as email or /data/object/email".into());
        }
        Ok(terms)
    }

    /// In a whole event.
    pub fn is_in(&self, event: &Json) -> bool {
        self.walk(event, &mut Vec::new(), false)
    }

    /// In what may be only a part of an event, such as its data, or in no JSON at all.
    pub fn is_in_part(&self, bytes: &[u8]) -> bool {
        match Json::decode(bytes) {
            Ok(part) => self.walk(&part, &mut Vec::new(), true),
            Err(_) => self.is_in_text(&String::from_utf8_lossy(bytes)),
        }
    }

    /// In its headers or its body. A body that cannot be read has no fields, so there the value
    /// counts wherever it stands.
    pub fn is_in_request(&self, request: &Request, json_field: Option<&str>) -> bool {
        let in_header = |(name, value): (&str, &str)| self.is_value(&[name.into()], value, false);
        request.headers.iter().any(in_header)
            || match parse_body(request, json_field, limits::BODY_BYTES) {
                Ok(body) => self.is_in(&body),
                Err(_) => self.is_in_text(&readable(request).text),
            }
    }

    fn is_in_text(&self, text: &str) -> bool {
        let unescaped = percent_decode(text.as_bytes()).decode_utf8_lossy();
        [text, &unescaped].iter().any(|text| text.to_lowercase().contains(&self.text))
    }

    fn is_value(&self, path: &[String], value: &str, is_part: bool) -> bool {
        if self.field.is_empty() {
            return self.is_in_text(value);
        }
        let is_below = is_part && !path.is_empty() && self.field.ends_with(path);
        (path.ends_with(&self.field) || is_below) && value.trim().to_lowercase() == self.text
    }

    /// Its depth is that of the JSON, which is limited.
    fn walk(&self, json: &Json, path: &mut Vec<String>, is_part: bool) -> bool {
        if !json.is_object() && !json.is_array() && !json.is_null() {
            return self.is_value(path, &json.scalar().unwrap_or(json.text().into()), is_part);
        }
        json.elements().any(|element| self.walk(element, path, is_part))
            || json.members().any(|(name, value)| {
                let name = String::from_utf8_lossy(&name).to_lowercase();
                let is_in_name = self.field.is_empty() && name.contains(&self.text);
                path.push(name);
                let is_found = is_in_name || self.walk(value, path, is_part);
                path.pop();
                is_found
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finds(text: &str, field: Option<&str>, media: &str, body: &[u8]) -> bool {
        let headers = [("content-type", media)].into_iter().collect();
        let request = Request { headers, body: body.to_vec().into(), ..Request::default() };
        Terms::new(text, field).unwrap().is_in_request(&request, None)
    }

    #[test]
    fn a_text_is_found_however_the_provider_wrote_it() {
        let bodies: [(&str, &[u8]); 6] = [
            ("application/json", br#"{"to":["Ren\u00e9 <REN\u00c9\u0040example.test>"]}"#),
            ("application/json", br#"{"url":"https://a.example/?to=ren%C3%A9%40example.test"}"#),
            ("application/json; charset=latin1", b"{\"ren\xe9@example.test\":1}"),
            ("application/x-www-form-urlencoded", b"to=ren%C3%A9%40example.test"),
            ("application/json", "{\"cut off\":\"rené@example.test".as_bytes()),
            ("text/xml; charset=latin1", b"<to>ren\xe9@example.test</to>"),
        ];
        for (media, body) in bodies {
            assert!(finds(" René@example.test\n", None, media, body), "{media}");
            assert!(!finds("rene@example.test", None, media, body), "{media}");
        }
    }

    #[test]
    fn a_field_has_the_whole_value() {
        let body = br#"{"data":{"lines":[{"n":12,"note":"ada"}]},"name":"Ada Lovelace"}"#;
        let finds = |text, field| finds(text, Some(field), "application/json", body);
        assert!(
            ["n", "lines.n", "/data/lines/0/n", "/data/lines/*/N"].map(|it| finds("12", it))
                == [true; 4]
        );
        assert!(!finds("1", "n") && !finds("12", "data.n") && !finds("ada", "name"));
        let terms = Terms::new("ada", Some("/data/object/name")).unwrap();
        assert!(
            terms.is_in_part(br#"{"name":"Ada"}"#) && !terms.is_in_part(br#"{"a":{"name":"Ada"}}"#)
        );
        assert!(Terms::new("ab", None).is_err() && Terms::new("ada", Some("/")).is_err());
    }
}
