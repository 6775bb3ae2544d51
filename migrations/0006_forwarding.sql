-- An ordered destination's effect is stored when its event is decided, and gets its place and its
-- body when its lane comes to it. Until then it has `ready_at`, and a sequence from here on.
create function first_unordered() returns bigint language sql immutable return 1::bigint << 62;

-- As the owner, because a role that may insert effects need have no right to their sequence.
create function next_effect_number() returns bigint language sql security definer
return nextval('effects_sequence_seq');

drop function lock_lanes, store_lanes;

-- Locks these lanes of a destination, and `due_count` more that are due. One that another
-- transaction has just now comes with its subject alone.
create function lock_lanes(target text, subjects uuid[], due_count integer, newest_first boolean)
returns table (
    subject uuid, row_id text, state text, due_at timestamptz, holder uuid, effect_id uuid,
    failures integer, failing_since timestamptz, pending uuid[], leased_is_skipped boolean,
    has_dead boolean, order_at timestamptz, has_new_create boolean, progress bytea, parents bytea,
    parents_until timestamptz, now timestamptz, paused_for float8, is_paused boolean)
language plpgsql as $$
#variable_conflict use_column
declare
    locked tid[];
    busy uuid[];
    paused float8;
    stopped boolean;
begin
    if cardinality(subjects) > 0 then
        select array_agg(lane) filter (where is_locked),
               array_agg(key) filter (where not is_locked)
        into locked, busy
        from unnest(subjects) as named (key) cross join lateral (
            select l.ctid as lane, exists (
                       select from lanes where ctid = l.ctid for update skip locked) as is_locked
            from lanes as l
            where l.subject = named.key and l.destination = target offset 0) as found;
        foreach subject in array coalesce(busy, '{}') loop
            return next;
        end loop;
    end if;
    if newest_first then
        locked := locked || array(
            select ctid from lanes where destination = target and due_at <= now()
            order by due_at desc limit due_count for update skip locked);
    elsif due_count > 0 then
        locked := locked || array(
            select ctid from lanes where destination = target and due_at <= now()
            order by due_at limit due_count for update skip locked);
    end if;
    if coalesce(cardinality(locked), 0) = 0 then
        return;
    end if;
    select date_part('epoch', paused_total), paused_at is not null into paused, stopped
    from destinations where name = target;

    -- A statement of its own, so that it sees the effects of whoever held a lane before.
    return query
    select l.subject, l.ctid::text, l.state, nullif(l.due_at, 'infinity'), l.seat, l.effect_id,
           l.failures, l.failing_since, queue.pending,
           case when l.effect_id is null or l.effect_id = any(queue.pending) then false
                else (select status from effects where id = l.effect_id)
                     is distinct from 'pending' end,
           l.state = 'blocked' and exists (
               select from (select status from effects
                            where subject = l.subject and destination = target
                            and (finished_at is null or status = 'dead') offset 0) as unfinished
               where status = 'dead' offset 0),
           l.order_at, l.has_new_create, l.progress, l.parents, l.parents_until,
           now(), coalesce(paused, 0), coalesce(stopped, true)
    from lanes as l cross join lateral (
        select array(select id from effects
                     where subject = l.subject and destination = target and finished_at is null
                     and sequence < first_unordered()
                     order by sequence limit 2) as pending offset 0) as queue
    where l.ctid = any(locked);
end $$;

-- Writes and removes locked lanes, and records attempts. Gives the effects that are `to_send`,
-- with their payloads if they are no larger than `small_body`.
create function store_lanes(
    emptied text[], to_send uuid[], small_body integer,
    lane_row_id text[], lane_state text[], lane_due_at timestamptz[], lane_holder uuid[],
    lane_effect_id uuid[], lane_failures integer[], lane_failing_since timestamptz[],
    lane_order_at timestamptz[], lane_has_new_create boolean[], lane_progress bytea[],
    lane_parents bytea[], lane_parents_until timestamptz[],
    attempt_effect_id uuid[], attempt_effect_status text[], attempt_duration_ms integer[],
    attempt_http_status integer[], attempt_error text[], attempt_excerpt bytea[])
