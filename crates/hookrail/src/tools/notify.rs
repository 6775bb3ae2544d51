//! `hookrail notify`

use std::path::Path;

use anyhow::{Result, ensure};
use hookrail_admin::notify::send_test;
use hookrail_core::settings::Needs;

use crate::config::Config;
use crate::terminal::{self, plain};

pub async fn run(path: &Path, only: Option<String>) -> Result<()> {
    let Config { settings, secrets, .. } = Config::load(path, Needs::NONE)?;
    let names = only.map_or_else(|| settings.notify.keys().cloned().collect(), |name| vec![name]);
    ensure!(!names.is_empty(), "the settings have no channel; add one under [notify.NAME]");
    let mut failed = 0;
    for name in &names {
        let outcome = send_test(&settings, &*secrets, name).await;
        failed += usize::from(outcome.is_err());
        terminal::print(plain(&format!("{name}: {}", outcome.err().unwrap_or("sent".into()))));
    }
    ensure!(failed == 0, "{failed} of {} could not be sent", names.len());
    Ok(())
}
