//! Takes out what zonelet wrote, going by the API server's own record of who
//! wrote which field.

use std::fmt::Debug;

use jiff::Timestamp;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{ConfigMap, Event};
use kube::api::{DeleteParams, ListParams};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::cluster::api::{self, CONFLICT, FORBIDDEN, Failure, NOT_FOUND};
use crate::cluster::connection::Connection;
use crate::setting::Setting;
use crate::sources::kubernetes::config::Config;
use crate::sources::kubernetes::control::coredns::CoreDnsConfig;
use crate::sources::kubernetes::control::{
    LEASE_DURATION, lease_name, mirror_removal, without_finalizer,
};
use crate::sources::kubernetes::edit::Step;
use crate::sources::kubernetes::kind::Kind;
use crate::sources::kubernetes::object::contract::Phase;
use crate::sources::kubernetes::object::{Body, DnsRecord, MANAGED_BY, MANAGER, Object, RawObject};
use crate::sources::kubernetes::{corefile, resources};
use crate::text::problem::count;

/// How often an object that others keep changing is tried.
const TRIES: usize = 5;

/// Tells `say` of each step, and returns how many have failed.
pub async fn clean_cluster(
    connection: Connection,
    config: &Config,
    dry_run: bool,
    say: fn(&str),
) -> usize {
    let mut cleanup = Cleanup { config, connection, dry_run, say, removed: 0, failed: 0 };
    let held = cleanup.leases().await;
    if let Some(config_map) = &config.coredns {
        cleanup.coredns(config_map.as_str()).await;
    }
    for scope in config.scopes() {
        cleanup.objects(Kind::DnsRecord, scope).await;
        if config.is_primary() {
            cleanup.objects(Kind::Service, scope).await;
            cleanup.objects(Kind::DnsEndpoint, scope).await;
        }
        cleanup.events(scope).await;
    }
    cleanup.mention_stored_records().await;
    for place in held {
        say(&format!("warning: a zonelet holds the Lease {place}; while it runs, it writes again"));
    }
    let Cleanup { removed, failed, .. } = cleanup;
    match (removed, dry_run) {
        _ if failed > 0 => {}
        (0, _) => say("found nothing to remove"),
        (_, true) => say(&format!("would clean {}; nothing was changed", count(removed, "object"))),
        (_, false) => say(&format!("cleaned {}", count(removed, "object"))),
    }
    failed
}

/// What to remove from one object.
struct Removal {
    what: &'static str,
    steps: Vec<Step>,
}

struct Cleanup<'a> {
    config: &'a Config,
    connection: Connection,
    dry_run: bool,
    say: fn(&str),
    removed: usize,
    failed: usize,
}

