//! What Services and their endpoints come to in the cluster's domain. The answers are CoreDNS's.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use super::claims::{MAX_RECORDS, parse_alias};
use super::index::Index;
use super::kind::{Key, Kind};
use super::object::{Body, NamedPort, PodEndpoint, Service};
use crate::authority::store::{ServiceRecords, ServiceTable};
use crate::dns::name::Name;
use crate::dns::record_type::RecordType;
use crate::feed::Batch;

/// Brings the names up to date that an object, present or not, bears on.
pub fn publish(key: &Key, index: &Index, domain: &Name, batch: &mut Batch<'_>) {
    let namespace = match key.kind {
        Kind::Namespace => &key.name,
        Kind::Service => &key.namespace,
        _ => return,
    };
    batch.set_namespace(namespace, index.has_namespace(namespace));
    let name = || {
        ["svc", namespace, &key.name].into_iter().try_fold(domain.clone(), |up, it| up.child(it))
    };
    if let (Kind::Service, Ok(name)) = (key.kind, name()) {
        let table = index.get(key).and_then(|object| match &object.body {
            Body::Service(service) => Some(table(&name, service, key, index)),
            _ => None,
        });
        batch.set_service(&name, table);
    }
}

fn table(name: &Name, service: &Service, key: &Key, index: &Index) -> ServiceTable {
    let mut records = Records::default();
    if service.is_external_name() {
        if let Some(target) = service.external_name.as_deref().and_then(parse_alias) {
            records.add(name, RecordType::CNAME, target.wire().into());
        }
        return ServiceTable::new(name, &records.sets, false);
    }
    let cluster_ips = service.cluster_ips.iter().filter_map(|ip| ip.parse().ok());
    for address in BTreeSet::<IpAddr>::from_iter(cluster_ips) {
        records.add_address(name, address);
        records.add_ports(name, &service.named_ports, name);
    }
    for slice in index.slices_of(key) {
        for endpoint in
            slice.endpoints().filter(|it| it.ready || service.publish_not_ready_addresses)
        {
            let Ok(host) = name.child(&label_of(&endpoint)) else { continue };
            records.add_address(&host, endpoint.address);
            if service.is_headless() {
                records.add_address(name, endpoint.address);
                records.add_ports(name, &slice.ports, &host);
            }
        }
    }
    ServiceTable::new(name, &records.finish(), !service.is_headless())
}

/// Its host name, or else its address with dashes.
fn label_of(endpoint: &PodEndpoint<'_>) -> String {
    let dashed = || {
        let text = endpoint.address.to_string().replace(['.', ':'], "-");
        if text.ends_with('-') { text + "0" } else { text }
    };
    endpoint.hostname.map_or_else(dashed, Into::into)
}

#[derive(Default)]
struct Records {
    sets: ServiceRecords,
    /// The ports and targets of each SRV set, whose weights depend on how many they are.
    servers: BTreeMap<Name, Vec<(u16, Name)>>,
    server_count: usize,
}

impl Records {
    fn add(&mut self, name: &Name, rtype: RecordType, value: Vec<u8>) {
        self.sets.entry(name.clone()).or_default().entry(rtype).or_default().insert(value);
    }

    fn add_address(&mut self, name: &Name, address: IpAddr) {
        match address {
            IpAddr::V4(v4) => self.add(name, RecordType::A, v4.octets().into()),
            IpAddr::V6(v6) => self.add(name, RecordType::AAAA, v6.octets().into()),
        }
    }

    /// The Service's own name has all ports, and each that is named has a name of its own.
    fn add_ports(&mut self, service: &Name, ports: &[NamedPort], target: &Name) {
        for NamedPort { labels, port } in ports.iter().take(MAX_RECORDS - self.server_count) {
            let own = labels.as_deref().and_then(|labels| service.child(labels).ok());
            for name in own.into_iter().chain([service.clone()]) {
                self.servers.entry(name).or_default().push((*port, target.clone()));
            }
            self.server_count += 1;
        }
    }

    fn finish(mut self) -> ServiceRecords {
        for (name, servers) in std::mem::take(&mut self.servers) {
            let weight = (100 / servers.len()).max(1) as u16;
            for (port, target) in servers {
                let numbers = [0, weight, port].map(u16::to_be_bytes);
                self.add(&name, RecordType::SRV, [numbers.as_flattened(), target.wire()].concat());
            }
        }
        self.sets
    }
}
