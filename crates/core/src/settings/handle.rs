//! The one way by which settings reach the parts that run.

use std::sync::{Arc, Mutex, PoisonError, RwLock};

use super::{SecretReader, Settings};

/// A value that follows the settings. Take it once for each request or round, so that no piece of
/// work sees two.
pub struct Live<T>(Arc<RwLock<Arc<T>>>);

impl<T> Live<T> {
    /// One that follows nothing.
    pub fn fixed(value: impl Into<Arc<T>>) -> Self {
        Self(Arc::new(RwLock::new(value.into())))
    }

    pub fn current(&self) -> Arc<T> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn set(&self, value: impl Into<Arc<T>>) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = value.into();
    }
}

impl<T> Clone for Live<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// Makes a derived value from new settings, and gives what puts it in place.
type Maker = Box<dyn Fn(&Settings, &dyn SecretReader) -> Result<Step, String> + Send>;
type Step = Box<dyn FnOnce() + Send>;

/// Settings from which everything has been made, and which are not in use yet.
#[must_use]
pub struct Replacement(Vec<Step>);

impl Replacement {
    pub fn apply(self) {
        self.0.into_iter().for_each(|put_in_place| put_in_place());
    }
}

/// The present settings, and all that is made from them.
#[derive(Clone)]
pub struct SettingsHandle {
    settings: Live<Settings>,
    secrets: Live<Arc<dyn SecretReader>>,
    makers: Arc<Mutex<Vec<Maker>>>,
}

impl SettingsHandle {
    pub fn new(settings: Arc<Settings>, secrets: Arc<dyn SecretReader>) -> Self {
        Self {
            settings: Live::fixed(settings),
            secrets: Live::fixed(secrets),
            makers: Arc::default(),
        }
    }

    pub fn current(&self) -> Arc<Settings> {
        self.settings.current()
    }

    pub fn live(&self) -> Live<Settings> {
        self.settings.clone()
    }

    pub fn secrets(&self) -> Arc<dyn SecretReader> {
        Arc::clone(&self.secrets.current())
    }

    /// A value that is made from the settings now, and again whenever they are replaced: one that
    /// has their secrets read, for example.
    pub fn derive<T: Send + Sync + 'static, E: ToString>(
        &self,
        make: impl Fn(&Settings, &dyn SecretReader) -> Result<T, E> + Send + 'static,
    ) -> Result<Live<T>, E> {
        let mut makers = self.makers.lock().unwrap_or_else(PoisonError::into_inner);
        let live = Live::fixed(make(&self.current(), &*self.secrets())?);
        let follower = live.clone();
        makers.push(Box::new(move |settings, secrets| {
            let value = make(settings, secrets).map_err(|error| error.to_string())?;
            let follower = follower.clone();
            Ok(Box::new(move || follower.set(value)))
        }));
        Ok(live)
    }

    /// Replaces the settings and every derived value, or none of them if one cannot be made.
    /// Listeners, pools and the broker's queues stay as they were started.
    pub fn replace(&self, settings: Settings) -> Result<(), String> {
        self.prepare(settings.into(), self.secrets()).map(Replacement::apply)
    }

    /// The first half of that, which may fail, with secrets that have been read anew.
    pub fn prepare(
        &self,
        settings: Arc<Settings>,
        secrets: Arc<dyn SecretReader>,
    ) -> Result<Replacement, String> {
        let makers = self.makers.lock().unwrap_or_else(PoisonError::into_inner);
        let mut steps: Vec<_> =
            makers.iter().map(|make| make(&settings, &*secrets)).collect::<Result<_, _>>()?;
        let handle = self.clone();
        steps.push(Box::new(move || {
            handle.secrets.set(secrets);
            handle.settings.set(settings);
        }));
        Ok(Replacement(steps))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct NoSecrets;

    impl SecretReader for NoSecrets {
        fn env(&self, _: &str) -> Option<String> {
            None
        }

        fn file(&self, _: &str) -> std::io::Result<String> {
            Err(std::io::ErrorKind::NotFound.into())
        }
    }

    fn with_appliers(appliers: u16) -> Settings {
        let mut settings = Settings::default();
        settings.worker.appliers = appliers;
        settings
    }

    #[test]
    fn everything_is_replaced_or_nothing_and_work_in_hand_keeps_what_it_took() {
        let handle = SettingsHandle::new(with_appliers(2).into(), Arc::new(NoSecrets));
        let doubled =
            handle.derive(|settings, _| Ok::<_, &str>(settings.worker.appliers * 2)).unwrap();
        let share = |settings: &Settings| 12_u16.checked_div(settings.worker.appliers);
        let share = handle.derive(move |settings, _| share(settings).ok_or("none")).unwrap();
        let now = || (handle.current().worker.appliers, *doubled.current(), *share.current());

        let in_hand = handle.current();
        assert_eq!((handle.replace(with_appliers(0)), now()), (Err("none".into()), (2, 4, 6)));
        assert_eq!((handle.replace(with_appliers(3)), now()), (Ok(()), (3, 6, 4)));
        assert_eq!(in_hand.worker.appliers, 2);
    }
}
