//! Types that say something which the entity's data may not show.

use crate::support::*;

const NEWS: &str = "rules.'order.declined'.news = true";

fn declined(key: &str, at: i64) -> Sent {
    snapshot(key, at, "new").set("type", "order.declined")
}

#[test]
fn news_is_told_once_in_every_order_as_a_change_or_else_as_a_fact() {
    let events = [
        snapshot("a", 1, "new"),
        declined("b", 1),
        declined("c", 2),
        declined("d", 3).with("n", 1),
    ];
    for order in [VERSION, SECONDS, SEQUENCE] {
        Shop::new(&[order, NEWS]).in_every_order(&events, |run| {
            let told = ["b", "c", "d"].map(|key| {
                run.effects().iter().filter(|effect| effect.ends_with(&format!(" {key}"))).count()
            });
            assert_eq!((told, run.flags()), ([1; 3], vec![]));
        });
    }
}

#[test]
fn news_in_a_tie_is_told_without_waiting_for_the_tie() {
    let shop = Shop::new(&[SECONDS, NEWS]);
    let run = shop.play(&[snapshot("a", 5, "new"), declined("b", 5).with("n", 1)]);
    assert_eq!(
        (run.effects(), run.flags()),
        (vec!["changed a".into(), "fact b".into()], vec!["ambiguous"])
    );
}

#[test]
fn news_that_cannot_be_read_is_not_told() {
    let shop = Shop::new(&[VERSION, NEWS]);
    assert_eq!(shop.play(&[declined("a", 1).set("at", "soon")]).effects(), [""; 0]);
}
