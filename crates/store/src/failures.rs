//! Tells of background tasks that fail and try again, so that none can keep failing unseen.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use prometheus::{IntCounterVec, Registry, register_int_counter_vec_with_registry};

use crate::{Error, Remedy};

/// In an outage a task fails several times a second.
const QUIET: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct TaskFailures {
    counter: IntCounterVec,
    last_logged: Arc<Mutex<HashMap<(&'static str, Remedy), Instant>>>,
}

impl TaskFailures {
    /// Makes each task's series at zero: Prometheus sees no increase in one that appears with its
    /// first count.
    pub fn new(registry: &Registry, tasks: &[&str]) -> prometheus::Result<Self> {
        let counter = register_int_counter_vec_with_registry!(
            "hookrail_task_failures_total",
            "Tries of a background task that failed.",
            &["task", "remedy"],
            registry
        )?;
        let failures = Self { counter, last_logged: Arc::default() };
        tasks.iter().for_each(|task| failures.declare(task));
        Ok(failures)
    }

    /// The same for one more task.
    pub fn declare(&self, task: &str) {
        for remedy in Remedy::ALL {
            self.counter.with_label_values(&[task, remedy.as_str()]);
        }
    }

    /// Counts a failure, and logs it unless the task has just logged one of its kind.
    pub fn note(&self, task: &'static str, error: &Error) {
        let remedy = error.remedy();
        self.counter.with_label_values(&[task, remedy.as_str()]).inc();
        let mut last_logged = self.last_logged.lock().unwrap_or_else(PoisonError::into_inner);
        if last_logged.get(&(task, remedy)).is_none_or(|last| last.elapsed() > QUIET) {
            last_logged.insert((task, remedy), Instant::now());
            tracing::warn!(task, %remedy, "{error}; trying again");
        }
    }
}
