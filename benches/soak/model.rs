//! What each name may resolve to.
//!
//! Each write gives its name the next version, which the address encodes; every fifth version
//! deletes the name. An answer is right if it shows a version that has been sent, and that is no
//! older than the last one acknowledged before the grace period.

use std::net::Ipv4Addr;
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// Each name is written less often than the grace period, so a lost write shows before the next.
pub const NAMES: usize = 150;
pub const WRITE_EVERY: Duration = Duration::from_millis(200);
/// How long a write may take to show on every replica.
const GRACE: Duration = Duration::from_secs(3);
/// How long replicas may take to catch up once the API server is back.
const CATCH_UP: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Source {
    Ingress,
    DnsRecord,
    File,
    Api,
    Update,
}

impl Source {
    pub const ALL: [Self; 5] =
        [Self::Ingress, Self::DnsRecord, Self::File, Self::Api, Self::Update];

    pub fn host(self, index: usize) -> String {
        let zone = if self == Self::File { "file.test" } else { "soak.test" };
        format!("{self:?}-{index}.{zone}").to_lowercase()
    }
}

/// `None` if the version deletes the name.
pub fn address(index: usize, version: usize) -> Option<Ipv4Addr> {
    let [high, low] = (version as u16).to_be_bytes();
    (!version.is_multiple_of(5)).then(|| Ipv4Addr::new(10, index as u8, high, low))
}

#[derive(Clone, Default)]
struct History {
    sent: usize,
    /// When versions 1, 2 and so on were acknowledged.
    acknowledged: Vec<Instant>,
}

pub struct Model {
    names: Mutex<Vec<History>>,
    /// When the API server last went away, and when it came back.
    outage: Mutex<Option<(Instant, Option<Instant>)>>,
}

impl Model {
    pub fn new() -> Self {
        Self {
            names: vec![History::default(); Source::ALL.len() * NAMES].into(),
            outage: None.into(),
        }
    }

    fn with<T>(&self, source: Source, index: usize, look: impl FnOnce(&mut History) -> T) -> T {
        look(&mut self.names.lock().unwrap()[source as usize * NAMES + index])
    }

    /// Calls `write` with the name's next version; it returns once that is acknowledged.
    pub fn write(&self, source: Source, index: usize, write: impl FnOnce(Option<Ipv4Addr>)) {
        let version = self.with(source, index, |history| {
            history.sent += 1;
            history.sent
        });
        write(address(index, version));
        self.with(source, index, |history| history.acknowledged.push(Instant::now()));
    }

    pub fn latest(&self, source: Source, index: usize) -> Option<Ipv4Addr> {
        address(index, self.with(source, index, |history| history.sent))
    }

    pub fn writes(&self) -> usize {
        self.names.lock().unwrap().iter().map(|history| history.acknowledged.len()).sum()
    }

    /// Runs `restart`, which takes the API server away and brings it back.
    pub fn during_outage(&self, restart: impl FnOnce()) {
        let began = Instant::now();
        *self.outage.lock().unwrap() = Some((began, None));
        restart();
        *self.outage.lock().unwrap() = Some((began, Some(Instant::now())));
    }

    /// The answers that are right for a query sent at `asked`, and answered by now.
    pub fn right_answers(&self, source: Source, index: usize, asked: Instant) -> Vec<String> {
        let is_over = |back: Instant| asked > back + CATCH_UP;
        let settled = match *self.outage.lock().unwrap() {
            Some((began, back)) if source != Source::File && !back.is_some_and(is_over) => {
                began.min(asked)
            }
            _ => asked,
        };
        self.with(source, index, |history| {
            let oldest = history.acknowledged.partition_point(|&at| at + GRACE < settled);
            (oldest..=history.sent).map(|version| answer(address(index, version))).collect()
        })
    }
}

pub fn answer(address: Option<Ipv4Addr>) -> String {
    address.map_or("NXDOMAIN".into(), |address| address.to_string())
}
