//! How long background tasks rest between their statements.

use std::time::Duration;

/// Much of a batch's cost does not depend on its size, so under load it pays to let work gather,
/// for at most 40 ms. Only a large batch shows that more is coming, so light traffic never waits.
pub fn rest_after(size: usize) -> Duration {
    Duration::from_micros(500 * size.saturating_sub(8).min(80) as u64)
}

pub async fn linger(size: usize) {
    // Even a sleep of no time lasts until the timer's next tick.
    if !rest_after(size).is_zero() {
        tokio::time::sleep(rest_after(size)).await;
    }
}

/// Paces the scans of a queue from its start. They take no time, except while an open snapshot
/// keeps all finished work in its index. They then get a twentieth of the time.
#[derive(Debug, Default)]
pub struct ScanPace {
    last: Duration,
}

impl ScanPace {
    /// It goes by the quicker of the last two, since one slow scan only shows a stall.
    pub fn rest_after(&mut self, took: Duration) -> Duration {
        let usual = std::mem::replace(&mut self.last, took).min(took);
        usual.saturating_mul(20).min(Duration::from_secs(10))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_scans_that_stay_slow_are_spaced_out() {
        let mut pace = ScanPace::default();
        let rests = [1, 1, 900, 1, 100, 100, 900, 900, 1]
            .map(|took| pace.rest_after(Duration::from_millis(took)).as_millis());
        assert_eq!(rests, [0, 20, 20, 20, 20, 2000, 2000, 10_000, 20]);
    }
}
