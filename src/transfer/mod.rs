//! Zone transfers to secondaries: whole (RFC 5936), or what has changed (RFC 1995).

mod journal;
pub mod notify;
mod signed_zone;
mod versions;

use std::collections::HashSet;
use std::iter::Peekable;
use std::sync::Arc;

use tokio::sync::{Semaphore, mpsc};

use self::versions::Versions;
use crate::access::exchange::{Denial, Exchange};
use crate::access::{Access, Client};
use crate::authority::answer::{Record, Transport};
use crate::authority::store::{Lacking, Set, Zone};
use crate::dns::name::Name;
use crate::dns::rdata;
use crate::dns::record_type::RecordType;
use crate::dns::serial;
use crate::dns::wire::{
    ExtendedError, MAX_MESSAGE, Message, MessageWriter, Rcode, Section, WireRecord, class, flag,
};
use crate::sources::written::Service;
use crate::storage::Place;
use crate::tasks::Tasks;

/// Each holds a version of the store, and one of the listeners' slots, while it runs.
const MAX_AT_ONCE: usize = 16;
/// Compression reaches only this far into a message.
const MESSAGE_SIZE: usize = 16_384;

type Entries<'a> = Box<dyn Iterator<Item = Record<'a>> + Send + 'a>;

/// Hands the served zones to secondaries.
pub struct Transfers {
    service: Arc<Service>,
    pub versions: Versions,
    slots: Semaphore,
}

impl Transfers {
    pub fn new(service: Arc<Service>, place: &Place) -> Self {
        let versions = Versions::new(service.clone(), place);
        Self { service, versions, slots: Semaphore::new(MAX_AT_ONCE) }
    }

    /// Answers an AXFR or IXFR. Returns whether the client read all of it.
    pub async fn serve(
        &self,
        exchange: &mut Exchange<'_>,
        request: &Message,
        client: &Client,
    ) -> Result<bool, Denial> {
        let (service, apex) = (&self.service, exchange.name());
        let zone = self.admit(&apex, exchange.query.class, client)?;
        let over_udp = exchange.request.asker.transport == Transport::Udp;
        let held = match exchange.query.rtype {
            RecordType::IXFR => {
                let soa = request.authorities.iter().find(|record| record.rtype == RecordType::SOA);
                Some(soa.and_then(|soa| rdata::soa::serial(&soa.value)).ok_or(Rcode::FORMERR)?)
            }
            _ if over_udp => {
                return Err(Denial::new(
                    Rcode::NOTIMP,
                    ExtendedError::NOT_SUPPORTED,
                    "AXFR needs TCP",
                ));
            }
            _ => None,
        };
        let zone = self.versions.for_transfer(zone).await?;
        let serial = zone.serial().unwrap_or_default();
        // Over UDP, a lone newer SOA sends the secondary to TCP (RFC 1995 section 2).
        if over_udp || held.is_some_and(|held| held == serial || serial::is_later(held, serial)) {
            service.metrics.transfers.count("soa_only");
            send_all(exchange, Box::new(soa(&zone))).await;
            return Ok(true);
        }
        let Ok(_slot) = self.slots.try_acquire() else {
            let text = "too many transfers are running; try again";
            return Err(Denial::new(Rcode::SERVFAIL, ExtendedError::OTHER, text));
        };
        // Signatures that were made here are not kept, so no difference can take them back.
        let old = held.and_then(|held| self.versions.find(&apex, held));
        let (outcome, is_sent) = match old.filter(|old| old.keys().is_none()) {
            _ if zone.keys().is_some() => {
                ("complete", send_signed(exchange, zone, service.feed.tasks()).await)
            }
            Some(old) => ("incremental", send_all(exchange, difference(&old, &zone)).await),
            None => ("complete", send_all(exchange, whole(&zone)).await),
        };
        service.metrics.transfers.count(if is_sent { outcome } else { "aborted" });
        if is_sent {
            let (host, to) = (apex.host(), client.address);
            tracing::info!("{host} was transferred to {to} with serial {serial}");
        }
        Ok(is_sent)
    }

