//! Shares the process's descriptors out, so that no listener can use up those of another.

/// With this many descriptors, every cap has its full size.
pub const ENOUGH: u64 = 2048;

/// How many descriptors each part may hold at once.
pub struct Budget {
    pub tcp_connections: usize,
    /// Over TLS and HTTPS together. QUIC needs no descriptors, but has the same cap.
    #[cfg(feature = "tls")]
    pub encrypted_connections: usize,
    #[cfg(feature = "http")]
    pub http_connections: usize,
    /// As many again go to questions that have several queries open.
    pub upstream_exchanges: usize,
}

/// The caps leave nearly a fifth of the limit for files, watches and listening sockets.
pub fn budget() -> Budget {
    let limit = rlimit::Resource::NOFILE.get_soft().map_or(ENOUGH, |limit| limit.min(ENOUGH));
    let share = |full: u64| (full * limit / ENOUGH).max(1) as usize;
    Budget {
        tcp_connections: share(512),
        #[cfg(feature = "tls")]
        encrypted_connections: share(512),
        #[cfg(feature = "http")]
        http_connections: share(128),
        upstream_exchanges: share(256),
    }
}
