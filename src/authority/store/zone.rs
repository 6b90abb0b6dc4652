//! One zone as queries see it: a file's table, under an overlay of the names that claims touch.

use std::sync::Arc;

use super::hosts::Hosts;
use super::node::{Node, Set};
use super::overlay::{Entry, Overlay};
use super::settings::ZoneSettings;
use super::table::Table;
use super::{Rank, digest};
use crate::authority::signing::Keys;
use crate::authority::synthesis::Spelling;
use crate::dns::name::{ASTERISK, MAX_NAME, Name};
use crate::dns::record_type::RecordType;

/// An immutable version of a zone. Copies share all that they have in common.
#[derive(Clone)]
pub struct Zone {
    pub(super) apex: Name,
    pub(super) settings: Arc<ZoneSettings>,
    pub(super) file: Option<Arc<Table>>,
    /// Only the overrides have these, for the names to which their file gives no records.
    pub(super) hosts: Option<Arc<[Arc<Hosts>]>>,
    pub(super) keys: Option<Arc<Keys>>,
    pub(super) signing_period: u32,
    /// The names that have an NSEC or NSEC3, in their order.
    pub(super) denial_owners: imbl::OrdSet<Name>,
    /// An entry replaces the file's node of that name, and already holds what is left of it.
    pub(super) overlay: Overlay,
    /// The apex is needed for every negative answer, so it is kept at hand. Only this copy has
    /// the serial that is served.
    apex_node: Option<Arc<[u8]>>,
    pub(super) counts: Counts,
}

/// Counts over the overlay, so that lookups skip the steps that cannot apply.
#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    cuts: isize,
    wildcards: isize,
    cluster_wildcards: isize,
    /// ALIAS records of the first rank of which no address is known.
    unresolved: isize,
    /// Records beyond those of the file.
    records: isize,
    pub fallbacks: isize,
    /// What the overlay adds to the file's digest.
    pub digest: u64,
}

impl Zone {
    pub(super) fn new(apex: Name, settings: ZoneSettings, file: Option<Arc<Table>>) -> Self {
        let apex_node = file.as_ref().and_then(|file| Some(file.get(apex.wire())?.0.into()));
        let denial_owners =
            file.as_ref().map(|file| file.denial_owners.clone()).unwrap_or_default();
        let (keys, signing_period, overlay, counts) = Default::default();
        Self {
            apex,
            settings: Arc::new(settings),
            file,
            hosts: None,
            keys,
            signing_period,
            denial_owners,
            overlay,
            apex_node,
            counts,
        }
    }

    /// The zone's name.
    pub fn apex(&self) -> &Name {
        &self.apex
    }

    /// The zone's choices, with the synthesis that it has or inherits.
    pub fn settings(&self) -> &ZoneSettings {
        &self.settings
    }

    /// The zone file's contents, if the zone came from one.
    pub fn file(&self) -> Option<&Table> {
        self.file.as_deref()
    }

    /// Set if the zone is signed here.
    pub fn keys(&self) -> Option<&Keys> {
        self.keys.as_deref()
    }

    /// The period for which a transfer of this version is signed.
    pub fn signing_period(&self) -> u32 {
        self.signing_period
    }

    /// Whether its answers have signatures.
    pub fn is_signed(&self) -> bool {
        self.keys.is_some() || self.is_presigned()
    }

    /// Whether it is served with the signatures that its file or primary gave it.
    pub fn is_presigned(&self) -> bool {
        let has = |rtype| self.node(self.apex.wire()).is_some_and(|node| node.get(rtype).is_some());
        !self.denial_owners.is_empty()
            && self.keys.is_none()
            && has(RecordType::DNSKEY)
            && has(RecordType::RRSIG)
    }

