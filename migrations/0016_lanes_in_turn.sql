create index concurrently lanes_in_turn
on lanes (destination, is_bulk, source, timezone('UTC', due_at)) where state in ('due', 'waiting')
