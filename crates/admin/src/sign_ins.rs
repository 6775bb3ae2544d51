//! Slows, counts and logs failed sign-ins.
//!
//! A right token is never slowed: behind a proxy everyone has one address, and a stranger could
//! otherwise lock out whoever is on call.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use actix_web::HttpRequest;
use hookrail_core::enums;
use hookrail_store::audit::{self, Act, Entry};

use crate::Admin;

/// How many failures of an address are answered at once. Each further one waits twice as long.
const FREE: u32 = 3;
const FIRST_DELAY: Duration = Duration::from_millis(250);
const LONGEST_DELAY: Duration = Duration::from_secs(4);
const REMEMBERED: Duration = Duration::from_mins(15);
const ADDRESSES: usize = 10_000;
/// The audit log is for ever, so strangers get only so many entries a minute.
const AUDITED: u32 = 5;

enums! {
    pub enum Method { Api, Token, Oidc }
}

#[derive(Default)]
pub(crate) struct Failures(Mutex<Recent>);

#[derive(Default)]
struct Recent {
    /// How many, and the last.
    by_address: HashMap<Option<IpAddr>, (u32, Instant)>,
    /// How many have been audited since when.
    audited: Option<(u32, Instant)>,
}

impl Failures {
    /// Gives its number among those of its address.
    fn count(&self, address: Option<IpAddr>, now: Instant) -> u32 {
        let all = &mut self.0.lock().unwrap_or_else(PoisonError::into_inner).by_address;
        if all.len() >= ADDRESSES && !all.contains_key(&address) {
            all.retain(|_, (_, last)| now - *last < REMEMBERED);
        }
        // Those that there is no room for count as one.
        let address = address.filter(|_| all.len() < ADDRESSES || all.contains_key(&address));
        let (count, last) = all.entry(address).or_insert((0, now));
        *count = if now - *last < REMEMBERED { count.saturating_add(1) } else { 1 };
        *last = now;
        *count
    }

    fn may_audit(&self, now: Instant) -> bool {
        let audited = &mut self.0.lock().unwrap_or_else(PoisonError::into_inner).audited;
        let this_minute = audited.filter(|(_, since)| now - *since < Duration::from_mins(1));
        let (count, since) = this_minute.unwrap_or((0, now));
        *audited = Some((count.saturating_add(1), since));
        count < AUDITED
    }
}

fn delay(count: u32) -> Duration {
    let doublings = count.checked_sub(FREE + 1);
    doublings.map_or(Duration::ZERO, |times| (FIRST_DELAY * (1 << times.min(8))).min(LONGEST_DELAY))
}

impl Admin {
    /// `person` is known if their company has vouched for them. `why` quotes no credential.
    pub(crate) async fn sign_in_failed(
        &self,
        request: &HttpRequest,
        method: Method,
        person: Option<&str>,
        why: &str,
    ) {
        let (address, now) = (request.peer_addr().map(|peer| peer.ip()), Instant::now());
        let (count, from) = (self.failures.count(address, now), address.map(|it| it.to_string()));
        let from = from.unwrap_or_default();
        self.metrics.sign_in_failed(method.as_str());
        tracing::warn!(method = method.as_str(), from, person, count, why, "a sign-in failed");
        // A script with an old token would fill the audit log.
        if method != Method::Api && self.failures.may_audit(now) {
            let detail = serde_json::json!({ "method": method, "failures": count }).to_string();
            let entry = Entry {
                actor: person.unwrap_or("(unknown)"),
                action: Act::SignInFailed,
                target: &from,
                reason: Some(why),
                detail: Some(&detail),
            };
            let audited = async {
                let mut tx = self.store.begin().await?;
                audit::append(&mut tx, entry).await?;
                tx.commit().await
            };
            if let Err(error) = audited.await {
                tracing::warn!(%error, "a failed sign-in could not be audited");
            }
        }
        tokio::time::sleep(delay(count)).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_slowed_more_and_more_until_it_has_been_quiet() {
        let (failures, now) = (Failures::default(), Instant::now());
        let [one, other] = [1, 2].map(|last| Some(IpAddr::from([192, 0, 2, last])));
        let delays = [(); 9].map(|()| delay(failures.count(one, now)).as_millis());
        assert_eq!(delays, [0, 0, 0, 250, 500, 1000, 2000, 4000, 4000]);
        assert_eq!((failures.count(other, now), failures.count(one, now + REMEMBERED)), (1, 1));
    }

    #[test]
    fn only_a_few_a_minute_are_audited() {
        let (failures, now) = (Failures::default(), Instant::now());
        assert_eq!((0..100).filter(|_| failures.may_audit(now)).count(), 5);
        assert!(failures.may_audit(now + Duration::from_mins(1)));
    }
}
