//! The fields of a query or a form. An empty one counts as absent.

use actix_web::web;
use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};
use serde::de::DeserializeOwned;
use utoipa::IntoParams;

use crate::query::{self, PageQuery};
use crate::{Result, body};

/// Only some twenty names are known, so a request with more is refused for one of the first.
const FIELDS: usize = 100;
/// `back` has the cursors of the pages before.
pub const PAGING: &[&str] = &["cursor", "limit", "back"];
const FORM_BYTES: usize = 64 << 10;

#[derive(Debug, Clone, Default)]
pub struct Params(Vec<(String, String)>);

impl Params {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn decode(encoded: &[u8]) -> Self {
        let filled = form_urlencoded::parse(encoded).filter(|(_, value)| !value.is_empty());
        Self(filled.take(FIELDS).map(|(key, value)| (key.into(), value.into())).collect())
    }

    pub async fn read(payload: web::Payload) -> Result<Self> {
        Ok(Self::decode(&body::receive(payload, FORM_BYTES).await?))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn with(&self, name: &str, value: impl ToString) -> Self {
        let (mut params, value) = (self.without(&[name]), value.to_string());
        params.0.extend((!value.is_empty()).then(|| (name.into(), value)));
        params
    }

    pub fn with_some(&self, name: &str, value: Option<impl ToString>) -> Self {
        self.with(name, value.map(|value| value.to_string()).unwrap_or_default())
    }

    pub fn and(self, more: &Self) -> Self {
        more.0.iter().fold(self, |params, (key, value)| params.with(key, value))
    }

    pub fn without(&self, names: &[&str]) -> Self {
        Self(self.0.iter().filter(|(key, _)| !names.contains(&key.as_str())).cloned().collect())
    }

    pub fn only(&self, names: &[&str]) -> Self {
        Self(self.0.iter().filter(|(key, _)| names.contains(&key.as_str())).cloned().collect())
    }

    /// Those that `T` has and those of paging, without white space around them. Links pick up
    /// others, such as `utm_source`, and a pasted id picks up spaces.
    pub fn known_to<T: IntoParams>(&self) -> Self {
        let names: Vec<_> = T::into_params(|| None).into_iter().map(|known| known.name).collect();
        let known =
            self.0.iter().filter(|(key, _)| names.contains(key) || PAGING.contains(&&**key));
        known.fold(Self::new(), |params, (key, value)| params.with(key, value.trim()))
    }

    /// The address of `path` with these as its query.
    pub fn at(&self, path: &str) -> String {
        if self.is_empty() { path.into() } else { format!("{path}?{}", self.encode()) }
    }

    /// Pages show UTC, so a time without a zone, which is what a browser's field sends, is UTC.
    pub fn time(&self, name: &str) -> Option<Timestamp> {
        let text = self.get(name)?.trim();
        let civil = || TimeZone::UTC.to_timestamp(text.parse::<civil::DateTime>().ok()?).ok();
        text.parse().ok().or_else(civil)
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let zoned = |params: Self, name| {
            self.time(name).map(|time| params.with(name, time)).unwrap_or(params)
        };
        query::parse(&["since", "until"].into_iter().fold(self.without(PAGING), zoned).encode())
    }

    pub fn page(&self, usual_limit: usize) -> Result<PageQuery> {
        let page: PageQuery = query::parse(&self.only(&["cursor", "limit"]).encode())?;
        Ok(PageQuery { limit: page.limit.or(Some(usual_limit)), ..page })
    }

    pub fn encode(&self) -> String {
        form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.0).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_without_a_zone_is_utc() {
        for text in [
            "2027-01-15T03:00",
            "2027-01-15 03:00:00",
            "2027-01-15T05:00:00+02:00",
            " 2027-01-15T03:00Z ",
        ] {
            let time = Params::new().with("since", text).time("since");
            assert_eq!(time.unwrap().to_string(), "2027-01-15T03:00:00Z", "{text}");
        }
    }

    #[test]
    fn any_text_survives_an_address() {
        let id = "../a/b?c=d&e#f %2F+\r\n\0é";
        let address = Params::new().with("id", id).at("/entity");
        assert_eq!(
            Params::decode(address.strip_prefix("/entity?").unwrap().as_bytes()).get("id"),
            Some(id)
        );
    }
}
