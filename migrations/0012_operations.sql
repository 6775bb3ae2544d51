-- What operators saw ----------------------------------------------------------------------------

-- It changes with anything that could change what an action does to this entity, or to this event
-- without one. Lists select it, and would lose their parallel scans if it were not marked safe.
create function version_of(wanted uuid) returns text language sql stable parallel safe
return left(md5(concat(
    (select extract(epoch from updated_at) from entities where subject = wanted),
    (select attempts || status from events where id = wanted),
    exists (select from outbox where subject = wanted))), 12);

-- The dashboard's forms that have been sent, each with where it led.
create table sent_forms (
    key     uuid primary key,
    at      timestamptz not null default now(),
    -- Null while its action runs.
    outcome bytea
);

-- The entities that an entry of the audit log is about.
create table audited_subjects (
    subject uuid not null,
    entry   bigint not null,
    primary key (subject, entry)
);
create index audited_subjects_of_entry on audited_subjects (entry);
create trigger append_only before update or delete or truncate on audited_subjects
    for each statement execute function refuse_change();

insert into audited_subjects
select i.subject, a.id from audit_log as a
join jobs as j on j.id::text = a.target and not j.dry_run and a.action <> 'cancel'
join job_items as i on i.job_id = j.id and i.result = 'changed'
union
select subject, a.id
from (select id, target::uuid from audit_log
      where target ~ '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$' offset 0) as a
cross join lateral (select subject from events where id = a.target
                    union select subject from effects where id = a.target
                    union select subject from evidence where id = a.target) as named;

-- Health ----------------------------------------------------------------------------------------

-- The newest few of each source and cause.
create table refusals (
    id             uuid primary key,
    source         text not null,
    cause          text not null,
    at             timestamptz not null,
    -- Its source's last authentic delivery until then.
    after_delivery timestamptz,
    -- How many it stands for.
    count          bigint not null,
    -- As JSON.
    facts          bytea not null
);
create index refusals_by_cause on refusals (source, cause, id);

create table key_uses (
    source  text not null,
    key_id  text not null,
    last_at timestamptz not null,
    primary key (source, key_id)
);

-- One row. The gateway that holds it watches the health, and sends the notifications.
create table watch (
    id           boolean primary key default true check (id),
    holder       uuid,
    leased_until timestamptz,
    -- As JSON: since when each concern has lasted, and what each channel has been told.
    state        bytea
);
insert into watch default values;

-- The entities that were erased, and have had no newer evidence.
create temporary table still_erased on commit drop as
select n.subject, max(a.at) as at from audit_log as a
join entities as n on a.target = n.source || '/' || n.kind || '/' || n.id
where a.action = 'erase' and n.history_purged group by n.subject;
delete from still_erased as s
where exists (select from events where subject = s.subject and not erased
              and status = 'applied' and meaning not in ('fact', 'delete'))
   or exists (select from evidence where subject = s.subject and at > s.at
              and verdict = 'accepted');

-- What follows locks whole tables, in the order in which workers write them.

alter table sessions
    -- Of someone who signed in through OpenID Connect, with those of their groups that have a role.
    add column name   text,
    add column groups text[];

alter table jobs
    add column audit_entry     bigint,
    -- Its source's handler version when it was asked for, whichever it runs under.
    add column present_version text,
    -- Of a dry run: the job that has carried it out.
    add column real_run        uuid,
    -- What it searches for, as JSON. It may be personal, so it goes when the job ends.
    add column terms           bytea,
    -- How much of what is stored it has searched.
    add column percent         integer,
    -- What it has erased, as JSON.
    add column erased          bytea;

alter table job_items
    -- `delivery`, or `target` for an entity that is only there because events moved to it.
    add column role    text,
    -- The subject's version that a dry run saw, or that its real run expects.
    add column version text;

-- The entities that a job's events have moved to, each with the item that they came from.
create table job_moves (
    job_id uuid not null references jobs on delete cascade,
    target uuid not null,
    number bigint generated always as identity,
    mover  uuid not null,
    -- The target until then, as in job_items.
    before bytea,
    primary key (job_id, target, number)
);

-- What a search or an erasure has found.
create table job_matches (
    job_id  uuid not null references jobs on delete cascade,
    id      uuid not null,
    place   text not null,
    subject uuid not null,
    primary key (job_id, id)
);
create index job_matches_of_subject on job_matches (job_id, subject);

-- Null for rules that no gateway of this schema has started with.
alter table handler_versions add column in_use_since timestamptz;

alter table entities
    -- Set until newer evidence comes, or an admin lifts it.
    add column erased_at      timestamptz,
    -- Lets an index give the latest changed. One on `updated_at` would be written at every change.
    add column changed_minute timestamptz not null default 'epoch';
alter table entities alter column changed_minute set default date_trunc('minute', now());
update entities as n set erased_at = s.at from still_erased as s where n.subject = s.subject;

alter table evidence
    -- What an answer said, or why the last call failed.
    add column state    text,
    add column position text,
    add column error    text;

-- When it was first counted; null if that is not known.
alter table counts add column first_at timestamptz;
alter table counts alter column first_at set default now();
