//! Where effects go.

use std::time::Duration;

use indexmap::IndexMap;
use serde::Deserialize;

use super::{Backoff, Rate, Retry, Secret, Span};
use crate::enums;
use crate::rules::Pattern;

enums! {
    /// What a dead effect does to its entity's later ones.
    #[derive(Default)]
    pub enum OnDead { #[default] Block, Continue }
}

enums! {
    #[derive(Default)]
    pub enum Deliver { #[default] Changes, Events }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Destination {
    pub url: Secret,
    pub secret: Secret,
    /// A second signature under this key, while the application moves to a new one.
    pub old_secret: Option<Secret>,
    #[serde(default)]
    pub headers: IndexMap<String, Secret>,
    /// Across all workers, as is `rate_limit`.
    #[serde(default = "default_concurrency")]
    pub concurrency: u16,
    pub rate_limit: Option<Rate>,
    #[serde(default = "default_timeout")]
    pub timeout: Span,
    #[serde(default)]
    pub retry: Retry,
    #[serde(default)]
    pub breaker: Breaker,
    #[serde(default)]
    pub on_dead: OnDead,
    #[serde(default)]
    pub deliver: Deliver,
    pub sources: Option<Vec<String>>,
    pub kinds: Option<Vec<String>>,
    pub types: Option<Vec<Pattern>>,
    pub enters: Option<Vec<String>>,
    #[serde(default)]
    pub once: bool,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Breaker {
    /// It opens when the first attempts for this many different entities fail in a row.
    pub failures: u32,
    /// The time between probes while it is open.
    pub cooldown: Option<Span>,
}

impl Default for Breaker {
    fn default() -> Self {
        Self { failures: 20, cooldown: None }
    }
}

impl Destination {
    pub fn backoff(&self) -> Backoff {
        self.retry.or(3600, 3 * 86_400)
    }

    pub fn cooldown(&self) -> Duration {
        self.breaker.cooldown.map_or(self.backoff().max.min(Duration::from_secs(5)), |span| span.0)
    }

    /// Whether `sources` and `kinds` let this through.
    pub fn follows(&self, source: &str, kind: Option<&str>) -> bool {
        let lists = |list: &Option<Vec<String>>, name: Option<&str>| {
            list.as_ref().is_none_or(|list| list.iter().any(|listed| Some(listed.as_str()) == name))
        };
        lists(&self.sources, Some(source)) && lists(&self.kinds, kind)
    }
}

fn default_concurrency() -> u16 {
    32
}

fn default_timeout() -> Span {
    Span::seconds(10)
}
