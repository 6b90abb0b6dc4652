//! The time of day. The query core reads no clock, and is handed this one.

/// The Unix time in seconds.
pub fn unix_time() -> u32 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs() as u32)
}
