//! Elects the one replica that writes.
//!
//! A Lease counts as run out when it has not changed for its duration by this replica's own
//! clock, so the replicas' clocks need not agree.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use data_encoding::HEXLOWER;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{Api, PostParams};
use sha2::{Digest, Sha256};

use super::writer::Writer;
use crate::cluster::api::{self, CONFLICT, FORBIDDEN, Failure};
use crate::cluster::config::Config;
use crate::cluster::connection::Connection;
use crate::cluster::object::{MANAGED_BY, MANAGER};
use crate::cluster::view::View;
use crate::context::Context;

pub(in crate::cluster) const LEASE_DURATION: Duration = Duration::from_secs(10);
/// How long one renewal lets the holder write. The rest of the duration is for writes under way.
const TENURE: Duration = Duration::from_secs(8);
const RENEW_EVERY: Duration = Duration::from_secs(2);
/// How often the others look, and so how soon one of them follows a holder that lets go.
const LOOK_EVERY: Duration = Duration::from_millis(500);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);

/// Installs that own different records get different Leases.
pub(in crate::cluster) fn lease_name(config: &Config) -> String {
    let types = config.dnsrecord_types.iter().map(|name| format!("type={}", name.as_str()));
    let classes = config.dnsrecord_classes.iter().map(|class| format!("class={}", *class as u8));
    let scopes = config.scopes().into_iter().flatten().map(|name| format!("namespace={name}"));
    let duties: BTreeSet<_> = types.chain(classes).chain(scopes).collect();
    let digest = Sha256::digest(Vec::from_iter(duties).join(","));
    format!("{MANAGER}-{}", HEXLOWER.encode(&digest[..4]))
}

/// Takes part from when the server is ready until it stops, and then lets go.
pub(super) fn contend(
    view: Arc<View>,
    writer: Arc<Writer>,
    connection: &Connection,
    context: &Context,
) -> impl Future<Output = ()> + use<> {
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| MANAGER.into());
    let mut candidate = Candidate {
        leases: Api::namespaced(view.client.clone(), &connection.namespace),
        namespace: connection.namespace.clone(),
        name: lease_name(&view.config),
        identity: format!("{host}_{:08x}", fastrand::u32(..)),
        seen: None,
        has_held: false,
    };
    let (health, stopping) = (context.health.clone(), context.stopping.clone());
    async move {
        let run = async {
            health.ready().await;
            candidate.run(&view, &writer).await;
        };
        stopping.run_until_cancelled(run).await;
        writer.lead_until(None);
        candidate.release().await;
    }
}

struct Candidate {
    leases: Api<Lease>,
    namespace: String,
    name: String,
    identity: String,
    /// The Lease's resource version, and since when it has had it.
    seen: Option<(Option<String>, Instant)>,
    /// Whether the Lease may name this replica.
    has_held: bool,
}

impl Candidate {
    async fn run(&mut self, view: &View, writer: &Writer) {
        let lease = format!("the Lease {}/{}", self.namespace, self.name);
        let (mut failures, mut told) = (0, None);
        loop {
            let began = Instant::now();
            let result = self.try_to_hold().await;
            let was_leading = writer.is_leading();
            failures = if result.is_ok() { 0 } else { failures + 1 };
            let (pause, news) = match result {
                Ok(true) => {
                    writer.lead_until(Some(began + TENURE));
                    if !was_leading {
                        view.review(&*view.catalog.lock().await);
                    }
                    (RENEW_EVERY, Ok(format!("this replica holds {lease}, and writes")))
                }
                Ok(false) => {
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
            match told.replace(news.clone()) {
                Some(last) if last == news => {}
                _ => {
                    news.map_or_else(|bad| tracing::warn!("{bad}"), |good| tracing::info!("{good}"))
                }
            }
            tokio::time::sleep(pause).await;
        }
    }

    /// Takes or renews the Lease, unless another holds it.
    async fn try_to_hold(&mut self) -> Result<bool, Failure> {
        let found = api::within(REQUEST_TIMEOUT, self.leases.get_opt(&self.name)).await?;
        let exists = found.is_some();
        let mut lease = found.unwrap_or_default();
        let version = lease.metadata.resource_version.clone();
        let since = self.seen.take().filter(|(seen, _)| *seen == version).map(|(_, since)| since);
        let since = self.seen.insert((version, since.unwrap_or_else(Instant::now))).1;

        let now = Some(MicroTime(Timestamp::now()));
        let spec = lease.spec.get_or_insert_default();
        let holder = spec.holder_identity.replace(self.identity.clone()).unwrap_or_default();
        if holder != self.identity {
            if !holder.is_empty() && since.elapsed() < LEASE_DURATION {
                self.has_held = false;
                return Ok(false);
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
            Err(failure) if failure.code == CONFLICT => Ok(false),
            other => other.map(|_| true),
        }
    }

    /// If this fails, the Lease runs out by itself.
    async fn release(&self) {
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
        }
    }
}
