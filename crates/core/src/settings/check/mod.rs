//! What the shape of the settings cannot say: ranges, names that refer to others, and secrets.

mod api;
mod checker;
mod credentials;
mod destination;
mod forward;
mod kind;
mod operators;
mod selectors;
mod source;

use std::collections::HashSet;

use self::checker::Checker;
use super::diagnostic::Report;
use super::{Format, Needs, SecretReader, Settings, Span, Transport};

pub(super) fn settings(
    settings: &Settings,
    needs: Needs,
    reader: &dyn SecretReader,
    report: &mut Report<'_>,
) {
    let mut checker = Checker { report, needs, reader };
    checker.services(settings);
    checker.tokens(settings);
    checker.operators(settings);
    for (name, source) in &settings.sources {
        checker.source(&["sources", name], source);
    }
    for (name, destination) in &settings.destinations {
        checker.destination(&["destinations", name], destination);
        checker.narrowing(&["destinations", name], destination, settings);
        if destination.format == Format::Provider {
            checker.resigning(&["destinations", name], destination, settings);
        }
    }
}

impl Checker<'_, '_> {
    fn services(&mut self, settings: &Settings) {
        let Settings { database, broker, gateway, worker, retention, .. } = settings;
        if let Some(url) = self.secret(&["database", "url"], &database.url, self.needs.database) {
            self.server_url(&["database", "url"], &url, Transport::Postgres);
        }
        self.positive(&["database", "timeout"], Some(database.timeout));
        if let Some(url) = self.secret(&["broker", "url"], &broker.url, self.needs.broker) {
            self.server_url(&["broker", "url"], &url, Transport::Amqp);
        }
        self.name(&["broker", "prefix"], &broker.prefix);
        let is_reserved = broker.prefix.split('.').next() == Some("amq");
        self.require(
            !is_reserved,
            &["broker", "prefix"],
            "RabbitMQ keeps `amq.` for itself; use another",
        );
        self.require(
            (1..=256).contains(&broker.partitions),
            &["broker", "partitions"],
            "use a number from 1 to 256",
        );
        self.require(
            (1..=32).contains(&worker.appliers),
            &["worker", "appliers"],
            "use a number from 1 to 32",
        );
        self.retry(&["worker", "retry"], worker.retry);
        let apart = gateway.listen != gateway.ops_listen || gateway.listen.port() == 0;
        self.require(
            apart,
            &["gateway", "ops_listen"],
            "it is the same as `listen`; use another port",
        );
        self.require(gateway.spool_limit > 0, &["gateway", "spool_limit"], "use 1 or more");
        self.positive(&["retention", "payloads"], Some(retention.payloads));
        self.require(
            retention.event_keys >= retention.payloads,
            &["retention", "event_keys"],
            "it is shorter than `payloads`; make it at least as long",
        );
        if retention.event_keys < Span::seconds(31 * 86_400) {
            let advice = "providers resend for up to 30 days, and a forgotten key makes a second \
                event; use \"31d\" or more";
            self.report.warn(&["retention", "event_keys"], advice);
        }
    }

    fn tokens(&mut self, settings: &Settings) {
        let mut seen = HashSet::new();
        for (name, token) in &settings.tokens {
            let path = ["tokens", name, "token"];
            if let Some(value) = self.secret(&path, &token.token, self.needs.inbound) {
                if value.len() < 16 {
                    self.report
                        .warn(&path, "it is short enough to guess; use 16 characters or more");
                }
                self.require(
                    seen.insert(value),
                    &path,
                    "another name has the same token; give each its own",
                );
            }
        }
    }
}
