-- Finding work ----------------------------------------------------------------------------------
--
-- While any snapshot is open, a queue's index keeps an entry for all the work that was ever done,
-- and those stand first. So these functions begin at a floor: a time before which no work waits.

-- When the oldest due work of each queue became due, and whether the other tasks have any.
create function due_work(
    outbox_floor timestamptz, listed_sources text[], lane_destination text[],
    lane_floor timestamptz[])
returns table (
    now timestamptz, first_overdue timestamptz, first_lanes timestamptz[], has_fetches boolean,
    has_jobs boolean, has_listers boolean)
language plpgsql
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off
set enable_sort = off set jit = off as $$
begin
    return query
    with recursive first_fetches as (
        (select source, kind, due_at from fetches order by source, kind, due_at limit 1)
        union all
        select next.* from first_fetches as f cross join lateral (
            select source, kind, due_at from fetches where (source, kind) > (f.source, f.kind)
            order by source, kind, due_at limit 1) as next)
    select now(),
           (select overdue_at from outbox where overdue_at >= outbox_floor
            order by overdue_at limit 1),
           array(select (select due_at from lanes
                         where destination = name and due_at between floor and now()
                         order by due_at limit 1)
                 from unnest(lane_destination, lane_floor) as wanted (name, floor)),
           exists (select from first_fetches where due_at <= now()),
           exists (select from jobs where status = 'running' and leased_until is null),
           exists (select from listers
                   where due_at <= now() and (is_job or source = any(listed_sources)));
end $$;

drop function lock_lanes, lock_due_lanes;

-- Locks this many lanes, where more are due. Sources get equal shares, beginning after the one that
-- was served last, and bulk work gets what live traffic leaves. It has its caller's settings.
--
-- The time is written as the index lanes_in_turn has it, so that lanes_due cannot serve: there one
-- source's lanes stand behind another's backlog.
create function lock_lanes_in_turn(target text, floor timestamptz, wanted integer, last_served text)
returns tid[] language plpgsql as $$
declare
    earliest constant timestamp := timezone('UTC', floor);
    present constant timestamp := timezone('UTC', now());
    locked tid[] := '{}';
    in_bulk boolean;
    -- The sources that may have more, in turn.
    turns text[];
    next_source text;
    share integer;
    taken tid[];
begin
    foreach in_bulk in array '{false, true}'::boolean[] loop
        exit when cardinality(locked) >= wanted;
        -- Backwards, since a source's newest entries are the ones that are still alive.
        with recursive named as (
            (select source from lanes
             where destination = target and is_bulk = in_bulk and state in ('due', 'waiting')
               and timezone('UTC', due_at) >= earliest
             order by source desc, timezone('UTC', due_at) desc limit 1)
            union all
            select next.* from named cross join lateral (
                select source from lanes
                where destination = target and is_bulk = in_bulk and state in ('due', 'waiting')
                  and timezone('UTC', due_at) >= earliest and source < named.source
                order by source desc, timezone('UTC', due_at) desc limit 1) as next
        )
        select array_agg(source order by source <= last_served, source) into turns from named
        where exists (
            select from lanes
            where destination = target and is_bulk = in_bulk and state in ('due', 'waiting')
              and source = named.source and timezone('UTC', due_at) between earliest and present
            offset 0);

        while cardinality(turns) > 0 and cardinality(locked) < wanted loop
            share := ceil((wanted - cardinality(locked))::float8 / cardinality(turns));
            next_source := turns[1];
            taken := array(
                select ctid from lanes
                where destination = target and is_bulk = in_bulk and state in ('due', 'waiting')
                  and source = next_source and timezone('UTC', due_at) between earliest and present
                  and ctid <> all(locked)
                order by timezone('UTC', due_at) limit share for update skip locked);
            locked := locked || taken;
            turns := turns[2:] || case when cardinality(taken) = share then array[next_source] end;
        end loop;
    end loop;
    return locked;
end $$;

