//! Finds the clusters and their credentials, and decides whether to write to them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context as _;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use zonelet::kubernetes::Config;
use zonelet::support::api::{Failure, obey_retry_after};
use zonelet::support::{Connection, Origin, Place, is_loopback, only_reading};
use zonelet::{Builder, Kubernetes};

use super::config::kubernetes::{Section, Write};

/// Short, so that an API server that has come back is found soon.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The server's start waits no longer to learn whether a cluster is local.
const JUDGE_PATIENCE: Duration = Duration::from_secs(2);

/// A cluster that the settings lead to.
pub struct Cluster {
    /// Set if there are several.
    pub name: Option<String>,
    pub connection: Connection,
    pub config: Config,
    /// The API server's URL.
    pub server: String,
    /// What `--write` came to and why, for people.
    pub write_choice: String,
    pub origin: Origin,
}

impl Cluster {
    /// Reads the credentials of all, of which there is at least one. Only `--write auto` has it
    /// contact an API server.
    pub async fn open_all(section: &Section) -> anyhow::Result<Vec<Self>> {
        let mut clusters = Vec::new();
        for (name, settings, in_pod) in own_credentials(section).await? {
            clusters.push(Self::new(name, settings, section, in_pod).await?);
        }
        for path in extra_files(section)? {
            let settings = settings_of(Kubeconfig::read_from(&path), &path, None).await?;
            let name = path.file_stem().unwrap_or_default().display().to_string();
            let mut cluster = Self::new(name, settings, section, false).await?;
            cluster.connection.is_guest = true;
            clusters.push(cluster);
        }
        let mut names = BTreeSet::new();
        if let Some(name) =
            clusters.iter().flat_map(|it| &it.name).find(|name| !names.insert(*name))
        {
            anyhow::bail!("two clusters are named {name:?}; leave one out, or rename its file");
        }
        // The Service and the domain are the first cluster's.
        for Self { config, .. } in clusters.iter_mut().skip(1) {
            (config.coredns, config.cluster_domain) = (None, None);
        }
        if let [only] = &mut clusters[..] {
            only.name = None;
        }
        Ok(clusters)
    }

    /// One context of a kubeconfig that was read from `paths`.
    pub async fn of_context(
        file: Result<Kubeconfig, KubeconfigError>,
        paths: &str,
        context: &str,
    ) -> anyhow::Result<Self> {
        let settings = settings_of(file, Path::new(paths), Some(context.into())).await?;
        Self::new(context.into(), settings, &Section::default().in_context(context), false).await
    }

    async fn new(
        name: String,
        mut settings: kube::Config,
        section: &Section,
        in_pod: bool,
    ) -> anyhow::Result<Self> {
        let user = &settings.auth_info;
        let signs_in = user.exec.is_some() || user.auth_provider.is_some();
        let origin = Origin { context: name.clone(), url: settings.cluster_url.clone(), signs_in };
        settings.connect_timeout = Some(CONNECT_TIMEOUT);
        // Each caller backs off by itself, and reports the failure meanwhile.
        settings.default_retry = false;
        if is_loopback(&origin.url) {
            settings.proxy_url = None;
        }
        let server = settings.cluster_url.to_string().trim_end_matches('/').to_owned();
        let namespace = settings.default_namespace.clone();
        let client = kube::client::ClientBuilder::try_from(settings)
            .with_context(|| format!("cannot use the credentials for {server}"))?
            .with_layer(&tower::util::AndThenLayer::new(obey_retry_after))
            .build();
        let (write, mut unjudged) = (section.write.0, None);
        let (may_write, write_choice) = match write {
            Write::On => (true, "writing to it, as --write is on".into()),
            Write::Off => (false, "only reading, as --write is off".into()),
            Write::Auto if in_pod => (true, "writing to it, as this is one of its pods".into()),
            Write::Auto => match origin.judge(&client, JUDGE_PATIENCE).await {
                Ok(Ok(())) => (true, "writing to it, as it is local".into()),
                Ok(Err(why)) => (false, only_reading(&why)),
                Err(_) => {
                    unjudged = Some((origin.clone(), Default::default()).into());
                    (true, "writing to it once its nodes show that it is local".into())
                }
            },
        };
        let is_guest = write == Write::Auto && !in_pod;
        let connection = Connection {
            client,
            namespace,
            may_write,
            is_guest,
            is_one_of_several: false,
            unjudged,
        };
        let config = section.config();
        Ok(Self { name: Some(name), connection, config, server, write_choice, origin })
    }
}

