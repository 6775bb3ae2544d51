//! Histories that arrive shuffled, with repeats. Each is judged after every arrival, so every event
//! that is still to come counts as withheld.

use fastrand::Rng;

use super::provider::{Happening, Meaning, Order, Provider};
use super::truth::{Content, lacks_a_link, ties_are_decidable};
use super::under_every_order;
use crate::support::Run;

/// Plays a history, and shows `check` what has arrived so far, in the true order.
fn after_each_arrival(
    provider: Provider,
    random: &mut Rng,
    check: impl Fn(&Run<'_>, &[Happening], &[&Happening]),
) {
    let (shop, history) = (provider.shop(&[]), provider.history(random));
    // A repeat under a new key would be another link of a chain, or another fact.
    let repeats = history
        .iter()
        .filter(|it| !provider.previous && it.meaning != Meaning::Fact && random.u8(..4) == 0);
    let mut arrivals = Vec::from_iter(history.iter().chain(repeats));
    random.shuffle(&mut arrivals);
    let (mut run, mut known) = (shop.play(&[]), Vec::<&Happening>::new());
    for happening in arrivals {
        let place = known.binary_search_by_key(&happening.index, |it| it.index);
        run.send(&happening.sent(&format!(
            "{}{}",
            happening.index,
            if place.is_ok() { " again" } else { "" }
        )));
        if let Err(place) = place {
            known.insert(place, happening);
        }
        check(&run, &history, &known);
    }
    run.assert_rebuild_changes_nothing();
}

fn gapless(known: &[&Happening]) -> usize {
    known.iter().enumerate().take_while(|(index, it)| it.index == *index).count()
}

under_every_order!(the_entity_is_right_or_flagged);
fn the_entity_is_right_or_flagged(provider: Provider, random: &mut Rng) {
    after_each_arrival(provider, random, |run, history, known| {
        let chains_are_safe = provider.counts_up && !provider.patches;
        let knowable = !provider.previous || chains_are_safe || !lacks_a_link(history, known);
        // A gap says that events are missing, and is no excuse for being wrong about the others.
        if knowable && run.flags().iter().all(|flag| *flag == "gap") {
            let counted =
                if provider.order == Order::Hold { &known[..gapless(known)] } else { known };
            assert_eq!(Content::of(run), Content::default().after(counted.iter().copied()));
        }
    });
}

under_every_order!(the_entity_is_flagged_only_where_the_rules_cannot_decide);
fn the_entity_is_flagged_only_where_the_rules_cannot_decide(provider: Provider, random: &mut Rng) {
    after_each_arrival(provider, random, |run, history, known| {
        let flags = run.flags();
        match provider.order {
            Order::Hold | Order::Apply if gapless(known) < known.len() => {
                assert_eq!(flags, ["gap"])
            }
            Order::Timestamp if !flags.is_empty() => {
                assert_eq!(flags, ["ambiguous"]);
                // A chain is refused for a missing event before it, and for a patch that was
                // dropped.
                let may_refuse =
                    provider.previous && (provider.patches || known.len() < history.len());
                assert!(may_refuse || !ties_are_decidable(&provider, known));
            }
            _ => assert_eq!(flags, [""; 0]),
        }
    });
}

// That revisions have no hole and no effect is doubled is checked by `Run`, at every step of every
// test.
under_every_order!(each_fact_is_told_once_and_a_held_run_in_order);
fn each_fact_is_told_once_and_a_held_run_in_order(provider: Provider, random: &mut Rng) {
    after_each_arrival(provider, random, |run, _, known| {
        let counted = if provider.order == Order::Hold { &known[..gapless(known)] } else { known };
        let facts = counted.iter().filter(|it| it.meaning == Meaning::Fact);
        let mut told =
            Vec::from_iter(run.effects().into_iter().filter(|effect| effect.starts_with("fact")));
        if provider.order == Order::Hold {
            let contents = Vec::from_iter(
                (0..=counted.len()).map(|end| Content::default().after(counted[..end].to_vec())),
            );
            assert_eq!(
                run.told.len(),
                contents.windows(2).filter(|pair| pair[0] != pair[1]).count()
            );
        } else {
            told.sort();
        }
        assert_eq!(told, Vec::from_iter(facts.map(|it| format!("fact {}", it.index))));
    });
}
