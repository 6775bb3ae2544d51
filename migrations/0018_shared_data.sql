create index concurrently effects_by_data on effects (data_id) where data_id is not null
