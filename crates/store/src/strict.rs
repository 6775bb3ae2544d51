//! Reads stored JSON that is going to be acted on or written back.

use serde::de::DeserializeOwned;

use crate::{Error, Result};

/// A field or a word that this release does not know is a newer one's. To drop it would be to act
/// on a part of what was stored, and to lose the rest. `what` names the thing for the error.
pub(crate) fn from_json<T: DeserializeOwned>(what: &str, bytes: &[u8]) -> Result<T> {
    let (mut json, mut is_newer) = (serde_json::Deserializer::from_slice(bytes), false);
    match serde_ignored::deserialize(&mut json, |_| is_newer = true) {
        Ok(value) if !is_newer => Ok(value),
        Err(error) if !is_newer && !error.to_string().starts_with("unknown variant") => {
            Err(error.into())
        }
        _ => Err(Error::Newer(what.into())),
    }
}

#[cfg(test)]
mod tests {
    use hookrail_core::order::Entity;

    use super::*;
    use crate::Remedy;

    #[test]
    fn what_is_unknown_is_newer_and_what_is_damaged_is_not() {
        let entity = |write: &str| {
            format!(r#"{{"writes":{{"groups":[{{"position":1,"agreed":[{{{write}}}]}}]}}}}"#)
        };
        let remedy = |json: &str| {
            from_json::<Entity>("it", json.as_bytes()).err().map(|error| error.remedy())
        };
        assert_eq!(remedy(&entity(r#""meaning":"patch","data":{"any":{"name":1}}"#)), None);
        assert_eq!(remedy(&entity(r#""meaning":"patch","weight":1"#)), Some(Remedy::LeaveToNewer));
        assert_eq!(remedy(&entity(r#""meaning":"merge""#)), Some(Remedy::LeaveToNewer));
        assert_eq!(remedy(r#"{"revision":"one"}"#), Some(Remedy::Isolate));
        assert_eq!(remedy("not json"), Some(Remedy::Isolate));
    }
}