    /// The zone, if the client may have it and it is complete.
    fn admit(&self, apex: &Name, class: u16, client: &Client) -> Result<Arc<Zone>, Denial> {
        let (service, snapshot) = (&self.service, self.service.feed.served());
        // The zone, and the metadata that says who may have it, can be among what is still to load.
        if snapshot.may_gain_zones() {
            return Err(Denial::LOADING);
        }
        let metadata = &service.storage.served().zone(apex).header.metadata;
        if !(Access { config: &service.config, client, zone: apex, metadata })
            .may_transfer(&snapshot)
        {
            return Err(Denial::refused(match client.key {
                Some(_) => "this key may not transfer this zone",
                None => "a transfer needs a TSIG key, or an address in allow-transfer",
            }));
        }
        let zone = snapshot.zone(apex.wire()).filter(|_| class == class::IN);
        match zone.and_then(|zone| snapshot.lacking(zone)) {
            None => zone.cloned().ok_or(Denial::NO_SUCH_ZONE),
            Some(Lacking::Source) => Err(Denial::LOADING),
            Some(other) => Err(Denial::new(Rcode::SERVFAIL, ExtendedError::OTHER, other.into())),
        }
    }
}

fn soa(zone: &Zone) -> impl Iterator<Item = Record<'_>> {
    zone.soa().into_iter().flat_map(|soa| records(zone.apex().wire(), soa))
}

fn entries<'a>(zone: &'a Zone, name: &'a [u8]) -> impl Iterator<Item = Record<'a>> {
    zone.transferred(name).flat_map(move |set| records(name, set))
}

fn records<'a>(name: &'a [u8], set: Set<'a>) -> impl Iterator<Item = Record<'a>> {
    set.values().map(move |value| Record {
        name,
        rtype: set.rtype(),
        ttl: set.ttl_of(value),
        value,
    })
}

/// Every record, between two copies of the SOA.
fn whole(zone: &Zone) -> Entries<'_> {
    let body = zone.iter().flat_map(|(name, _)| entries(zone, name));
    Box::new(soa(zone).chain(body).chain(soa(zone)))
}

/// One step from `old` to `new`, however many versions lie between (RFC 1995 section 6).
fn difference<'a>(old: &'a Zone, new: &'a Zone) -> Entries<'a> {
    let only_in = |zone: &'a Zone, other: &'a Zone, names: Vec<&'a [u8]>| {
        let identity = |it: &Record<'a>| (it.rtype, it.ttl, it.value);
        let lacking = move |name| {
            let others: HashSet<_> = entries(other, name).map(|it| identity(&it)).collect();
            entries(zone, name).filter(move |it| !others.contains(&identity(it)))
        };
        soa(zone).chain(names.into_iter().flat_map(lacking))
    };
    let names = new.names_changed_since(old);
    let (deleted, added) = (only_in(old, new, names.clone()), only_in(new, old, names));
    Box::new(soa(new).chain(deleted).chain(added).chain(soa(new)))
}

/// Signs the zone off the async threads, at the pace of its reader.
async fn send_signed(exchange: &mut Exchange<'_>, zone: Arc<Zone>, tasks: &Tasks) -> bool {
    let (sender, mut batches) = mpsc::channel::<Vec<WireRecord>>(2);
    let sign = move || signed_zone::sign(&zone, zone.keys()?, |it| sender.blocking_send(it).ok());
    let send = async move {
        while let Some(batch) = batches.recv().await {
            let records = batch.iter().map(Record::from);
            if !send_all(exchange, Box::new(records)).await {
                return false;
            }
        }
        true
    };
    matches!(tokio::join!(tasks.blocking(sign), send), (Some(()), true))
}

/// Returns whether every entry was sent.
async fn send_all(exchange: &mut Exchange<'_>, entries: Entries<'_>) -> bool {
    let mut entries = entries.peekable();
    while entries.peek().is_some() {
        let mut sizes = [MESSAGE_SIZE, MAX_MESSAGE].into_iter();
        let Some(message) = sizes.find_map(|size| pack(exchange, size, &mut entries)) else {
            exchange.reply(Rcode::SERVFAIL, None).await;
            return false;
        };
        if !exchange.send(message).await {
            return false;
        }
        // A fast reader never makes the send wait, and other tasks need this thread too.
        tokio::task::yield_now().await;
    }
    true
}

/// A message with as many entries as fit, unless none does.
fn pack<'a>(
    exchange: &Exchange<'_>,
    size: usize,
    entries: &mut Peekable<Entries<'a>>,
) -> Option<Vec<u8>> {
    let mut out = exchange.buffer(size);
    let mut message = MessageWriter::reply_to(exchange.query, &[], &mut out);
    message.flags |= flag::AA;
    let mut fits = |&Record { name, rtype, ttl, value }: &Record<'a>| {
        message.record(Section::Answer, name, rtype, ttl, value).is_ok()
    };
    let count = std::iter::from_fn(|| entries.next_if(&mut fits)).count();
    let length = message.finish(Rcode::NOERROR, None);
    out.truncate(length);
    (count > 0).then_some(out)
}
