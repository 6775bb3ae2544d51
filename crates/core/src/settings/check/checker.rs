//! The checks that any part of the settings needs.

use secrecy::ExposeSecret;

use crate::request::Headers;
use crate::settings::diagnostic::Report;
use crate::settings::{Needs, Retry, Secret, SecretReader, Span, Transport, suggest};

pub(super) struct Checker<'a, 'r> {
    pub report: &'a mut Report<'r>,
    pub needs: Needs,
    pub reader: &'a dyn SecretReader,
}

/// A path with one more key.
pub(super) fn at<'a>(path: &[&'a str], key: &'a str) -> Vec<&'a str> {
    [path, &[key]].concat()
}

impl Checker<'_, '_> {
    pub fn require(&mut self, holds: bool, path: &[&str], message: &str) {
        if !holds {
            self.report.error(path, message);
        }
    }

    pub fn positive(&mut self, path: &[&str], span: Option<Span>) {
        self.require(
            span.is_none_or(|span| !span.0.is_zero()),
            path,
            "it must be longer than zero",
        );
    }

    pub fn retry(&mut self, path: &[&str], retry: Retry) {
        self.positive(&at(path, "initial"), retry.initial);
        self.positive(&at(path, "max"), retry.max);
        let ordered = retry.initial.zip(retry.max).is_none_or(|(initial, max)| initial <= max);
        self.require(
            ordered,
            &at(path, "max"),
            "it is shorter than `initial`; make it at least as long",
        );
    }

    /// A secret's value, if it stands in the file or is needed.
    pub fn secret(&mut self, path: &[&str], secret: &Secret, needed: bool) -> Option<String> {
        let value = (needed || secret.literal().is_some()).then(|| secret.read(self.reader))?;
        value
            .map(|value| value.expose_secret().to_owned())
            .map_err(|message| self.report.error(path, message))
            .ok()
    }

    pub fn url(&mut self, path: &[&str], url: &str, schemes: [&str; 2]) {
        let fits =
            url::Url::parse(url).is_ok_and(|url| schemes.contains(&url.scheme()) && url.has_host());
        self.require(
            fits,
            path,
            &format!("this is not a URL that begins with {}:// or {}://", schemes[0], schemes[1]),
        );
    }

    /// The URL of a database or a broker.
    pub fn server_url(&mut self, path: &[&str], url: &str, wanted: Transport) {
        let schemes = if wanted == Transport::Amqp { "amqp:// or amqps://" } else { "postgres://" };
        if Transport::of(url) != Some(wanted) {
            self.report.error(path, format!("this is not a URL that begins with {schemes}"));
        } else if let Err(problem) = self.reader.check_url(wanted, url) {
            self.report.error(path, problem);
        }
    }

    pub fn defined<'n>(
        &mut self,
        path: &[&str],
        listed: impl IntoIterator<Item = &'n String>,
        known: impl Iterator<Item = &'n str>,
    ) {
        let known: Vec<_> = known.collect();
        for name in listed.into_iter().filter(|name| !known.contains(&name.as_str())) {
            self.report.error(path, format!("{name:?} is not defined; {}", suggest(name, &known)));
        }
    }

    pub fn header(&mut self, path: &[&str], name: &str, value: &Secret) {
        self.require(Headers::is_name(name), path, Headers::NAME_RULE);
        let value = self.secret(path, value, self.needs.outbound).unwrap_or_default();
        self.require(
            !value.contains(char::is_control),
            path,
            "a header's value is one line of text",
        );
    }

    /// Names become parts of URLs, queue names and metric labels.
    pub fn name(&mut self, path: &[&str], name: &str) {
        let plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.len() <= 64
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
        self.require(
            plain,
            path,
            "use up to 64 letters, digits, `_`, `-` and `.`, beginning with a letter or digit",
        );
    }
}
