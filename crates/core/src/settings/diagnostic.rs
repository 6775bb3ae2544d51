//! What is wrong with a settings file, and where.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::fmt;

use itertools::Itertools;
use toml::de::{DeTable, DeValue};

crate::enums! {
    pub enum Severity { Error, Warning }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    /// The included file that it is in, as the pattern found it.
    pub file: Option<String>,
    /// The line of the key or, if the file does not have it, of the nearest table around it.
    pub line: usize,
    pub key: String,
    pub message: String,
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.key.is_empty() { "" } else { ": " };
        write!(f, "{}: {}: {}{separator}{}", self.line, self.severity, self.key, self.message)
    }
}

/// The text of the settings file, or of one that it includes.
pub(super) struct File {
    /// `None` for the first.
    pub name: Option<String>,
    text: String,
    /// Only a file with a problem needs it.
    document: OnceCell<Place>,
}

/// Collects problems, and finds their files and lines.
pub(super) struct Report<'a> {
    main: &'a File,
    /// The included file that has a section's entry.
    pub origins: HashMap<(String, String), &'a File>,
    pub problems: Vec<Diagnostic>,
}

impl<'a> Report<'a> {
    pub fn new(main: &'a File) -> Self {
        Self { main, origins: HashMap::new(), problems: Vec::new() }
    }

    pub fn error(&mut self, path: &[&str], message: impl Into<String>) {
        self.error_in(self.file_of(path), path, message);
    }

    pub fn error_in(&mut self, file: &File, path: &[&str], message: impl Into<String>) {
        self.problems.push(file.problem(Severity::Error, path, message.into()));
    }

    pub fn warn(&mut self, path: &[&str], message: impl Into<String>) {
        self.problems.push(self.file_of(path).problem(Severity::Warning, path, message.into()));
    }

    pub fn has_errors(&self) -> bool {
        self.problems.iter().any(|problem| problem.severity == Severity::Error)
    }

    pub fn file_of(&self, path: &[&str]) -> &'a File {
        let [section, name, ..] = *path else { return self.main };
        self.origins.get(&(section.into(), name.into())).copied().unwrap_or(self.main)
    }
}

impl File {
    pub fn new(name: Option<String>, text: String) -> Self {
        Self { name, text, document: OnceCell::new() }
    }

    /// The message names no text of the line, which may hold a secret.
    pub fn parse(&self) -> Result<toml::Table, Diagnostic> {
        let error = match self.text.parse() {
            Ok(document) => return Ok(document),
            Err(error) => error,
        };
        // One slip makes several errors, and the parser's first is not always the earliest.
        let all = DeTable::parse_recoverable(&self.text).1;
        let error = all
            .iter()
            .filter(|error| error.span().is_some())
            .min_by_key(|error| error.span().map(|span| span.start))
            .unwrap_or(&error);
        let line = self.line_at(error.span().map_or(0, |span| span.start));
        let message = match self.text.lines().nth(line - 1).unwrap_or_default() {
            text if text.contains('\u{a0}') => {
                "this is not valid TOML: the line has a no-break space; type a plain one".into()
            }
            text if text.contains(['“', '”', '‘', '’']) => {
                "this is not valid TOML: the line has curly quotes; type straight ones".into()
            }
            _ => format!("this is not valid TOML: {}", error.message()),
        };
        Err(Diagnostic { line, ..self.problem(Severity::Error, &[], message) })
    }

    fn problem(&self, severity: Severity, path: &[&str], message: String) -> Diagnostic {
        let bare = |step: &str| step.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        let key = path
            .iter()
            .map(|step| if bare(step) { (*step).to_owned() } else { format!("{step:?}") })
            .join(".");
        Diagnostic { severity, file: self.name.clone(), line: self.line_of(path), key, message }
    }

    fn line_of(&self, path: &[&str]) -> usize {
        let document = self.document.get_or_init(|| Place::of_document(&self.text));
        let (mut at, mut offset) = (document, 0);
        for step in path {
            let Some(inner) = at.inner.get(*step) else { break };
            (at, offset) = (inner, inner.offset);
        }
        self.line_at(offset)
    }

    fn line_at(&self, offset: usize) -> usize {
        1 + self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count()
    }
}

/// Where a key or an item begins, and where those within it do.
struct Place {
    offset: usize,
    inner: HashMap<String, Place>,
}

impl Place {
    fn of_document(text: &str) -> Self {
        Self::of(0, &DeValue::Table(DeTable::parse_recoverable(text).0.into_inner()))
    }

    fn of(offset: usize, value: &DeValue<'_>) -> Self {
        let inner = match value {
            DeValue::Table(table) => table
                .iter()
                .map(|(key, it)| {
                    (key.get_ref().to_string(), Self::of(key.span().start, it.get_ref()))
                })
                .collect(),
            DeValue::Array(items) => items
                .iter()
                .enumerate()
                .map(|(index, it)| (index.to_string(), Self::of(it.span().start, it.get_ref())))
                .collect(),
            _ => HashMap::new(),
        };
        Self { offset, inner }
    }
}

/// The advice for a name that is not among the known ones.
pub fn suggest(name: &str, known: &[&str]) -> String {
    let likeness = |known: &&&str| {
        (strsim::jaro_winkler(&name.to_lowercase(), &known.to_lowercase()) * 100.0) as u8
    };
    match known.iter().max_by_key(likeness) {
        Some(best) if likeness(&best) >= 85 => format!("did you mean `{best}`?"),
        Some(_) => {
            format!("use one of {}", known.iter().map(|name| format!("`{name}`")).join(", "))
        }
        None => "none is defined".to_owned(),
    }
}
