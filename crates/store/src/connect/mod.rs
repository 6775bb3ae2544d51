//! Finds the server among a URL's hosts, and connects.

pub(crate) mod url;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use deadpool_postgres::{ClientWrapper, Connect, Manager, ManagerConfig, Pool, QueueMode};
use futures_util::future::BoxFuture;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_postgres::{Client, Config, Error};
use tokio_postgres_rustls::MakeRustlsConnect;

/// How long one of several hosts has to answer, unless the URL has a `connect_timeout`.
const HOST_TIME: Duration = Duration::from_secs(2);
const CANCEL_TIME: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(crate) struct Connector {
    hosts: Arc<[Config]>,
    tls: MakeRustlsConnect,
    host_time: Duration,
    /// The host that answered last, or else the one after the last that did not.
    first: Arc<AtomicUsize>,
}

impl Connector {
    /// `deadline` is that of getting a connection from any host.
    pub fn new(url: &str, deadline: Duration) -> Result<Self, String> {
        let url::Address { hosts, tls } = url::parse(url)?;
        let own = hosts.first().and_then(Config::get_connect_timeout).copied();
        let host_time = match hosts.len() {
            1 => Duration::MAX,
            count => own.unwrap_or(HOST_TIME).min(deadline / (count as u32 + 1)),
        };
        let tls = MakeRustlsConnect::new(tls.config()?);
        Ok(Self { hosts: hosts.into(), tls, host_time, first: Arc::default() })
    }

    pub fn pool(&self, size: usize) -> Result<Pool, String> {
        let manager = Manager::from_connect(Config::new(), self.clone(), ManagerConfig::default());
        // The backend that was used last still has its plans in the processor's cache.
        let pool = Pool::builder(manager).max_size(size).queue_mode(QueueMode::Lifo);
        pool.build().map_err(|error| error.to_string())
    }

    /// Cancels the connection's statement, and closes it. Closing alone would leave a backend that
    /// waits for a lock or a standby, and each retry would add one.
    pub fn abandon(&self, client: ClientWrapper) {
        let (token, tls) = (client.cancel_token(), self.tls.clone());
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move {
                let _ = timeout(CANCEL_TIME, token.cancel_query(tls)).await;
                drop(client);
            });
        }
    }

    /// While no host says anything it goes on, until the caller's deadline.
    async fn reach(&self) -> Result<(Client, JoinHandle<()>), Error> {
        loop {
            let (first, mut refusal) = (self.first.load(Relaxed), None::<Error>);
            let in_turn = self.hosts.iter().enumerate().cycle().skip(first).take(self.hosts.len());
            for (index, host) in in_turn {
                match timeout(self.host_time, host.connect(self.tls.clone())).await {
                    Ok(Ok((client, connection))) => {
                        self.first.store(index, Relaxed);
                        // Whoever uses the client is told of its failure.
                        return Ok((client, tokio::spawn(async { drop(connection.await) })));
                    }
                    // A server's own word says more than a closed port.
                    Ok(Err(error)) => {
                        refusal = refusal.filter(|it| it.as_db_error().is_some()).or(Some(error));
                    }
                    Err(_) => self.first.store(index + 1, Relaxed),
                }
            }
            refusal.map_or(Ok(()), Err)?;
        }
    }
}

impl Connect for Connector {
    fn connect(&self, _: &Config) -> BoxFuture<'_, Result<(Client, JoinHandle<()>), Error>> {
        Box::pin(self.reach())
    }
}
