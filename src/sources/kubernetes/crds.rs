//! Which CRDs the cluster has, so that nobody keeps asking for a kind that it lacks.

use std::collections::BTreeSet;
use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::core::PartialObjectMeta;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, ResourceExt};
use tokio::sync::watch;

use super::config::Config;
use super::kind::{Kind, Names};

type Crd = PartialObjectMeta<CustomResourceDefinition>;

pub const GROUP: &str = "apiextensions.k8s.io";
pub const PLURAL: &str = "customresourcedefinitions";

/// A connection that has died hides new CRDs for this long.
const WATCH_SECONDS: u32 = 30;
/// Meanwhile each kind's own watcher looks for it.
const RETRY_AFTER: Duration = Duration::from_secs(30);

/// No namespaced Role can grant CRDs.
pub fn are_watched(config: &Config) -> bool {
    config.namespaces.is_empty() && Kind::all().any(|kind| kind.is_custom() && kind.is_read(config))
}

/// The kinds that are known to lack their CRD. It is empty while CRDs cannot be read.
#[derive(Clone, Default)]
pub struct Absent(watch::Sender<BTreeSet<Kind>>);

impl Absent {
    pub fn has(&self, kind: Kind) -> bool {
        self.0.borrow().contains(&kind)
    }

    /// Waits until the kind is worth asking for.
    pub async fn await_arrival(&self, kind: Kind) {
        _ = self.0.subscribe().wait_for(|absent| !absent.contains(&kind)).await;
    }

    pub async fn keep_current(self, client: kube::Client) {
        let crds = Api::<Crd>::all(client);
        let config = watcher::Config::default().timeout(WATCH_SECONDS).page_size(100);
        loop {
            let (mut events, mut unlisted) =
                (pin!(watcher(crds.clone(), config.clone())), [].into());
            while let Some(Ok(event)) = events.next().await {
                self.apply(event, &mut unlisted);
            }
            self.0.send_replace(BTreeSet::new());
            tokio::time::sleep(RETRY_AFTER).await;
        }
    }

    fn apply(&self, event: Event<Crd>, unlisted: &mut BTreeSet<Kind>) {
        let kind_of = |crd: Crd| {
            let name = crd.name_any();
            Kind::all().find(|kind| {
                let Names { plural, group, .. } = kind.names();
                name.split_once('.') == Some((plural, group))
            })
        };
        self.0.send_modify(|absent| match event {
            Event::Init => *unlisted = Kind::all().filter(|kind| kind.is_custom()).collect(),
            Event::InitApply(crd) => _ = kind_of(crd).map(|kind| unlisted.remove(&kind)),
            Event::InitDone => *absent = std::mem::take(unlisted),
            Event::Apply(crd) => _ = kind_of(crd).map(|kind| absent.remove(&kind)),
            Event::Delete(crd) => absent.extend(kind_of(crd)),
        });
    }
}
