//! The settings of known providers, shipped as data.

mod starter;

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

pub use self::starter::starter;
use crate::json::Json;
use crate::request::Request;

const SETUP: &str = "# At the provider: ";

/// A source's settings for one provider, and an event to try them with.
#[derive(Debug, Clone, Copy)]
pub struct Preset {
    pub name: &'static str,
    /// The keys of a `[sources.NAME]` table. Its first line is a comment that says what it is for.
    pub toml: &'static str,
    /// `{"headers": {…}, "body": …}`, where a body that is a string is sent as it is.
    pub sample: &'static str,
}

macro_rules! presets {
    ($($name:literal),* $(,)?) => {
        &[$(Preset {
            name: $name,
            toml: include_str!(concat!("../../presets/", $name, ".toml")),
            sample: include_str!(concat!("../../presets/", $name, ".sample.json")),
        }),*]
    };
}

pub const PRESETS: &[Preset] = presets![
    "adyen",
    "app-store",
    "aws-sns",
    "chargebee",
    "clerk",
    "cloudevents",
    "docusign",
    "github",
    "gitlab",
    "gocardless",
    "google-play",
    "hubspot",
    "lemon-squeezy",
    "linear",
    "mailgun",
    "mercado-pago",
    "microsoft-graph",
    "mollie",
    "paddle",
    "paypal",
    "plaid",
    "polar",
    "postmark",
    "razorpay",
    "resend",
    "revenuecat",
    "sendgrid",
    "shopify",
    "slack",
    "square",
    "standard-webhooks",
    "stripe",
    "twilio",
    "unico-idcloud",
    "unico-idpay",
    "whatsapp",
    "woocommerce",
    "workos",
    "xero",
    "zoom"
];

impl Preset {
    pub fn named(name: &str) -> Result<Self, String> {
        PRESETS.iter().find(|preset| preset.name.eq_ignore_ascii_case(name)).copied().ok_or_else(
            || {
                let names: Vec<_> = PRESETS.iter().map(|preset| preset.name).collect();
                format!("there is no preset {name:?}; {}", crate::settings::suggest(name, &names))
            },
        )
    }

    /// Whether its calls are only paths, because each account has a host of its own.
    pub(crate) fn needs_api_url(&self) -> bool {
        let shipped = self.table();
        let mut with_hosts = shipped.clone();
        crate::settings::drop_calls_without_host(&mut with_hosts);
        with_hosts != shipped
    }

    pub(crate) fn has_kind(&self, name: &str) -> bool {
        self.toml.contains(&format!("[entities.{name}]"))
    }

    pub(crate) fn uses_api_key(&self) -> bool {
        self.toml.contains("{api_key")
    }

    /// The values of `expect` that it ships.
    pub(crate) fn expected(&self) -> toml::Table {
        self.table().remove("expect").and_then(|it| it.try_into().ok()).unwrap_or_default()
    }

    /// It is parsed once, since thousands of sources may have it.
    pub(crate) fn table(&self) -> toml::Table {
        static PARSED: Mutex<BTreeMap<&str, toml::Table>> = Mutex::new(BTreeMap::new());
        let parse = || self.toml.parse().expect("every preset is TOML");
        let mut parsed = PARSED.lock().unwrap_or_else(PoisonError::into_inner);
        parsed.entry(self.name).or_insert_with(parse).clone()
    }

    /// The sample event as a request that is still to be signed.
    pub fn sample_request(&self) -> Request {
        let sample = Json::parse(self.sample).expect("every sample is JSON");
        let text = |json: &Json| json.scalar().map_or_else(|| json.text().to_owned(), String::from);
        let headers = sample.get("headers").into_iter().flat_map(Json::members);
        Request {
            query: String::new(),
            headers: headers
                .map(|(name, value)| (String::from_utf8_lossy(&name).into_owned(), text(value)))
                .collect(),
            body: sample.get("body").map(text).unwrap_or_default().into(),
        }
    }

    /// What to enter at the provider: the paragraph of its comment that begins so.
    pub fn setup(&self) -> String {
        let lines = self.toml.lines().skip_while(|line| !line.starts_with(SETUP));
        let text: Vec<_> = lines.map_while(|line| line.strip_prefix("# ")).collect();
        text.join(" ").split_once(": ").unwrap_or_default().1.into()
    }

    pub fn summary(&self) -> &'static str {
        self.toml.lines().next().unwrap_or_default().trim_start_matches(['#', ' '])
    }
}
