//! Looks one level into JSON text, without building values.

use std::borrow::Cow;
use std::fmt;

use serde::Deserializer as _;
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde_json::Deserializer;
use serde_json::value::RawValue;

/// Calls `each` with the quoted name (in an object) and the text of every child. A scalar has none.
pub(super) fn children<'a>(checked: &'a str, each: impl FnMut(Option<&'a str>, &'a str)) {
    struct Children<F>(F);

    impl<'a, F: FnMut(Option<&'a str>, &'a str)> Visitor<'a> for Children<F> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object or an array")
        }

        fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<(), A::Error> {
            while let Some((name, value)) = map.next_entry::<&RawValue, &RawValue>()? {
                self.0(Some(name.get()), value.get());
            }
            Ok(())
        }

        fn visit_seq<A: SeqAccess<'a>>(mut self, mut seq: A) -> Result<(), A::Error> {
            while let Some(value) = seq.next_element::<&RawValue>()? {
                self.0(None, value.get());
            }
            Ok(())
        }
    }

    // The text is valid JSON, so the only error is that it is a scalar.
    let _ = Deserializer::from_str(checked).deserialize_any(Children(each));
}

/// The content of a quoted string. Half a surrogate pair comes out as WTF-8.
pub(super) fn unescape(quoted: &str) -> Cow<'_, [u8]> {
    struct Content;

    impl<'a> Visitor<'a> for Content {
        type Value = Cow<'a, [u8]>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string")
        }

        fn visit_borrowed_bytes<E>(self, bytes: &'a [u8]) -> Result<Self::Value, E> {
            Ok(Cow::Borrowed(bytes))
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self::Value, E> {
            Ok(Cow::Owned(bytes.to_vec()))
        }
    }

    if let [b'"', content @ .., b'"'] = quoted.as_bytes()
        && memchr::memchr(b'\\', content).is_none()
    {
        return Cow::Borrowed(content);
    }
    Deserializer::from_str(quoted)
        .deserialize_bytes(Content)
        .unwrap_or(Cow::Borrowed(quoted.as_bytes()))
}

/// serde_json skips raw values without counting their depth, and our own walks recurse.
pub(super) fn nests_deeper_than(text: &str, limit: usize) -> bool {
    if memchr::memchr2_iter(b'{', b'[', text.as_bytes()).nth(limit).is_none() {
        return false;
    }
    let (mut depth, mut in_string, mut escaped) = (0usize, false, false);
    for byte in text.bytes() {
        match (in_string, byte) {
            (true, _) if escaped => escaped = false,
            (true, b'\\') => escaped = true,
            (_, b'"') => in_string = !in_string,
            (false, b'{' | b'[') if depth == limit => return true,
            (false, b'{' | b'[') => depth += 1,
            (false, b'}' | b']') => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    false
}
