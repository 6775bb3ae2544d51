//! One test for each row of the table: a write that fits it, and one that just does not.

use Meaning::{Delete, Patch, Snapshot};
use Standing::*;

use super::*;
use crate::json::Json;
use crate::order::writes::Writes;

/// An answer at position 5 has made the entity `paid`, with the data `{"n":1}`.
#[derive(Clone, Copy)]
struct Case {
    order: &'static str,
    dated: bool,
    lacks_data: bool,
    deleted: bool,
    /// A snapshot at position 9 has come since.
    overwritten: bool,
    settled: bool,
}

const DATED: Case = Case {
    order: "version",
    dated: true,
    lacks_data: false,
    deleted: false,
    overwritten: false,
    settled: false,
};
const UNDATED: Case = Case { dated: false, ..DATED };

fn write(meaning: Meaning, state: &str, n: u8) -> Write {
    let has_content = meaning != Delete;
    let data = Json::parse(&format!(r#"{{"n":{n}}}"#)).ok().filter(|_| has_content);
    Write { event: None, meaning, state: has_content.then(|| state.into()), data, previous: None }
}

impl Case {
    fn standing(self, position: i128, meaning: Meaning, state: &str, n: u8) -> Standing {
        let rules = format!(
            "order = '{}'\nid = '/id'\ntransitions = {{ new = ['paid'], paid = ['sent'], sent = [] }}",
            self.order
        );
        let answer = write(if self.deleted { Delete } else { Snapshot }, "paid", 1);
        let mut entity = Entity {
            writes: Writes::only(Position(if self.overwritten { 9 } else { 5 }), answer),
            ..Entity::default()
        };
        entity.watermark = Some(Watermark {
            undated: (!self.dated).then_some(Timestamp::UNIX_EPOCH),
            lacks_data: self.lacks_data,
            ..entity.watermark_now(Position(5), 0)
        });
        let (kind, write) = (toml::from_str(&rules).unwrap(), write(meaning, state, n));
        entity.standing(&kind, &entity.view(), Position(position), &write, self.settled)
    }
}

#[test]
fn row_1_a_snapshot_completes_an_answer_that_left_the_data_out() {
    let case = Case { lacks_data: true, settled: true, ..DATED };
    assert_eq!(case.standing(5, Snapshot, "paid", 2), Completes);
    assert_eq!(case.standing(5, Snapshot, "new", 2), Superseded);
}

#[test]
fn row_2_a_delete_comes_after_an_answer_of_its_position() {
    assert_eq!(Case { settled: true, ..DATED }.standing(5, Delete, "", 0), Free);
    assert_eq!(Case { settled: true, ..UNDATED }.standing(5, Delete, "", 0), Superseded);
}

#[test]
fn row_3_what_the_watermark_settles_is_superseded_wherever_it_stands() {
    assert_eq!(Case { settled: true, ..DATED }.standing(6, Snapshot, "sent", 2), Superseded);
    assert_eq!(DATED.standing(6, Snapshot, "sent", 2), Free);
}

#[test]
fn row_4_states_order_themselves_unless_the_answer_was_a_404() {
    let case = Case { order: "state", ..UNDATED };
    assert_eq!(case.standing(4, Snapshot, "new", 2), Free);
    assert_eq!(Case { deleted: true, ..case }.standing(4, Snapshot, "new", 2), Late);
}

#[test]
fn row_5_a_write_before_the_watermark_or_overwritten_at_it_is_late() {
    assert_eq!(DATED.standing(4, Snapshot, "paid", 1), Late);
    assert_eq!(Case { overwritten: true, ..DATED }.standing(5, Snapshot, "paid", 1), Late);
    assert_eq!(DATED.standing(5, Snapshot, "paid", 1), Repeat);
}

#[test]
fn row_6_a_write_beyond_is_free_if_the_watermark_is_dated_or_it_is_overwritten() {
    assert_eq!(DATED.standing(6, Snapshot, "new", 2), Free);
    assert_eq!(Case { overwritten: true, ..UNDATED }.standing(6, Snapshot, "new", 2), Free);
    assert_eq!(UNDATED.standing(6, Snapshot, "new", 2), Disputes);
}

#[test]
fn row_7_a_write_at_the_watermark_that_agrees_is_a_repeat() {
    assert_eq!(UNDATED.standing(5, Patch, "paid", 1), Repeat);
    assert_eq!(UNDATED.standing(5, Patch, "paid", 2), Disputes);
}

#[test]
fn row_8_an_answer_has_the_last_word_on_its_version_but_not_on_its_instant() {
    assert_eq!(DATED.standing(5, Snapshot, "paid", 2), Superseded);
    assert_eq!(Case { order: "timestamp", ..DATED }.standing(5, Snapshot, "paid", 2), Disputes);
}

#[test]
fn row_9_a_later_state_or_a_time_past_the_skew_is_newer() {
    let (by_time, a_day) = (Case { order: "timestamp", ..UNDATED }, 86_400 * 10_i128.pow(9));
    assert_eq!(UNDATED.standing(6, Snapshot, "sent", 2), Newer);
    assert_eq!(by_time.standing(a_day, Snapshot, "paid", 2), Newer);
    assert_eq!(by_time.standing(6, Snapshot, "paid", 2), Disputes);
}

#[test]
fn row_10_a_newer_patch_and_a_write_that_agrees_are_free() {
    assert_eq!(UNDATED.standing(6, Patch, "sent", 2), Free);
    assert_eq!(UNDATED.standing(6, Snapshot, "paid", 1), Free);
}

#[test]
fn row_11_any_other_write_disputes_the_watermark() {
    assert_eq!(UNDATED.standing(6, Snapshot, "paid", 2), Disputes);
}
