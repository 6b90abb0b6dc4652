//! Keeps a `DNSRecord` for each Ingress host and record type, showing what is really served.

use std::collections::{BTreeMap, BTreeSet};

use data_encoding::HEXLOWER;
use jiff::Timestamp;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::provider::{self, Outcome};
use crate::authority::store::{Decision, Found, Snapshot, Verdict};
use crate::dns::name::Name;
use crate::dns::rdata;
use crate::dns::record_type::RecordType;
use crate::sources::kubernetes::catalog::Catalog;
use crate::sources::kubernetes::claims::{MAX_RECORDS, record_name};
use crate::sources::kubernetes::config::Label;
use crate::sources::kubernetes::edit::{Edit, Step};
use crate::sources::kubernetes::index::Link;
use crate::sources::kubernetes::kind::{Key, Kind};
use crate::sources::kubernetes::object::contract::{
    CONFIRMATION, MIRROR_LABELS, MIRROR_MANAGER, MIRROR_SECRET, OPERATION, Request,
};
use crate::sources::kubernetes::object::{Body, DnsRecord, Object};
use crate::sources::kubernetes::warning::{Reason, Warning};

/// The longest name of an object.
const MAX_NAME: usize = 253;

/// A record set as it is served.
struct Served {
    host: Name,
    rtype: RecordType,
    ttl: u32,
    values: Vec<String>,
}

/// The edits that the mirrors of an Ingress, which may be gone, need.
pub fn plan(
    key: &Key,
    catalog: &Catalog,
    decisions: &[Decision],
    warnings: &mut Vec<Warning>,
) -> Vec<Edit> {
    let mut edits = Vec::new();
    let is_current = |kind| catalog.is_current(kind, &key.namespace);
    let Some(provider) = catalog.config.dnsrecord_types.first() else { return edits };
    let (provider, mirror_type) =
        (provider.as_str(), catalog.config.mirror_type.as_ref().map(Label::as_str));
    if !is_current(Kind::Ingress) || !is_current(Kind::DnsRecord) {
        return edits;
    }
    let wanted = match catalog.config.mirror {
        true => wanted(&key.name, decisions, &catalog.feed.served()),
        false => BTreeMap::new(),
    };
    for object in catalog.index.linked_to(Link::Object(key.clone())) {
        if let Some(record) = as_mirror(object).filter(|_| !wanted.contains_key(&*object.key.name))
        {
            edits.extend(Edit::of(object, removal(object, record)));
        }
    }
    let Some(ingress) = catalog.index.get(key).filter(|ingress| !ingress.deleting) else {
        return edits;
    };
    for (name, served) in &wanted {
        let desired = DesiredMirror { ingress, name, served, provider, mirror_type };
        let key = key.sibling(Kind::DnsRecord, name);
        let Some(object) = catalog.index.get(&key) else {
            edits.push(Edit { key, version: None, steps: vec![desired.apply(false)] });
            continue;
        };
        match as_mirror(object) {
            Some(record) => edits.extend(Edit::of(object, desired.repair(object, record, catalog))),
            None => {
                let host = served.host.host();
                let message = format!("{host} has no mirror: {key} is not zonelet's; rename that");
                warnings.push(Warning::new(Reason::Conflict, &message));
            }
        }
    }
    edits
}

/// The steps that delete a mirror.
pub fn removal(object: &Object, record: &DnsRecord) -> Vec<Step> {
    let mut steps = Vec::new();
    if record.has_finalizer() {
        steps.push(provider::without_finalizer(&record.finalizers));
    }
    if !object.deleting {
        if record.mirror.as_ref().is_some_and(|mirror| !mirror.confirms_deletion) {
            steps.push(Step::Metadata(json!({ "annotations": { CONFIRMATION: "true" } })));
        }
        steps.push(Step::Delete);
    }
    steps
}

fn as_mirror(object: &Object) -> Option<&DnsRecord> {
    match &object.body {
        Body::DnsRecord(record) if record.mirror.is_some() => Some(record),
        _ => None,
    }
}

/// The mirrors by name. A host whose claim lost shows what won.
fn wanted(ingress: &str, decisions: &[Decision], snapshot: &Snapshot) -> BTreeMap<String, Served> {
    let admitted = decisions.iter().filter(|it| !matches!(it.verdict, Verdict::Forbidden(_)));
    let hosts: BTreeSet<&Name> = admitted.map(|decision| &decision.claim.name).collect();
    let (mut wanted, mut records) = (BTreeMap::new(), 0);
    for host in hosts.into_iter().filter(|host| record_name(&host.host(), RecordType::A).is_ok()) {
        for rtype in [RecordType::A, RecordType::AAAA, RecordType::CNAME] {
            let text = |value| rdata::to_text(rtype, value).trim_end_matches('.').to_owned();
            let (ttl, values) = match snapshot.lookup(host.wire(), rtype).map(|it| it.found) {
                Some(Found::Records(set)) => (set.ttl(), set.values().map(text).collect()),
                Some(Found::Address(address, ttl)) => (ttl, vec![address.to_string()]),
                _ => continue,
            };
            // Each host may show a large set that some other object declares.
            records += Vec::len(&values);
            if records > MAX_RECORDS {
                return wanted;
            }
            let served = Served { host: host.clone(), rtype, ttl, values };
            wanted.insert(mirror_name(ingress, &host.host(), rtype), served);
        }
    }
    wanted
}

