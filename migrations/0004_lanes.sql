-- The statements that every event goes through, with an argument named BATCH_COLUMN for each column
-- of each batch. 0002_batches.sql says why they are functions and how they are written. Its own
-- functions, except pending_events, serve only the release with schema 2, while that runs beside
-- this one.

-- Ingest --------------------------------------------------------------------------------------

-- Gives the events whose key is new. The keys go in in one order, so that gateways with
-- overlapping batches cannot deadlock.
create function insert_keys(
    new_key_hash uuid[], new_variant integer[], new_event_id uuid[], new_content bigint[],
    new_reader integer[])
returns table (claimed uuid) language plpgsql as $$
begin
    return query
    insert into event_keys (key_hash, variant, event_id, content, reader)
    select * from unnest(new_key_hash, new_variant, new_event_id, new_content, new_reader)
    order by 1, 2, 3 on conflict do nothing returning event_id;
end $$;

-- Gives the subjects that already had overdue work.
create function insert_events(
    reading_id uuid[], reading_subject uuid[], reading_sort_key bytea[], reading_meaning text[],
    reading_handler_version text[], reading_event_type text[], reading_kind text[],
    reading_entity_id text[], reading_position text[], reading_state text[],
    reading_data_from integer[], reading_data_to integer[], reading_previous_from integer[],
    reading_previous_to integer[], reading_extra bytea[], reading_defect text[],
    reading_defect_detail text[], event_source text[], event_key text[], event_item text[],
    event_received_at timestamptz[], event_occurred_at timestamptz[], event_size integer[],
    event_own_payload boolean[], payload_id uuid[], payload_headers bytea[], payload_body bytea[])
returns table (behind uuid) language plpgsql as $$
begin
    return query
    select new.subject from unnest(reading_subject) as new (subject)
    where (select overdue_at <= now() from outbox where subject = new.subject
           order by queue_key limit 1);

    insert into events (
        id, subject, sort_key, meaning, handler_version,
        type, kind, entity_id, position, state,
        data_from, data_to, previous_from, previous_to,
        extra, defect, defect_detail, source, key, item,
        received_at, occurred_at, size, own_payload)
    select * from unnest(
        reading_id, reading_subject, reading_sort_key, reading_meaning, reading_handler_version,
        reading_event_type, reading_kind, reading_entity_id, reading_position, reading_state,
        reading_data_from, reading_data_to, reading_previous_from, reading_previous_to,
        reading_extra, reading_defect, reading_defect_detail, event_source, event_key, event_item,
        event_received_at, event_occurred_at, event_size, event_own_payload);

    insert into outbox (event_id, subject, queue_key)
    select id, subject, queue_key(sort_key, meaning)
    from unnest(reading_id, reading_subject, reading_sort_key, reading_meaning)
        as new (id, subject, sort_key, meaning);

    if cardinality(payload_id) > 0 then
        insert into payloads (id, headers, body)
        select * from unnest(payload_id, payload_headers, payload_body);
    end if;
end $$;

create function insert_deliveries(
    new_id uuid[], new_received_at timestamptz[], new_size integer[], new_source text[],
    new_environment text[], new_status text[], new_problem text[], new_provider_id text[],
    new_key_id text[], new_handler_version text[], new_sha256 bytea[],
    payload_id uuid[], payload_headers bytea[], payload_body bytea[],
    repeat_event_id uuid[], repeat_delivery_id uuid[])
returns void language plpgsql as $$
begin
    insert into deliveries (
        id, received_at, size, source, environment, status,
        problem, provider_id, key_id, handler_version, sha256)
    select * from unnest(
        new_id, new_received_at, new_size, new_source, new_environment, new_status,
        new_problem, new_provider_id, new_key_id, new_handler_version, new_sha256);

    insert into payloads (id, headers, body)
    select * from unnest(payload_id, payload_headers, payload_body);

    if cardinality(repeat_event_id) > 0 then
        insert into repeats (event_id, delivery_id)
        select * from unnest(repeat_event_id, repeat_delivery_id);
    end if;
end $$;

-- Deciding ------------------------------------------------------------------------------------

-- Sets the events' statuses, appends their decisions, and takes rows out of the outbox.
create function insert_decisions(
    job uuid, new_event_id uuid[], new_status text[], new_reason text[], new_detail text[],
    new_handler_version text[], new_turn bigint[], new_sort_key bytea[], new_ahead boolean[],
    done_subject uuid[], done_queue_key bytea[], done_event_id uuid[])
returns void language plpgsql as $$
begin
    with decided as (
        update events as e set
            status = d.status, reason = d.reason, detail = d.detail,
            turn = coalesce(e.turn, d.turn),
            sort_key = coalesce(d.sort_key, e.sort_key), ahead = d.ahead,
            attempts = e.attempts + 1, last_attempt_at = now(),
            last_error = case when d.status = 'failed' then d.detail else e.last_error end,
            applied_at = case when d.is_plain and e.attempts = 0
                                   and d.version = coalesce(e.first_version, e.handler_version)
                              then clock_timestamp() else e.applied_at end
        from (select *, status = 'applied' and num_nonnulls(reason, detail, job) = 0 as is_plain
              from unnest(new_event_id, new_status, new_reason, new_detail, new_handler_version,
                          new_turn, new_sort_key, new_ahead)
                  as new (id, status, reason, detail, version, turn, sort_key, ahead)) as d
        where e.id = any(array[d.id])
        returning e.id, d.status, d.reason, d.detail, d.version,
                  e.attempts = 1 and e.applied_at is not null as is_in_event
    )
    insert into decisions (event_id, status, reason, detail, handler_version, job_id)
    select id, status, reason, detail, version, job from decided where not is_in_event;

    delete from outbox where ctid = any(array(
        select (select ctid from outbox where (subject, queue_key, event_id)
                                            = (done.subject, done.queue_key, done.event_id))
        from unnest(done_subject, done_queue_key, done_event_id)
            as done (subject, queue_key, event_id)));
