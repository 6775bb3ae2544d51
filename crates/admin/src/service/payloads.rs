//! Payloads, entity data and answers: for the role `reader` and above, and audited.

use hookrail_core::enums::Role;
use hookrail_core::json::Json;
use hookrail_core::request::Request;
use hookrail_store::Tx;
use hookrail_store::audit::{self, Act, Entry};
use hookrail_store::reports::effects::{self, EffectDetail};
use hookrail_store::reports::entities::Entity;
use hookrail_store::reports::payloads::{self, Kept};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{EntityKey, checked_reason};
use crate::{Actor, Admin, Error, Result};

/// All readings share one declaration.
const READS: Role = Act::ReadEvent.declaration().role;

/// Whose bytes to read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Payload {
    /// The original bytes, in whatever format the provider sent. The others are JSON.
    Delivery,
    Event,
    Effect,
    /// Of the provider's API.
    Answer,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct EntityWithData {
    #[serde(flatten)]
    pub entity: Entity,
    #[schema(value_type = Option<Value>)]
    pub data: Option<Json>,
    /// `data` is null because the token's role is `viewer`.
    pub redacted: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Header {
    pub name: String,
    pub value: String,
}

/// A transaction in which an actor may read payloads. Nothing read leaves before its entry is
/// committed.
struct AuditedRead<'a> {
    tx: Tx,
    actor: &'a Actor,
    reason: Option<&'a str>,
}

impl AuditedRead<'_> {
    async fn finish(mut self, saw_any: bool, action: Act, target: &str) -> Result<()> {
        if saw_any {
            let entry = Entry {
                actor: self.actor.name(),
                action,
                target,
                reason: self.reason,
                detail: None,
            };
            let (entry, _) = audit::append(&mut self.tx, entry).await?;
            audit::link(&mut self.tx, entry, &[], &Vec::from_iter(target.parse().ok())).await?;
        }
        Ok(self.tx.commit().await?)
    }

    async fn hand_over<T>(self, kept: Kept<T>, action: Act, noun: &str, id: Uuid) -> Result<T> {
        self.finish(matches!(kept, Kept::Yes(_)), action, &id.to_string()).await?;
        match kept {
            Kept::Yes(payload) => Ok(payload),
            Kept::Gone => Err(Error::Gone(format!("the payload of the {noun} {id}"))),
            Kept::NeverKnown => Err(Error::NotFound(format!("{noun} {id}"))),
        }
    }
}

impl Admin {
    pub async fn payload(
        &self,
        actor: &Actor,
        of: Payload,
        id: Uuid,
        reason: Option<&str>,
    ) -> Result<Vec<u8>> {
        actor.require(READS)?;
        if of == Payload::Effect
            && let Some(effect) = effects::get(&self.store, id).await?.filter(|it| !it.has_body)
        {
            let why = Some(effect.explanation()).filter(|why| !why.is_empty());
            let why = why.unwrap_or(format!("it was {}", effect.status));
            return Err(Error::Conflict(format!("the effect has no body: {why}")));
        }
        let mut reading = self.begin_reading(actor, reason).await?;
        let tx = &mut reading.tx;
        let (kept, action, noun) = match of {
            Payload::Delivery => {
                (payloads::delivery_body(tx, id).await?, Act::ReadDelivery, "delivery")
            }
            Payload::Event => (payloads::event(tx, id).await?, Act::ReadEvent, "event"),
            Payload::Effect => (payloads::effect(tx, id).await?, Act::ReadEffect, "effect"),
            Payload::Answer => (payloads::answer(tx, id).await?, Act::ReadAnswer, "answer"),
        };
        reading.hand_over(kept, action, noun, id).await
    }

    /// Credentials are never stored.
    pub async fn delivery_headers(
        &self,
        actor: &Actor,
        id: Uuid,
        reason: Option<&str>,
    ) -> Result<Vec<Header>> {
        let mut reading = self.begin_reading(actor, reason).await?;
        let kept = payloads::delivery_headers(&mut reading.tx, id).await?;
        let headers = reading.hand_over(kept, Act::ReadDelivery, "delivery", id).await?;
        Ok(headers
            .iter()
            .map(|(name, value)| Header { name: name.into(), value: value.into() })
            .collect())
    }

    /// Its headers and its original bytes, as one reading.
    pub(crate) async fn delivery_request(
        &self,
        actor: &Actor,
        id: Uuid,
        reason: Option<&str>,
    ) -> Result<Request> {
        let mut reading = self.begin_reading(actor, reason).await?;
        let kept = payloads::delivery(&mut reading.tx, id).await?;
        reading.hand_over(kept, Act::ReadDelivery, "delivery", id).await
    }

    /// A viewer gets it without the data.
    pub async fn entity_with_data(
        &self,
        actor: &Actor,
        key: &EntityKey,
        reason: Option<&str>,
    ) -> Result<EntityWithData> {
        if !actor.may(READS) {
            return Ok(EntityWithData {
                entity: self.entity(actor, key).await?,
                data: None,
                redacted: true,
            });
        }
        let mut reading = self.begin_reading(actor, reason).await?;
        let found = payloads::entity(&mut reading.tx, key.subject()).await?;
        reading.finish(matches!(found, Some((_, Some(_)))), Act::ReadEntity, &key.target()).await?;
        let (entity, data) = found.ok_or_else(|| key.not_found())?;
        Ok(EntityWithData { entity, data, redacted: false })
    }

    /// A viewer gets it without the excerpts.
    pub async fn effect_with_excerpts(
        &self,
        actor: &Actor,
        id: Uuid,
        reason: Option<&str>,
    ) -> Result<EffectDetail> {
        let mut detail = self.effect(actor, id).await?;
        if actor.may(READS) && detail.attempts.iter().any(|answered| answered.attempt.has_excerpt) {
            let mut reading = self.begin_reading(actor, reason).await?;
            detail.attempts = payloads::attempts(&mut reading.tx, id).await?;
            reading.finish(true, Act::ReadAttempts, &id.to_string()).await?;
        }
        Ok(detail)
    }

    async fn begin_reading<'a>(
        &self,
        actor: &'a Actor,
        reason: Option<&'a str>,
    ) -> Result<AuditedRead<'a>> {
        actor.require(READS)?;
        let reason = reason.map(checked_reason).transpose()?;
        Ok(AuditedRead { tx: self.store.begin().await?, actor, reason })
    }
}
