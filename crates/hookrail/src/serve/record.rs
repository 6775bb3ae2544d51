//! Keeps PostgreSQL told of a process's settings: their sources, rules and destinations, and why
//! they are not those of the file.

use std::sync::Arc;
use std::time::Duration;

use hookrail_core::settings::Settings;
use hookrail_store::settings_notes::{self, NOTE_LIFE, SettingsNote};
use hookrail_store::{Result, Store, handlers, migrate};
use tokio::sync::watch::Receiver;
use tokio::time::{sleep, timeout};
use uuid::Uuid;

const RETRY: Duration = Duration::from_millis(250);

/// `serves` is for a gateway that is about to read deliveries with these rules.
pub async fn register(store: &Store, settings: &Settings, serves: bool) -> Result<()> {
    handlers::register(store, settings).await?;
    if serves {
        handlers::mark_served(store, settings).await?;
    }
    Ok(())
}

/// Registers each of the settings that it is given with `false`, as soon as PostgreSQL is there.
pub async fn keep_registered(
    store: &Store,
    mut all: Receiver<(Arc<Settings>, bool)>,
    serves: bool,
) {
    let mut logged = String::new();
    loop {
        let (settings, is_registered) = all.borrow_and_update().clone();
        let registered = async {
            if !is_registered {
                migrate::require_current(store).await?;
                register(store, &settings, serves).await?;
            }
            warn_of_reordering(store, &settings).await
        };
        match registered.await.map_err(|error| error.to_string()) {
            Ok(()) if all.changed().await.is_err() => return,
            Ok(()) => {}
            Err(error) => {
                if error != logged {
                    tracing::warn!("the rules are not stored yet: {error}; trying again");
                }
                logged = error;
                sleep(RETRY).await;
            }
        }
    }
}

async fn warn_of_reordering(store: &Store, settings: &Settings) -> Result<()> {
    for handlers::Reordered { source, kind, earlier_version } in
        handlers::reordered(store, settings).await?
    {
        tracing::warn!(
            source,
            kind,
            earlier_version,
            "the rules have changed so that stored positions no longer compare with new ones; \
             rebuild the source with \
             `hookrail replay --source {source} --rebuild --reason …`; this is said until a \
             rebuild skips no entity"
        );
    }
    Ok(())
}

/// A note that cannot be renewed or removed ends by itself.
pub async fn keep_noted(store: &Store, mut notes: Receiver<Option<SettingsNote>>) {
    let (process, mut renewal) = (Uuid::now_v7(), Duration::MAX);
    while !matches!(timeout(renewal, notes.changed()).await, Ok(Err(_))) {
        let note = notes.borrow_and_update().clone();
        renewal = if note.is_some() { NOTE_LIFE / 4 } else { Duration::MAX };
        let _ = settings_notes::set(store, process, note.as_ref()).await;
    }
}
