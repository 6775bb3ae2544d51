//! `hookrail erase`

use std::io::{self, IsTerminal};

use anyhow::{Result, ensure};
use hookrail_admin::service::{EraseRequest, Receipt};

use super::output::{at, fields};
use crate::terminal::plain;

/// Only a terminal is asked.
pub fn confirm(EraseRequest { source, kind, entity_id, .. }: &EraseRequest) -> Result<()> {
    if io::stdin().is_terminal() {
        let entity = plain(&format!("{source} {kind} {entity_id}"));
        eprint!(
            "Erase {entity}? It cannot be undone, and its undelivered effects are skipped. [y/N] "
        );
        let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
        ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "nothing was erased");
    }
    Ok(())
}

pub fn receipt(
    Receipt { id, at: when, erased_by, reason, source, entity, erased }: &Receipt,
) -> String {
    fields([
        ("receipt", id.to_string()),
        ("entity", format!("{source} {} {}", entity.kind, entity.id)),
        ("erased", format!("{} by {erased_by}", at(*when))),
        ("reason", reason.clone()),
        ("events", erased.events.to_string()),
        ("payloads", erased.payloads.to_string()),
        ("shared deliveries", erased.shared_deliveries.to_string()),
        (
            "effects",
            format!("{}, of which {} will never be sent", erased.effects, erased.effects_skipped),
        ),
        ("answers", erased.answers.to_string()),
    ])
}