returns table (parts effect_parts, payload bytea, data bytea) language plpgsql as $$
begin
    if cardinality(attempt_effect_id) > 0 then
        with new as materialized (
            select *, status = 'delivered' and excerpt is null as is_plain
            from unnest(attempt_effect_id, attempt_effect_status, attempt_duration_ms,
                        attempt_http_status, attempt_error, attempt_excerpt)
                as new (effect_id, status, duration_ms, http_status, error, excerpt)
        ), statuses as (
            update effects as f set attempts = f.attempts + 1, status = new.status,
                   finished_at = case when new.status = f.status then f.finished_at else now() end,
                   delivered_ms = case when new.is_plain then new.duration_ms end,
                   delivered_http = case when new.is_plain then new.http_status end
            from new where f.id = any(array[new.effect_id])
        )
        insert into attempts (effect_id, duration_ms, http_status, error, excerpt)
        select effect_id, duration_ms, http_status, error, excerpt from new where not is_plain;
    end if;
    if cardinality(emptied) > 0 then
        delete from lanes where ctid = any(emptied::tid[]);
    end if;
    if cardinality(lane_row_id) > 0 then
        update lanes as l set
            state = new.state, seat = new.holder, effect_id = new.effect_id,
            due_at = case new.state when 'leased' then 'infinity' else new.due_at end,
            failures = new.failures, failing_since = new.failing_since,
            order_at = new.order_at, has_new_create = new.has_new_create, progress = new.progress,
            parents = new.parents, parents_until = new.parents_until
        from unnest(lane_row_id::tid[], lane_state, lane_due_at, lane_holder, lane_effect_id,
                    lane_failures, lane_failing_since, lane_order_at, lane_has_new_create,
                    lane_progress, lane_parents, lane_parents_until)
            as new (row_id, state, due_at, holder, effect_id, failures, failing_since, order_at,
                    has_new_create, progress, parents, parents_until)
        where l.ctid = new.row_id;
    end if;
    if cardinality(to_send) > 0 then
        return query
        select f, (select body from payloads where id = (f).payload_id and (f).size <= small_body),
               (select body from payloads
                where id = (f).id and (f).own_data and (f).size <= small_body)
        from unnest(to_send) as wanted (id) cross join lateral (
            select effect_parts from effect_parts where id = wanted.id offset 0) as found (f);
    end if;
end $$;

do $$
declare
    routine regproc;
begin
    foreach routine in array '{lock_lanes, store_lanes}'::regproc[] loop
        execute format('alter function %s set plan_cache_mode = force_generic_plan
                        set enable_seqscan = off set enable_bitmapscan = off
                        set enable_hashjoin = off set enable_mergejoin = off', routine);
    end loop;
end $$;

alter function lock_lanes set enable_sort = off set jit = off;

-- What follows locks whole tables, in the order in which workers write them.

alter table effects
    alter column sequence set generated by default,
    drop constraint effects_status_check,
    add constraint effects_status_check
        check (status in ('pending', 'delivered', 'dead', 'skipped', 'withheld')) not valid,
    -- What it waited for, of its entity's parents.
    add column parents_note text,
    -- The rest is null unless its destination is ordered.
    add column format       text,
    add column origin       text,
    add column ready_at     timestamptz,
    add column claim        text,
    add column is_create    boolean,
    -- Its event is one part of a request that goes out whole.
    add column is_part      boolean,
    -- Why it waits, how it goes out, or why it does not.
    add column remark       text,
    -- What became of a part's event, if the effect describes a change in its place.
    add column instead_of   text,
    add column is_late      boolean,
    add column doubt        text,
    -- It has a payload of its own: a request, or in Hookrail's format {"payload": …, "data": …}.
    add column own_message  boolean;

alter table lanes
    -- When to look at its effects that are not in order yet.
    add column order_at       timestamptz,
    add column has_new_create boolean not null default false,
    -- What it has sent, and the parents that it waits for, as JSON.
    add column progress       bytea,
    add column parents        bytea,
    -- On the destination's clock.
    add column parents_until  timestamptz;

create or replace view effect_parts as
    select f.id, f.type, f.source, f.revision, f.state, f.previous_state, f.position, f.deleted,
           f.data_from, f.data_to, f.own_data, f.event_id, f.event_type, f.event_status,
           f.event_reason, f.compensates, e.key, n.kind, n.id as entity_id,
           f.size + case when f.own_message then 0 else coalesce(e.size, 0) end as size,
           message.id as payload_id, f.format, f.origin, f.is_late, f.doubt, f.own_message,
           case when f.format = 'provider'
                then (select headers from payloads where id = message.id) end as headers,
           case when f.format = 'provider'
                then (select key_id from deliveries where id = delivery_of(f.event_id))
                end as key_ids
    from effects as f
    left join lateral (select key, size, own_payload from events
                       where id = f.event_id offset 0) as e on true
    left join lateral (select kind, id from entities
                       where subject = f.subject offset 0) as n on true
    cross join lateral (
        select case when f.own_message then f.id
                    when e.own_payload and f.format is distinct from 'provider' then f.event_id
                    when e.key is not null then delivery_of(f.event_id) end) as message (id);
