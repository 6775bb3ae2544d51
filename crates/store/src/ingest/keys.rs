//! Tells new events from duplicates, by claiming their keys.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use hookrail_core::limits;
use hookrail_core::read::{Identity, read};
use hookrail_core::request::{Headers, Request};
use uuid::Uuid;

use super::candidate::{Candidate, Holder, Slot, holder_of};
use super::former_keys;
use crate::sql::{Params, Row, batch, column};
use crate::{Result, Tx, handlers};

batch! {
    struct Claim { key_hash: Uuid, variant: i32, event_id: Uuid, content: i64, reader: i32 }
}

/// The variant of an event whose key is another's former key. Those of events that reuse a key are
/// odd.
const BESIDE_FORMER: i32 = 2;

/// Gives the new events, and the duplicates with the events that they repeat.
///
/// The first round claims the keys. A further one is for events that are not the one that has their
/// key: each is new once, under a variant of the key.
pub(super) async fn claim<'a>(
    tx: &mut Tx,
    mut candidates: Vec<Candidate<'a>>,
) -> Result<(Vec<Candidate<'a>>, Vec<(Candidate<'a>, Holder)>)> {
    let (mut new, mut duplicates, mut rereader) = (Vec::new(), Vec::new(), Rereader::default());
    while !candidates.is_empty() {
        let won = insert(tx, &candidates).await?;
        new.extend(candidates.extract_if(.., |candidate| {
            candidate.former_slot.is_none() && won.contains(&candidate.id)
        }));
        let mut holders = holders(tx, &candidates).await?;
        former_keys::cross(tx, &mut candidates, &mut holders).await?;
        for mut candidate in std::mem::take(&mut candidates) {
            let holder = holder_of(&holders, candidate.slot)?;
            if holder.id == candidate.id {
                new.push(candidate);
                continue;
            }
            let variant_beside = |first: Identity, content: i64| {
                (content != first.content).then_some(content as i32 | 1)
            };
            let next_variant = match holder.identity {
                _ if candidate.reuses_key() => None,
                former_keys::PLACEHOLDER if candidate.slot.variant == 0 => {
                    let first =
                        former_keys::identity_under_same_key(tx, &candidate, holder).await?;
                    first.map_or(Some(BESIDE_FORMER), |first| {
                        variant_beside(first, candidate.item.identity.content)
                    })
                }
                first => rereader
                    .content(tx, &candidate, holder)
                    .await?
                    .and_then(|content| variant_beside(first, content)),
            };
            match next_variant {
                Some(variant) => {
                    candidate.slot.variant = variant;
                    candidates.push(candidate);
                }
                None => duplicates.push((candidate, holder.clone())),
            }
        }
    }
    Ok((new, duplicates))
}

/// Gives the ids of those that have got a slot.
async fn insert(tx: &mut Tx, candidates: &[Candidate<'_>]) -> Result<HashSet<Uuid>> {
    let claim = |Slot { key_hash, variant }, event_id, Identity { content, reader }| Claim {
        key_hash,
        variant,
        event_id,
        content,
        reader,
    };
    let own = candidates.iter().map(|one| claim(one.slot, one.id, one.item.identity));
    let former = candidates
        .iter()
        .filter_map(|one| Some(claim(one.former_slot?, one.id, former_keys::PLACEHOLDER)));
    let params = Params::new().batch("new", own.chain(former));
    Ok(column(&tx.routine("insert_keys", "*", params).await?, "claimed")?.into_iter().collect())
}

/// A statement of its own: the insert's snapshot is older than the commits that it waited for.
async fn holders(tx: &mut Tx, candidates: &[Candidate<'_>]) -> Result<HashMap<Slot, Holder>> {
    if candidates.is_empty() {
        return Ok(HashMap::new());
    }
    let slots = candidates.iter().flat_map(|one| [one.slot].into_iter().chain(one.former_slot));
    let sql = "
        select key_hash, variant, k.event_id, k.content, k.reader,
               coalesce(e.erased, false) as erased,
               coalesce(e.first_version, e.handler_version) as handler_version,
               coalesce(e.item, '') as item, e.occurred_at
        from $wanted join event_keys as k using (key_hash, variant)
        left join lateral (select * from events where id = k.event_id offset 0) as e on true";
    let holder = |row: &Row| {
        let holder = Holder {
            id: row.get("event_id")?,
            identity: Identity { content: row.get("content")?, reader: row.get("reader")? },
            erased: row.get("erased")?,
            handler_version: row.get("handler_version")?,
            item: row.get("item")?,
            occurred_at: row.get("occurred_at")?,
        };
        Ok((Slot { key_hash: row.get("key_hash")?, variant: row.get("variant")? }, holder))
    };
    let params = Params::new().batch("wanted", slots);
    tx.rows(sql, params).await?.iter().map(holder).collect()
}

/// The content of a delivery's items by their paths, under each earlier handler version that was
/// asked for.
#[derive(Default)]
struct Rereader(HashMap<(Uuid, String), HashMap<String, i64>>);

impl Rereader {
    /// The candidate's content under the rules that read the holder, since one event reads
    /// differently under other selectors. `None` if those rules do not find it.
    async fn content(
        &mut self,
        tx: &mut Tx,
        candidate: &Candidate<'_>,
        holder: &Holder,
    ) -> Result<Option<i64>> {
        let (delivery, own) = (candidate.delivery, candidate.item.identity);
        let other_rules =
            holder.handler_version.as_ref().filter(|version| **version != delivery.handler.version);
        let Some(version) = other_rules.filter(|_| own.reader != holder.identity.reader) else {
            return Ok(Some(own.content));
        };
        let contents = match self.0.entry((delivery.id, version.clone())) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                let request = Request {
                    headers: Headers::from_lines(&delivery.headers),
                    body: delivery.body.clone(),
                    ..Request::default()
                };
                let earlier = handlers::load_if_understood(tx, &delivery.source, version).await?;
                let found = earlier.and_then(|earlier| {
                    read(&earlier.rules, &request, limits::BODY_BYTES, delivery.received_at).ok()
                });
                let items = found.into_iter().flat_map(|contents| contents.items);
                unknown.insert(items.map(|item| (item.path, item.identity.content)).collect())
            }
        };
        Ok(contents.get(&candidate.item.path).copied())
    }
}
