//! Locks lanes, and stores what the rules in [`hookrail_core::lane`] make of them.

use hookrail_core::enums;
use hookrail_core::enums::EffectStatus;
use hookrail_core::event::Subject;
use hookrail_core::lane::{Clock, Lane, LaneState, ParentWait, Pick, Queue};
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use uuid::Uuid;

use crate::sql::{Bytea, Params, Row, batch, stored_enums};
use crate::{Result, Tx};

/// Larger bodies are not loaded with their lease, but when there is memory for them.
pub const SMALL_BODY: usize = 32 << 10;

/// Finds leased lanes by the index `lanes_due`, where they come after every time.
pub(crate) const IS_LEASED: &str = "state = 'leased' and due_at = 'infinity'";

enums! {
    enum StoredState { Due, Waiting, Leased, Blocked }
}
stored_enums!(StoredState);

/// Lanes of one destination, which the transaction has locked.
#[derive(Default)]
pub(crate) struct LockedLanes {
    pub lanes: Vec<LockedLane>,
    /// Those that were asked for, and that another transaction has just now.
    pub busy: Vec<Subject>,
    pub clock: Clock,
}

/// Which due lanes to lock.
pub(crate) struct Wanted<'a> {
    pub count: usize,
    pub pick: Pick,
    /// The sources after this one come first.
    pub last_served: &'a str,
    pub floor: Timestamp,
}

pub(crate) struct LockedLane {
    pub subject: Subject,
    pub lane: Lane,
    pub source: String,
    pub is_bulk: bool,
    before: Lane,
    /// Where its row lies, which cannot change under the lock.
    row_id: String,
}

batch! {
    struct LaneRow<'a> {
        row_id: &'a str,
        state: StoredState,
        due_at: Option<Timestamp>,
        holder: Option<Uuid>,
        effect_id: Option<Uuid>,
        failures: u32,
        failing_since: Option<Timestamp>,
        order_at: Option<Timestamp>,
        has_new_create: bool,
        progress: Option<Bytea>,
        parents: Option<Bytea>,
        parents_until: Option<Timestamp>,
    }
}

batch! {
    pub(crate) struct AttemptRow<'a> {
        pub effect_id: Uuid,
        pub effect_status: EffectStatus,
        pub duration_ms: usize,
        pub http_status: Option<u16>,
        pub error: Option<&'a str>,
        pub excerpt: Option<&'a [u8]>,
    }
}

impl LockedLanes {
    /// These subjects' lanes. It never waits for a lock.
    pub async fn lock(tx: &mut Tx, destination: &str, subjects: &[Subject]) -> Result<Self> {
        let none = Wanted { count: 0, pick: Pick::Oldest, last_served: "", floor: Timestamp::MAX };
        Self::lock_with_due(tx, destination, subjects, none).await
    }

    /// The same, and due ones from which to pick those that are wanted.
    pub async fn lock_with_due(
        tx: &mut Tx,
        destination: &str,
        subjects: &[Subject],
        Wanted { count, pick, last_served, floor }: Wanted<'_>,
    ) -> Result<Self> {
        let ((due, newest), mut locked) = (pick.candidates(count), Self::default());
        let params =
            Params::new().one(destination).all(subjects.iter().copied()).one(due).one(newest);
        for row in tx.routine("lock_lanes", "*", params.one(last_served).one(floor)).await? {
            let subject = row.get("subject")?;
            let Some(row_id) = row.get("row_id")? else {
                locked.busy.push(subject);
                continue;
            };
            let lane = read_lane(&row)?;
            if locked.lanes.is_empty() {
                locked.clock = read_clock(&row)?;
            }
            let (source, is_bulk, before) = (row.get("source")?, row.get("is_bulk")?, lane.clone());
            locked.lanes.push(LockedLane { subject, lane, source, is_bulk, before, row_id });
        }
        Ok(locked)
    }

