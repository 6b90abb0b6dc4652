//! Elects the one replica that writes.
//!
//! A Lease counts as run out when it has not changed for its duration by this replica's own
//! clock, so the replicas' clocks need not agree.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use data_encoding::HEXLOWER;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{Api, ListParams, PostParams};
use sha2::{Digest, Sha256};

use super::writer::Writer;
use crate::cluster::api::{self, CONFLICT, FORBIDDEN, Failure};
use crate::cluster::connection::Connection;
use crate::sources::kubernetes::config::{Class, Config};
use crate::sources::kubernetes::object::{MANAGED_BY, MANAGER};
use crate::sources::kubernetes::view::View;

pub const LEASE_DURATION: Duration = Duration::from_secs(10);
/// How long one renewal lets the holder write. The rest of the duration is for writes under way.
const TENURE: Duration = Duration::from_secs(8);
const RENEW_EVERY: Duration = Duration::from_secs(2);
/// How often the others look, and so how soon one of them follows a holder that lets go.
const LOOK_EVERY: Duration = Duration::from_millis(500);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);

/// Installs that own different records get different Leases.
pub fn lease_name(config: &Config) -> String {
    let types = config.dnsrecord_types.iter().map(|name| format!("type={}", name.as_str()));
    // Old and new replicas share the Lease during an upgrade, so its name must never change.
    let classes = config.dnsrecord_classes.iter().map(|class| match class {
        Class::Garden => "class=0".into(),
        Class::Seed => "class=1".into(),
        Class::Shoot => "class=2".into(),
    });
    let scopes = config.scopes().into_iter().flatten().map(|name| format!("namespace={name}"));
    let duties: BTreeSet<_> = types.chain(classes).chain(scopes).collect();
    let digest = Sha256::digest(Vec::from_iter(duties).join(","));
    format!("{MANAGER}-{}", HEXLOWER.encode(&digest[..4]))
}

pub struct Candidate {
    leases: Api<Lease>,
    namespace: String,
    name: String,
    identity: String,
    /// For a guest, which looks for a Lease of the same name in the other namespaces too.
    everywhere: Option<Api<Lease>>,
    /// By namespace, a Lease's resource version and since when it has had it.
    seen: BTreeMap<String, (Option<String>, Instant)>,
    /// Whether the Lease may name this replica.
    has_held: bool,
}

/// Who holds the Lease.
enum Holder {
    This,
    Replica,
    /// An install in this other namespace, which does the same work.
    Install(String),
}

