//! Knows a retry of an event that was stored before `event_id` was corrected.
//!
//! An event claims its former key beside its own. If an event from before has that, the two are
//! read under the same rules to see whether they are one. If nobody has it, the claim keeps a
//! gateway that still runs the former rules from storing the event a second time.

use std::collections::HashMap;

use hookrail_core::read::{Identity, Item};
use uuid::Uuid;

use super::candidate::{Candidate, Holder, Slot, holder_of};
use crate::sql::{Params, batch};
use crate::{Result, Tx, reread};

/// What the claim on a former key says of its event: nothing. No other event contradicts it.
pub(super) const PLACEHOLDER: Identity = Identity { content: 0, reader: 0 };

batch! {
    struct Alias { event_id: Uuid, key_hash: Uuid }
}

/// Hands the slots that a duplicate has got to the event that it repeats, and notes every slot that
/// is not its event's own, so that it is purged with the event.
pub(super) async fn cross(
    tx: &mut Tx,
    candidates: &mut [Candidate<'_>],
    holders: &mut HashMap<Slot, Holder>,
) -> Result<()> {
    let mut aliases = Vec::new();
    for candidate in candidates {
        let Some(former_slot) = candidate.former_slot.take() else { continue };
        let (own, former) = (holder_of(holders, candidate.slot)?, holder_of(holders, former_slot)?);
        if former.id == candidate.id {
            aliases.push(Alias { event_id: own.id, key_hash: former_slot.key_hash });
        } else if own.id == candidate.id
            && former.identity != PLACEHOLDER
            && is_same_event(tx, candidate, former).await?
        {
            aliases.push(Alias { event_id: former.id, key_hash: candidate.slot.key_hash });
            holders.insert(candidate.slot, Holder { identity: own.identity, ..former.clone() });
        }
    }
    if aliases.is_empty() {
        return Ok(());
    }
    // These rows are this transaction's own, so nobody waits for the update who did not for the
    // insert.
    let sql = "
        with noted as (
            insert into key_aliases (event_id, key_hash)
            select event_id, key_hash from $alias on conflict do nothing)
        update event_keys as k set event_id = alias.event_id from $alias
        where k.key_hash = any(array[alias.key_hash]) and k.variant = 0
          and k.event_id <> alias.event_id";
    tx.run(sql, Params::new().batch("alias", aliases)).await.map(drop)
}

/// What the candidate's rules make of the event that has claimed its key as a former one, if they
/// give both the same key. They are then the former rules.
pub(super) async fn identity_under_same_key(
    tx: &mut Tx,
    candidate: &Candidate<'_>,
    stored: &Holder,
) -> Result<Option<Identity>> {
    let item = read_again(tx, candidate, stored).await?;
    Ok(item.filter(|item| item.key == candidate.item.key).map(|item| item.identity))
}

/// Where the stored event cannot be read again, only the provider's time can show that it is
/// another.
async fn is_same_event(tx: &mut Tx, candidate: &Candidate<'_>, stored: &Holder) -> Result<bool> {
    if stored.handler_version.is_none() {
        return Ok(false);
    }
    Ok(match read_again(tx, candidate, stored).await? {
        Some(item) => item.key == candidate.item.key,
        None => stored
            .occurred_at
            .zip(candidate.item.occurred_at)
            .is_none_or(|(first, now)| first.as_second() == now.as_second()),
    })
}

async fn read_again(
    tx: &mut Tx,
    candidate: &Candidate<'_>,
    stored: &Holder,
) -> Result<Option<Item>> {
    let rules = &candidate.delivery.handler.rules;
    Ok(reread::items(tx, rules, &[(stored.id, &stored.item)]).await?.remove(&stored.id).flatten())
}
