//! Erasing one entity. The receipt is its entry in the audit log, so it cannot be altered or lost.

use hookrail_store::audit::{self, Act, Entry};
use hookrail_store::erase::{self, Erased};
use hookrail_store::reports::audit::{AuditEntry, AuditFilter};
use hookrail_store::reports::{EntityName, Page};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{EntityKey, checked_reason, entry};
use crate::query::PageQuery;
use crate::{Actor, Admin, Result};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct EraseRequest {
    pub source: String,
    pub kind: String,
    pub entity_id: String,
    /// For the audit log.
    pub reason: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Receipt {
    /// Of its entry in the audit log.
    pub id: i64,
    pub at: Timestamp,
    pub erased_by: String,
    pub reason: String,
    pub source: String,
    pub entity: EntityName,
    pub erased: Erased,
}

/// What the entry holds of a receipt beyond its own columns.
#[derive(Serialize, Deserialize)]
struct Detail {
    source: String,
    entity: EntityName,
    erased: Erased,
}

impl Detail {
    fn receipt(self, id: i64, at: Timestamp, erased_by: String, reason: String) -> Receipt {
        Receipt {
            id,
            at,
            erased_by,
            reason,
            source: self.source,
            entity: self.entity,
            erased: self.erased,
        }
    }
}

impl Admin {
    pub async fn erase(&self, actor: &Actor, request: EraseRequest) -> Result<Receipt> {
        actor.authorize(Act::Erase, false)?;
        let reason = checked_reason(&request.reason)?;
        let key = EntityKey { source: request.source, kind: request.kind, id: request.entity_id };
        let mut tx = self.store.begin().await?;
        let Some(erased) = erase::erase(&mut tx, key.subject()).await? else {
            tx.rollback().await?;
            return Err(key.not_found());
        };
        let target = key.target();
        let detail = Detail {
            source: key.source,
            entity: EntityName { kind: key.kind, id: key.id },
            erased,
        };
        let text = serde_json::to_string(&detail)?;
        let (id, at) = audit::append(
            &mut tx,
            Entry { detail: Some(&text), ..entry(actor, Act::Erase, &target, reason) },
        )
        .await?;
        tx.commit().await?;
        Ok(detail.receipt(id, at, actor.name().into(), reason.into()))
    }

    /// Newest first.
    pub async fn erasures(&self, actor: &Actor, page: &PageQuery) -> Result<Page<Receipt>> {
        let filter = AuditFilter { action: Some(Act::Erase), ..AuditFilter::default() };
        let Page { items, next } = self.audit_log(actor, &filter, page).await?;
        let receipt = |entry: AuditEntry| {
            let detail: Detail =
                serde_json::from_str(entry.detail.as_ref().map_or("", |detail| detail.text()))?;
            Ok(detail.receipt(entry.id, entry.at, entry.actor, entry.reason.unwrap_or_default()))
        };
        Ok(Page { items: items.into_iter().map(receipt).collect::<Result<_>>()?, next })
    }
}
