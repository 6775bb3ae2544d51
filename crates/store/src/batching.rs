//! Much of a batch's cost does not depend on its size, so under load it pays to let work gather.

use std::time::Duration;

/// How long to wait after a batch of this size: at most 40 ms. Only a large batch shows that more
/// is on its way, so light traffic never waits.
pub fn rest_after(size: usize) -> Duration {
    Duration::from_micros(500 * size.saturating_sub(8).min(80) as u64)
}

pub async fn linger(size: usize) {
    // Even a sleep of no time lasts until the timer's next tick.
    if !rest_after(size).is_zero() {
        tokio::time::sleep(rest_after(size)).await;
    }
}
