//! An HTTP request, as far as verification and extraction need it.

use bytes::Bytes;

/// Headers with lower-case names, in the order received. A name may repeat.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Headers(Vec<(String, String)>);

impl Headers {
    pub(crate) const NAME_RULE: &str = "a header's name is letters, digits and hyphens";

    pub(crate) fn is_name(name: &str) -> bool {
        !name.is_empty()
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    }

    pub fn push(&mut self, name: &str, value: impl Into<String>) {
        self.0.push((name.to_ascii_lowercase(), value.into()));
    }

    /// In place of any that have this name. A line break becomes a space.
    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.retain(|found| !found.eq_ignore_ascii_case(name));
        self.push(name, value.into().replace(char::is_control, " "));
    }

    /// Keeps those whose name passes.
    pub fn retain(&mut self, keeps: impl Fn(&str) -> bool) {
        self.0.retain(|(name, _)| keeps(name));
    }

    /// The first value of this header.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    /// Every value of this header.
    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.iter()
            .filter(move |(found, _)| found.eq_ignore_ascii_case(name))
            .map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// One `name:value` line each. HTTP allows no line break in either.
    pub fn to_lines(&self) -> String {
        self.iter().flat_map(|(name, value)| [name, ":", value, "\n"]).collect()
    }

    pub fn from_lines(lines: &str) -> Self {
        lines.lines().filter_map(|line| line.split_once(':')).collect()
    }
}

impl<N: AsRef<str>, V: Into<String>> FromIterator<(N, V)> for Headers {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        let mut headers = Self::default();
        pairs.into_iter().for_each(|(name, value)| headers.push(name.as_ref(), value));
        headers
    }
}

#[derive(Debug, Clone, Default)]
pub struct Request {
    /// The query string, without its `?`.
    pub query: String,
    pub headers: Headers,
    /// The bytes as they were sent, still packed if they were.
    pub body: Bytes,
}

impl Request {
    /// The first value of a query parameter, decoded.
    pub fn parameter(&self, name: &str) -> Option<String> {
        form_urlencoded::parse(self.query.as_bytes())
            .find(|(found, _)| found == name)
            .map(|(_, value)| value.into())
    }
}
