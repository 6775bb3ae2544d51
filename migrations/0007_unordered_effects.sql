create index concurrently effects_unordered on effects (subject, destination, sort_key, sequence)
where ready_at is not null and finished_at is null
