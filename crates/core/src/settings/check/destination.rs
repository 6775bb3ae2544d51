//! Checks a destination, and that what it is narrowed to exists.

use super::checker::{Checker, at};
use crate::rules::{Kind, Transitions};
use crate::settings::{Deliver, Destination, Settings, suggest};
use crate::verify::EffectSigner;

impl Checker<'_, '_> {
    pub fn destination(&mut self, path: &[&str], destination: &Destination) {
        self.name(path, path[1]);
        if let Some(url) = self.secret(&at(path, "url"), &destination.url, self.needs.outbound) {
            self.url(&at(path, "url"), &url, ["http", "https"]);
        }
        for (key, secret) in
            [("secret", Some(&destination.secret)), ("old_secret", destination.old_secret.as_ref())]
        {
            let value = secret
                .filter(|_| self.needs.outbound)
                .and_then(|secret| self.secret(&at(path, key), secret, true));
            if let Some(Err(message)) = value.map(|value| EffectSigner::new([value.as_str()])) {
                self.report.error(&at(path, key), message);
            }
        }
        for (name, value) in &destination.headers {
            let path = [path, &["headers", name]].concat();
            self.header(&path, name, value);
            let own = name.to_lowercase().starts_with("webhook-")
                || name.to_lowercase().starts_with("content-");
            self.require(!own, &path, "Hookrail sets this header itself; remove it");
        }
        self.require(
            (1..=1024).contains(&destination.concurrency),
            &at(path, "concurrency"),
            "use a number from 1 to 1024",
        );
        self.positive(&at(path, "timeout"), Some(destination.timeout));
        self.retry(&at(path, "retry"), destination.retry);
        let breaker = at(path, "breaker");
        self.require(destination.breaker.failures > 0, &at(&breaker, "failures"), "use 1 or more");
        self.positive(&at(&breaker, "cooldown"), destination.breaker.cooldown);
    }

    pub fn narrowing(&mut self, path: &[&str], destination: &Destination, settings: &Settings) {
        let kinds = |followed: &dyn Fn(&str, &str) -> bool| -> Vec<(&str, &Kind)> {
            let all = settings.sources.iter().flat_map(|(source, found)| {
                found
                    .handler
                    .rules
                    .entities
                    .iter()
                    .map(move |(name, kind)| (source, name.as_str(), kind))
            });
            all.filter(|(source, name, _)| followed(source, name))
                .map(|(_, name, kind)| (name, kind))
                .collect()
        };
        self.names(
            &at(path, "sources"),
            &destination.sources,
            settings.sources.keys().map(String::as_str),
        );
        let defined: Vec<_> = kinds(&|_, _| true).into_iter().map(|(name, _)| name).collect();
        self.names(&at(path, "kinds"), &destination.kinds, defined.iter().copied());
        let followed = kinds(&|source, kind| destination.follows(source, Some(kind)));
        for name in
            destination.kinds.iter().flatten().filter(|name| defined.contains(&name.as_str()))
        {
            if followed.iter().all(|(followed, _)| followed != name) {
                self.report.warn(
                    &at(path, "kinds"),
                    format!("none of `sources` has {name:?}; add its source"),
                );
            }
        }
        let no_types = destination.types.as_ref().is_some_and(Vec::is_empty);
        self.require(
            !no_types,
            &at(path, "types"),
            "an empty list lets nothing through; remove it",
        );
        let (Some(enters), path) = (&destination.enters, at(path, "enters")) else { return };
        self.require(
            destination.deliver == Deliver::Changes,
            &path,
            "it needs `deliver = \"changes\"`; remove one of the two",
        );
        let stateful: Vec<_> = followed.iter().filter(|(_, kind)| kind.has_state()).collect();
        if stateful.iter().all(|(_, kind)| kind.transitions.is_some()) {
            let states = stateful
                .iter()
                .flat_map(|(_, kind)| &kind.transitions)
                .flat_map(Transitions::states);
            self.names(&path, &destination.enters, states);
        }
        for (name, kind) in stateful {
            let Some(transitions) = &kind.transitions else { continue };
            let mut onward = enters.iter().flat_map(|state| transitions.successors(state));
            if let Some(beyond) = onward.find(|state| !enters.contains(state)) {
                let advice = format!(
                    "if the event for {beyond:?} arrives first, an entity of kind `{name}` skips \
                     over these states and this destination hears nothing; add {beyond:?} if it \
                     should"
                );
                self.report.warn(&path, advice);
            }
        }
    }

    fn names<'n>(
        &mut self,
        path: &[&str],
        listed: &Option<Vec<String>>,
        known: impl Iterator<Item = &'n str>,
    ) {
        let Some(listed) = listed else { return };
        self.require(!listed.is_empty(), path, "an empty list lets nothing through; remove it");
        let known: Vec<_> = known.collect();
        for name in listed.iter().filter(|name| !known.contains(&name.as_str())) {
            self.report.error(path, format!("{name:?} is not defined; {}", suggest(name, &known)));
        }
    }
}
