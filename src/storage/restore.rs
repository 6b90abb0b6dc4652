//! Makes what is stored that of a backup. Only serials differ from it, since none may go back.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::backup::Backup;
use super::layers::Stack;
use super::model::{Kind, Written, WrittenZone};
use super::{Scope, Storage, StorageError};
use crate::authority::store::Version;
use crate::clock::unix_time;
use crate::dns::name::Name;
use crate::dns::record_type::RecordType;
use crate::dns::serial::later;
use crate::feed::Feed;

/// What a restore tells its client, each on a line.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Event {
    /// Something that is about to change.
    Change(String),
    /// How many zones have been stored, of how many.
    Stored(usize, usize),
    Done(()),
    Error(String),
}

pub struct Restore {
    pub backup: Backup,
    pub feed: Feed,
    /// The zones that must be signed. They keep their keys if the backup has none for them.
    pub signed: Vec<Name>,
    /// The serial that a zone's secondaries were found to hold.
    pub at_secondaries: BTreeMap<Name, u32>,
}

impl Restore {
    /// Checks that the storage can take the backup, and says what would change.
    pub async fn prepare(self: &Arc<Self>, storage: &Storage) -> Result<Vec<String>, StorageError> {
        storage.latest(None).await?;
        if self.moves_keys(storage) {
            storage.latest(Some(Scope::Keys)).await?;
        }
        let (this, old, is_local) = (self.clone(), storage.served(), storage.is_local());
        let work = move || {
            for zone in this.backup.state.zones.values().filter(|_| !is_local) {
                Stack::default().plan(zone, false)?;
            }
            let mut new = Written::clone(&old);
            this.put_all(&mut new);
            Ok(describe(&old, &new))
        };
        self.feed.tasks().blocking(work).await
    }

    /// On disk this is one change. In a cluster each zone is one, and `stored` hears of it.
    pub async fn apply(
        self: &Arc<Self>,
        storage: &Storage,
        stored: impl Fn(usize, usize),
    ) -> Result<(), StorageError> {
        if storage.is_local() {
            return self.change(storage, Scope::Keys, Self::put_all).await;
        }
        // No zone may be without its keys meanwhile, so the old ones go last.
        let moves_keys = self.moves_keys(storage);
        if moves_keys {
            self.change(storage, Scope::Keys, Self::add_keys).await?;
        }
        let apexes = self.apexes(&storage.served());
        for (done, apex) in apexes.iter().cloned().enumerate() {
            stored(done, apexes.len());
            let scope = Scope::Zone(apex.clone());
            self.change(storage, scope, move |this, state| this.put_marked(state, &apex)).await?;
        }
        if moves_keys {
            self.change(storage, Scope::Keys, Self::put_keys).await?;
        }
        Ok(())
    }

    async fn change(
        self: &Arc<Self>,
        storage: &Storage,
        scope: Scope,
        put: impl Fn(&Self, &mut Written) + Send + Sync + 'static,
    ) -> Result<(), StorageError> {
        let this = self.clone();
        let edit = move |state: &mut Written| {
            put(&this, state);
            Ok(())
        };
        storage.change(scope, edit).await
    }

    /// In a cluster the rights for keys are optional, and are needed only if there are any.
    fn moves_keys(&self, storage: &Storage) -> bool {
        let has_any = |state: &Written| !state.keys.is_empty() || !state.signing_keys.is_empty();
        self.backup.has_keys && (has_any(&self.backup.state) || has_any(&storage.served()))
    }

    /// Those that go come first, which makes room for the others.
    fn apexes(&self, state: &Written) -> Vec<Name> {
        let saved = &self.backup.state.zones;
        let gone = state.zones.keys().filter(|apex| !saved.contains_key(*apex));
        gone.chain(saved.keys()).cloned().collect()
    }

    fn put_all(&self, state: &mut Written) {
        self.apexes(state).iter().for_each(|apex| self.put_zone(state, apex));
        if self.backup.has_keys {
            self.put_keys(state);
        }
    }

    fn add_keys(&self, state: &mut Written) {
        state.signing_keys.extend(self.backup.state.signing_keys.clone());
        let room = super::MAX_KEYS.saturating_sub(state.keys.len());
        state.keys.extend(self.backup.state.keys.clone().into_iter().take(room));
    }

    fn put_keys(&self, state: &mut Written) {
        let mut new = Written { zones: state.zones.clone(), ..self.backup.state.clone() };
        for apex in &self.signed {
            if !new.signing_keys_of(apex).are_active() {
                new.set_signing_keys(apex, state.signing_keys_of(apex));
            }
        }
        *state = new;
    }

    /// A replica that cannot read the keys must still know that the zone is signed.
    fn put_marked(&self, state: &mut Written, apex: &Name) {
        self.put_zone(state, apex);
        let keys = if self.backup.has_keys { &self.backup.state } else { &*state };
        let is_signed = keys.signing_keys_of(apex).are_active() && !self.signed.contains(apex);
        let mut zone = WrittenZone::clone(&state.zone(apex));
        if zone.header.metadata.is_signed() != is_signed {
            zone.header.metadata.set_signed(is_signed);
            state.insert(zone);
        }
    }

