//! One call to a provider's API.

use std::time::Duration;

use hookrail_core::order::Finding;
use hookrail_core::read::{is_answer_for, read_finding};
use hookrail_core::rules::{Fetch, Reconcile};
use hookrail_store::entities::StoredEntity;
use reqwest::header::{ACCEPT, LOCATION};
use reqwest::{Client, StatusCode, Url};
use secrecy::ExposeSecret;
use tokio::time::Instant;

use super::{Provider, limit};
use crate::context::Context;
use crate::http;

/// How much of an answer other than 2xx is read, to see whether it speaks of a limit.
const REFUSAL_BYTES: usize = 4 << 10;

pub struct Fetched {
    pub http_status: u16,
    pub finding: Finding,
    /// The bytes that it was read from, if it is a 2xx.
    pub body: Option<Vec<u8>>,
}

pub struct FetchFailure {
    /// It quotes neither the URL nor the answer.
    pub error: String,
    pub retry_after: Option<Duration>,
}

impl From<String> for FetchFailure {
    fn from(error: String) -> Self {
        Self { error, retry_after: None }
    }
}

/// What came of a call.
pub struct Called {
    pub outcome: Result<Fetched, FetchFailure>,
    /// How long the API wants no call at all.
    pub pause: Option<Duration>,
}

struct Reply {
    status: StatusCode,
    /// Where it redirects to, if that is in the same API. The credentials go nowhere else.
    location: Option<Url>,
    retry_after: Option<Duration>,
    pause: Option<Duration>,
    body: Vec<u8>,
}

pub(super) async fn call(
    context: &Context,
    client: &Client,
    provider: Provider<'_>,
    stored: &StoredEntity,
) -> Called {
    let reply = match ask(context, client, provider, stored).await {
        Ok(reply) => reply,
        Err(error) => return Called { outcome: Err(error.into()), pause: None },
    };
    let Reply { status, retry_after, pause, body, .. } = reply;
    let outcome = match read_finding(provider.kind, provider.reconcile, status.as_u16(), &body) {
        Ok(finding) => Ok(Fetched {
            http_status: status.as_u16(),
            finding,
            body: status.is_success().then_some(body),
        }),
        Err(error) if pause.is_some() && !status.is_success() => Err(FetchFailure {
            error: format!("{error}: the API's rate limit is reached"),
            retry_after,
        }),
        Err(error) => Err(FetchFailure { error, retry_after }),
    };
    Called { outcome, pause }
}

async fn ask(
    context: &Context,
    client: &Client,
    provider: Provider<'_>,
    stored: &StoredEntity,
) -> Result<Reply, String> {
    let (reconcile, api_key) = (provider.reconcile, provider.source.intake.api_key.as_ref());
    let fetch =
        reconcile.fetch(&stored.id, stored.entity.values(), api_key, context.settings.secrets())?;
    let url =
        fetch.url.expose_secret().parse().map_err(|error| format!("`reconcile.url`: {error}"))?;
    let deadline = Instant::now() + reconcile.timeout();
    let mut first = get(client, reconcile, &fetch, url, deadline).await?;
    let Some(location) = first.location.take().filter(|_| reconcile.redirect_id.is_some()) else {
        return Ok(first);
    };

    // The entity may only have a new address. If it is not there, the redirect itself is the
    // answer.
    let second = get(client, reconcile, &fetch, location, deadline).await?;
    let is_elsewhere = match second.status {
        status if status.is_success() => !is_answer_for(reconcile, &stored.id, &second.body),
        status => status.is_redirection() || status == StatusCode::NOT_FOUND,
    };
    Ok(if is_elsewhere { first } else { second })
}

async fn get(
    client: &Client,
    reconcile: &Reconcile,
    fetch: &Fetch,
    url: Url,
    deadline: Instant,
) -> Result<Reply, String> {
    let mut request =
        client.get(url.clone()).timeout(deadline.saturating_duration_since(Instant::now()));
    if !fetch.headers.iter().any(|(name, _)| ACCEPT == **name) {
        request = request.header(ACCEPT, "application/json");
    }
    for (name, value) in &fetch.headers {
        request = request.header(name, value.expose_secret());
    }
    let mut response = request.send().await.map_err(http::describe)?;
    let (status, max_body) = (response.status(), reconcile.max_body());
    let body = if status.is_success() {
        let (body, is_whole) =
            http::read_up_to(&mut response, max_body).await.map_err(http::describe)?;
        is_whole.then_some(body).ok_or_else(|| {
            format!("the answer is over the limit (`reconcile.max_body`) of {max_body} bytes")
        })?
    } else {
        http::read_up_to(&mut response, REFUSAL_BYTES).await.unwrap_or_default().0
    };
    let location = response
        .headers()
        .get(LOCATION)
        .and_then(|location| url.join(location.to_str().ok()?).ok());
    let retry_after = http::retry_after(&response);
    Ok(Reply {
        status,
        location: location
            .filter(|location| status.is_redirection() && location.origin() == url.origin()),
        retry_after,
        pause: limit::pause(status, response.headers(), retry_after, &body, reconcile.backoff()),
        body,
    })
}