impl Candidate {
    pub fn new(connection: &Connection, config: &Config) -> Self {
        let Connection { client, namespace, is_guest, .. } = connection;
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| MANAGER.into());
        Self {
            leases: Api::namespaced(client.clone(), namespace),
            namespace: namespace.clone(),
            name: lease_name(config),
            identity: format!("{host}_{:08x}", fastrand::u32(..)),
            everywhere: is_guest.then(|| Api::all(client.clone())),
            seen: BTreeMap::new(),
            has_held: false,
        }
    }

    pub async fn run(&mut self, view: &View, writer: &Writer) {
        let lease = format!("the Lease {}/{}", self.namespace, self.name);
        let (mut failures, mut told) = (0, None);
        loop {
            let began = Instant::now();
            let result = self.try_to_hold().await;
            let was_leading = writer.is_leading();
            failures = if result.is_ok() { 0 } else { failures + 1 };
            let (pause, news) = match result {
                Ok(Holder::This) => {
                    writer.lead_until(Some(began + TENURE));
                    if !was_leading {
                        view.review(&*view.catalog.lock().await);
                    }
                    (RENEW_EVERY, Ok(format!("this replica holds {lease}, and writes")))
                }
                Ok(Holder::Install(namespace)) => {
                    writer.lead_until(None);
                    let news = format!(
                        "the zonelet in the namespace {namespace} writes; this one only serves"
                    );
                    (RENEW_EVERY, Ok(news))
                }
                Ok(Holder::Replica) => {
                    writer.lead_until(None);
                    (LOOK_EVERY, Ok(format!("another replica holds {lease}; this one only serves")))
                }
                Err(_) if was_leading => {
                    tokio::time::sleep(LOOK_EVERY).await;
                    continue;
                }
                Err(failure) => {
                    writer.lead_until(None);
                    let why = match failure.code {
                        FORBIDDEN => {
                            "it is forbidden (403); grant get, create and update on leases"
                        }
                        api::NOT_FOUND => "its namespace is missing",
                        0 => "the API server does not answer",
                        _ => &failure.to_string(),
                    };
                    let news = format!("nothing is written without {lease}: {why}");
                    (api::backoff(failures, 2 * RENEW_EVERY), Err(news))
                }
            };
            if told.as_ref() != Some(&news) {
                match &news {
                    Ok(good) => tracing::info!("{good}"),
                    Err(bad) => tracing::warn!("{bad}"),
                }
                told = Some(news);
            }
            tokio::time::sleep(pause).await;
        }
    }

    /// Takes or renews the Lease, unless another holds it.
    async fn try_to_hold(&mut self) -> Result<Holder, Failure> {
        if let Some(namespace) = self.other_install().await? {
            return Ok(Holder::Install(namespace));
        }
        let found = api::within(REQUEST_TIMEOUT, self.leases.get_opt(&self.name)).await?;
        let exists = found.is_some();
        let mut lease = found.unwrap_or_default();
        let is_held = self.is_held(&lease);

        let now = Some(MicroTime(Timestamp::now()));
        let spec = lease.spec.get_or_insert_default();
        let holder = spec.holder_identity.replace(self.identity.clone()).unwrap_or_default();
        if holder != self.identity {
            if is_held {
                self.has_held = false;
                return Ok(Holder::Replica);
            }
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions =
                Some(spec.lease_transitions.map_or(0, |n| n.saturating_add(1)));
        }
        spec.renew_time = now;
        spec.lease_duration_seconds = Some(LEASE_DURATION.as_secs() as i32);
        lease.metadata.name = Some(self.name.clone());
        lease.metadata.labels.get_or_insert_default().insert(MANAGED_BY.into(), MANAGER.into());

        self.has_held = true;
        let params = PostParams::default();
        let written = match exists {
            true => {
                api::within(REQUEST_TIMEOUT, self.leases.replace(&self.name, &params, &lease)).await
            }
            false => api::within(REQUEST_TIMEOUT, self.leases.create(&params, &lease)).await,
        };
        match written {
            Err(failure) if failure.code == CONFLICT => Ok(Holder::Replica),
            other => other.map(|_| Holder::This),
        }
    }

    /// The namespace of an install that this one would only fight with. It takes the right to
    /// list Leases everywhere, which a laptop's kubeconfig usually has.
    async fn other_install(&mut self) -> Result<Option<String>, Failure> {
        let Some(everywhere) = &self.everywhere else { return Ok(None) };
        let named = ListParams::default().fields(&format!("metadata.name={}", self.name));
        let mut others = match api::within(REQUEST_TIMEOUT, everywhere.list(&named)).await {
            Err(failure) if failure.code == FORBIDDEN => return Ok(None),
            listed => listed?.items,
        };
        others.retain(|lease| lease.metadata.namespace.as_ref() != Some(&self.namespace));
        others.retain(|lease| self.is_held(lease));
        Ok(others.pop().and_then(|lease| lease.metadata.namespace))
    }

    /// Whether a Lease names a holder, and has not run out.
    fn is_held(&mut self, Lease { metadata, spec }: &Lease) -> bool {
        let fresh = (metadata.resource_version.clone(), Instant::now());
        let namespace = metadata.namespace.clone().unwrap_or_default();
        let seen = self.seen.entry(namespace).or_insert_with(|| fresh.clone());
        if seen.0 != fresh.0 {
            *seen = fresh;
        }
        let holder = spec.as_ref().and_then(|spec| spec.holder_identity.as_ref());
        holder.is_some_and(|holder| !holder.is_empty()) && seen.1.elapsed() < LEASE_DURATION
    }

    /// If this fails, the Lease runs out by itself.
    pub async fn release(&mut self) {
        let release = async {
            // A renewal that was cut off may still land in between.
            for _ in 0..3 {
                let mut lease = self.leases.get(&self.name).await?;
                let holder = lease.spec.get_or_insert_default().holder_identity.take();
                if holder.as_ref() != Some(&self.identity)
                    || self.leases.replace(&self.name, &PostParams::default(), &lease).await.is_ok()
                {
                    break;
                }
            }
            Ok(())
        };
        if self.has_held {
            _ = api::within(RENEW_EVERY, release).await;
            self.has_held = false;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_set_of_duties_has_its_own_fixed_name() {
        let only = |class| Config { dnsrecord_classes: vec![class], ..Config::default() };
        let namespaces = vec!["team".parse().unwrap()];
        for (config, name) in [
            (Config::default(), "zonelet-7bb0b9d9"),
            (only(Class::Garden), "zonelet-aabde4b3"),
            (only(Class::Seed), "zonelet-28e4e298"),
            (Config { namespaces, ..only(Class::Shoot) }, "zonelet-de1d2183"),
        ] {
            assert_eq!(lease_name(&config), name);
        }
    }
}
