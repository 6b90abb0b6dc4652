//! NOTIFY (RFC 1996) to secondaries. Only addresses from the config or
//! from a zone's `ALSO-NOTIFY` are told; name servers are never looked up.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::dns::name::Name;
use crate::dns::record_type::RecordType;
use crate::dns::tsig::{Key, Signer};
use crate::dns::wire::{Message, Rcode, flag, opcode, query_packet};
use crate::feed::ChangedZones;
use crate::net::client;
use crate::sources::written::Service;
use crate::storage::metadata;
use crate::tasks::Tasks;
use crate::text::values::parse_server;

/// The pause in seconds before each try.
const PAUSES: [u64; 5] = [0, 1, 2, 4, 8];
const REPLY_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_SOCKETS: usize = 64;
/// Changes that come faster than this share a NOTIFY.
const ROUND_GAP: Duration = Duration::from_millis(100);

#[derive(Default)]
struct Zones {
    /// Those whose secondaries are to be notified even if the serial stands.
    forced: BTreeSet<Name>,
    /// The serial that each zone's secondaries were last told of.
    told: BTreeMap<Name, u32>,
    /// Secondaries whose silence has been logged.
    silent: BTreeSet<SocketAddr>,
}

pub struct Notifier {
    service: Arc<Service>,
    changes: ChangedZones,
    zones: Mutex<Zones>,
}

#[cfg_attr(not(feature = "powerdns"), allow(dead_code, reason = "parts serve only the API"))]
impl Notifier {
    /// A notifier that hears of every zone that is served or changes.
    pub fn new(service: Arc<Service>) -> Self {
        Self { changes: service.feed.record_changes(), service, zones: Mutex::default() }
    }

    /// Notifies a zone's secondaries, whether or not it has changed.
    pub fn force(&self, apex: &Name, serial: u32) {
        self.zones().told.insert(apex.clone(), serial);
        self.zones().forced.insert(apex.clone());
        self.changes.add([apex]);
    }

    pub fn notified_serial(&self, apex: &Name) -> u32 {
        self.zones().told.get(apex).copied().unwrap_or(0)
    }

    fn zones(&self) -> MutexGuard<'_, Zones> {
        self.zones.lock().expect("not poisoned")
    }
}

/// Runs for as long as the server does.
pub async fn send_notifications(notifier: Arc<Notifier>, tasks: Tasks) {
    let (service, sockets) = (&notifier.service, Arc::new(Semaphore::new(MAX_SOCKETS)));
    service.feed.server_ready().await;
    // Replacing a zone's guard ends the retries for its earlier serial.
    let mut running: BTreeMap<Name, DropGuard> = BTreeMap::new();
    loop {
        let pending = notifier.changes.next().await;
        let state = service.storage.served();
        for apex in pending {
            let forced = notifier.zones().forced.remove(&apex);
            let metadata = &state.zone(&apex).header.metadata;
            let listed = metadata.get(metadata::ALSO_NOTIFY).iter();
            let listed = listed.filter_map(|text| parse_server(text, 53).ok());
            let targets: BTreeSet<_> =
                listed.chain(service.config.notify.iter().map(|it| it.0)).collect();
            let serial = service.feed.served().zone(apex.wire()).and_then(|z| z.serial());
            let Some(serial) = serial else {
                notifier.zones().told.remove(&apex);
                running.remove(&apex);
                continue;
            };
            if targets.is_empty()
                || notifier.zones().told.insert(apex.clone(), serial) == Some(serial) && !forced
            {
                continue;
            }
            // As in PowerDNS, the first key that may transfer a zone signs for it.
            let names = metadata.names(metadata::TRANSFER_KEYS);
            let mut names = names.chain(service.config.notify_key.clone());
            let key = names.find_map(|name| service.key(&name, &state));
            let outdated = CancellationToken::new();
            for target in targets {
                let notice = Notice { apex: apex.clone(), target, key: key.clone() };
                let delivery = notice.deliver(notifier.clone(), sockets.clone());
                tasks.spawn(outdated.clone().run_until_cancelled_owned(delivery));
            }
            running.insert(apex.clone(), outdated.drop_guard());
        }
        tokio::time::sleep(ROUND_GAP).await;
    }
}

struct Notice {
    apex: Name,
    target: SocketAddr,
    key: Option<Key>,
}

impl Notice {
    async fn deliver(self, notifier: Arc<Notifier>, sockets: Arc<Semaphore>) {
        let (host, target) = (self.apex.host(), self.target);
        for pause in PAUSES {
            tokio::time::sleep(Duration::from_secs(pause)).await;
            let _socket = sockets.acquire().await;
            let Ok(Ok(rcode)) = tokio::time::timeout(REPLY_TIMEOUT, self.send()).await else {
                continue;
            };
            // A secondary that follows only some zones rejects the others, which is no fault.
            tracing::debug!("{target} answered the NOTIFY for {host} with {rcode}");
            let outcome = if rcode == Rcode::NOERROR { "accepted" } else { "rejected" };
            notifier.service.metrics.notifies.count(outcome);
            notifier.zones().silent.remove(&target);
            return;
        }
        notifier.service.metrics.notifies.count("unanswered");
        if notifier.zones().silent.insert(target) {
            tracing::warn!("{target} does not answer the NOTIFY for {host}; is it running?");
        }
    }

    async fn send(&self) -> io::Result<Rcode> {
        let (id, flags) = (fastrand::u16(..), u16::from(opcode::NOTIFY) << 11 | flag::AA);
        let mut packet = query_packet(id, flags, self.apex.wire(), RecordType::SOA);
        if let Some(key) = &self.key {
            Signer::for_request(key.clone(), id)
                .sign(&mut packet, crate::clock::unix_time().into());
        }
        client::over_udp(self.target, &packet, |_, reply| Some(Message::parse(reply)?.rcode()))
            .await
    }
}
