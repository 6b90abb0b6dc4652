//! The fuzz targets' way in to parsers that are not public.

use std::net::IpAddr;

use crate::authority::store::Claim;
use crate::dns::name::Name;
use crate::dns::wire::{Message, WireRecord, class};
use crate::forward::{MAX_TTL, Resolution};
use crate::net::client::Question;
use crate::sources::files::hosts;
use crate::sources::kubernetes::corefile::{self, Data, MAIN_KEY};
use crate::sources::secondary::copy::{Incoming, Progress};
use crate::storage::model::WrittenZone;

/// What a hosts file claims.
pub fn hosts_file(text: &str) -> Vec<Claim> {
    let hosts = hosts::parse("hosts", text.as_bytes(), text.len()).unwrap_or_default().0;
    let sets = hosts.iter().flat_map(|(name, node)| node.sets().map(move |set| (name, set)));
    sets.map(|(name, set)| set.to_claim(&Name::from_wire(name))).collect()
}

/// The answers that are kept of an upstream's reply to its own question.
pub fn upstream_reply(reply: Message) -> Option<Vec<WireRecord>> {
    let (name, rtype, _) = reply.questions.first()?.clone();
    let kept = Resolution::of(&Question::new(name, rtype), reply, |_| true, MAX_TTL);
    let answers = kept.answers().map(|it| WireRecord {
        name: Name::from_wire(it.name),
        rtype: it.rtype,
        class: class::IN,
        ttl: it.ttl,
        value: it.value.into(),
    });
    Some(answers.collect())
}

/// The serial of a secondary zone after each of these transfers that was taken.
pub fn transfers(apex: Name, transfers: impl Iterator<Item = Vec<WireRecord>>) -> Vec<Option<u32>> {
    let mut zone = WrittenZone::new(apex);
    let take = |records| {
        let mut incoming = Incoming::new(zone.clone(), true);
        incoming.take(records).ok().filter(|it| matches!(it, Progress::Finished { .. }))?;
        zone = incoming.finish().ok()?;
        Some(zone.serial())
    };
    transfers.filter_map(take).collect()
}

/// A Corefile with zonelet's block, and that again without it.
pub fn corefile(text: &str, zones: &[Name], server: IpAddr) -> [String; 2] {
    let data = Data::from([(MAIN_KEY.into(), text.into())]);
    let edited = corefile::with_zonelet(&data, None, zones, server).0;
    [edited[MAIN_KEY].clone(), corefile::without_zonelet(&edited)[MAIN_KEY].clone()]
}