impl Cleanup<'_> {
    async fn objects(&mut self, kind: Kind, scope: Option<&str>) {
        let (config, objects) =
            (self.config, resources::objects(&self.connection.client, kind, scope));
        let listed = match api::within(api::TIMEOUT, objects.list(&ListParams::default())).await {
            Ok(listed) => listed,
            // What a role with zonelet's own rights cannot read, zonelet has not written.
            Err(failure) if failure.code == FORBIDDEN && !kind.is_read(config) => return,
            Err(failure) => return self.cannot_list(kind.names().plural, &failure),
        };
        let say = self.say;
        for (object, removal) in listed.iter().filter_map(|raw| plan(kind, raw, config, say)) {
            let what = format!("{} {}", removal.what, object.key);
            let result = self.remove(object, removal).await;
            self.report(&what, result);
        }
    }

    async fn remove(&self, mut object: Object, mut removal: Removal) -> Result<(), Failure> {
        let (client, key) = (&self.connection.client, object.key.clone());
        let mut tries = 1;
        loop {
            let steps = async {
                let mut version = Some(object.version.to_string());
                for step in removal.steps.iter().filter(|_| !self.dry_run) {
                    version = step.take(client, &key, version.as_deref()).await?;
                }
                Ok::<_, Failure>(())
            };
            match steps.await {
                Err(failure) if failure.code == CONFLICT && tries < TRIES => tries += 1,
                other => return other,
            }
            let objects = resources::objects(client, key.kind, Some(&key.namespace));
            let raw = api::within(api::TIMEOUT, objects.get(&key.name)).await?;
            let Some(fresh) = plan(key.kind, &raw, self.config, self.say) else { return Ok(()) };
            (object, removal) = fresh;
        }
    }

    /// The install's Lease, which lies in a namespace that the user of a laptop need not know.
    /// Returns the places of those that are held.
    async fn leases(&mut self) -> Vec<String> {
        let leases = match self.labelled::<Lease>(None).await {
            Err(failure) if failure.code == FORBIDDEN => {
                self.labelled(Some(&self.connection.namespace)).await
            }
            everywhere => everywhere,
        };
        let mut held = Vec::new();
        for lease in self.or_leave("Leases", leases) {
            let (spec, place) = (lease.spec.clone().unwrap_or_default(), place(&lease));
            if lease.name_any() != lease_name(self.config) {
                (self.say)(&format!(
                    "left Lease {place}: it is for other types, classes or namespaces"
                ));
                continue;
            }
            let age = spec.renew_time.map(|time| Timestamp::now().duration_since(time.0));
            if spec.holder_identity.is_some()
                && age.is_some_and(|age| age.unsigned_abs() < LEASE_DURATION)
            {
                held.push(place);
            }
            self.delete(&lease).await;
        }
        held
    }

    async fn coredns(&mut self, config_map: &str) {
        let remove = async {
            let config = CoreDnsConfig::read(&self.connection.client, config_map).await?;
            let restored = corefile::without_zonelet(&config.data());
            if !self.dry_run {
                config.write(&restored).await?;
            }
            Ok(restored != config.data())
        };
        match remove.await {
            Ok(false) => {}
            result => {
                self.report(&format!("the block in kube-system/{config_map}"), result.map(drop))
            }
        }
    }

    async fn events(&mut self, scope: Option<&str>) {
        let events = self.labelled::<Event>(scope).await;
        for event in self.or_leave("Events", events) {
            if self.config.is_primary()
                || event.involved_object.kind.as_deref() == Some("DNSRecord")
            {
                self.delete(&event).await;
            }
        }
    }

    async fn mention_stored_records(&self) {
        for stored in self.labelled::<ConfigMap>(None).await.unwrap_or_default() {
            let name = place(&stored);
            (self.say)(&format!(
                "left ConfigMap {name}: it holds your data; delete it if that may go"
            ));
        }
    }

    fn api<K: Namespaced>(&self, namespace: Option<&str>) -> Api<K> {
        let client = self.connection.client.clone();
        match namespace {
            Some(namespace) => Api::namespaced(client, namespace),
            None => Api::all(client),
        }
    }

    async fn labelled<K: Namespaced>(&self, namespace: Option<&str>) -> Result<Vec<K>, Failure> {
        let ours = ListParams::default().labels(&format!("{MANAGED_BY}={MANAGER}"));
        Ok(api::within(api::TIMEOUT, self.api(namespace).list(&ours)).await?.items)
    }

    /// Leases and Events block nothing, so zonelet's own rights, which stop short of listing
    /// them, are enough for a cleanup.
    fn or_leave<K>(&mut self, what: &str, listed: Result<Vec<K>, Failure>) -> Vec<K> {
        listed.unwrap_or_else(|failure| {
            match failure.code {
                FORBIDDEN => {
                    (self.say)(&format!("left any {what}: these credentials may not list them"))
                }
                _ => self.cannot_list(what, &failure),
            }
            Vec::new()
        })
    }

    async fn delete<K: Namespaced>(&mut self, object: &K) {
        let (objects, name) = (self.api::<K>(object.namespace().as_deref()), object.name_any());
        let result = match self.dry_run {
            true => Ok(()),
            false => api::within(api::TIMEOUT, objects.delete(&name, &DeleteParams::default()))
                .await
                .map(drop),
        };
        self.report(&format!("{} {}", K::kind(&()), place(object)), result);
    }

    fn cannot_list(&mut self, what: &str, failure: &Failure) {
        if failure.code != NOT_FOUND {
            self.failed += 1;
            (self.say)(&format!("cannot list {what}: {failure}"));
        }
    }

    fn report(&mut self, what: &str, result: Result<(), Failure>) {
        if let Some(failure) = result.err().filter(|failure| failure.code != NOT_FOUND) {
            self.failed += 1;
            return (self.say)(&format!("cannot remove {what}: {failure}"));
        }
        self.removed += 1;
        (self.say)(&format!("{} {what}", if self.dry_run { "would remove" } else { "removed" }));
    }
}