    /// Writes the lanes that have changed. Gives the parts of the effects that are `to_send`.
    pub async fn store(
        &self,
        tx: &mut Tx,
        attempts: Vec<AttemptRow<'_>>,
        to_send: Vec<Uuid>,
    ) -> Result<Vec<Row>> {
        let (mut rows, mut emptied) = (Vec::new(), Vec::new());
        for locked in self.lanes.iter().filter(|locked| locked.lane != locked.before) {
            match locked.row() {
                Some(row) => rows.push(row),
                None => emptied.push(&locked.row_id),
            }
        }
        if rows.is_empty() && emptied.is_empty() && attempts.is_empty() {
            return Ok(Vec::new());
        }
        let params = Params::new().all(emptied).all(to_send).one(SMALL_BODY);
        let params = params.batch("lane", rows).batch("attempt", attempts);
        tx.routine("store_lanes", "(parts).*, payload, data", params).await
    }
}

/// Takes each of these lanes, whose rows the transaction has locked, through one step of the rules.
pub(crate) async fn change(
    tx: &mut Tx,
    destination: &str,
    subjects: &[Subject],
    step: fn(&mut Lane, Clock),
) -> Result<()> {
    if !subjects.is_empty() {
        let mut locked = LockedLanes::lock(tx, destination, subjects).await?;
        locked.lanes.iter_mut().for_each(|one| step(&mut one.lane, locked.clock));
        locked.store(tx, Vec::new(), Vec::new()).await?;
    }
    Ok(())
}

/// Every locked lane's row has the same.
fn read_clock(row: &Row) -> Result<Clock> {
    Ok(Clock {
        now: row.get("now")?,
        paused_for: row.get("paused_for")?,
        is_paused: row.get("is_paused")?,
    })
}

fn read_lane(row: &Row) -> Result<Lane> {
    let state = match row.get("state")? {
        StoredState::Due => LaneState::Due { since: row.get("due_at")? },
        StoredState::Waiting => LaneState::Waiting { until: row.get("due_at")? },
        StoredState::Leased => {
            LaneState::Leased { holder: row.get("holder")?, effect: row.get("effect_id")? }
        }
        StoredState::Blocked => LaneState::Blocked,
    };
    let queue = Queue {
        pending: row.get("pending")?,
        leased_is_skipped: row.get("leased_is_skipped")?,
        has_dead: row.get("has_dead")?,
        order_at: row.get("order_at")?,
        has_new_create: row.get("has_new_create")?,
        progress: from_json(row.bytes("progress")?),
        parent_wait: ParentWait {
            parents: from_json(row.bytes("parents")?).unwrap_or_default(),
            until: row.get("parents_until")?,
        },
    };
    Ok(Lane {
        state,
        failures: row.get("failures")?,
        failing_since: row.get("failing_since")?,
        queue,
    })
}

pub(crate) fn json(value: &impl Serialize) -> Option<Bytea> {
    serde_json::to_vec(value).ok().map(Bytea)
}

/// A lane can do without either of its JSON columns, and one lane must not fail an exchange.
pub(crate) fn from_json<T: DeserializeOwned>(bytes: Option<&[u8]>) -> Option<T> {
    serde_json::from_slice(bytes?).ok()
}

impl LockedLane {
    /// An empty lane has none.
    fn row(&self) -> Option<LaneRow<'_>> {
        let Lane { state, failures, failing_since, .. } = self.lane;
        let (state, holder, effect_id) = match state {
            LaneState::Due { .. } => (StoredState::Due, None, None),
            LaneState::Waiting { .. } => (StoredState::Waiting, None, None),
            LaneState::Leased { holder, effect } => (StoredState::Leased, Some(holder), effect),
            LaneState::Blocked => (StoredState::Blocked, None, None),
            LaneState::Empty => return None,
        };
        let Queue { order_at, has_new_create, progress, parent_wait, .. } = &self.lane.queue;
        Some(LaneRow {
            row_id: &self.row_id,
            state,
            due_at: self.lane.due_at(),
            holder,
            effect_id,
            failures,
            failing_since,
            order_at: *order_at,
            has_new_create: *has_new_create,
            progress: progress.as_ref().and_then(json),
            parents: Some(&parent_wait.parents).filter(|all| !all.is_empty()).and_then(json),
            parents_until: parent_wait.until,
        })
    }
}
