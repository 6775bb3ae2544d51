//! One exchange as two transactions side by side.

use std::collections::HashSet;

use hookrail_store::dispatch::{Finished, Leased};

/// The outcomes that each half records, and how many effects it leases.
pub fn split(mut finished: Vec<Finished>, wanted: usize) -> Vec<(Vec<Finished>, usize)> {
    let second = finished.split_off(finished.len() / 2);
    vec![(finished, wanted / 2), (second, wanted.div_ceil(2))]
}

/// After a lapse of the worker's lease, one half can lease the very effect whose outcome the other
/// records. That outcome ends the new lease, so the call could run beside the lane's next. If it
/// does not, a renewal frees the lane.
pub fn drop_recorded(leased: &mut Vec<Leased>, by_other_half: &[Finished]) {
    let recorded: HashSet<_> = by_other_half.iter().map(|end| end.effect_id).collect();
    leased.retain(|one| !recorded.contains(&one.effect_id));
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use hookrail_core::enums::EffectStatus;
    use hookrail_core::event::Subject;
    use uuid::Uuid;

    use super::*;

    fn delivered(lane: u128, effect: u128) -> Finished {
        Finished {
            subject: Subject(Uuid::from_u128(lane)),
            effect_id: Some(Uuid::from_u128(effect)),
            status: EffectStatus::Delivered,
            retry_in: Duration::ZERO,
            duration: Duration::ZERO,
            http_status: Some(200),
            error: None,
            excerpt: None,
        }
    }

    fn leased(lane: u128, effect: u128) -> Leased {
        Leased {
            subject: Subject(Uuid::from_u128(lane)),
            source: "shop".into(),
            effect_id: Some(Uuid::from_u128(effect)),
            size: 0,
            body: None,
            request: None,
            marks: Default::default(),
            key: None,
            failures: 0,
            failing_for: Duration::ZERO,
        }
    }

    #[test]
    fn the_halves_share_every_outcome_and_every_slot() {
        let halves = split(vec![delivered(1, 10), delivered(2, 20), delivered(3, 30)], 65);
        let lanes = |ends: &[Finished]| ends.iter().map(|end| end.subject.0.as_u128()).collect();
        let halves: Vec<(Vec<_>, _)> =
            halves.iter().map(|(ends, wanted)| (lanes(ends), *wanted)).collect();
        assert_eq!(halves, [(vec![1], 32), (vec![2, 3], 33)]);
    }

    #[test]
    fn an_effect_that_the_other_half_records_is_not_sent_again_but_its_lanes_next_is() {
        let mut leases = vec![leased(1, 10), leased(2, 21), leased(3, 30)];
        drop_recorded(&mut leases, &[delivered(1, 10), delivered(2, 20)]);
        let effects: Vec<_> = leases.iter().map(|one| one.effect_id.unwrap().as_u128()).collect();
        assert_eq!(effects, [21, 30]);
    }
}
