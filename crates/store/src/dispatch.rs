//! Records what became of effects, and leases the next ones.

use std::collections::HashMap;
use std::time::Duration;

use hookrail_core::effect::Body;
use hookrail_core::enums::EffectStatus;
use hookrail_core::event::Subject;
use hookrail_core::forward::{Content, Marks, Outgoing, ProviderRequest};
pub use hookrail_core::lane::Pick;
use hookrail_core::lane::{Attempt, in_turn};
use hookrail_core::settings::OnDead;
use jiff::Timestamp;
use uuid::Uuid;

use crate::effects::outgoing_of;
use crate::forward::{self, Forwarding, Ordered, ParentWaits};
pub use crate::lanes::SMALL_BODY;
use crate::lanes::{AttemptRow, LockedLane, LockedLanes, Wanted};
use crate::{Result, Tx};

pub struct Leased {
    pub subject: Subject,
    /// Empty for a lane that an older release made.
    pub source: String,
    /// Always set.
    pub effect_id: Option<Uuid>,
    pub size: usize,
    /// Loaded if the size is at most [`SMALL_BODY`], and it can be read.
    pub body: Option<Body>,
    /// In place of `body`, for the provider's format.
    pub request: Option<ProviderRequest>,
    pub marks: Marks,
    /// Its idempotency key, if it came with its lease. A resent effect may have another's.
    pub key: Option<Uuid>,
    /// Failed attempts in a row.
    pub failures: u32,
    /// Since the first of those, not counting pauses.
    pub failing_for: Duration,
}

impl Leased {
    /// The effect, if it came with its lease.
    pub fn take_outgoing(&mut self) -> Option<Outgoing> {
        let body = self.body.take().map(|body| Content::Hookrail(body.into()));
        let content = body.or(self.request.take().map(Content::Provider))?;
        Some(Outgoing { id: self.key?, marks: self.marks, content })
    }
}

/// The end of one lease.
#[derive(Debug, Clone)]
pub struct Finished {
    pub subject: Subject,
    pub effect_id: Option<Uuid>,
    /// `Pending` if it is to be tried again.
    pub status: EffectStatus,
    pub retry_in: Duration,
    pub duration: Duration,
    pub http_status: Option<u16>,
    pub error: Option<String>,
    /// The start of the answer.
    pub excerpt: Option<Vec<u8>>,
}

/// Outcomes for new leases. Both are done at once, so that a lane that goes on is written once.
#[derive(Debug, Clone, Copy)]
pub struct Exchange<'a> {
    pub destination: &'a str,
    /// The id of the worker's lease at the destination.
    pub holder: Uuid,
    pub finished: &'a [Finished],
    pub on_dead: OnDead,
    /// How many effects to lease.
    pub wanted: usize,
    pub pick: Pick,
    /// The source whose turn came last.
    pub last_served: &'a str,
    /// Lanes that were due before this are not seen. See [`Floors`](crate::due::Floors).
    pub floor: Timestamp,
    /// Without it no event is put in order, and no parent is waited for.
    pub forwarding: Option<Forwarding<'a>>,
}

pub struct Exchanged {
    /// Another transaction has their lanes just now, so they are to be recorded later.
    pub unrecorded: Vec<Finished>,
    pub leased: Vec<Leased>,
    /// More may be due than it took.
    pub is_full: bool,
    pub ordered: Ordered,
    pub parent_waits: ParentWaits,
}

