//! Evidence that follows no true history: contradictions, defects, and operators doing as they
//! like.

use fastrand::Rng;

use super::provider::{Order, Provider, any_event};
use super::truth::SUCCESSORS;
use super::under_every_order;
use crate::support::{API, DATED, GONE_IS_DELETED, Run};

fn open(run: &Run<'_>) -> Vec<String> {
    ["review", "held", "ignored unknown_state"].map(|status| run.with_status(status)).concat()
}

under_every_order!(an_operator_can_always_clear_every_flag_and_a_rebuild_changes_nothing);
fn an_operator_can_always_clear_every_flag_and_a_rebuild_changes_nothing(
    provider: Provider,
    random: &mut Rng,
) {
    let dated =
        provider.order != Order::State && (provider.order != Order::Timestamp || random.bool());
    let shop = provider.shop(&[API, GONE_IS_DELETED, if dated { DATED } else { "" }]);
    let mut run = shop.play(&[]);
    run.clock = 2;
    for key in 0..random.usize(3..16) {
        match (random.u8(..12), random.choice(open(&run))) {
            (0, Some(key)) => run.apply(&key),
            (1, Some(key)) => run.dismiss(&key),
            (2, _) => run.skip_gap(random.bool()),
            (3, _) if random.u8(..4) == 0 => drop(run.answer_404()),
            (3, _) => drop(run.answer(random.i64(1..6), random.choice(SUCCESSORS).unwrap().0)),
            _ => run.send(&any_event(&key.to_string(), random)),
        }
    }
    run.assert_rebuild_changes_nothing();
    while let Some(key) = random.choice(open(&run)) {
        run.dismiss(&key);
    }
    run.skip_gap(true);
    while let Some(key) = random.choice(open(&run)) {
        run.dismiss(&key);
    }
    // Patches that did not matter while the entity was deleted can come into doubt after they were
    // applied. Then there is nothing to dismiss, and it takes newer evidence.
    if provider.patches && run.flags() == ["ambiguous"] {
        let state = run.entity().view().state;
        run.answer(9, state.as_deref().unwrap_or("done"));
    }
    assert_eq!(run.flags(), [""; 0]);
    run.assert_rebuild_changes_nothing();
}
