//! Reads a settings file. Each section is read by itself, so that one run shows several mistakes.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;
use toml::{Table, Value};

use super::diagnostic::{File, Report};
use super::source::RULE_KEYS;
use super::{
    Deliver, Destination, Diagnostic, Format, Intake, Needs, SecretReader, Settings, Source, check,
    include, merge, suggest,
};
use crate::hash::fingerprint;
use crate::presets::Preset;
use crate::rules::Handler;

const SECTIONS: [&str; 11] = [
    "include",
    "database",
    "broker",
    "gateway",
    "worker",
    "retention",
    "tokens",
    "oidc",
    "notify",
    "sources",
    "destinations",
];

#[derive(Debug)]
pub struct Loaded {
    /// `None` if any problem is an error.
    pub settings: Option<Settings>,
    /// In the order of their files and lines.
    pub problems: Vec<Diagnostic>,
}

/// Reads and checks the text of a settings file, the files that it includes, and the secrets that
/// `needs` names.
pub fn load(text: &str, needs: Needs, reader: &dyn SecretReader) -> Loaded {
    let (main, included) = (File::new(None, text.into()), OnceCell::new());
    let (mut report, mut settings) = (Report::new(&main), Settings::default());
    let mut document = main.parse().unwrap_or_else(|problem| {
        report.problems.push(problem);
        Table::new()
    });
    let patterns = document.remove("include");
    for file in included.get_or_init(|| include::read(patterns, reader, &mut report)) {
        include::add(&mut document, file, &mut report);
    }
    document
        .into_iter()
        .for_each(|(name, value)| section(&mut settings, &name, value, &mut report));
    // With a section missing, the checks across sections would report what is not wrong.
    if !report.has_errors() {
        check::settings(&settings, needs, reader, &mut report);
    }
    report.problems.sort_by_key(|problem| (problem.file.clone(), problem.line));
    Loaded { settings: (!report.has_errors()).then_some(settings), problems: report.problems }
}

fn section(settings: &mut Settings, name: &str, value: Value, report: &mut Report<'_>) {
    match name {
        "database" => settings.database = typed(&[name], value, report).unwrap_or_default(),
        "broker" => settings.broker = typed(&[name], value, report).unwrap_or_default(),
        "gateway" => settings.gateway = typed(&[name], value, report).unwrap_or_default(),
        "worker" => settings.worker = typed(&[name], value, report).unwrap_or_default(),
        "retention" => settings.retention = typed(&[name], value, report).unwrap_or_default(),
        "tokens" => settings.tokens = named(name, value, report, typed),
        "oidc" => settings.oidc = typed(&[name], value, report),
        "notify" => settings.notify = named(name, value, report, typed),
        "destinations" => settings.destinations = named(name, value, report, destination),
        "sources" => {
            let mut shared = Shared::default();
            settings.sources =
                named(name, value, report, |path, value, report| shared.source(path, value, report))
        }
        _ => report.error(&[name], format!("unknown key; {}", suggest(name, &SECTIONS))),
    }
}

