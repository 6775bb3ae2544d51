//! Stores what the plans of one exchange make of their effects.

use std::collections::BTreeMap;

use hookrail_core::enums::Reason;
use hookrail_core::forward::{Composer, Plan, Queued, Remark, Rewritten, Sending};
use hookrail_core::json::Json;
use hookrail_core::order::Entity;
use hookrail_core::settings::Format;
use uuid::Uuid;

use super::load::Window;
use crate::sql::{Bytea, Params, batch};
use crate::{Result, Tx, shared_data};

/// More than the effects of any exchange.
const MOST_AHEAD: usize = 1 << 20;

batch! {
    /// An effect that has its place and its body.
    #[derive(Default)]
    struct SentRow {
        id: Uuid,
        /// How far it goes before its lane's first pending effect.
        ahead_by: Option<usize>,
        remark: Option<Remark>,
        instead_of: Option<Remark>,
        is_late: bool,
        doubt: Option<Reason>,
        /// Set if Hookrail has written its event.
        event_type: Option<String>,
        revision: Option<u64>,
        state: Option<String>,
        position: Option<String>,
        deleted: Option<bool>,
        /// It made the revision that it shows, so the state before that is known.
        made_revision: bool,
        data_from: Option<usize>,
        data_to: Option<usize>,
        data_id: Option<Uuid>,
        size: Option<usize>,
        own_message: bool,
        headers: Option<Bytea>,
        body: Option<Bytea>,
    }
}

batch! {
    /// One that is withheld, or that waits for something else than before.
    struct NoteRow { id: Uuid, remark: Remark, is_late: bool, is_withheld: bool }
}

#[derive(Default)]
pub(super) struct Seals {
    sent: Vec<SentRow>,
    notes: Vec<NoteRow>,
    dropped: Vec<Uuid>,
    data: BTreeMap<Uuid, Json>,
}

impl Seals {
    pub fn send(
        &mut self,
        queued: &Queued,
        sending: &Sending,
        composer: &Composer<'_>,
        entity: Option<&Entity>,
        message: Option<Rewritten>,
    ) {
        let shown = entity.map(|_| &sending.shown);
        let described = shown.filter(|_| sending.remark == Remark::Described);
        let mut row = SentRow {
            id: queued.id,
            // Later rows of this batch go after earlier ones.
            ahead_by: sending.overtakes.then(|| MOST_AHEAD.saturating_sub(self.sent.len()).max(1)),
            remark: Some(sending.remark),
            instead_of: sending.instead_of,
            is_late: sending.marks.late,
            doubt: sending.marks.doubt,
            event_type: described.and_then(|it| composer.type_of(&it.view)).map(String::from),
            revision: shown.map(|shown| shown.revision),
            state: shown.and_then(|shown| shown.view.state.clone()),
            position: entity.zip(sending.shown.position).and_then(|(entity, at)| entity.label(at)),
            deleted: shown.map(|shown| shown.view.deleted),
            made_revision: queued.entry.revision == Some(sending.shown.revision),
            own_message: message.is_some(),
            ..SentRow::default()
        };
        let data = shown.and_then(|shown| shown.view.data.clone());
        let payload = queued.event.as_ref().and_then(|event| event.payload.as_ref());
        let bytes = |json: &Json| Some(Bytea(json.text().into()));
        match (message, data) {
            (Some(Rewritten::Request(request)), _) => {
                row.headers = Some(Bytea(request.headers.to_lines().into()));
                row.body = Some(Bytea(request.body.into()));
            }
            (Some(Rewritten::Payload(payload)), data) => {
                let members = [("payload", payload), ("data", data)];
                let members = members.into_iter().filter_map(|(name, value)| Some((name, value?)));
                row.body = bytes(&Json::object(members));
            }
            (None, Some(data)) if composer.format == Format::Hookrail => {
                let own = queued.event.as_ref().and_then(|it| it.event.reading.data.as_ref());
                let own = own.filter(|own| own.text() == data.text());
                match own.zip(payload).and_then(|(own, payload)| own.span_in(payload)) {
                    Some(span) => (row.data_from, row.data_to) = (Some(span.start), Some(span.end)),
                    None => {
                        let cause = queued.event.as_ref().map_or(queued.id, |it| it.event.id);
                        let id = shared_data::id(cause, &data);
                        (row.data_id, row.size) = (Some(id), Some(data.text().len()));
                        self.data.insert(id, data);
                    }
                }
            }
            (None, _) => {}
        }
        self.sent.push(row);
    }

