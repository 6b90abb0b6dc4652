//! Applies changes: keeps the ledger, the zones and their serials.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::claim::{Claims, NoAddress};
use super::flatten::{Addresses, Flattener, Question};
use super::hosts::HostsFiles;
use super::ledger::{Ledger, StoredZone};
use super::owner::{Owner, OwnerKind};
use super::{Change, Reach, SerialPolicy, Settings, Snapshot, Table, Zone, generated, key_records};
use crate::authority::signing::{Keys, Signatures};
use crate::dns::name::Name;
use crate::dns::serial;

/// Edited serials follow the clock this closely, in seconds.
const EDIT_PERIOD: u32 = 3600;

/// The reasons why a zone is served, besides the settings.
#[derive(Default)]
struct Declared {
    /// By source, the latest last.
    files: Vec<(String, Arc<Table>)>,
    by_client: bool,
    /// Such a zone gets no generated records, and so has no SOA until its copy comes.
    is_secondary: bool,
}

/// The names of a writable file that have lost all their sets, and all names below them.
#[derive(Default)]
pub(super) struct Deleted {
    pub names: HashSet<Name>,
    /// How many of those lie directly below each name.
    pub children: HashMap<Name, u32>,
}

/// A batch of changes, which queries see all at once. See [`Store::change`](super::Store::change).
pub struct Writer {
    pub(super) settings: Settings,
    pub(super) ledger: Ledger,
    pub(super) hosts: HostsFiles,
    pub(super) draft: Snapshot,
    pub(super) flattener: Flattener,
    /// By the apex of each writable file.
    pub(super) deleted: HashMap<Name, Deleted>,
    declared: BTreeMap<Name, Declared>,
    keys: BTreeMap<Name, Arc<Keys>>,
    signing_period: u32,
    /// The serial of each generated zone.
    serials: HashMap<Name, u32>,
    /// Generated zones that changed after their serial was last stepped.
    serials_due: BTreeSet<Name>,
    serial_policies: HashMap<Name, SerialPolicy>,
    least_serials: HashMap<Name, u32>,
    /// The period in which all policies were last applied.
    edit_period: u32,
    touched_serials: Vec<Name>,
    pub(super) touched_zones: BTreeSet<Name>,
    pub(super) touched_names: Vec<Name>,
    /// The claimed names that hide what lies below them.
    pub(super) cuts: BTreeSet<Name>,
    pub(super) change: Change,
}

impl Writer {
    pub(super) fn new(settings: Settings) -> Self {
        Self {
            touched_zones: settings.zones.keys().cloned().collect(),
            settings,
            ledger: Ledger::default(),
            hosts: HostsFiles::default(),
            draft: Snapshot::default(),
            flattener: Flattener::default(),
            deleted: HashMap::default(),
            declared: BTreeMap::new(),
            keys: BTreeMap::new(),
            signing_period: 0,
            serials: HashMap::default(),
            serials_due: BTreeSet::new(),
            serial_policies: HashMap::default(),
            least_serials: HashMap::default(),
            edit_period: 0,
            touched_serials: Vec::new(),
            touched_names: Vec::new(),
            cuts: BTreeSet::new(),
            change: Change::default(),
        }
    }

    /// Replaces all that `owner` claims. Claims without values are left out.
    pub fn set(&mut self, owner: Owner, mut claims: Claims) {
        claims.sets.retain(|claim| !claim.values.is_empty());
        claims.sets.shrink_to_fit();
        if self.ledger.get(&owner).is_some_and(|known| known.claims == claims) {
            return;
        }
        self.remove(&owner);
        if !claims.sets.is_empty() || !claims.notes.is_empty() {
            self.touched_names.extend(claims.sets.iter().map(|claim| claim.name.clone()));
            self.ledger.insert(owner, claims);
        }
    }

    /// Withdraws all that `owner` claims.
    pub fn remove(&mut self, owner: &Owner) {
        if let Some(account) = self.ledger.remove(owner) {
            self.touched_names.extend(account.claims.sets.iter().map(|claim| claim.name.clone()));
        }
    }