fn named<T>(
    section: &str,
    value: Value,
    report: &mut Report<'_>,
    mut read: impl FnMut(&[&str], Value, &mut Report<'_>) -> Option<T>,
) -> IndexMap<String, T> {
    let entries: Table = typed(&[section], value, report).unwrap_or_default();
    entries
        .into_iter()
        .filter_map(|(name, value)| {
            read(&[section, &name], value, report).map(|entry| (name, entry))
        })
        .collect()
}

fn destination(path: &[&str], value: Value, report: &mut Report<'_>) -> Option<Destination> {
    let names_mode = value.get("deliver").is_some();
    let mut destination: Destination = typed(path, value, report)?;
    if destination.format == Format::Provider && !names_mode {
        destination.deliver = Deliver::Ordered;
    }
    Some(destination)
}

/// Rules that sources have in common are read and kept once, since there may be thousands.
#[derive(Default)]
struct Shared {
    /// By a fingerprint of the rules as they are written.
    handlers: HashMap<[u8; 16], Arc<Handler>>,
}

impl Shared {
    fn source(&mut self, path: &[&str], value: Value, report: &mut Report<'_>) -> Option<Source> {
        let mut table: Table = typed(path, value, report)?;
        let mut preset = None;
        if let Some(name) = table.remove("preset") {
            let path = [path, &["preset"]].concat();
            let found = Preset::named(&typed::<String>(&path, name, report)?);
            let found = found.map_err(|message| report.error(&path, message)).ok()?;
            (preset, table) = (Some(found), merge::over_preset(found.table(), table));
        }
        let (rules, intake): (Table, Table) =
            table.into_iter().partition(|(key, _)| RULE_KEYS.contains(&key.as_str()));
        let (intake, handler) =
            (typed(path, intake.into(), report), self.handler(path, rules, report));
        let mut intake: Intake = intake?;
        intake.credentials.iter_mut().for_each(|it| it.expect.clone_from(&intake.expect));
        Some(Source { preset, intake, handler: handler? })
    }

    fn handler(
        &mut self,
        path: &[&str],
        rules: Table,
        report: &mut Report<'_>,
    ) -> Option<Arc<Handler>> {
        let written = fingerprint(&[format!("{rules:?}").as_bytes()]);
        if let Some(known) = self.handlers.get(&written) {
            return Some(known.clone());
        }
        let handler = Handler::new(typed(path, rules.into(), report)?);
        let handler = handler.map_err(|error| report.error(path, error.to_string())).ok()?;
        Some(self.handlers.entry(written).or_insert(handler.into()).clone())
    }
}

fn typed<T: DeserializeOwned>(path: &[&str], value: Value, report: &mut Report<'_>) -> Option<T> {
    let error = match serde_path_to_error::deserialize(value) {
        Ok(read) => return Some(read),
        Err(error) => error,
    };
    let step = |segment: &Segment| match segment {
        Segment::Seq { index } => Some(index.to_string()),
        Segment::Map { key } => Some(key.clone()),
        Segment::Enum { .. } | Segment::Unknown => None,
    };
    let inner: Vec<_> = error.path().iter().filter_map(step).collect();
    let mut path: Vec<_> = path.iter().copied().chain(inner.iter().map(String::as_str)).collect();
    let message = error.inner().message();
    // serde's own messages put the offending name in backticks, and then the names it knows.
    let names: Vec<_> = message.split('`').skip(1).step_by(2).collect();
    let advice = match (message.split(" `").next(), names.as_slice()) {
        (Some("unknown field"), [name, known @ ..]) => {
            if path.last() != Some(name) {
                path.push(name);
            }
            let of_source = matches!(path[..], ["sources", _, _]);
            let more = RULE_KEYS.iter().chain(&["preset"]).filter(|_| of_source);
            format!(
                "unknown key; {}",
                suggest(name, &known.iter().chain(more).copied().collect::<Vec<_>>())
            )
        }
        (Some("unknown variant"), [name, known @ ..]) => {
            format!("{name:?} is not a choice here; {}", suggest(name, known))
        }
        (Some("missing field"), [name]) => {
            path.push(name);
            format!("this key is required; add it{}", example(name))
        }
        // The rest of this message would quote the value, which may be a secret in the wrong place.
        _ if message.starts_with("invalid type: string") => {
            format!(
                "a string does not fit here; write {}",
                message.rsplit("expected ").next().unwrap_or_default()
            )
        }
        _ => message.to_owned(),
    };
    report.error(&path, in_plain_words(advice));
    None
}

/// serde names Rust's types.
fn in_plain_words(advice: String) -> String {
    let (said, expected) = advice.rsplit_once(' ').unwrap_or_default();
    match (said.strip_suffix(" struct"), expected) {
        (Some(said), "KeySetting") => {
            format!(r#"{said} a table such as {{ id = "k1", value = {{ env = "NAME" }} }}"#)
        }
        (Some(said), _) => format!("{said} a table"),
        (_, "u16") => format!("{said} a number from 0 to 65535"),
        (_, "u32" | "u64" | "i64") => format!("{said} a whole number"),
        (_, "sequence") => format!("{said} list"),
        (_, "map") => format!("{said} table"),
        _ => advice,
    }
}

fn example(key: &str) -> &'static str {
    match key {
        "unknown_types" => {
            r#": "archive" keeps events of a type that no kind takes, "reject" answers them with 422"#
        }
        "auth" => r#", such as auth = { scheme = "standard-webhooks" }, or name a `preset`"#,
        "roles" => r#", such as roles = { payments-oncall = "operator" }"#,
        "role" => r#": "viewer", "reader", "operator" or "admin""#,
        _ => "",
    }
}
