//! Lets a form act once, however often it is sent and to whichever gateway.

use std::time::{Duration, Instant};

use actix_web::rt;
use hookrail_store::sent_forms::{self, Sent};
use sha2::{Digest, Sha256};

use super::Outcome;
use crate::dashboard::prelude::*;

/// How long a repeat waits for the first request's outcome, and how often it looks.
const PATIENCE: Duration = Duration::from_secs(25);
const POLL: Duration = Duration::from_millis(50);

/// A repeat gets the outcome of the first. A form that was refused may be sent again.
pub(super) async fn only(
    visit: &Visit,
    form: &Params,
    work: impl Future<Output = Result<Outcome>> + 'static,
) -> Result<Outcome> {
    if !form.has("once") {
        return work.await;
    }
    let digest = Sha256::new_with_prefix(visit.secret.0).chain_update(visit.here(form)).finalize();
    let (key, store) =
        (Uuid::from_slice(&digest[..16]).unwrap_or_default(), visit.admin.store.clone());
    // A second click makes the browser drop the first request, whose work must go on.
    let task = rt::spawn(async move {
        let began = Instant::now();
        loop {
            match sent_forms::claim(&store, key).await? {
                Sent::First => break,
                Sent::Done(outcome) => return Ok(serde_json::from_slice(&outcome)?),
                Sent::Running if began.elapsed() < PATIENCE => rt::time::sleep(POLL).await,
                Sent::Running => return Err(unfinished()),
            }
        }
        let done = work.await;
        match &done {
            Ok(outcome) => {
                sent_forms::conclude(&store, key, Some(&serde_json::to_vec(outcome)?)).await?;
            }
            Err(error) if error.status().is_client_error() => {
                sent_forms::conclude(&store, key, None).await?;
            }
            // It may have been committed all the same.
            Err(_) => {}
        }
        done
    });
    task.await.unwrap_or_else(|_| Err(unfinished()))
}

fn unfinished() -> Error {
    let why = "this form was sent before, and its outcome is not known; the audit log shows \
               whether it was carried out";
    Error::Conflict(why.into())
}
