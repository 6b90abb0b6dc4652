//! How a source fills the cluster's domain.

use std::sync::Arc;

use super::Writer;
use super::cluster_domain::{ClusterDomain, ServiceTable};
use crate::dns::name::Name;

impl Writer {
    /// Serves a zone for a cluster's names. Returns false if another source has one.
    pub fn set_cluster_domain(&mut self, source: &Arc<str>, apex: &Name) -> bool {
        if let Some(cluster) = &self.draft.cluster {
            return cluster.source == *source;
        }
        // Pods try all short names here, so an object's host could take any domain from them.
        let zone = self.settings.zones.entry(apex.clone()).or_default();
        zone.namespaces.get_or_insert_default();
        zone.rotate = true;
        self.touched_zones.insert(apex.clone());
        self.draft.cluster = Some(ClusterDomain::new(apex, source).into());
        true
    }

    /// Says whether the cluster has a namespace.
    pub fn set_namespace(&mut self, name: &str, exists: bool) {
        let Some(cluster) = self.draft.cluster.as_mut().map(Arc::make_mut) else { return };
        match exists {
            true => cluster.namespaces.insert(name.as_bytes().into()),
            false => cluster.namespaces.remove(name.as_bytes()),
        };
    }

    /// Replaces the names of a Service, and its PTR records.
    pub fn set_service(&mut self, service: &Name, table: Option<ServiceTable>) {
        let Some(cluster) = &mut self.draft.cluster else { return };
        if cluster.services.get(service).map(Arc::as_ref) != table.as_ref() {
            Arc::make_mut(cluster).set_service(service, table.map(Arc::new));
            self.touched_names.extend(self.flattener.dependents(service, true));
        }
    }
}
