//! The listener for operators and their tools: health, metrics and, on a gateway, the admin routes.

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use actix_web::http::StatusCode;
use actix_web::web::{self, Data};
use actix_web::{App, HttpResponse, HttpServer};
use anyhow::Result;
use hookrail_admin::Admin;
use hookrail_core::settings::SettingsHandle;
use hookrail_gateway::{HttpError, KEEP_ALIVE};
use hookrail_spool::Spool;
use hookrail_store::{Store, probe};
use prometheus::{Registry, TEXT_FORMAT, TextEncoder};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::gauges;

/// A probe or a scrape is answered within this time, whatever the database does.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Ops {
    pub registry: Registry,
    pub store: Store,
    pub spool: Arc<Spool>,
    pub gateway: Option<(Admin, SettingsHandle)>,
    pub stop: CancellationToken,
}

impl Ops {
    /// Keeps answering while the service drains.
    pub async fn serve_during(
        self,
        listener: TcpListener,
        service: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let ops = Data::new(self);
        let app = move || {
            App::new()
                .app_data(ops.clone())
                .route("/healthz", web::get().to(async || "ok\n"))
                .route("/readyz", web::get().to(ready))
                .route("/metrics", web::get().to(metrics))
                .configure(|config| ops.gateway.iter().for_each(|(admin, _)| admin.routes(config)))
                .default_service(web::to(async || {
                    Err::<&str, _>(HttpError::new(StatusCode::NOT_FOUND, "there is nothing here"))
                }))
        };
        let server = HttpServer::new(app)
            .workers(1)
            .keep_alive(KEEP_ALIVE)
            .tcp_nodelay(true)
            .disable_signals()
            .shutdown_timeout(2)
            .listen(listener)?
            .run();
        let (handle, server) = (server.handle(), tokio::spawn(server));
        let outcome = service.await;
        handle.stop(true).await;
        server.await??;
        outcome
    }
}

/// A gateway is ready while it has somewhere to put a delivery. The broker is no other part of it:
/// without one, everything still works, only later.
async fn ready(ops: Data<Ops>) -> Result<&'static str, HttpError> {
    if ops.stop.is_cancelled() {
        return Err(HttpError::unavailable("it is stopping"));
    }
    if ops.spool.status().closed.is_none() || takes_writes(&ops.store).await {
        return Ok("ready\n");
    }
    Err(HttpError::unavailable("PostgreSQL cannot be reached, or takes no writes"))
}

async fn takes_writes(store: &Store) -> bool {
    matches!(timeout(PATIENCE, probe::write(store)).await, Ok(Ok(())))
}

async fn metrics(ops: Data<Ops>) -> Result<HttpResponse, HttpError> {
    let failed = |error: prometheus::Error| {
        HttpError::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
    };
    ops.spool.measure();
    let mut families = ops.registry.gather();
    if let Some((_, settings)) = &ops.gateway {
        let read = timeout(PATIENCE, hookrail_store::gauges::read(&ops.store));
        let (is_up, stored) = tokio::join!(takes_writes(&ops.store), read);
        let stored = stored.ok().and_then(Result::ok);
        let whole = gauges::export(is_up, stored.as_ref(), &settings.current());
        families.extend(whole.map_err(failed)?.gather());
    }
    Ok(HttpResponse::Ok()
        .content_type(TEXT_FORMAT)
        .body(TextEncoder::new().encode_to_string(&families).map_err(failed)?))
}
