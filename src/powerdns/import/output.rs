//! Writes the folder that `zonelet serve` runs from.

use std::fs;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::anyhow;
use serde_json::json;

use super::installation::Installation;
use super::translate::Translated;
use crate::authority::synthesis::default_zones;
use crate::dns::name::Name;
use crate::powerdns::api::to_id;
use crate::storage::layers::Stack;
use crate::storage::{self, format};
use crate::text::problem::Printable;

/// Writes everything, and returns the report for the user.
pub fn write(
    folder: &Path,
    for_kubernetes: bool,
    config: Translated,
    mut installation: Installation,
) -> anyhow::Result<String> {
    fs::create_dir_all(folder)?;
    let zone_files = write_zone_files(folder, &mut installation)?;
    if let Some(key) = &config.api_key {
        write_private(&folder.join("api-key"), &format!("{key}\n"))?;
        if for_kubernetes {
            write_private(&folder.join("records.json"), &objects(&mut installation)?)?;
        } else {
            storage::create(&folder.join("data"), &installation.state)
                .map_err(|why| anyhow!(why))?;
        }
    }
    let text = config_text(&config, &zone_files, for_kubernetes, &installation);
    fs::write(folder.join("zonelet.toml"), text)?;
    let report = report(folder, for_kubernetes, zone_files.len(), &installation);
    fs::write(folder.join("report.txt"), &report)?;
    Ok(report)
}

fn write_private(path: &Path, text: &str) -> std::io::Result<()> {
    fs::File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)?
        .write_all(text.as_bytes())
}

/// Returns the entries of `zone-files`.
fn write_zone_files(
    folder: &Path,
    installation: &mut Installation,
) -> std::io::Result<Vec<String>> {
    let mut entries = Vec::new();
    for (apex, file) in &installation.files {
        let path = format!("zones/{}zone", to_id(apex).replace('=', "_"));
        fs::create_dir_all(folder.join("zones"))?;
        fs::write(folder.join(&path), &file.text)?;
        let entry = format!("{}={path}", apex.host());
        if file.is_sound {
            entries.push(entry);
        } else {
            let fix = format!("mend the copy, and add {entry:?} to zone-files");
            installation.left_out.push(format!("the zone {apex}: its file has errors; {fix}"));
        }
    }
    Ok(entries)
}

/// A list for `kubectl create`.
fn objects(installation: &mut Installation) -> serde_json::Result<String> {
    let mut items = Vec::new();
    for (apex, zone) in installation.state.zones.clone() {
        match Stack::default().plan(&zone, false) {
            Ok(plan) => items.extend(plan.new_chunks.into_iter().chain([plan.head])),
            Err(why) => {
                installation.state.zones.remove(&apex);
                installation.left_out.push(why.to_string());
            }
        }
    }
    if !installation.state.keys.is_empty() || !installation.state.signing_keys.is_empty() {
        items.push(format::keys_object(&installation.state));
    }
    serde_json::to_string_pretty(&json!({ "apiVersion": "v1", "kind": "List", "items": items }))
}

fn config_text(
    config: &Translated,
    zone_files: &[String],
    for_kubernetes: bool,
    installation: &Installation,
) -> String {
    fn list<T: ToString>(key: &str, items: &[T]) -> String {
        let items: Vec<String> = items.iter().map(T::to_string).collect();
        format!("{key} = {}\n", toml::Value::from(items))
    }
    let apexes = || installation.state.zones.keys().chain(installation.files.keys());
    let holds_a_zone = |outer: &&Name| apexes().any(|apex| apex.is_within(outer));
    let synthesize: Vec<_> = default_zones().iter().filter(holds_a_zone).map(Name::host).collect();

    let mut text = "# Made by `zonelet import`; report.txt lists what was left out.\n".to_owned();
    if !config.listen.is_empty() {
        text += &list("listen", &config.listen);
    }
    text += &format!("http = \"{}\"\n", config.http);
    text += &list("synthesize", &synthesize);
    text += &list("zone-files", zone_files);
    text += &format!("rotate = {}\n", config.rotate);
    if !config.forward.is_empty() {
        text += "# For the targets of ALIAS records only, so no client's query is forwarded.\n";
        text += &(list("forward", &config.forward) + "forward-for = []\n");
    }
    for (apex, zone) in &config.synthesizing {
        let (name, ttl) = (toml::Value::from(apex.host()), zone.ttl);
        text += &format!("\n[[zone]]\nname = {name}\nsynthesize = true\nttl = {ttl}\n");
        text += &list("reverse", &zone.reverse);
    }
    text += "\n[dynamic]\n";
    if config.api_key.is_some() {
        text += "api-key-file = \"api-key\"\n";
        text += &list("api-allow-from", &config.api_allow_from);
        text += if for_kubernetes { "" } else { "data-dir = \"data\"\n" };
    }
    text += &list("allow-update", &config.allow_update);
    text + &list("allow-transfer", &config.allow_transfer) + &list("notify", &config.notify)
}

fn report(
    folder: &Path,
    for_kubernetes: bool,
    files: usize,
    installation: &Installation,
) -> String {
    let Installation { state, left_out, .. } = installation;
    let zones = || state.zones.values().filter(|zone| zone.header.own_zone);
    let records: usize =
        zones().flat_map(|zone| zone.all_sets()).map(|(_, set)| set.records.len()).sum();
    let mut lines = vec![
        format!("Imported into {}:", folder.display()),
        format!("  stored zones: {}", zones().count()),
        format!("  records in them: {records}"),
        format!("  zone files: {files}"),
        format!("  TSIG keys: {}", state.keys.len()),
        format!("  zones with DNSSEC keys: {}", state.signing_keys.len()),
        String::new(),
        if left_out.is_empty() { "Everything was carried over." } else { "Not carried over:" }
            .into(),
    ];
    lines.extend(left_out.iter().map(|line| format!("  - {}", Printable(line))));
    lines.push("\nNext, in that folder:".into());
    if for_kubernetes && folder.join("records.json").exists() {
        lines.push("  kubectl create --namespace ZONELETS_NAMESPACE -f records.json".into());
    } else {
        lines.push("  zonelet serve --config zonelet.toml".into());
    }
    lines.join("\n") + "\n"
}
