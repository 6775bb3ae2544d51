//! The order in which an entity's pending events are decided.

use crate::enums::Meaning;
use crate::position::Position;

/// At one position a create comes first and a delete last.
pub(super) fn rank(meaning: Meaning) -> u8 {
    match meaning {
        Meaning::Create => 0,
        Meaning::Delete => 2,
        _ => 1,
    }
}

/// Bytes by which pending events sort, and then by their ids: those that had waited and are let
/// through come before new ones, and each of the two by position and rank. An event without a
/// position is last.
///
/// [`History`](super::History) sorts by these. So does the outbox, where the SQL functions
/// `queue_key` and `requeue_key` give the same bytes.
pub fn queue_key(position: Option<Position>, meaning: Meaning, has_waited: bool) -> Vec<u8> {
    let before_all: &[u8] = if has_waited { &[0; 16] } else { &[] };
    [before_all, &position.unwrap_or(Position::END).to_sort_key(), &[rank(meaning)]].concat()
}