end $$;

-- Leaves out an effect that its event has had before. Gives the new compensations.
create function insert_effects(
    new_id uuid[], new_subject uuid[], new_destination text[], new_source text[],
    new_effect_type text[], new_event_id uuid[], new_event_type text[], new_event_status text[],
    new_event_reason text[], new_sort_key bytea[], new_size integer[], new_revision bigint[],
    new_state text[], new_previous_state text[], new_position text[], new_deleted boolean[],
    new_data_from integer[], new_data_to integer[], new_own_data boolean[], new_data bytea[])
returns table (compensation uuid) language plpgsql as $$
begin
    return query
    with new as (
        insert into effects (
            id, subject, destination, source, type, event_id,
            event_type, event_status, event_reason, sort_key, size,
            revision, state, previous_state, position, deleted,
            data_from, data_to, own_data)
        select * from unnest(
            new_id, new_subject, new_destination, new_source, new_effect_type, new_event_id,
            new_event_type, new_event_status, new_event_reason, new_sort_key, new_size,
            new_revision, new_state, new_previous_state, new_position, new_deleted,
            new_data_from, new_data_to, new_own_data)
        on conflict (event_id, destination, type) where type <> 'changed' do nothing
        returning id, subject, destination, type, own_data
    ), data as (
        insert into payloads (id, body)
        select id, new_data[array_position(new_id, id)] from new where own_data
    ), lanes as (
        -- This locks a lane that exists without writing it. A dispatcher that is about to remove
        -- the lane therefore either sees these effects or has finished, and the lane is made anew.
        insert into lanes (subject, destination, state, due_at)
        select distinct subject, destination, 'due', now() from new order by 1, 2
        on conflict (subject, destination) do update set failures = lanes.failures where false
    )
    select id from new where type = 'compensation';
end $$;

-- Delivering ----------------------------------------------------------------------------------
--
-- The rules are in hookrail_core::lane. These two functions read what they need, and store their
-- result.

-- Locks these lanes of a destination, and `due_count` more that are due. One that another
-- transaction has just now comes with its subject alone.
create function lock_lanes(target text, subjects uuid[], due_count integer, newest_first boolean)
returns table (
    subject uuid, row_id text, state text, due_at timestamptz, holder uuid, effect_id uuid,
    failures integer, failing_since timestamptz, pending uuid[], leased_is_skipped boolean,
    has_dead boolean, now timestamptz, paused_for float8, is_paused boolean)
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
           now(), coalesce(paused, 0), coalesce(stopped, true)
    from lanes as l cross join lateral (
        select array(select id from effects
                     where subject = l.subject and destination = target and finished_at is null
                     order by sequence limit 2) as pending offset 0) as queue
    where l.ctid = any(locked);
end $$;

-- Writes and removes locked lanes, and records attempts. Gives the effects that are `to_send`,
-- with their payloads if they are no larger than `small_body`.
create function store_lanes(
    emptied text[], to_send uuid[], small_body integer,
    lane_row_id text[], lane_state text[], lane_due_at timestamptz[], lane_holder uuid[],
    lane_effect_id uuid[], lane_failures integer[], lane_failing_since timestamptz[],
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
            failures = new.failures, failing_since = new.failing_since
        from unnest(lane_row_id::tid[], lane_state, lane_due_at, lane_holder, lane_effect_id,
                    lane_failures, lane_failing_since)
            as new (row_id, state, due_at, holder, effect_id, failures, failing_since)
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
    foreach routine in array '{insert_keys, insert_events, insert_deliveries, insert_decisions,
                               insert_effects, lock_lanes, store_lanes}'::regproc[] loop
        execute format('alter function %s set plan_cache_mode = force_generic_plan
                        set enable_seqscan = off set enable_bitmapscan = off
                        set enable_hashjoin = off set enable_mergejoin = off', routine);
    end loop;
end $$;

-- Or else it may read all of a destination's lanes by their primary key, and sort them.
alter function lock_lanes set enable_sort = off set jit = off;

-- What follows locks whole tables, in the order in which workers write them.

-- Set while a job's worker calls a provider, and so has no lock on its row.
alter table jobs add column leased_until timestamptz;

-- The process that is binding the queues, and until when the others wait for it.
alter table topologies add column locked_by uuid, add column locked_until timestamptz;

-- A lane is 'due', 'waiting', 'leased' or 'blocked'. `due_at` orders the index lanes_due, in which
-- a leased lane is at 'infinity' and a blocked one is not at all. The release with schema 2 writes
-- only that, so the trigger names its states.
alter table lanes add column state text not null default 'due';

create function name_lane_state() returns trigger language plpgsql as $$
begin
    new.state := case when new.due_at is null then 'blocked'
                      when new.due_at = 'infinity' then 'leased'
                      when new.due_at > now() then 'waiting' else 'due' end;
    return new;
end $$;

create trigger name_state before update on lanes for each row
    when ((new.state = 'blocked') <> (new.due_at is null)
          or (new.state = 'leased') <> (new.due_at = 'infinity'))
    execute function name_lane_state();

update lanes set state = 'waiting' where due_at is null or due_at > now();
