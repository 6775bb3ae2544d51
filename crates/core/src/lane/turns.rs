//! Fair shares of a destination.

use std::collections::HashMap;

/// Puts due lanes in the order in which they go: one of each source in turn, beginning after the
/// source that was served last, and bulk work after all live traffic. `of` gives a lane's source,
/// and whether it is bulk. One source's lanes keep their order.
pub fn in_turn<L>(lanes: Vec<L>, last_served: &str, of: impl Fn(&L) -> (String, bool)) -> Vec<L> {
    let mut taken = HashMap::new();
    let place = |lane: L| {
        let (source, is_bulk) = of(&lane);
        let round: &mut usize = taken.entry((source.clone(), is_bulk)).or_default();
        *round += 1;
        ((is_bulk, *round, source.as_str() <= last_served, source), lane)
    };
    let mut placed: Vec<_> = lanes.into_iter().map(place).collect();
    placed.sort_by(|a, b| a.0.cmp(&b.0));
    placed.into_iter().map(|(_, lane)| lane).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sources_take_turns_from_after_the_last_served_and_bulk_work_comes_last() {
        let lanes = vec!["B1", "a1", "a2", "a3", "c1", "b1", "c2"];
        let of = |lane: &&str| (lane[..1].to_lowercase(), lane.starts_with('B'));
        assert_eq!(in_turn(lanes, "a", of), ["b1", "c1", "a1", "c2", "a2", "a3", "B1"]);
    }
}
