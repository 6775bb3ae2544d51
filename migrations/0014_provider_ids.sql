create index concurrently deliveries_by_provider_id on deliveries (hashtext(provider_id))
where provider_id is not null