    /// The SOA set.
    pub fn soa(&self) -> Option<Set<'_>> {
        Node(self.apex_node.as_ref()?).get(RecordType::SOA)
    }

    /// The TTL of denials (RFC 2308 section 3, RFC 9077).
    pub fn negative_ttl(&self) -> u32 {
        self.soa().map_or(0, Set::negative_ttl)
    }

    /// The serial that is served.
    pub fn serial(&self) -> Option<u32> {
        crate::dns::rdata::soa::serial(self.soa()?.first())
    }

    /// The serial before any [`SerialPolicy`](super::SerialPolicy).
    pub fn own_serial(&self) -> Option<u32> {
        let apex = self.apex.wire();
        let node = self.entry(apex).map(|entry| entry.node).or_else(|| self.file()?.get(apex))?;
        crate::dns::rdata::soa::serial(node.get(RecordType::SOA)?.first())
    }

    /// The same zone, which serves this serial.
    pub fn with_serial(&self, serial: u32) -> Self {
        let apex_node = self.apex_node.as_ref().map(|node| Node(node).with_serial(serial).into());
        Self { apex_node, ..self.clone() }
    }

    /// How many records the zone stores.
    pub fn records(&self) -> usize {
        self.file().map_or(0, Table::records).saturating_add_signed(self.counts.records)
    }

    /// Whether a file or a client has given it an ALIAS whose addresses are not known.
    pub(super) fn has_unresolved_alias(&self) -> bool {
        self.counts.unresolved > 0
    }

    /// The node of a lower-case name within the zone, whether or not a delegation hides it.
    pub fn node(&self, name: &[u8]) -> Option<Node<'_>> {
        if name.len() == self.apex.wire().len() {
            return self.apex_node.as_deref().map(Node);
        }
        let node = match self.entry(name) {
            Some(entry) => return entry.existing(),
            None => self.file.as_ref()?.get(name),
        };
        match &self.hosts {
            // Their wildcards are all in the file.
            Some(hosts) if !node.is_some_and(Node::has_records) && !name.starts_with(ASTERISK) => {
                hosts.iter().find_map(|hosts| hosts.get(name)).or(node)
            }
            _ => node,
        }
    }

    /// Every stored name with its records, in no particular order. Some have none.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], Node<'_>)> {
        let from_file = self.file().into_iter().flat_map(Table::iter);
        let claimed = self.overlay.iter().map(|(name, entry)| (name, entry.node));
        let hosts = self.hosts.as_deref().unwrap_or_default();
        let from_hosts = hosts.iter().enumerate().flat_map(move |(index, own)| {
            own.iter().filter(move |(name, _)| {
                !self.file().and_then(|file| file.get(name)).is_some_and(Node::has_records)
                    && hosts[..index].iter().all(|earlier| earlier.get(name).is_none())
            })
        });
        from_file.filter(|(name, _)| self.entry(name).is_none()).chain(claimed).chain(from_hosts)
    }

    /// What a name within the zone spells.
    pub fn spelling(&self, name: &[u8]) -> Spelling {
        self.settings.synthesis.as_ref().map_or(Spelling::Nothing, |zone| zone.read(name))
    }

    /// The node of `*.parent`.
    pub fn wildcard(&self, parent: &[u8]) -> Option<Node<'_>> {
        let mut buffer = [0; MAX_NAME];
        let name = buffer.get_mut(..ASTERISK.len() + parent.len())?;
        let (label, rest) = name.split_at_mut(ASTERISK.len());
        label.copy_from_slice(ASTERISK);
        rest.copy_from_slice(parent);
        self.node(name)
    }

    pub(super) fn has_cuts(&self) -> bool {
        self.counts.cuts > 0 || self.file().is_some_and(|file| file.has_cuts)
    }

    pub(super) fn has_wildcards(&self) -> bool {
        self.counts.wildcards > 0 || self.file().is_some_and(|file| file.has_wildcards)
    }

    pub(super) fn has_cluster_wildcards(&self) -> bool {
        self.counts.cluster_wildcards > 0
    }

    /// Whether lookups will mostly miss the processor's nearer caches.
    pub(super) fn is_large(&self) -> bool {
        self.overlay.is_large() || self.file().is_some_and(Table::is_large)
    }

    /// Where a name would be in the overlay and in the file, as far as each is large.
    pub(super) fn locate(&self, name: &[u8]) -> (Option<usize>, Option<u64>) {
        let in_file = self.file().filter(|file| file.is_large()).map(|file| file.hash_of(name));
        (self.overlay.is_large().then(|| self.overlay.position(name)), in_file)
    }

    /// Reads the memory that [`Self::node`] will read for a name that was located.
    pub(super) fn touch(&self, (in_overlay, in_file): (Option<usize>, Option<u64>)) {
        if let Some(position) = in_overlay {
            self.overlay.touch(position);
        }
        if let Some((file, hash)) = self.file().zip(in_file) {
            file.touch(hash);
        }
    }

    #[inline]
    pub(super) fn entry(&self, name: &[u8]) -> Option<Entry<'_>> {
        self.overlay.get(name)
    }

    /// Puts a name into the overlay, or takes it out.
    pub(super) fn set_entry(&mut self, name: &Name, entry: Option<Entry<'_>>) {
        let node = entry.map(|entry| entry.node);
        if *name == self.apex {
            self.apex_node = node.or_else(|| self.file()?.get(name.wire())).map(|it| it.0.into());
        }
        let mut counts = self.counts;
        let old = self.entry(name.wire()).map(|old| old.node);
        for (counted, sign) in [(old, -1), (node, 1)] {
            if let Some(node) = counted.filter(|_| old != node) {
                self.count(name, node, sign, &mut counts);
            }
        }
        self.counts = counts;
        self.overlay.set(name.wire(), entry);
        let denies = |set: Set<'_>| matches!(set.rtype(), RecordType::NSEC | RecordType::NSEC3);
        if self.node(name.wire()).is_some_and(|node| node.sets().any(denies)) {
            self.denial_owners.insert(name.clone());
        } else if !self.denial_owners.is_empty() {
            self.denial_owners.remove(name);
        }
    }

    /// Sets the nodes of many names below the apex. None has, or had, an NSEC or NSEC3. Returns
    /// those that are new, unless nothing has changed.
    pub(super) fn set_plain_nodes<'a>(
        &mut self,
        nodes: &[(&'a Name, Node<'_>)],
    ) -> Option<Vec<&'a Name>> {
        let (mut counts, mut new_names, mut has_changed) = (self.counts, Vec::new(), false);
        for &(name, node) in nodes {
            match self.entry(name.wire()) {
                Some(old) if old.node == node => continue,
                Some(old) => self.count(name, old.node, -1, &mut counts),
                None => new_names.push(name),
            }
            self.count(name, node, 1, &mut counts);
            has_changed = true;
        }
        has_changed.then(|| {
            let nodes = nodes.iter().map(|(name, node)| (name.wire(), *node));
            self.counts = counts;
            self.overlay.set_nodes(nodes, new_names.len());
            new_names
        })
    }

    fn count(&self, name: &Name, node: Node<'_>, sign: isize, counts: &mut Counts) {
        let records = |node: Node<'_>| node.sets().flat_map(Set::values).count() as isize;
        let digest = |node| digest::digest(name.wire(), node);
        let covered = self.file().and_then(|file| file.get(name.wire()));
        let is_wildcard = name.is_wildcard();
        let from_cluster = node.address_rank().is_some_and(Rank::is_from_cluster);
        counts.cuts += sign * isize::from(node.is_cut(*name == self.apex));
        counts.wildcards += sign * isize::from(is_wildcard);
        counts.cluster_wildcards += sign * isize::from(is_wildcard && from_cluster);
        let is_direct = node.address_rank() == Some(Rank::Direct);
        let has_address = || node.sets().any(Set::is_flattened);
        counts.unresolved +=
            sign * isize::from(is_direct && node.is_unresolved() && !has_address());
        counts.records += sign * (records(node) - covered.map_or(0, records));
        counts.fallbacks += sign * isize::from(node.address_rank() == Some(Rank::Fallback));
        let added = digest(node).wrapping_sub(covered.map_or(0, digest));
        counts.digest = counts.digest.wrapping_add(added.wrapping_mul(sign as u64));
    }
}