/// A built-in kind whose objects lie in namespaces.
trait Namespaced:
    Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned
{
}

impl Namespaced for ConfigMap {}
impl Namespaced for Event {}
impl Namespaced for Lease {}

/// `namespace/name`.
fn place(object: &impl Resource) -> String {
    format!("{}/{}", object.namespace().unwrap_or_default(), object.name_any())
}

fn plan(kind: Kind, raw: &RawObject, config: &Config, say: fn(&str)) -> Option<(Object, Removal)> {
    let object = Object::new(kind, raw, config);
    let clear = |what, fields| Some(Removal { what, steps: vec![Step::Status(fields)] });
    let removal = match &object.body {
        Body::DnsRecord(record) => plan_record(&object, record, raw, config, say),
        Body::Service(service) if service.balancer_is_ours && !service.balancer.is_empty() => {
            clear("the load balancer address of", json!({ "loadBalancer": { "ingress": null } }))
        }
        Body::DnsEndpoint(endpoint)
            if raw.has_our_status() && endpoint.observed_generation.is_some() =>
        {
            clear("the status of", json!({ "observedGeneration": null }))
        }
        _ => None,
    };
    removal.map(|removal| (object, removal))
}

fn plan_record(
    object: &Object,
    record: &DnsRecord,
    raw: &RawObject,
    config: &Config,
    say: fn(&str),
) -> Option<Removal> {
    if record.mirror.is_some() {
        let steps = mirror_removal(object, record);
        return (config.is_primary() && !steps.is_empty())
            .then_some(Removal { what: "the mirror", steps });
    }
    // All providers use one finalizer, so its name does not tell whose it is.
    let is_touched = raw.managers().any(|(manager, _)| manager == MANAGER);
    let why_left = match (record.is_handled(config), is_touched) {
        (true, true) => None,
        (true, false) => Some("another provider set it".into()),
        (false, true) => Some(format!(
            "pass its {} and {} to remove it",
            Setting::DnsrecordType,
            Setting::DnsrecordClass
        )),
        (false, false) => return None,
    };
    if let Some(why) = why_left {
        if record.has_finalizer() {
            say(&format!("left the finalizer of {}: {why}", object.key));
        }
        return None;
    }

    let mut steps = Vec::new();
    // Without a status the next provider takes the record up unasked. A migrated one must not be.
    let has_status = raw.has_our_status() && record.status.last_operation.is_some();
    if has_status && record.phase(object.deleting) != Phase::Migrated {
        let others = Some(&record.status.conditions.others).filter(|others| !others.is_empty());
        steps.push(Step::Status(json!({
            "lastOperation": null,
            "lastError": null,
            "observedGeneration": null,
            "zone": null,
            "conditions": others,
        })));
    }
    steps.extend(record.has_finalizer().then(|| without_finalizer(&record.finalizers)));
    (!steps.is_empty()).then_some(Removal { what: "the finalizer and status of", steps })
}