fn mirror_name(ingress: &str, host: &str, rtype: RecordType) -> String {
    let suffix = match rtype {
        RecordType::AAAA => "-aaaa",
        RecordType::CNAME => "-cname",
        _ => "",
    };
    let room = MAX_NAME - "-12345678".len() - suffix.len();
    let (prefix, hashed) = match ingress.get(..room).filter(|cut| cut.len() < ingress.len()) {
        // Two long names may differ only in what is cut off.
        Some(cut) => (cut.trim_end_matches(['-', '.']), format!("{ingress}/{host}")),
        None => (ingress, host.to_owned()),
    };
    format!("{prefix}-{}{suffix}", HEXLOWER.encode(&Sha256::digest(hashed)[..4]))
}

/// A mirror as it should be.
struct DesiredMirror<'a> {
    ingress: &'a Object,
    name: &'a str,
    served: &'a Served,
    /// The owned type that names its field manager, and is its type unless `mirror_type` is set.
    provider: &'a str,
    mirror_type: Option<&'a str>,
}

impl DesiredMirror<'_> {
    /// The next steps for a mirror that exists. Its status comes once all else is right.
    fn repair(&self, object: &Object, record: &DnsRecord, catalog: &Catalog) -> Vec<Step> {
        let (spec, served) = (&record.spec, self.served);
        // Gardener lets none of these change, and an apply takes no field away from its owner.
        let is_owned_type = catalog.config.owns_type(&spec.r#type);
        let is_same_record = self.mirror_type.map_or(is_owned_type, |own| *own == *spec.r#type)
            && *spec.name == served.host.host()
            && *spec.record_type == served.rtype.to_string()
            && (&spec.class, &spec.zone, &spec.region) == (&None, &None, &None);
        if object.deleting || !is_same_record {
            return removal(object, record);
        }
        let has_spec = spec.values.iter().map(|value| &**value).eq(&served.values)
            && spec.ttl == Some(served.ttl.into())
            && spec.secret_ref.as_ref().is_some_and(|secret| &*secret.name == MIRROR_SECRET);
        let has_marks = record.mirror.as_ref().is_some_and(|mirror| {
            let is_owned = mirror.owner.as_ref().is_some_and(|(_, uid)| *uid == self.ingress.uid);
            is_owned && mirror.has_labels && mirror.confirms_deletion
        });
        if !has_spec || !has_marks {
            let provider = if is_owned_type { &spec.r#type } else { self.provider };
            return vec![DesiredMirror { provider, ..*self }.apply(!has_spec)];
        }
        let outcome = Outcome::served(&served.host, catalog);
        let is_requested = record.request == Some(Request::Reconcile);
        provider::steps(object, record, &outcome, is_requested, Timestamp::now())
    }

    /// Gardener's stock controller acts on a new record, but on a changed one only if it is asked.
    fn apply(&self, changes_spec: bool) -> Step {
        let (ingress, served) = (self.ingress, self.served);
        let mut annotations = json!({ CONFIRMATION: "true" });
        if changes_spec {
            annotations[OPERATION] = "reconcile".into();
        }
        let object = json!({
            "apiVersion": Kind::DnsRecord.api_version(),
            "kind": Kind::DnsRecord.names().kind,
            "metadata": {
                "name": self.name,
                "namespace": ingress.key.namespace,
                "labels": Value::from_iter(MIRROR_LABELS),
                "annotations": annotations,
                "ownerReferences": [{
                    "apiVersion": Kind::Ingress.api_version(),
                    "kind": Kind::Ingress.names().kind,
                    "name": ingress.key.name,
                    "uid": ingress.uid,
                    "controller": true,
                }],
            },
            "spec": {
                "type": self.mirror_type.unwrap_or(self.provider),
                "name": served.host.host(),
                "recordType": served.rtype.to_string(),
                "values": served.values,
                "ttl": served.ttl,
                "secretRef": { "name": MIRROR_SECRET },
            },
        });
        Step::Apply(format!("{MIRROR_MANAGER}{}", self.provider), object)
    }
}
