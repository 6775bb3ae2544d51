//! The sources that a gateway serves, and what of them outlasts a change of the settings.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hookrail_core::settings::{SOURCES_WITH_ZEROS, SecretReader, Settings};
use hookrail_core::verify::Endpoint;

use crate::Metrics;
use crate::calls::Calls;
use crate::counters::SourceCounters;
use crate::memory::{Memory, Pool};

/// Every source, by name.
pub type SourceEndpoints = HashMap<String, Arc<SourceEndpoint>>;

/// One source under one version of the settings.
pub struct SourceEndpoint {
    pub endpoint: Endpoint,
    pub counters: Arc<SourceCounters>,
    pub calls: Arc<Calls>,
    pub memory: Memory,
    /// A delivery has been stored under its rules.
    pub is_proven: AtomicBool,
}

pub struct Sources {
    metrics: Metrics,
    memory: Pool,
    /// Also of those that have left the settings, whose last requests are still to be counted.
    lasting: Mutex<HashMap<String, Lasting>>,
}

#[derive(Clone)]
struct Lasting {
    counters: Arc<SourceCounters>,
    calls: Arc<Calls>,
}

impl Sources {
    pub fn new(metrics: Metrics, body_memory: usize) -> Arc<Self> {
        Arc::new(Self { metrics, memory: Pool::of_process(body_memory), lasting: Mutex::default() })
    }

    pub fn read(
        &self,
        settings: &Settings,
        secrets: &dyn SecretReader,
    ) -> Result<SourceEndpoints, String> {
        let endpoint = |(name, source): (&String, _)| {
            Endpoint::new(name, source, secrets)
                .map_err(|problem| format!("sources.{name}.{problem}"))
        };
        Ok(self.serve(settings.sources.iter().map(endpoint).collect::<Result<_, _>>()?))
    }

    pub fn serve(&self, endpoints: Vec<Endpoint>) -> SourceEndpoints {
        let memory = self.memory.shared(endpoints.len());
        let has_zeros = endpoints.len() <= SOURCES_WITH_ZEROS;
        let source = |(mut endpoint, memory): (Endpoint, Memory)| {
            let name = endpoint.name.clone();
            let new = || Lasting {
                counters: Arc::new(SourceCounters::new(&name, self.metrics.clone())),
                calls: Arc::default(),
            };
            let Lasting { counters, calls } =
                self.by_name().entry(name.clone()).or_insert_with(new).clone();
            if has_zeros {
                counters.declare(&endpoint.source);
            }
            endpoint.keys = calls.keys.clone();
            (
                name,
                Arc::new(SourceEndpoint {
                    endpoint,
                    counters,
                    calls,
                    memory,
                    is_proven: false.into(),
                }),
            )
        };
        endpoints.into_iter().zip(memory).map(source).collect()
    }

    pub fn counters(&self) -> Vec<Arc<SourceCounters>> {
        self.by_name().values().map(|lasting| lasting.counters.clone()).collect()
    }

    fn by_name(&self) -> MutexGuard<'_, HashMap<String, Lasting>> {
        self.lasting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
