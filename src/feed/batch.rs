//! What a source can put into the store: claims and whole tables, each with an owner. A batch
//! reaches only what its own source has put there.
#![cfg_attr(
    not(all(feature = "cli", feature = "kubernetes")),
    allow(dead_code, reason = "each feature's sources use a part")
)]

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::authority::signing::Keys;
use crate::authority::store::{
    Claims, Flaw, Hosts, Owner, SerialPolicy, ServiceTable, StoredZone, Table, Writer,
};
use crate::dns::name::Name;

/// Changes that queries see all at once.
pub struct Batch<'a> {
    writer: &'a mut Writer,
    source: &'a Arc<str>,
}

impl<'a> Batch<'a> {
    pub(super) fn new(writer: &'a mut Writer, source: &'a Arc<str>) -> Self {
        Self { writer, source }
    }

    /// Replaces all that `owner` claims.
    pub fn set_claims(&mut self, owner: Owner, claims: Claims) {
        self.writer.set(owner.fed_by(self.source), claims);
    }

    pub fn withdraw(&mut self, owner: Owner) {
        self.writer.remove(&owner.fed_by(self.source));
    }

    /// Replaces the claims of all of the source's owners.
    pub fn replace_claims(&mut self, owners: HashMap<Owner, Claims>) {
        let own = self.writer.owners().filter(|owner| owner.source == *self.source);
        let unfed = own.map(|owner| owner.clone().fed_by(&Arc::default()));
        let gone = Vec::from_iter(unfed.filter(|owner| !owners.contains_key(owner)));
        gone.into_iter().for_each(|owner| self.withdraw(owner));
        owners.into_iter().for_each(|(owner, claims)| self.set_claims(owner, claims));
    }

    /// Serves a zone from a file.
    pub fn set_file(&mut self, table: Arc<Table>) {
        self.writer.set_file(self.source, table);
    }

    pub fn remove_file(&mut self, apex: &Name) {
        self.writer.remove_file(self.source, apex);
    }

    /// Replaces the source's hosts files. Returns where names outside the zones clash.
    pub fn set_hosts(&mut self, files: &BTreeMap<Owner, Arc<Hosts>>) -> Vec<Flaw> {
        let fed = files.iter().map(|(owner, it)| (owner.clone().fed_by(self.source), it.clone()));
        self.writer.set_overrides(self.source, fed)
    }

    /// Replaces what is stored in a zone, which differs only in the `changed` names.
    pub fn set_stored_zone<'n>(
        &mut self,
        apex: &Name,
        owner: Owner,
        zone: Arc<dyn StoredZone>,
        changed: impl Iterator<Item = &'n Name>,
    ) {
        self.writer.set_stored_zone(apex, owner.fed_by(self.source), zone, changed);
    }

    /// Returns false if another source has one. Only the one that has it may use the next two.
    pub fn set_cluster_domain(&mut self, apex: &Name) -> bool {
        self.writer.set_cluster_domain(self.source, apex)
    }

    pub fn set_namespace(&mut self, name: &str, exists: bool) {
        self.writer.set_namespace(name, exists);
    }

    pub fn set_service(&mut self, service: &Name, table: Option<ServiceTable>) {
        self.writer.set_service(service, table);
    }

    /// Whether the settings or a file make this a zone.
    pub fn is_configured(&self, apex: &Name) -> bool {
        self.writer.is_configured(apex)
    }

    /// Says whether keys may be stored that have not been read.
    pub fn set_awaits_keys(&mut self, awaits_keys: bool) {
        self.writer.set_awaits_keys(awaits_keys);
    }

    pub fn raise_serial(&mut self, apex: &Name, serial: u32) {
        self.writer.raise_serial(apex, serial);
    }

    pub fn set_serial_policy(&mut self, apex: &Name, policy: SerialPolicy) {
        self.writer.set_serial_policy(apex, policy);
    }

    /// Signs a zone whenever it is served, or stops that.
    pub fn set_keys(&mut self, apex: &Name, keys: Option<Keys>) {
        self.writer.set_keys(apex, keys);
    }
}
