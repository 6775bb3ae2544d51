create index concurrently entities_by_change on entities (changed_minute)
