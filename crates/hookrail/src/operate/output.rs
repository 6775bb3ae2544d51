//! Tables and JSON. Ids, states and payloads are a stranger's text, so all of it is made plain
//! first.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use anyhow::Result;
use hookrail_store::reports::{EntityName, Page};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jiff::Timestamp;
use serde::Serialize;

use crate::terminal::{self, acts, plain};

pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints the value as JSON, or as `text` renders it.
    pub fn show<T: Serialize>(&self, value: &T, text: impl FnOnce(&T) -> String) -> Result<()> {
        let text = if self.json { json(value)? } else { text(value) };
        Ok(writeln!(io::stdout(), "{}", text.trim_end())?)
    }

    /// `table` renders the items, and `noun` is their plural.
    pub fn list<T: Serialize>(
        &self,
        page: &Page<T>,
        noun: &str,
        table: impl FnOnce(&[T]) -> String,
    ) -> Result<()> {
        self.show(page, |page| {
            if page.items.is_empty() { format!("No {noun}.") } else { table(&page.items) }
        })?;
        self.point_to(&page.next, noun);
        Ok(())
    }

    /// Says how to get the next page, if there is one.
    pub fn point_to(&self, next: &Option<String>, noun: &str) {
        if let Some(next) = next.as_ref().filter(|_| !self.json) {
            eprintln!("There are more {noun}: add --all, or --cursor {}", plain(next));
        }
    }

    /// Exactly these bytes, unless they go to a terminal.
    pub fn bytes(&self, bytes: &[u8]) -> Result<()> {
        let mut stdout = io::stdout();
        if stdout.is_terminal() {
            writeln!(stdout, "{}", lines(&String::from_utf8_lossy(bytes)))?;
        } else {
            stdout.write_all(bytes)?;
        }
        Ok(stdout.flush()?)
    }
}

/// On standard error: a bar on a terminal, and elsewhere a line now and then.
pub struct Progress {
    bar: ProgressBar,
    said_at: Instant,
}

impl Progress {
    const EVERY: Duration = Duration::from_secs(2);

    pub fn new() -> Self {
        let bar = ProgressBar::no_length().with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(Duration::from_millis(120));
        Self { bar, said_at: Instant::now() }
    }

    /// `total` is `None` while it is not known.
    pub fn show(&mut self, done: u64, total: Option<u64>, words: &str) {
        let count = total.map_or(done.to_string(), |total| format!("{done}/{total}"));
        let line = format!("{count} {words}");
        if self.bar.is_hidden() && self.said_at.elapsed() >= Self::EVERY {
            self.said_at = Instant::now();
            eprintln!("{line}");
        }
        let template = if total.is_some() {
            "{spinner} {bar:32} {elapsed} {msg}"
        } else {
            "{spinner} {elapsed} {msg}"
        };
        if let Ok(style) = ProgressStyle::with_template(template) {
            self.bar.set_style(style);
        }
        self.bar.set_length(total.unwrap_or_default());
        self.bar.set_position(done);
        self.bar.set_message(line);
    }
}

/// Plain text that keeps its line ends and indentation.
pub fn lines(text: &str) -> String {
    text.lines().map(|line| plain(&line.replace('\t', "    "))).collect::<Vec<_>>().join("\n")
}

/// In JSON a raw line end or tab is white space. Any other such character is inside a string, where
/// an escape means the same.
fn json(value: &impl Serialize) -> Result<String> {
    let safe = |c: char| match c {
        '\r' | '\t' => " ".into(),
        _ if c != '\n' && acts(c) => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    };
    Ok(serde_json::to_string_pretty(value)?.chars().map(safe).collect())
}

pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    terminal::table(&header, rows) + "\n"
}

/// Names and values, leaving out the empty ones.
pub fn fields<const N: usize>(pairs: [(&str, String); N]) -> String {
    terminal::columns(
        pairs
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| [name.into(), value]),
    ) + "\n"
}

/// A titled table under what came before, if it has rows.
pub fn section<T>(title: &str, items: &[T], table: impl FnOnce(&[T]) -> String) -> String {
    if items.is_empty() { String::new() } else { format!("\n{title}\n{}", table(items)) }
}

pub fn maybe(value: &Option<impl Display>) -> String {
    value.as_ref().map(ToString::to_string).unwrap_or_default()
}

pub fn joined(values: impl IntoIterator<Item = impl Display>) -> String {
    values.into_iter().map(|value| value.to_string()).collect::<Vec<_>>().join(", ")
}

pub fn at(time: Timestamp) -> String {
    time.strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

pub fn maybe_at(time: Option<Timestamp>) -> String {
    time.map(at).unwrap_or_default()
}

pub fn entity(name: &Option<EntityName>) -> String {
    name.as_ref().map(|name| format!("{} {}", name.kind, name.id)).unwrap_or_default()
}

/// A status with its reason, as in `ignored (late)`.
pub fn outcome(status: impl Display, reason: Option<impl Display>) -> String {
    reason.map_or_else(|| status.to_string(), |reason| format!("{status} ({reason})"))
}

pub fn span(seconds: f64) -> String {
    let whole = seconds as u64;
    match whole {
        0 if seconds <= 0.0 => String::new(),
        0 => format!("{:.0}ms", seconds * 1000.0),
        1..60 => format!("{whole}s"),
        60..3600 => format!("{}m {}s", whole / 60, whole % 60),
        _ => format!("{}h {}m", whole / 3600, whole % 3600 / 60),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_cannot_steer_the_terminal_and_still_means_the_same() {
        let hostile = "a\u{1b}[2J\r\n\0\u{7f}\u{9b}\u{202e}é";
        let text = json(&[hostile]).unwrap();
        assert!(!text.replace('\n', "").contains(acts));
        assert_eq!(serde_json::from_str::<[String; 1]>(&text).unwrap(), [hostile]);
    }
}
