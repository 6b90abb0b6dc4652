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
use crate::storage::backup::Backup;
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
        zone = incoming.finish().ok()?.0;
        Some(zone.serial())
    };
    transfers.filter_map(take).collect()
}

/// Reads bytes as a block of the disk, and as the lines between a backup's first and last. Returns
/// how many names the backup has if it is taken, and how many once it is written and read again.
pub fn stored(bytes: &[u8]) -> Option<[usize; 2]> {
    use sha2::Digest;

    let mut zone = WrittenZone::new(Name::root());
    _ = crate::storage::read_block(&mut zone, bytes);
    zone.all_sets().for_each(drop);

    let first = r#"{"zonelet_backup":1,"created":"2026-01-01T00:00:00Z","zones":0,"names":0,"has_keys":true}"#;
    let lines = [first.as_bytes(), b"\n", bytes, b"\n"].concat();
    let digest = data_encoding::HEXLOWER.encode(&sha2::Sha256::digest(&lines));
    let file = [lines, format!("{{\"sha256\":\"{digest}\"}}\n").into()].concat();
    let (backup, mut again) = (Backup::read(&file[..]).ok()?, Vec::new());
    backup.write(&mut again).ok()?;
    let names = |it: &Backup| it.state.zones.values().map(|zone| zone.names.len()).sum();
    Some([names(&backup), Backup::read(&again[..]).map_or(usize::MAX, |it| names(&it))])
}

/// A Corefile with zonelet's block, and that again without it.
pub fn corefile(text: &str, zones: &[Name], server: IpAddr) -> [String; 2] {
    let data = Data::from([(MAIN_KEY.into(), text.into())]);
    let edited = corefile::with_zonelet(&data, None, zones, server).0;
    [edited[MAIN_KEY].clone(), corefile::without_zonelet(&edited)[MAIN_KEY].clone()]
}