-- Locks these lanes of a destination, and `due_count` more that are due. One that another
-- transaction has just now comes with its subject alone.
create function lock_lanes(
    target text, subjects uuid[], due_count integer, newest_first boolean, last_served text,
    floor timestamptz)
returns table (
    subject uuid, row_id text, state text, due_at timestamptz, holder uuid, effect_id uuid,
    failures integer, failing_since timestamptz, pending uuid[], leased_is_skipped boolean,
    has_dead boolean, order_at timestamptz, has_new_create boolean, progress bytea, parents bytea,
    parents_until timestamptz, source text, is_bulk boolean, now timestamptz, paused_for float8,
    is_paused boolean)
language plpgsql
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off
set enable_hashjoin = off set enable_mergejoin = off set enable_sort = off set jit = off as $$
#variable_conflict use_column
declare
    locked tid[];
    busy uuid[];
    due timestamptz[];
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
            select ctid from lanes where destination = target and due_at between floor and now()
            order by due_at desc limit due_count for update skip locked);
    elsif due_count > 0 then
        due := array(
            select due_at from lanes where destination = target and due_at between floor and now()
            order by due_at limit due_count + 1);
        if cardinality(due) > due_count then
            locked := locked || lock_lanes_in_turn(target, due[1], due_count, last_served);
        elsif cardinality(due) > 0 then
            locked := locked || array(
                select ctid from lanes
                where destination = target and due_at between due[1] and now()
                order by due_at limit due_count for update skip locked);
        end if;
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
           l.source, l.is_bulk,
           now(), coalesce(paused, 0), coalesce(stopped, true)
    from lanes as l cross join lateral (
        select array(select id from effects
                     where subject = l.subject and destination = target and finished_at is null
                     and sequence < first_unordered()
                     order by sequence limit 2) as pending offset 0) as queue
    where l.ctid = any(locked);
end $$;

-- Shared data -----------------------------------------------------------------------------------

drop function insert_effects;

-- Leaves out an effect that its event has had before. Gives the new compensations, and the effects
-- with data of their own, each with the id under which that is to be stored.
create function insert_effects(
    in_bulk boolean,
    new_id uuid[], new_subject uuid[], new_destination text[], new_source text[],
    new_effect_type text[], new_event_id uuid[], new_event_type text[], new_event_status text[],
    new_event_reason text[], new_sort_key bytea[], new_size integer[], new_revision bigint[],
    new_state text[], new_previous_state text[], new_position text[], new_deleted boolean[],
    new_data_from integer[], new_data_to integer[], new_own_data boolean[], new_data_id uuid[],
    new_origin text[])
returns table (made uuid, is_compensation boolean, payload uuid) language plpgsql
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off
set enable_hashjoin = off set enable_mergejoin = off as $$
declare
    -- An older worker would send a body without its origin, and would not find shared data.
    are_all_current boolean := not exists (
        select from workers where id > '00000000-0000-0000-0000-000000000000'
        and knows_origin is null and expires_at > now());
begin
    return query
    with new as (
        insert into effects (
            id, subject, destination, source, type, event_id,
            event_type, event_status, event_reason, sort_key, size,
            revision, state, previous_state, position, deleted,
            data_from, data_to, own_data, origin, body_origin, data_id)
        select id, subject, destination, source, type, event_id,
               event_type, event_status, event_reason, sort_key, size,
               revision, state, previous_state, position, deleted,
               data_from, data_to, own_data, origin, case when are_all_current then origin end,
               case when are_all_current then data_id end
        from unnest(
            new_id, new_subject, new_destination, new_source, new_effect_type, new_event_id,
            new_event_type, new_event_status, new_event_reason, new_sort_key, new_size,
            new_revision, new_state, new_previous_state, new_position, new_deleted,
            new_data_from, new_data_to, new_own_data, new_origin, new_data_id)
            as given (id, subject, destination, source, type, event_id,
                      event_type, event_status, event_reason, sort_key, size,
                      revision, state, previous_state, position, deleted,
                      data_from, data_to, own_data, origin, data_id)
        on conflict (event_id, destination, type) where type <> 'changed' do nothing
        returning id, subject, destination, source, type, own_data, data_id
    ), lanes as (
        -- This locks a lane that exists, and writes it only if live traffic has come to one that
        -- yields. A dispatcher that is about to remove the lane therefore either sees these effects
        -- or has finished, and the lane is made anew.
        insert into lanes (subject, destination, source, is_bulk, state, due_at)
        select distinct subject, destination, source, in_bulk, 'due', now() from new order by 1, 2
        on conflict (subject, destination) do update set is_bulk = false
        where lanes.is_bulk and not in_bulk
    )
    select id, type = 'compensation', case when own_data then coalesce(data_id, id) end
    from new where type = 'compensation' or own_data;