/// Adds the clusters, and returns the first one's place for written records.
pub async fn add_sources(
    section: &Section,
    records_namespace: Option<&String>,
    mut builder: Builder,
) -> anyhow::Result<(Builder, Option<Place>)> {
    if !section.enabled {
        return Ok((builder, None));
    }
    anyhow::ensure!(
        section.config().coredns.is_none() || section.service_address().is_some(),
        "--coredns needs --service, and a pod that has started after that Service was made"
    );
    let mut place = None;
    for cluster in Cluster::open_all(section).await? {
        let Cluster { name, mut connection, config, server, write_choice, .. } = cluster;
        tracing::info!("watching the cluster at {server}; {write_choice}");
        let source = Kubernetes::connected(connection.clone()).config(config);
        builder = builder.source(name.iter().fold(source, |source, name| source.named(name)));
        if let Some(namespace) = records_namespace {
            (connection.namespace, connection.may_write) = (namespace.clone(), true);
            connection.unjudged = None;
        }
        connection.is_one_of_several = name.is_some();
        place.get_or_insert(Place::Cluster(connection));
    }
    Ok((builder, place))
}

/// Merges the files of a value for `KUBECONFIG`. Like kubectl, it passes over those that are missing.
pub fn read(paths: &str) -> Result<Kubeconfig, KubeconfigError> {
    let mut files = std::env::split_paths(paths).filter(|path| path.exists());
    files.try_fold(Kubeconfig::default(), |all, path| all.merge(Kubeconfig::read_from(path)?))
}

/// For each context, or else the pod: its name, the client's settings, and whether it is the pod.
async fn own_credentials(section: &Section) -> anyhow::Result<Vec<(String, kube::Config, bool)>> {
    let mut contexts = Vec::from_iter(section.contexts.iter().cloned().map(Some));
    let named = std::env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty());
    let at_home = std::env::home_dir().map(|home| home.join(".kube/config"));
    let Some(path) = named.map(Into::into).or(at_home.filter(|path| path.exists())) else {
        anyhow::ensure!(contexts.is_empty(), "--context needs a kubeconfig; set KUBECONFIG");
        let settings = kube::Config::incluster().ok().context(
            "found no cluster: KUBECONFIG is unset, ~/.kube/config is missing, and this is not a \
             pod with a service account; set KUBECONFIG, or use --manifests",
        )?;
        return Ok(vec![("local".into(), settings, true)]);
    };
    if contexts.is_empty() {
        contexts.push(Kubeconfig::read().ok().and_then(|kubeconfig| kubeconfig.current_context));
    }
    let mut all = Vec::new();
    for context in contexts {
        let settings = settings_of(Kubeconfig::read(), &path, context.clone()).await?;
        all.push((context.unwrap_or_default(), settings, false));
    }
    Ok(all)
}

async fn settings_of(
    read: Result<Kubeconfig, KubeconfigError>,
    path: &Path,
    context: Option<String>,
) -> anyhow::Result<kube::Config> {
    let path = path.display();
    let kubeconfig = read
        .map_err(Failure::caused_by)
        .with_context(|| format!("cannot read the kubeconfig {path}"))?;
    let contexts: Vec<_> = kubeconfig.contexts.iter().map(|context| context.name.clone()).collect();
    let options = KubeConfigOptions { context, ..Default::default() };
    let settings = kube::Config::from_custom_kubeconfig(kubeconfig, &options).await;
    settings.with_context(|| {
        format!("cannot use {path}; --context or current-context takes one of {contexts:?}")
    })
}

/// The files of `--extra-kubeconfig`. A mounted Secret has hidden entries beside its own.
fn extra_files(section: &Section) -> anyhow::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in &section.extra_kubeconfigs {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let entries = path.read_dir().with_context(|| format!("cannot read {}", path.display()))?;
        let shown =
            entries.flatten().filter(|it| !it.file_name().as_encoded_bytes().starts_with(b"."));
        files.extend(BTreeSet::from_iter(shown.map(|it| it.path()).filter(|it| it.is_file())));
    }
    Ok(files)
}
