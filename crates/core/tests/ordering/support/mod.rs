//! Rules, events and runs in few words.

mod run;
mod sent;

use std::io;

use hookrail_core::rules::Kind;
use hookrail_core::settings::{self, Needs, SecretReader, Settings, Source};
use itertools::Itertools;
use jiff::Timestamp;

pub use self::run::Run;
pub use self::sent::{Sent, create, delete, fact, patch, signal, snapshot};

pub const VERSION: &str = "order = 'version'\nposition = '/at'";
pub const SEQUENCE: &str = "order = 'sequence'\nposition = '/at'";
pub const SECONDS: &str = "order = 'timestamp'\nposition = '/at'\ntime_format = 'seconds'";
pub const STATE: &str = "order = 'state'";
pub const PREVIOUS: &str = "previous = '/previous'";
pub const PATCHES: &str = "rules.'order.patched'.meaning = 'patch'";
pub const FLOW: &str =
    "transitions = { new = ['paid', 'void'], paid = ['sent', 'void'], sent = [], void = [] }";
/// The provider's API, answering with the whole order.
pub const API: &str = "reconcile.url = 'https://shop.example/{id}'\nreconcile.state = '/order/status'\nreconcile.data = '/order'";
/// The same, where only the state is taken.
pub const STATE_API: &str =
    "reconcile.url = 'https://shop.example/{id}'\nreconcile.state = '/order/status'";
pub const DATED: &str = "reconcile.position = '/at'";
pub const GONE_IS_DELETED: &str = "reconcile.on_missing = 'delete'";

/// When every event is received, in seconds. Tests count their instants from 0.
pub const NOW: i64 = 1_000_000;

pub fn instant(seconds: i64) -> Timestamp {
    Timestamp::from_second(seconds).unwrap()
}

struct NoSecrets;

impl SecretReader for NoSecrets {
    fn env(&self, _: &str) -> Option<String> {
        None
    }

    fn file(&self, _: &str) -> io::Result<String> {
        Err(io::ErrorKind::NotFound.into())
    }
}

pub fn load(text: &str) -> Settings {
    let loaded = settings::load(text, Needs::NONE, &NoSecrets);
    loaded.settings.unwrap_or_else(|| panic!("{:#?}\n{text}", loaded.problems))
}

/// A source `shop` with one kind, `order`.
pub struct Shop {
    pub settings: Settings,
}

impl Shop {
    /// These lines are added to the kind.
    pub fn new(lines: &[&str]) -> Self {
        Self::edited(lines, |text| text)
    }

    pub fn edited(lines: &[&str], edit: impl Fn(String) -> String) -> Self {
        let text = format!(
            "[sources.shop]
             auth = {{ scheme = 'none' }}
             event_id = '/id'
             event_type = '/type'
             unknown_types = 'archive'
             [sources.shop.entities.order]
             types = ['order.*']
             id = '/order'
             data = '/data'
             state = '/status'
             rules.'order.created'.meaning = 'create'
             rules.'order.deleted'.meaning = 'delete'
             rules.'order.refunded'.meaning = 'fact'
             rules.'order.touched'.meaning = 'signal'
             {}",
            lines.join("\n")
        );
        Self { settings: load(&edit(text)) }
    }

    pub fn source(&self) -> &Source {
        &self.settings.sources["shop"]
    }

    pub fn kind(&self) -> &Kind {
        &self.source().handler.rules.entities["order"]
    }

    /// One order of arrival.
    pub fn play<'a>(&self, events: impl IntoIterator<Item = &'a Sent>) -> Run<'_> {
        let mut run = Run::new(self);
        events.into_iter().for_each(|event| run.send(event));
        run
    }

    /// Checks every order of arrival, and that a rebuild afterwards changes nothing.
    pub fn in_every_order(&self, events: &[Sent], check: impl Fn(&mut Run<'_>)) {
        for order in events.iter().permutations(events.len()) {
            let mut run = self.play(order);
            check(&mut run);
            run.assert_rebuild_changes_nothing();
        }
    }
}
