//! The one event or entity that a form is about, as it stands.

use hookrail_store::reports::entities::Entity;
use hookrail_store::reports::events::Event;

use crate::dashboard::prelude::*;
use crate::service::EntityKey;

#[derive(Template, Default)]
#[template(path = "shown.html")]
pub(super) struct Shown {
    pub event: Option<Event>,
    entity: Option<Entity>,
}

impl Shown {
    /// Refuses if it has changed since the page that led here.
    pub async fn of(visit: &Visit, about: &Params) -> Result<Self> {
        let Visit { admin, actor, .. } = visit;
        let (key, event_id) = (key(about), super::id(about, "event_id").ok());
        if let Some(version) = about.get("if_version").filter(|_| about.has("source")) {
            admin.check_shown(event_id, &key, version).await?;
        }
        let mut shown = Self::default();
        if let Some(id) = event_id {
            let event = admin.event(actor, id).await?.event;
            (shown.entity, shown.event) = (admin.entity_of(&event).await?, Some(event));
        } else if about.has("entity_id") {
            shown.entity = match admin.entity(actor, &key).await {
                Err(Error::NotFound(_)) => None,
                found => Some(found?),
            };
        }
        Ok(shown)
    }

    pub fn version(&self) -> Option<&String> {
        let of_event = self.event.as_ref().map(|event| &event.version);
        of_event.or(self.entity.as_ref().map(|entity| &entity.version))
    }
}

pub(super) fn key(params: &Params) -> EntityKey {
    let field = |name| params.get(name).unwrap_or_default().to_owned();
    EntityKey { source: field("source"), kind: field("kind"), id: field("entity_id") }
}

/// The page of what a form is about.
pub(super) fn address(about: &Params) -> String {
    let record = |list, name| super::id(about, name).ok().map(|id| format!("/{list}/{id}"));
    let EntityKey { source, kind, id } = key(about);
    (record("events", "event_id").or(record("effects", "effect_id")).or(record("jobs", "job_id")))
        .unwrap_or(if id.is_empty() {
            "/destinations".into()
        } else {
            links::entity(&source, &kind, &id)
        })
}
