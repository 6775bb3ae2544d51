//! The lock under which the broker's queues are bound.

use hookrail_core::partition::QueueRegistry;
use uuid::Uuid;

use super::*;

#[test]
fn it_holds_no_transaction_and_passes_on_when_its_holder_is_gone() {
    let setup = Setup::new(shop());
    setup.migrate();
    let (store, [gone, next]) = (store(&setup), [1, 2].map(Uuid::from_u128));
    assert_eq!(block_on(store.lock(&setup.prefix, gone, 8)).unwrap(), 8);
    until("no transaction is open", || open_transactions(&setup) == 0);
    let lapses_at = setup.database.sql("select locked_until from topologies").concat().concat();

    assert_eq!(block_on(store.lock(&setup.prefix, next, 2)).unwrap(), 8);
    assert_eq!(setup.database.sql(&format!("select now() >= '{lapses_at}'")), [["t"]]);
    let after_unlock = |holder| {
        block_on(store.unlock(&setup.prefix, holder, 2)).unwrap();
        setup.database.sql("select partitions, locked_by is null from topologies").concat()
    };
    assert_eq!([gone, next].map(after_unlock), [["8", "f"], ["2", "t"]]);
}
