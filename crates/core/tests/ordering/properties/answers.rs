//! Histories that unfold while their events arrive late or never, and the provider's API is asked.

use fastrand::Rng;
use hookrail_core::json::Json;
use hookrail_core::order::{Answer, Found, Verdict};
use hookrail_core::position::Position;
use serde_json::Value;

use super::provider::{Happening, Meaning, Order, Provider};
use super::truth::{Content, lacks_a_link};
use super::under_every_order;
use crate::support::{API, DATED, GONE_IS_DELETED, Run, instant};

struct World<'a> {
    provider: Provider,
    /// Whether the API's answers have a position.
    dated: bool,
    history: &'a [Happening],
    /// How much of the history has happened.
    now: usize,
    in_transit: Vec<&'a Happening>,
    /// In the true order.
    arrived: Vec<&'a Happening>,
    /// How much of the history the newest accepted answer showed.
    answered: usize,
    call: Option<(Answer, usize)>,
    run: Run<'a>,
}

impl World<'_> {
    fn begin_call(&mut self, shown: usize) {
        let content = Content::default().after(&self.history[..shown]);
        let in_sequence = matches!(self.provider.order, Order::Hold | Order::Apply);
        let last =
            self.history[..shown].iter().rfind(|it| in_sequence || it.meaning != Meaning::Fact);
        // An API that lags behind the entity's birth or shows it gone says 404, whatever its age.
        if content.fields.is_none() && (shown < self.now || !content.deleted) {
            return;
        }
        let position = last.filter(|_| self.dated).map(|last| match self.provider.order {
            Order::Timestamp => instant(last.at).into(),
            _ => Position(last.at.into()),
        });
        let found = content.fields.map(|fields| Found {
            state: content.state,
            position,
            data: Json::parse(&Value::from(fields).to_string()).ok(),
        });
        let (asked_at_turn, at) =
            (self.run.entity().evidence_number(), instant(self.history[self.now - 1].at));
        self.call = Some((Answer { found, asked_at_turn, events_pending: false, at }, shown));
    }

    fn end_call(&mut self) {
        if let Some((answer, shown)) = self.call.take()
            && self.run.take_answer(answer) == Verdict::Accepted
        {
            self.answered = self.answered.max(shown);
        }
    }

    fn deliver(&mut self, random: &mut Rng) {
        let happening = self.in_transit.swap_remove(random.usize(..self.in_transit.len()));
        self.run.send(&happening.sent(&happening.index.to_string()));
        self.arrived
            .insert(self.arrived.partition_point(|it| it.index < happening.index), happening);
    }

    fn assert_right_or_flagged(&self) {
        let newer = self.arrived.iter().copied().filter(|it| it.index >= self.answered);
        let known = Vec::from_iter(self.history[..self.answered].iter().chain(newer));
        if self.run.flags().is_empty()
            && !(self.provider.previous && lacks_a_link(self.history, &self.arrived))
        {
            assert_eq!(Content::of(&self.run), Content::default().after(known));
        }
    }
}

under_every_order!(answers_keep_the_entity_right_or_flagged_and_end_all_doubt);
fn answers_keep_the_entity_right_or_flagged_and_end_all_doubt(
    provider: Provider,
    random: &mut Rng,
) {
    let numbered = !matches!(provider.order, Order::Timestamp | Order::State);
    let dated = numbered || (provider.order == Order::Timestamp && random.bool());
    let shop = provider.shop(&[API, GONE_IS_DELETED, if dated { DATED } else { "" }]);
    let history = provider.history(random);
    let (in_transit, arrived, call) = Default::default();
    let run = shop.play(&[]);
    let mut world = World {
        provider,
        dated,
        history: &history,
        now: 0,
        in_transit,
        arrived,
        answered: 0,
        call,
        run,
    };
    while world.now < history.len() || !world.in_transit.is_empty() {
        let position = world.run.entity().position();
        match random.u8(..8) {
            0..3 if world.now < history.len() => {
                world.in_transit.extend((random.u8(..6) > 0).then_some(&history[world.now]));
                world.now += 1;
            }
            3..5 if !world.in_transit.is_empty() => world.deliver(random),
            5 if world.now > 0 && world.call.is_none() => {
                // Only a number shows every lag, and a 404 has none to hold the next answer
                // against.
                let gone = Content::default().after(&history[..world.answered]).deleted;
                let lag = if numbered && !gone { random.usize(..3) } else { 0 };
                world.begin_call(world.now.saturating_sub(lag));
            }
            6.. => world.end_call(),
            _ => continue,
        }
        world.assert_right_or_flagged();
        assert!(
            provider.order == Order::State || world.run.entity().position() >= position,
            "it moved backwards"
        );
    }
    world.end_call();
    assert!(
        world.run.flags().is_empty() || world.run.entity().needs_answer(),
        "a flag that no fetch will clear"
    );
    world.begin_call(history.len());
    if world.call.is_some() {
        world.end_call();
        assert_eq!(
            (Content::of(&world.run), world.run.flags()),
            (Content::default().after(&history), vec![])
        );
        assert_eq!(
            [world.run.with_status("held"), world.run.with_status("review ambiguous")].concat(),
            [""; 0]
        );
        let told = world.run.effects().iter().filter(|effect| effect.starts_with("fact")).count();
        assert_eq!(told, world.arrived.iter().filter(|it| it.meaning == Meaning::Fact).count());
    }
    world.run.assert_rebuild_changes_nothing();
}
