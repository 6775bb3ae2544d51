create index concurrently lanes_blocked on lanes (destination, subject) where state = 'blocked'