end $$;

-- Writes and removes locked lanes, and records attempts. Gives the effects that are `to_send`,
-- with their payloads if they are no larger than `small_body`.
create or replace function store_lanes(
    emptied text[], to_send uuid[], small_body integer,
    lane_row_id text[], lane_state text[], lane_due_at timestamptz[], lane_holder uuid[],
    lane_effect_id uuid[], lane_failures integer[], lane_failing_since timestamptz[],
    lane_order_at timestamptz[], lane_has_new_create boolean[], lane_progress bytea[],
    lane_parents bytea[], lane_parents_until timestamptz[],
    attempt_effect_id uuid[], attempt_effect_status text[], attempt_duration_ms integer[],
    attempt_http_status integer[], attempt_error text[], attempt_excerpt bytea[])
returns table (parts effect_parts, payload bytea, data bytea) language plpgsql
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off
set enable_hashjoin = off set enable_mergejoin = off as $$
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
                where id = (f).data_id and (f).size <= small_body)
        from unnest(to_send) as wanted (id) cross join lateral (
            select effect_parts from effect_parts where id = wanted.id offset 0) as found (f);
    end if;
end $$;

-- What follows locks whole tables, in the order in which workers write them, and ingest's last.

-- The payload with its own data, which other effects may share. Null if that has the effect's id.
alter table effects add column data_id uuid;

create or replace view effect_parts as
    select f.id, f.type, f.source, f.revision, f.state, f.previous_state, f.position, f.deleted,
           f.data_from, f.data_to, f.own_data, cause.id as event_id, f.event_type, f.event_status,
           f.event_reason, f.compensates, e.key, n.kind, n.id as entity_id,
           f.size + case when f.own_message then 0 else coalesce(e.size, 0) end as size,
           message.id as payload_id, f.format, f.origin, f.is_late, f.doubt, f.own_message,
           case when f.format = 'provider'
                then (select headers from payloads where id = message.id) end as headers,
           case when f.format = 'provider'
                then (select key_id from deliveries where id = delivery_of(cause.id))
                end as key_ids,
           f.body_origin, f.resent_key,
           case when f.own_data then coalesce(f.data_id, f.id) end as data_id
    from effects as f
    cross join lateral (select coalesce(f.event_id, f.resent_event)) as cause (id)
    left join lateral (select key, size, own_payload from events
                       where id = cause.id offset 0) as e on true
    left join lateral (select kind, id from entities
                       where subject = f.subject offset 0) as n on true
    cross join lateral (
        select case when f.own_message then f.id
                    when e.own_payload and f.format is distinct from 'provider' then cause.id
                    when e.key is not null then delivery_of(cause.id) end) as message (id);

-- Every event writes its entity's memory anew, which costs least while that stays in the row. Any
-- column that is not `main` would be moved out in its place.
alter table entities
    alter column memory set storage main, alter column source set storage main,
    alter column kind set storage main, alter column id set storage main,
    alter column state set storage main, alter column position set storage main,
    alter column flags set storage main;

-- PostgreSQL's own method takes longer than all else that it does for a body of 5 KiB.
do $$
begin
    alter table handler_versions alter column rules set compression lz4;
    alter table entities alter column memory set compression lz4;
    alter table payloads alter column body set compression lz4;
exception when feature_not_supported then
    null;
end $$;