    /// Replaces the stored zone of a zone. The new one differs only in the `changed` names.
    pub fn set_stored_zone<'a>(
        &mut self,
        apex: &Name,
        owner: Owner,
        stored: Arc<dyn StoredZone>,
        changed: impl Iterator<Item = &'a Name>,
    ) {
        let is_secondary = owner.kind == OwnerKind::Secondary;
        let reasons = (is_secondary || stored.stands_alone(), is_secondary);
        let known = self.declared.get(apex).map(|zone| (zone.by_client, zone.is_secondary));
        if known.unwrap_or_default() != reasons {
            let zone = self.declare(apex);
            (zone.by_client, zone.is_secondary) = reasons;
        }
        self.touched_names.extend(changed.cloned());
        if stored.names_from(apex).next().is_some() {
            self.ledger.stored_zones.insert(apex.clone(), (owner, stored));
        } else {
            self.ledger.stored_zones.remove(apex);
        }
    }

    /// Says what can raise a zone's serial.
    pub fn set_serial_policy(&mut self, apex: &Name, policy: SerialPolicy) {
        let old = match policy == SerialPolicy::default() && !self.least_serials.contains_key(apex)
        {
            true => self.serial_policies.remove(apex),
            false => self.serial_policies.insert(apex.clone(), policy),
        };
        if old.unwrap_or_default() != policy {
            self.touched_serials.push(apex.clone());
        }
    }

    /// What `owner` claims.
    pub fn claims(&self, owner: &Owner) -> Option<&Claims> {
        self.ledger.get(owner).map(|account| &account.claims)
    }

    /// Every owner that has claims, in no particular order.
    pub fn owners(&self) -> impl Iterator<Item = &Owner> {
        self.ledger.accounts().map(|account| &account.owner)
    }

    /// Serves a zone from a source's file. Of several sources' files, the latest is served.
    pub fn set_file(&mut self, source: &str, table: impl Into<Arc<Table>>) {
        let table = table.into();
        self.remove_file(source, table.apex());
        self.declare(table.apex()).files.push((source.into(), table.clone()));
    }

    /// Stops serving the file that a source has for a zone.
    pub fn remove_file(&mut self, source: &str, apex: &Name) {
        self.declare(apex).files.retain(|(owner, _)| owner != source);
    }

    /// Signs a zone whenever it is served, or stops that.
    pub fn set_keys(&mut self, apex: &Name, keys: Option<Keys>) {
        let is_signed = keys.is_some();
        let before = match keys {
            Some(keys) => self.keys.insert(apex.clone(), Arc::new(keys)),
            None => self.keys.remove(apex),
        };
        if is_signed || before.is_some() {
            self.touched_zones.insert(apex.clone());
        }
    }

    /// Replaces the settings. Every zone is worked out anew.
    pub fn configure(&mut self, settings: Settings) {
        let served = self.draft.zones().map(|zone| &zone.apex);
        self.touched_zones.extend(served.chain(settings.zones.keys()).cloned());
        self.settings = settings;
    }

    /// Names the sources that have never been read, and says where each can claim.
    pub fn set_unread(&mut self, unread: impl IntoIterator<Item = (String, Reach)>) {
        let unread: Arc<[_]> = unread.into_iter().collect();
        if unread != self.draft.unread {
            self.touched_names.extend(self.flattener.dependents(&Name::root(), true));
            self.draft.unread = unread;
        }
    }

    /// Says whether keys may be stored that have not been read.
    pub fn set_awaits_keys(&mut self, awaits_keys: bool) {
        self.draft.awaits_keys = awaits_keys;
    }

    /// Gives the name servers of generated zones other addresses.
    pub fn set_ns_addresses(&mut self, addresses: Vec<IpAddr>) {
        self.settings.ns_addresses = addresses;
        for (apex, serial) in self.serials.clone() {
            self.generate(&apex, serial);
        }
    }

    /// Has a zone serve at least this serial, whatever its policy.
    pub fn raise_serial(&mut self, apex: &Name, serial: u32) {
        self.least_serials.insert(apex.clone(), serial);
        self.serial_policies.entry(apex.clone()).or_default();
        self.touched_serials.push(apex.clone());
    }

    /// Takes the answer to one of [`Store::upstream_questions`](super::Store::upstream_questions).
    /// [`NoAddress::Pending`] forgets it.
    pub fn set_upstream_answer(
        &mut self,
        question: Question,
        answer: Result<Addresses, NoAddress>,
    ) {
        self.touched_names.extend(self.flattener.dependents(&question.0, false));
        match answer {
            Err(NoAddress::Pending) => self.flattener.upstream.remove(&question),
            answer => self.flattener.upstream.insert(question, answer),
        };
    }

    /// Whether the settings or a file make this a zone.
    pub fn is_configured(&self, apex: &Name) -> bool {
        self.settings.zones.contains_key(apex) || self.file(apex).is_some()
    }

    fn file(&self, apex: &Name) -> Option<&Arc<Table>> {
        self.declared.get(apex)?.files.last().map(|(_, table)| table)
    }

    fn declare(&mut self, apex: &Name) -> &mut Declared {
        self.touched_zones.insert(apex.clone());
        self.declared.entry(apex.clone()).or_default()
    }

    /// Brings the draft up to date with the ledger. `now` is in Unix seconds.
    pub(super) fn settle(&mut self, now: u32) -> Change {
        // A signed zone changes with its signatures, so that its serial steps before they run out.
        let period = Signatures::period_at(now);
        if period != self.signing_period {
            self.signing_period = period;
            self.touched_zones.extend(self.keys.keys().cloned());
        }
        self.draft.rotates = self.settings.rotate;
        let zones = std::mem::take(&mut self.touched_zones);
        zones.iter().for_each(|apex| self.rebuild_zone(apex, now));
        self.place_hosts(&zones);
        self.refresh_touched();
        self.announce_keys(&zones);
        self.refresh_touched();

        // A serial never runs ahead of the clock, so a restart cannot take it back.
        let changed = self.change.zones.iter().filter(|apex| self.serials.contains_key(*apex));
        self.serials_due.extend(changed.cloned());
        for apex in std::mem::take(&mut self.serials_due) {
            match self.serials.get(&apex) {
                Some(&serial) if serial < now => self.generate(&apex, now),
                Some(_) => _ = self.serials_due.insert(apex),
                None => {}
            }
        }
        self.refresh_touched();
        self.apply_serial_policies(now);
        self.change.upstream_questions = std::mem::take(&mut self.flattener.has_new_questions);
        self.change.serial_due = !self.serials_due.is_empty();
        std::mem::take(&mut self.change)
    }

    fn apply_serial_policies(&mut self, now: u32) {
        let mut apexes = std::mem::take(&mut self.touched_serials);
        apexes.extend(
            self.change.zones.iter().filter(|it| self.serial_policies.contains_key(*it)).cloned(),
        );
        let period = now / EDIT_PERIOD;
        if period != self.edit_period {
            self.edit_period = period;
            apexes.extend(self.serial_policies.keys().cloned());
        }
        for apex in apexes {
            let mut policy = self.serial_policies.get(&apex).copied().unwrap_or_default();
            let least = self.least_serials.get(&apex).copied();
            policy.floor = policy.floor.into_iter().chain(least).reduce(serial::later);
            if let Some(zone) = self.draft.zone(apex.wire())
                && let Some(serial) = policy.serial_of(zone, now)
                && Some(serial) != zone.serial()
            {
                self.draft.insert(zone.with_serial(serial));
                self.change.zones.insert(apex);
            }
        }
    }

    fn generate(&mut self, apex: &Name, serial: u32) {
        self.serials.insert(apex.clone(), serial);
        // In a cluster's domain, the server's name would be what each pod finds for `ns`.
        let is_searched = self.draft.cluster.as_ref().is_some_and(|it| it.apex == *apex);
        let addresses = if is_searched { &[] } else { &self.settings.ns_addresses[..] };
        let claims = generated::claims(apex, serial, addresses);
        self.set(generated::owner(apex), claims);
    }

    /// Claims the key records of the zones that changed, and of those whose parent may be new.
    fn announce_keys(&mut self, rebuilt: &BTreeSet<Name>) {
        if rebuilt.is_empty() && self.keys.is_empty() {
            return;
        }
        let mut apexes = self.change.zones.clone();
        for top in rebuilt {
            apexes.extend(self.zones_within(top).cloned());
        }
        for apex in apexes {
            self.set(key_records::owner(&apex), key_records::claims(&self.draft, &apex));
        }
    }

    /// The served zones at and below a name. Some may come twice.
    fn zones_within<'a>(&'a self, top: &'a Name) -> impl Iterator<Item = &'a Name> {
        let declared = self.declared.range::<Name, _>(top..).map(|(name, _)| name);
        let configured = self.settings.zones.range::<Name, _>(top..).map(|(name, _)| name);
        let within = move |name: &&Name| name.is_within(top);
        declared.take_while(within).chain(configured.take_while(within))
    }

    /// Starts a zone afresh, or removes it, and touches every name that this can move.
    fn rebuild_zone(&mut self, apex: &Name, now: u32) {
        let declared = self.declared.get(apex);
        let file = self.file(apex).cloned();
        let is_declared = file.is_some() || declared.is_some_and(|zone| zone.by_client);
        let is_configured = self.settings.zones.contains_key(apex);
        let is_secondary = declared.is_some_and(|zone| zone.is_secondary);
        if !is_declared {
            self.declared.remove(apex);
        }
        if is_configured && file.is_none() && !is_secondary {
            self.generate(apex, now);
        } else {
            self.serials.remove(apex);
            self.remove(&generated::owner(apex));
        }
        self.deleted.remove(apex);
        self.flattener.forget_zone(apex);
        self.touched_names.extend(self.flattener.dependents(apex, true));
        self.touched_names.extend(file.iter().flat_map(|file| file.aliases.iter().cloned()));
        let definition = |draft: &Snapshot| {
            draft.zone(apex.wire()).map(|zone| (zone.settings.clone(), zone.file.is_some()))
        };
        let before = definition(&self.draft);
        if is_declared || is_configured {
            let mut zone = Zone::new(apex.clone(), self.settings.for_zone(apex), file);
            (zone.keys, zone.signing_period) = (self.keys.get(apex).cloned(), self.signing_period);
            self.draft.insert(zone);
        } else {
            self.draft.remove(apex);
        }
        self.change.zones.insert(apex.clone());
        if definition(&self.draft) != before {
            self.change.redefined.insert(apex.clone());
        }

        let inner_zones = Vec::from_iter(self.zones_within(apex).cloned());
        let names = self.ledger.names_within(apex).chain(&inner_zones).chain([apex]);
        self.touched_names.extend(names.cloned());
    }
}
