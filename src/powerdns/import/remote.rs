//! A running PowerDNS, read through its API.

use std::time::Duration;

use anyhow::{Context, bail};
use serde_json::Value;

use super::installation::{Installation, RawKey, RawRecord, RawZone};
use super::pdns_conf::Settings;
use crate::storage::model::Comment;

const MAX_RESPONSE: u64 = 512 << 20;
const TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Debug, thiserror::Error)]
#[error("{url} gave the status {status}; is this PowerDNS's API? If so, its log says why")]
struct Refusal {
    url: String,
    status: u16,
}

/// Whether the API answered, but has no such thing or failed to show it.
fn is_refusal(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|Refusal { status, .. }| matches!(status, 404 | 500))
}

struct Server<'a> {
    agent: ureq::Agent,
    base: String,
    key: &'a str,
}

impl Server<'_> {
    fn get(&self, path: &str) -> anyhow::Result<Value> {
        let url = format!("{}/api/v1/servers/localhost/{path}", self.base);
        let request = self.agent.get(&url).header("X-API-Key", self.key);
        let mut response = request.call().with_context(|| format!("{url} cannot be fetched"))?;
        match response.status().as_u16() {
            200 => {}
            401 => bail!("{} does not take the API key", self.base),
            status => return Err(Refusal { url, status }.into()),
        }
        let body = response.body_mut().with_config().limit(MAX_RESPONSE).read_json();
        body.with_context(|| format!("{url} gave no JSON of at most {} MiB", MAX_RESPONSE >> 20))
    }

    fn list(&self, path: &str) -> anyhow::Result<Vec<Value>> {
        match self.get(path)? {
            Value::Array(items) => Ok(items),
            _ => bail!("{} gave no list of {path}; is this PowerDNS's API?", self.base),
        }
    }

    /// A list that not every backend keeps: `bind` without its database has no metadata or keys.
    fn optional_list(
        &self,
        path: &str,
        what: &str,
        installation: &mut Installation,
    ) -> anyhow::Result<Vec<Value>> {
        match self.list(path) {
            Err(why) if is_refusal(&why) => {
                installation
                    .leave_out(what, "the API does not show any; the backend may keep none");
                Ok(Vec::new())
            }
            listed => listed,
        }
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Reads all zones and keys, and returns the server's settings.
pub fn read(url: &str, key: &str, installation: &mut Installation) -> anyhow::Result<Settings> {
    // A redirect would take the key to another server.
    let config = ureq::Agent::config_builder().max_redirects(0).http_status_as_error(false);
    let base = url.split("/api/v1").next().unwrap_or(url).trim_end_matches('/');
    let base = base.strip_suffix("/api").filter(|rest| !rest.ends_with('/')).unwrap_or(base).into();
    let server = Server { agent: config.timeout_global(Some(TIMEOUT)).build().into(), base, key };
    for summary in server.list("zones")? {
        let path = format!("zones/{}", text(&summary["id"]));
        let zone = match server.get(&path) {
            Err(why) if is_refusal(&why) => {
                let why = "PowerDNS fails to show it, as it does if a record is malformed; run \
                           pdnsutil check-zone, or import the database";
                installation.leave_out(format!("the zone {}", text(&summary["name"])), why);
                continue;
            }
            zone => zone?,
        };
        let what = format!("the metadata of {}", text(&summary["name"]));
        let metadata = server.optional_list(&format!("{path}/metadata"), &what, installation)?;
        let mut zone = read_zone(&zone, &metadata);
        // A backend without DNSSEC refuses to list keys, and then has none to lose.
        let listed = match server.list(&format!("{path}/cryptokeys")) {
            Err(why) if summary["dnssec"] != true && why.is::<Refusal>() => Vec::new(),
            listed => listed?,
        };
        for id in listed.iter().filter_map(|key| key["id"].as_i64()) {
            let key = server.get(&format!("{path}/cryptokeys/{id}"))?;
            zone.signing_keys.push(RawKey {
                id,
                flags: key["flags"].as_i64().unwrap_or(-1),
                is_active: key["active"] == true,
                is_published: key["published"] != false,
                private: text(&key["privatekey"]),
            });
        }
        if let Some(catalog) = summary["catalog"].as_str().filter(|catalog| !catalog.is_empty()) {
            installation.note_catalog(&zone.name, catalog);
        }
        installation.add_zone(zone);
    }
    for summary in server.optional_list("tsigkeys", "the TSIG keys", installation)? {
        let key = server.get(&format!("tsigkeys/{}", text(&summary["id"])))?;
        installation.add_key(&text(&key["name"]), &text(&key["algorithm"]), &text(&key["key"]));
    }
    installation.leave_out(
        "settings other than addresses, ports, updates and transfers",
        "the API does not tell which were changed; import pdns.conf to have them listed",
    );
    let settings = server.list("config")?;
    Ok(Settings::reported(settings.iter().map(|one| (text(&one["name"]), text(&one["value"])))))
}

fn read_zone(zone: &Value, metadata: &[Value]) -> RawZone {
    let mut raw = RawZone {
        name: text(&zone["name"]),
        kind: text(&zone["kind"]),
        account: text(&zone["account"]),
        primaries: Vec::from_iter(items(&zone["masters"]).iter().map(text)).join(","),
        ..RawZone::default()
    };
    for set in items(&zone["rrsets"]) {
        let (name, rtype) = (text(&set["name"]), text(&set["type"]));
        raw.records.extend(items(&set["records"]).iter().map(|record| RawRecord {
            name: name.clone(),
            rtype: rtype.clone(),
            ttl: set["ttl"].as_i64().unwrap_or(-1),
            content: text(&record["content"]),
            disabled: record["disabled"] == true,
        }));
        for comment in items(&set["comments"]) {
            let (content, account) = (text(&comment["content"]), text(&comment["account"]));
            let modified_at = comment["modified_at"].as_i64().unwrap_or(0);
            raw.comments.push((
                name.clone(),
                rtype.clone(),
                Comment { content, account, modified_at },
            ));
        }
    }
    for entry in metadata {
        let values = items(&entry["metadata"]).iter();
        raw.metadata.extend(values.map(|value| (text(&entry["kind"]), text(value))));
    }
    raw
}