    fn put_zone(&self, state: &mut Written, apex: &Name) {
        let (saved, current) = (self.backup.state.zone(apex), state.zone(apex));
        let mut zone = if saved.header.kind == Kind::Slave {
            with_newer_copy(&saved, &current)
        } else if current.header.following.is_configured && !saved.is_in_use() {
            return;
        } else {
            let served = self.feed.served().zone(apex.wire()).and_then(|zone| zone.serial());
            with_later_serial(&saved, &current, served, self.at_secondaries.get(apex).copied())
        };
        if let id @ 1.. = current.header.metadata.last_key_id() {
            zone.header.metadata.note_key_id(id);
        }
        state.insert(zone);
    }
}

/// A secondary zone's serial is its primary's, so the only way not to go back is to keep the copy.
fn with_newer_copy(saved: &WrittenZone, current: &WrittenZone) -> WrittenZone {
    let mut zone = saved.clone();
    // Where the config does not ask for it, it goes on like one that the API has made.
    zone.header.following.is_configured = current.header.following.is_configured;
    if current.header.kind != Kind::Slave {
        return zone;
    }
    if current.header.following.is_configured {
        zone.header.following.primaries.clone_from(&current.header.following.primaries);
    }
    if current.serial().is_some() && latest([current.serial(), saved.serial()]) == current.serial()
    {
        zone.names = current.names.clone();
        zone.header.following.checked_at = current.header.following.checked_at;
        current.header.metadata.version().inspect(|it| zone.header.metadata.set_version(*it));
    }
    zone
}

/// The saved zone under a serial that follows each which has named other records.
fn with_later_serial(
    saved: &WrittenZone,
    current: &WrittenZone,
    served: Option<u32>,
    at_secondary: Option<u32>,
) -> WrittenZone {
    let edited = |zone: &WrittenZone| {
        zone.serial().map(|own| zone.header.metadata.serial_edit().apply(own, unix_time()))
    };
    let mut zone = saved.clone();
    let own = latest([saved.serial(), current.serial()]);
    set_serial(&mut zone, own);
    let differs = zone.names != current.names;
    if !differs {
        zone.names = current.names.clone();
    } else if own == current.serial() {
        set_serial(&mut zone, own.map(|it| it.wrapping_add(1)));
    }

    let [saved_version, current_version] = [saved, current].map(|it| it.header.metadata.version());
    let [saved_floor, current_floor] =
        [saved_version, current_version].map(|it| it.map(|it| it.serial));
    let (was_served, served) = (latest([edited(saved), saved_floor]), served.or(current_floor));
    let is_same = |serial| serial == was_served || !differs && serial == served;
    let at_secondary = at_secondary.filter(|it| !is_same(Some(*it))).map(|it| it.wrapping_add(1));
    let here = served.map(|it| it.wrapping_add(differs.into()));
    let floor = latest([edited(&zone), was_served, here, at_secondary]);
    // Without a version, the SOA or the clock gives the serial, as after any other write.
    let needs_none = saved_floor.or(current_floor).is_none()
        && (floor == edited(&zone) || !zone.header.own_zone && floor == here);
    let version = match current_version {
        Some(_) if !differs && floor == served => current_version,
        _ if needs_none || floor == saved_floor => None,
        // A digest that does not fit keeps IXFR from starting there.
        _ => floor.map(|serial| Version { serial, digest: 0 }),
    };
    version.inspect(|it| zone.header.metadata.set_version(*it));
    zone
}

fn latest(serials: impl IntoIterator<Item = Option<u32>>) -> Option<u32> {
    serials.into_iter().flatten().reduce(later)
}

fn set_serial(zone: &mut WrittenZone, serial: Option<u32>) {
    let Some(serial) = serial.filter(|it| zone.serial().is_some_and(|old| old != *it)) else {
        return;
    };
    let (apex, mut sets) = (zone.apex.clone(), zone.sets(&zone.apex));
    let soa = sets.iter_mut().filter(|set| set.rtype == RecordType::SOA);
    soa.flat_map(|set| &mut set.records).for_each(|record| record.set_serial(serial));
    zone.replace(&apex, sets);
}

/// A line for each zone and key that differs.
fn describe(old: &Written, new: &Written) -> Vec<String> {
    let mut lines = Vec::new();
    for (before, after) in old.changed_zones(new) {
        let (host, had, has) = (after.apex.host(), before.names.len(), after.names.len());
        lines.push(match (before.is_in_use(), after.is_in_use()) {
            (false, false) => continue,
            (false, true) => format!("add {host} (names: {has})"),
            (true, false) => format!("delete {host} (names: {had})"),
            (true, true) => format!("replace {host} (names: {had} now, {has} in the backup)"),
        });
    }
    for (name, key) in super::model::changes(&old.keys, &new.keys) {
        let verb = match (old.keys.contains_key(name), key) {
            (false, _) => "add",
            (true, Some(_)) => "replace",
            (true, None) => "delete",
        };
        lines.push(format!("{verb} the TSIG key {}", name.host()));
    }
    for (apex, keys) in super::model::changes(&old.signing_keys, &new.signing_keys) {
        let entry_points = |state: &Written| {
            let keys = state.signing_keys_of(apex).in_use().into_iter().filter(|it| it.signs_keys);
            BTreeSet::from_iter(keys.map(|key| key.public.0))
        };
        let (host, before) = (apex.host(), entry_points(old));
        let verb = if keys.is_some() { "restore" } else { "delete" };
        let is_new = !before.is_empty() && before != entry_points(new);
        let warning = if is_new { "; its DS is then no longer the one served now" } else { "" };
        lines.push(format!("{verb} the signing keys of {host}{warning}"));
    }
    lines
}