    pub fn withhold(&mut self, id: Uuid, remark: Remark) {
        let is_late =
            matches!(remark, Remark::NoLongerTrue | Remark::EntityDeleted | Remark::LateRefused);
        self.notes.push(NoteRow { id, remark, is_late, is_withheld: true });
    }

    pub fn drop_change(&mut self, id: Uuid) {
        self.dropped.push(id);
    }

    /// Keeps the record true of what the entries that stay in the lane wait for.
    pub fn note_waits(&mut self, window: &Window, plan: &Plan<'_>) {
        for (&id, stored) in &window.stored {
            let waiting = plan.waiting.filter(|(queued, ..)| queued.id == id);
            let (remark, is_late) = waiting.map_or((Remark::Settling, false), |it| (it.1, it.2));
            if remark != stored.remark && plan.fates.iter().all(|(queued, _)| queued.id != id) {
                self.notes.push(NoteRow { id, remark, is_late, is_withheld: false });
            }
        }
    }

    /// Gives the effects that are done waiting.
    pub async fn store(self, tx: &mut Tx) -> Result<Vec<(Uuid, Remark)>> {
        let Self { sent, notes, dropped, data } = self;
        shared_data::keep(tx, &data).await?;
        let withheld = notes.iter().filter(|note| note.is_withheld).map(|it| (it.id, it.remark));
        let remarks = sent.iter().filter_map(|row| Some((row.id, row.remark?))).chain(withheld);
        let remarks = remarks.collect();
        if !dropped.is_empty() {
            tx.run("delete from effects where id = any($1)", Params::new().all(dropped)).await?;
        }
        if !notes.is_empty() {
            let sql = "
                update effects as f set remark = new.remark, is_late = new.is_late,
                       status = case when is_withheld then 'withheld' else f.status end,
                       finished_at = case when is_withheld then now() else f.finished_at end,
                       revision = case when not is_withheld then f.revision end
                from $new where f.id = any(array[new.id])";
            tx.run(sql, Params::new().batch("new", notes)).await?;
        }
        let replaced: Vec<_> = sent.iter().filter(|row| row.own_message).map(|it| it.id).collect();
        if !replaced.is_empty() {
            tx.run("delete from payloads where id = any($1)", Params::new().all(replaced)).await?;
        }
        if !sent.is_empty() {
            tx.run(SEAL, Params::new().batch("sent", sent)).await?;
        }
        Ok(remarks)
    }
}

const SEAL: &str = "
    with new as materialized (
        select *, next_effect_number() as number from $sent
    ), bodies as (
        insert into payloads (id, headers, body)
        select id, headers, body from new where body is not null
    )
    update effects as f set
        ready_at = null,
        sequence = case when ahead_by is null then number else (
            select sequence from effects
            where subject = f.subject and destination = f.destination and finished_at is null
            order by sequence limit 1) - ahead_by end,
        remark = new.remark, instead_of = new.instead_of, is_late = new.is_late, doubt = new.doubt,
        event_type = coalesce(new.event_type, f.event_type), revision = new.revision,
        state = new.state, position = new.position, deleted = new.deleted,
        previous_state = case when made_revision then f.previous_state else new.state end,
        data_from = new.data_from, data_to = new.data_to, own_data = new.data_id is not null,
        data_id = new.data_id,
        own_message = new.own_message or f.own_message,
        size = coalesce(octet_length(new.body), new.data_to - new.data_from, new.size, f.size)
    from new where f.id = any(array[new.id])";
