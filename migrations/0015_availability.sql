-- One row, which a process writes to learn whether it can.
create table probe (
    id         boolean primary key default true check (id),
    written_at timestamptz not null default now()
);
insert into probe default values;

-- Messages from the spool that are no delivery yet: the parts of a large one until all are there,
-- and one that cannot be read or stored.
create table spooled (
    delivery_id uuid not null,
    part        integer not null,
    parts       integer not null,
    bytes       bytea not null,
    held_at     timestamptz not null default now(),
    retry_at    timestamptz not null default now(),
    error       text,
    primary key (delivery_id, part)
);

-- Why a running process does not have the settings that its file has.
create table settings_notes (
    process    uuid primary key,
    role       text not null,
    is_refused boolean not null,
    detail     text not null,
    since      timestamptz not null,
    expires_at timestamptz not null
);

-- Fair shares ---------------------------------------------------------------------------------

drop function insert_effects, lock_lanes;

create function insert_effects(
    in_bulk boolean,
    new_id uuid[], new_subject uuid[], new_destination text[], new_source text[],
    new_effect_type text[], new_event_id uuid[], new_event_type text[], new_event_status text[],
    new_event_reason text[], new_sort_key bytea[], new_size integer[], new_revision bigint[],
    new_state text[], new_previous_state text[], new_position text[], new_deleted boolean[],
    new_data_from integer[], new_data_to integer[], new_own_data boolean[], new_data bytea[],
    new_origin text[])
returns table (compensation uuid) language plpgsql
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off
set enable_hashjoin = off set enable_mergejoin = off as $$
declare
    -- An older worker would send the body without it, and a retry with it.
    shows_origin boolean := not exists (
        select from workers where id > '00000000-0000-0000-0000-000000000000'
        and knows_origin is null and expires_at > now());
begin
    return query
    with new as (
        insert into effects (
            id, subject, destination, source, type, event_id,
            event_type, event_status, event_reason, sort_key, size,
            revision, state, previous_state, position, deleted,
            data_from, data_to, own_data, origin, body_origin)
        select given.*, case when shows_origin then origin end from unnest(
            new_id, new_subject, new_destination, new_source, new_effect_type, new_event_id,
            new_event_type, new_event_status, new_event_reason, new_sort_key, new_size,
            new_revision, new_state, new_previous_state, new_position, new_deleted,
            new_data_from, new_data_to, new_own_data, new_origin)
            as given (id, subject, destination, source, type, event_id,
                      event_type, event_status, event_reason, sort_key, size,
                      revision, state, previous_state, position, deleted,
                      data_from, data_to, own_data, origin)
        on conflict (event_id, destination, type) where type <> 'changed' do nothing
        returning id, subject, destination, source, type, own_data
    ), data as (
        insert into payloads (id, body)
        select id, new_data[array_position(new_id, id)] from new where own_data
    ), lanes as (
        -- This locks a lane that exists, and writes it only if live traffic has come to one that
        -- yields. A dispatcher that is about to remove the lane therefore either sees these effects
        -- or has finished, and the lane is made anew.
        insert into lanes (subject, destination, source, is_bulk, state, due_at)
        select distinct subject, destination, source, in_bulk, 'due', now() from new order by 1, 2
        on conflict (subject, destination) do update set is_bulk = false
        where lanes.is_bulk and not in_bulk
    )
    select id from new where type = 'compensation';
end $$;

-- Locks this many due lanes. Sources get equal shares, beginning after the one that was served
-- last, and bulk work gets what live traffic leaves.
--
-- The time is written as the index lanes_in_turn has it, so that lanes_due cannot serve: there one
-- source's lanes stand behind another's backlog.
create function lock_due_lanes(target text, wanted integer, last_served text)
returns tid[] language plpgsql
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off
set enable_hashjoin = off set enable_mergejoin = off set enable_sort = off set jit = off as $$
declare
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
        with recursive oldest as (
            (select source, timezone('UTC', due_at) as due from lanes
             where destination = target and is_bulk = in_bulk and state in ('due', 'waiting')
             order by 1, 2 limit 1)
            union all
            select next.* from oldest cross join lateral (
                select source, timezone('UTC', due_at) from lanes
                where destination = target and is_bulk = in_bulk and state in ('due', 'waiting')
                  and source > oldest.source
                order by 1, 2 limit 1) as next
        )
        select array_agg(source) filter (where source > last_served)
               || array_agg(source) filter (where source <= last_served)
        into turns from oldest where due <= present;

        while cardinality(turns) > 0 and cardinality(locked) < wanted loop
            share := ceil((wanted - cardinality(locked))::float8 / cardinality(turns));
            next_source := turns[1];
            taken := array(
                select ctid from lanes
                where destination = target and is_bulk = in_bulk and state in ('due', 'waiting')
                  and source = next_source and timezone('UTC', due_at) <= present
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
    target text, subjects uuid[], due_count integer, newest_first boolean, last_served text)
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
        locked := locked || lock_due_lanes(target, due_count, last_served);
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

-- What follows locks a whole table.

alter table lanes
    -- Empty in the lanes of an older release, which share a turn.
    add column source  text not null default '',
    -- It has only the effects of imports, seeds, resends, replays and rebuilds.
    add column is_bulk boolean not null default false;