impl<'a> Exchange<'a> {
    pub async fn run(self, tx: &mut Tx) -> Result<Exchanged> {
        let subjects: Vec<_> = self.finished.iter().map(|end| end.subject).collect();
        let Self { destination, wanted: count, pick, last_served, floor, .. } = self;
        let wanted = Wanted { count, pick, last_served, floor };
        let mut locked = LockedLanes::lock_with_due(tx, destination, &subjects, wanted).await?;
        let attempts = self.finish(&mut locked);
        let clock = locked.clock;
        let is_full =
            locked.lanes.iter().filter(|one| one.lane.is_due(clock)).count() >= self.wanted;
        let (mut ordered, mut parent_waits) = Default::default();
        if let Some(by) = self.forwarding {
            parent_waits = forward::await_parents(tx, self.destination, by, &mut locked).await?;
            ordered = forward::order(tx, self.destination, by, &mut locked).await?;
        }
        let mut leased = self.lease(&mut locked);
        let to_send = leased.iter().filter_map(|leased| leased.effect_id).collect();
        let mut parts = HashMap::<Option<Uuid>, _>::new();
        for row in locked.store(tx, attempts, to_send).await? {
            parts.insert(row.get("id")?, row);
        }
        for leased in &mut leased {
            let Some(row) = parts.get(&leased.effect_id) else { continue };
            leased.size = row.get("size")?;
            let outgoing = (leased.size <= SMALL_BODY).then(|| outgoing_of(row).ok()?).flatten();
            let Some(Outgoing { id, marks, content }) = outgoing else { continue };
            (leased.key, leased.marks) = (Some(id), marks);
            match content {
                Content::Hookrail(body) => leased.body = Some(*body),
                Content::Provider(request) => leased.request = Some(request),
            }
        }
        forward::hurry(tx, self.destination, &parent_waits).await?;
        let unrecorded = self.finished.iter().filter(|end| locked.busy.contains(&end.subject));
        let unrecorded = unrecorded.cloned().collect();
        Ok(Exchanged { unrecorded, leased, is_full, ordered, parent_waits })
    }

    fn finish(self, locked: &mut LockedLanes) -> Vec<AttemptRow<'a>> {
        let ends: HashMap<_, _> = self.finished.iter().map(|end| (end.subject, end)).collect();
        let attempt = |LockedLane { subject, lane, .. }: &mut LockedLane| {
            let end = ends.get(subject)?;
            let attempt = Attempt {
                holder: self.holder,
                effect: end.effect_id,
                status: end.status,
                retry_in: end.retry_in,
            };
            Some(AttemptRow {
                effect_status: lane.finish(attempt, self.on_dead, locked.clock)?,
                effect_id: end.effect_id?,
                duration_ms: end.duration.as_millis() as usize,
                http_status: end.http_status,
                error: end.error.as_deref(),
                // An effect that was skipped in flight may have been erased, so its answer is not
                // kept.
                excerpt: end.excerpt.as_deref().filter(|_| !lane.queue.leased_is_skipped),
            })
        };
        locked.lanes.iter_mut().filter_map(attempt).collect()
    }

    /// Gives the leases without their bodies.
    fn lease(self, locked: &mut LockedLanes) -> Vec<Leased> {
        let clock = locked.clock;
        let mut due: Vec<_> =
            locked.lanes.iter_mut().filter(|one| one.lane.is_due(clock)).collect();
        due.sort_by(|a, b| self.pick.compare(&a.lane, &b.lane));
        if self.pick == Pick::Oldest {
            due = in_turn(due, self.last_served, |one| (one.source.clone(), one.is_bulk));
        }
        let lease = |LockedLane { subject, lane, source, .. }: &mut LockedLane| {
            Some(Leased {
                subject: *subject,
                source: source.clone(),
                effect_id: Some(lane.lease(self.holder, clock)?),
                size: 0,
                body: None,
                request: None,
                marks: Marks::default(),
                key: None,
                failures: lane.failures,
                failing_for: lane.failing_for(clock),
            })
        };
        due.into_iter().filter_map(lease).take(self.wanted).collect()
    }
}

#[deprecated(note = "use `Exchange`")]
pub async fn lease(
    tx: &mut Tx,
    destination: &str,
    holder: Uuid,
    wanted: usize,
    pick: Pick,
) -> Result<Vec<Leased>> {
    let (finished, on_dead, last_served, floor, forwarding) = Default::default();
    Ok(Exchange {
        destination,
        holder,
        finished,
        on_dead,
        wanted,
        pick,
        last_served,
        floor,
        forwarding,
    }
    .run(tx)
    .await?
    .leased)
}

#[deprecated(note = "use `Exchange`")]
pub async fn record(
    tx: &mut Tx,
    destination: &str,
    holder: Uuid,
    finished: &[Finished],
    dead_blocks: bool,
) -> Result<Vec<Finished>> {
    let (on_dead, pick) =
        (if dead_blocks { OnDead::Block } else { OnDead::Continue }, Pick::Oldest);
    Ok(Exchange {
        destination,
        holder,
        finished,
        on_dead,
        wanted: 0,
        pick,
        last_served: "",
        floor: Timestamp::default(),
        forwarding: None,
    }
    .run(tx)
    .await?
    .unrecorded)
}
