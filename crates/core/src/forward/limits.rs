//! What forwarding cannot do for a source, for `hookrail check` to say.

use itertools::Itertools;

use crate::enums::Meaning;
use crate::settings::{Format, Settings};

/// One line for each, for every source that a destination gets in the provider's format.
pub fn limits(settings: &Settings) -> Vec<String> {
    let mut lines = Vec::new();
    for (name, source) in &settings.sources {
        let is_forwarded = |kind: Option<&str>| {
            settings.destinations.values().any(|destination| {
                destination.format == Format::Provider
                    && kind.map_or(destination.follows_source(name), |kind| {
                        destination.follows(name, Some(kind))
                    })
            })
        };
        if !is_forwarded(None) {
            continue;
        }
        let forward = &source.intake.forward;
        let undescribed = source.handler.rules.entities.iter().filter(|(name, kind)| {
            let has_content = kind.meanings().any(Meaning::writes) || kind.reconcile.is_some();
            let described = forward.change.as_ref().and_then(|it| it.type_of(name, false));
            has_content && described.is_none() && is_forwarded(Some(name))
        });
        let undescribed = undescribed.map(|(name, _)| format!("`{name}`")).join(", ");
        let undescribed = (!undescribed.is_empty()).then(|| {
            format!(
                "no event describes a change of {undescribed} that a fetch, a rebuild or an \
                 operator makes, so that is withheld"
            )
        });
        let all = undescribed.iter().chain(&forward.cannot);
        lines.extend(all.map(|limit| format!("sources.{name}: {limit}")));
    }
    lines
}
