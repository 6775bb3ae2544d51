//! Each preset against its provider's own list of types, in `types/`.
//!
//! A list has a section for each class:
//!
//! - `change` writes the entity, and is silent if another event has said the same.
//! - `delete` deletes it.
//! - `news` may write it, and is heard in any case.
//! - `fact` is heard, and writes nothing.
//! - `signal` starts a fetch, or else is heard.

use hookrail_core::enums::EffectType::{Changed, Fact};
use hookrail_core::enums::Reason;
use hookrail_core::settings::Source;
use hookrail_core::simulate::Row;
use serde_json::Value;

use super::run;
use super::shapes::{self, Listed};
use crate::support::preset;

type Shape = fn(Listed<'_>, u8) -> Value;

/// Sends the type alone, and then twice, under two keys, after a snapshot of the same content.
fn fault(source: &Source, class: &str, listed: Listed<'_>, shape: Shape) -> Option<&'static str> {
    let alone = run(source, &[shape(listed, 1)]);
    if alone.rows.is_empty()
        || !alone.rows.iter().all(|row| row.event_type.starts_with(listed.name))
    {
        return Some("is read as another type");
    }
    if alone.rows.iter().any(|row| row.status != "applied") {
        return Some("is unreadable, or has no kind");
    }
    let twin = shapes::snapshot_type(source.preset.unwrap().name, listed.name);
    let snapshot = twin.as_deref().map(|name| shape(Listed { name, ..listed }, 0));
    let history = Vec::from_iter(snapshot.into_iter().chain([shape(listed, 1), shape(listed, 2)]));
    let after = run(source, &history);
    if after.entities.iter().any(|entity| !entity.flags.is_empty()) {
        return Some("raises a flag");
    }
    let rows = |line| after.rows.iter().filter(move |row| row.line == line);
    let lines = [history.len() - 1, history.len()];
    let each = |holds: fn(&Row) -> bool| lines.iter().all(|line| rows(*line).any(holds));
    let (holds, fault) = match class {
        "change" => (
            alone.rows.iter().all(|row| row.effects == [Changed])
                && rows(history.len()).all(|row| row.effects.is_empty())
                && after.rows.iter().all(|row| matches!(row.reason, None | Some(Reason::Repeat))),
            "does not give exactly one change",
        ),
        "delete" => (
            after.entities.iter().any(|entity| entity.deleted && entity.revision == 2),
            "does not delete what a snapshot made",
        ),
        "news" => (each(|row| !row.effects.is_empty()), "is news, and gives no effect"),
        "fact" => (
            each(|row| row.effects == [Fact]) && alone.rows.iter().all(|row| row.effects == [Fact]),
            "is not sent as a fact",
        ),
        "signal" => {
            (each(|row| row.fetch || row.effects == [Fact]), "neither fetches nor is heard")
        }
        _ => panic!("{class} is not a class"),
    };
    (!holds).then_some(fault)
}

fn check(name: &str, list: &str, shape: Shape) {
    let mut sources = vec![preset(name, "")];
    if sources[0].preset.unwrap().toml.contains("{api_key") {
        sources.push(preset(name, "api_key = 'key'"));
    }
    let (mut class, mut faults, mut count) = ("", Vec::new(), 0);
    for word in list.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace) {
        if word.starts_with('[') {
            class = word.trim_matches(['[', ']']);
            continue;
        }
        let (name, variant) = word.trim_end_matches(')').split_once('(').unwrap_or((word, ""));
        let fault =
            sources.iter().find_map(|source| fault(source, class, Listed { name, variant }, shape));
        faults.extend(fault.map(|fault| format!("{word} {fault}")));
        count += 1;
    }
    assert!(count > 0 && faults.is_empty(), "{faults:#?}");
}

macro_rules! each_preset {
    ($($preset:ident: $name:literal),* $(,)?) => {
        $(mod $preset {
            #[test]
            fn every_type_does_what_its_class_says() {
                super::check($name, include_str!(concat!("types/", $name, ".txt")), super::shapes::$preset);
            }
        })*

        #[test]
        fn every_preset_has_its_list() {
            itertools::assert_equal(hookrail_core::presets::PRESETS.iter().map(|preset| preset.name), [$($name),*]);
        }
    };
}

each_preset! {
    adyen: "adyen",
    chargebee: "chargebee",
    cloudevents: "cloudevents",
    github: "github",
    gitlab: "gitlab",
    mollie: "mollie",
    paddle: "paddle",
    sendgrid: "sendgrid",
    shopify: "shopify",
    slack: "slack",
    standard_webhooks: "standard-webhooks",
    stripe: "stripe",
    twilio: "twilio",
    unico_idcloud: "unico-idcloud",
    unico_idpay: "unico-idpay",
    whatsapp: "whatsapp",
}
