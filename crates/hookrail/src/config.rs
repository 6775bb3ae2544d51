//! Reads the settings file, and the secrets that it names.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hookrail_core::settings::{
    self, Diagnostic, Needs, Secret, SecretReader, Settings, SettingsHandle,
};
use secrecy::ExposeSecret;

/// What the user gave is wrong. The program ends with status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

impl Invalid {
    pub fn because(problem: impl std::fmt::Display) -> Self {
        Self(format!("error: {problem}"))
    }
}

pub struct Config {
    pub settings: Arc<Settings>,
    pub secrets: Arc<Secrets>,
    /// Each with its file and line.
    pub warnings: Vec<String>,
}

/// A relative path is taken from the settings file's folder.
pub struct Secrets {
    folder: PathBuf,
}

impl SecretReader for Secrets {
    fn env(&self, name: &str) -> Option<String> {
        std::env::var(name).ok()
    }

    fn file(&self, path: &str) -> io::Result<String> {
        read_text(&self.folder.join(path))
    }
}

impl Config {
    pub fn load(path: &Path, needs: Needs) -> Result<Self, Invalid> {
        let text = read_text(path).map_err(|error| {
            let advice = match error.kind() {
                io::ErrorKind::NotFound => {
                    "; write one with `hookrail init`, or name one with --config"
                }
                _ => "",
            };
            Invalid::because(format!(
                "the settings file {} cannot be read: {error}{advice}",
                path.display()
            ))
        })?;
        let secrets = Secrets { folder: path.parent().unwrap_or(path).into() };
        let loaded = settings::load(&text, needs, &secrets);
        let located = |problem: &Diagnostic| format!("{}:{problem}", path.display());
        let warnings: Vec<_> = loaded.problems.iter().map(located).collect();
        match loaded.settings {
            Some(settings) => {
                Ok(Self { settings: settings.into(), secrets: secrets.into(), warnings })
            }
            None => Err(Invalid(warnings.join("\n"))),
        }
    }

    /// A process makes one, and gives it to all its parts.
    pub fn handle(&self) -> SettingsHandle {
        SettingsHandle::new(self.settings.clone(), self.secrets.clone())
    }

    pub fn reveal(&self, secret: &Secret) -> Result<String, Invalid> {
        Ok(secret.read(&*self.secrets).map_err(Invalid::because)?.expose_secret().into())
    }
}

/// UTF-8, or what the file's byte order mark says.
pub fn read_text(path: &Path) -> io::Result<String> {
    match encoding_rs::UTF_8.decode(&std::fs::read(path)?) {
        (text, _, false) => Ok(text.into()),
        _ => Err(io::Error::new(io::ErrorKind::InvalidData, "it is not UTF-8; save it as that")),
    }
}
