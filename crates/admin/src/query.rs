//! Query strings, as the API and the dashboard's forms send them.

use std::str::FromStr;

use hookrail_store::reports::{Page, Paging};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use crate::{Error, Result};

const DEFAULT_LIMIT: usize = 100;
pub const MAX_LIMIT: usize = 1000;

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct PageQuery {
    /// How many items a page has at most; 100 if unset.
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<usize>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

impl PageQuery {
    pub(crate) fn checked<Key: FromStr>(&self) -> Result<Paging<Key>> {
        let limit = self.limit.unwrap_or(DEFAULT_LIMIT);
        if !(1..=MAX_LIMIT).contains(&limit) {
            return Err(Error::Invalid(format!("limit: give a number from 1 to {MAX_LIMIT}")));
        }
        let after = self.cursor.as_deref().map(str::parse).transpose();
        let after = after
            .map_err(|_| Error::Invalid("cursor: give the `next` of the page before".into()))?;
        Ok(Paging { limit, after })
    }

    /// This page of a list that is in memory.
    pub(crate) fn of<T>(&self, all: impl IntoIterator<Item = T>) -> Result<Page<T>> {
        let Paging { limit, after } = self.checked::<usize>()?;
        let (before, mut rest) = (after.unwrap_or(0), all.into_iter().skip(after.unwrap_or(0)));
        let items = rest.by_ref().take(limit).collect();
        Ok(Page { items, next: rest.next().map(|_| (before + limit).to_string()) })
    }
}

/// A key without a value counts as absent, which is how a form sends an empty field.
pub fn parse<T: DeserializeOwned>(query: &str) -> Result<T> {
    only(query, |_| true)
}

/// A filter, and the paging beside it.
pub fn parse_paged<T: DeserializeOwned>(query: &str) -> Result<(T, PageQuery)> {
    let pages = |key: &str| matches!(key, "limit" | "cursor");
    Ok((only(query, |key| !pages(key))?, only(query, pages)?))
}

fn only<T: DeserializeOwned>(query: &str, takes: impl Fn(&str) -> bool) -> Result<T> {
    let pairs = form_urlencoded::parse(query.as_bytes())
        .filter(|(key, value)| takes(key) && !value.is_empty());
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(form_urlencoded::parse(
        query.as_bytes(),
    )))
    .map_err(invalid)
}

/// Names the key at fault, and what it takes.
pub(crate) fn invalid(error: serde_path_to_error::Error<impl std::error::Error>) -> Error {
    let (key, why) = (error.path().to_string(), error.inner().to_string());
    Error::Invalid(match key.as_str() {
        _ if key == "." || why.starts_with("unknown field") => why,
        "since" | "until" => {
            format!(
                "{key}: write a time with its zone, like 2027-01-15T03:00:00Z (in a query, + is \
                 %2B)"
            )
        }
        _ => format!("{key}: {why}"),
    })
}

#[cfg(test)]
mod tests {
    use hookrail_core::enums::Status;
    use hookrail_store::reports::events::EventFilter;

    use super::*;

    #[test]
    fn empty_values_are_absent_and_any_text_is_kept() {
        let (filter, page) = parse_paged::<EventFilter>(
            "source=&status=review&entity_id=a%2Fb%00%C3%A9+%25&limit=5",
        )
        .unwrap();
        assert_eq!((filter.source, filter.status), (None, Some(Status::Review)));
        assert_eq!((filter.entity_id.as_deref(), page.limit), (Some("a/b\0é %"), Some(5)));
    }

    #[test]
    fn a_refusal_names_the_key_and_what_it_takes() {
        let refusal = |query| parse_paged::<EventFilter>(query).unwrap_err().to_string();
        assert!(
            refusal("staus=review").starts_with("unknown field `staus`, expected one of `source`")
        );
        assert!(
            refusal("status=done")
                .starts_with("status: unknown variant `done`, expected one of `pending`")
        );
        assert!(refusal("since=2027-01-15").starts_with("since: write a time with its zone"));
        assert!(refusal("status=held&status=review").contains("duplicate field `status`"));
        assert!(refusal("limit=many").starts_with("limit: "));
    }
}
