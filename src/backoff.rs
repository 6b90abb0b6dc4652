//! Pauses between tries.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

/// More doublings than any pause needs to reach its bound.
const MAX_DOUBLINGS: u32 = 20;

/// The pause after this many failures in a row. It doubles from about `first` to at most `most`, and
/// is spread so that replicas do not try in step.
pub fn pause(failures: u32, first: Duration, most: Duration) -> Duration {
    // The jitter adds up to as much again.
    let pauses = ExponentialBuilder::new().with_min_delay(first / 2).with_max_delay(most / 2);
    let doublings = failures.saturating_sub(1).min(MAX_DOUBLINGS);
    pauses.with_jitter().without_max_times().build().nth(doublings as usize).unwrap_or(most)
}
