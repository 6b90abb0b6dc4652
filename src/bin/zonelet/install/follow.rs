//! `zonelet follow`: `serve`, for as long as a cluster is in the kubeconfig, and with the zones of
//! its release. It keeps a copy of those, so that spelled names and zone files are served while the
//! cluster is down.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Parser;
use serde_json::{Value, json};
use toml::Table;
use zonelet::support::Name;

use super::own;
use crate::api::{Api, each, text};
use crate::config::Flags;
use crate::{installs, kubeconfig, serve, user_files};

const LOOK_EVERY: Duration = Duration::from_secs(2);
const CONFIG: &str = "zonelet.toml";
const ZONE_FILES: &str = "zones";
/// The keys that say which names there are. The others are about the pod.
const SHARED: [&str; 6] = ["synthesize", "zones", "zone", "prefer", "records", "kubernetes"];
const SHARED_OF_KUBERNETES: [&str; 5] =
    ["sources", "namespaces", "selector", "ingress-classes", "dnsrecord-types"];

#[derive(Parser)]
pub struct Args {
    /// The release's ConfigMap, if there is a release
    #[arg(requires = "folder")]
    config_map: Option<String>,
    /// Where to keep the copy
    folder: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags,
}

pub fn run(Args { config_map, folder, mut flags }: Args) -> anyhow::Result<()> {
    let context = flags.context().cloned();
    let (first_entry, opened) = (entry(&context), Api::open(context.clone()));
    let Ok(api) = opened else {
        restart_when(move || Api::open(context.clone()).is_ok());
        return serve::run(without_cluster(&flags)?);
    };
    restart_when(move || entry(&context) != first_entry);
    if let Some((config_map, folder)) = config_map.zip(folder) {
        flags.records_namespace = Some(super::NAME.into());
        flags.config = Some(folder.join(CONFIG));
        fs::create_dir_all(folder.join(ZONE_FILES))?;
        // The first copy, or a mended one.
        if flags.load().is_err()
            && (copy(&api, &config_map, &folder).is_err() || flags.load().is_err())
        {
            write(&folder.join(CONFIG), "")?;
        }
        std::thread::spawn(move || {
            loop {
                // The server already says when the cluster is out of reach.
                if let Err(error) = copy(&api, &config_map, &folder) {
                    tracing::debug!("the release's config cannot be copied: {error:#}");
                }
                std::thread::sleep(LOOK_EVERY);
            }
        });
    }
    serve::run(flags)
}

/// The context's address and authority, which change when its cluster is made anew or deleted.
fn entry(context: &Option<String>) -> Option<Value> {
    let file = kubeconfig::read(&installs::kubeconfig()).ok()?;
    let named = file.contexts.into_iter().find(|it| Some(&it.name) == context.as_ref())?.context?;
    Some(json!(file.clusters.iter().find(|it| it.name == named.cluster)?))
}

/// Only spelled names, on the same ports.
fn without_cluster(flags: &Flags) -> anyhow::Result<Flags> {
    let config = flags.load()?.config;
    let listen = config.listen_addresses().into_iter().map(|address| format!("--listen={address}"));
    let http = config.http.0.map(|address| format!("--http={address}"));
    Ok(Args::try_parse_from(["follow".into()].into_iter().chain(listen).chain(http))?.flags)
}

/// In place, as a service manager would leave a gap.
fn restart_when(mut has_changed: impl FnMut() -> bool + Send + 'static) {
    std::thread::spawn(move || {
        while !has_changed() {
            std::thread::sleep(LOOK_EVERY);
        }
        tracing::info!("starting again, with the cluster's new settings");
        let mut words = std::env::args_os();
        _ = std::process::Command::new(words.next().unwrap_or_default()).args(words).exec();
        std::process::exit(1);
    });
}

fn copy(api: &Api, config_map: &str, folder: &Path) -> anyhow::Result<()> {
    let config = api.get(&own(&format!("configmaps/{config_map}")))?;
    let config: Table = text(&config["data"][CONFIG]).parse()?;
    let falling = falling_through(&json!(config));
    let mut config = for_host(config, &falling);
    let mut files = api.get(&own(&format!("configmaps/{config_map}-files")))?;
    let mut files = files["data"].as_object_mut().map(std::mem::take).unwrap_or_default();
    files.retain(|name, _| !name.strip_suffix(".zone").is_some_and(|it| is_among(it, &falling)));
    for (name, content) in &files {
        // The API server admits no key that could lead out of the folder, but is not trusted to.
        anyhow::ensure!(!name.contains('/'), "{name:?} is no file name");
        write(&folder.join(ZONE_FILES).join(name), text(content))?;
        config.insert("zone-files".into(), vec![ZONE_FILES].into());
    }
    for entry in fs::read_dir(folder.join(ZONE_FILES))? {
        let entry = entry?;
        if !files.contains_key(&*entry.file_name().to_string_lossy()) {
            fs::remove_file(entry.path())?;
        }
    }
    write(&folder.join(CONFIG), &config.to_string())
}

/// These zones are left to the real ones: this host's resolver would ask us again.
pub(super) fn falling_through(config: &Value) -> Vec<Name> {
    let marked = each(&config["zone"]).filter(|zone| zone["fall-through"] == true);
    let forwarded = each(&config["forward"]).filter_map(|it| Some(text(it).split_once('=')?.0));
    let zones = marked.map(|zone| text(&zone["name"])).chain(forwarded);
    zones.filter_map(|zone| zone.trim().parse().ok()).collect()
}

pub(super) fn is_among(zone: &str, zones: &[Name]) -> bool {
    zone.parse().is_ok_and(|zone| zones.contains(&zone))
}

fn for_host(mut config: Table, falling: &[Name]) -> Table {
    config.retain(|key, _| SHARED.contains(&key));
    if let Some(toml::Value::Table(section)) = config.get_mut("kubernetes") {
        section.retain(|key, _| SHARED_OF_KUBERNETES.contains(&key));
    }
    let falls = |zone: &toml::Value| {
        zone.get("name").unwrap_or(zone).as_str().is_some_and(|name| is_among(name, falling))
    };
    for key in ["synthesize", "zones", "zone"] {
        if let Some(toml::Value::Array(zones)) = config.get_mut(key) {
            zones.retain(|zone| !falls(zone));
        }
    }
    config
}

fn write(path: &Path, content: &str) -> anyhow::Result<()> {
    let is_there = fs::read(path).is_ok_and(|old| old == content.as_bytes());
    if is_there { Ok(()) } else { user_files::write(path, content) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_host_takes_the_zones_and_filters_and_nothing_of_the_pod() {
        let pod = toml::toml! {
            listen = ["[::]:1053"]
            zones = ["lab.test", "Example.com.", "corp.example"]
            forward = ["system", "corp.example=10.0.0.2"]
            zone = [{ name = "example.com", fall-through = true }, { name = "a.test" }]
            kubernetes = { selector = "a=b", coredns = "coredns", localhost-addresses = ["node"] }
        };
        let host = toml::toml! {
            zones = ["lab.test"]
            zone = [{ name = "a.test" }]
            kubernetes = { selector = "a=b" }
        };
        let falling = falling_through(&json!(pod));
        assert_eq!(for_host(pod, &falling), host);
    }
}
