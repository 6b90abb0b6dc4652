//! `zonelet set`, `unset`, `list` and `flush`: a running server's records and cache, through its API.

use anyhow::{Context, bail};
use serde_json::{Value, json};
use zonelet::Claim;
use zonelet::support::{Listed, Name, Printable, RecordType, count, rdata, to_id};

use super::api_key::KeySource;
use super::locate::{Located, Place};
use super::remote::Remote;
use super::{say, user_files};

pub(super) const ZONES: &str = "/api/v1/servers/localhost/zones";
const OVERRIDES: &str = "/api/zonelet/overrides";
const FLUSH: &str = "/api/v1/servers/localhost/cache/flush";
const NEW_TTL: u32 = 5;

#[derive(clap::Args)]
pub(super) struct Access {
    #[command(flatten)]
    key: KeySource,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Args)]
pub(super) struct SetArgs {
    /// The name, which may be a wildcard
    name: String,
    /// A type and its values, which replace those that the name has. Addresses need no type
    #[arg(value_name = "[TYPE] VALUE", required = true)]
    words: Vec<String>,
    /// The TTL in seconds [default: the set's own, or 5 for a new one]
    #[arg(long, value_name = "N")]
    ttl: Option<u32>,
    #[command(flatten)]
    access: Access,
}

#[derive(clap::Args)]
pub(super) struct UnsetArgs {
    /// The name
    name: Name,
    /// The record type [default: all]
    #[arg(value_name = "TYPE")]
    rtype: Option<RecordType>,
    #[command(flatten)]
    access: Access,
}

#[derive(clap::Args)]
pub(super) struct ListArgs {
    /// Only the names at and below this one
    zone: Option<Name>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    access: Access,
}

#[derive(clap::Args)]
pub(super) struct FlushArgs {
    /// Only those for this name and the names below it
    name: Option<Name>,
    #[command(flatten)]
    access: Access,
}

impl Access {
    pub fn open(&self, name: Option<&Name>) -> anyhow::Result<Located> {
        let key = self.key()?;
        let mut server = self.place.find(name)?;
        server.remote.set_key(key);
        Ok(server)
    }

    fn key(&self) -> anyhow::Result<String> {
        let installed = || user_files::api_key().ok().filter(|path| path.exists());
        let file = self.place.config()?.dynamic.api_key_file.or_else(installed);
        self.key.read(file.as_deref())?.context(
            "the server's API key is needed; set ZONELET_API_KEY, here and for `zonelet serve`",
        )
    }
}

/// The API's path for the closest zone that holds a name, or for the names outside every zone.
fn zone_path(remote: &Remote, name: &Name) -> anyhow::Result<String> {
    let zones: Vec<Value> = remote.get(ZONES, &[])?;
    let apexes = zones.iter().filter_map(|zone| zone["name"].as_str()?.parse::<Name>().ok());
    let closest = apexes.filter(|apex| name.is_within(apex)).max_by_key(|apex| apex.wire().len());
    Ok(closest.map_or(OVERRIDES.into(), |apex| format!("{ZONES}/{}", to_id(&apex))))
}

pub(super) fn set(args: &SetArgs) -> anyhow::Result<()> {
    let words: Vec<_> = args.words.iter().map(String::as_str).collect();
    let claims = Claim::from_words(&args.name, &words)?;
    let name = &claims[0].0.name;
    let Located { remote, .. } = &args.access.open(Some(name))?;
    let path = zone_path(remote, name)?;
    let zone: Value = remote.get(&path, &[("rrset_name", &name.to_string())])?;
    let (mut sets, mut lines) = (Vec::new(), Vec::new());
    for Claim(claim) in &claims {
        let rtype = claim.rtype.to_string();
        let (old_ttl, disabled) = kept_of(&zone, claim.rtype, &claim.values);
        let ttl = args.ttl.or(old_ttl).unwrap_or(NEW_TTL);
        let values: Vec<_> =
            claim.values.iter().map(|it| rdata::to_text(claim.rtype, it)).collect();
        lines.extend(values.iter().map(|value| format!("{name} {ttl} IN {rtype} {value}")));
        let records = values.iter().map(|value| json!({ "content": value })).chain(disabled);
        let records = Vec::from_iter(records);
        sets.push(json!({
            "name": name, "type": rtype, "ttl": ttl, "changetype": "REPLACE", "records": records,
        }));
    }
    remote.patch(&path, &json!({ "rrsets": sets }))?;
    lines.iter().for_each(say);
    Ok(())
}

/// The TTL of the set that the API shows for a type, and its disabled records that can stay beside
/// the new values.
fn kept_of(zone: &Value, rtype: RecordType, new: &[Vec<u8>]) -> (Option<u32>, Vec<Value>) {
    let mut sets = zone["rrsets"].as_array().into_iter().flatten();
    let set = sets.find(|set| set["type"] == rtype.to_string()).unwrap_or(&Value::Null);
    let Some(records) = set["records"].as_array().filter(|it| !it.is_empty()) else {
        return (None, Vec::new());
    };
    let is_new = |record: &Value| {
        let old =
            rdata::parse(rtype, record["content"].as_str().unwrap_or_default(), &Name::root());
        let is_same = |old: &[u8], new| rdata::identity(rtype, old) == rdata::identity(rtype, new);
        old.is_ok_and(|old| new.iter().any(|new| is_same(&old, new)))
    };
    let stays = |it: &&Value| it["disabled"] == true && !rtype.is_singleton() && !is_new(it);
    let ttl = set["ttl"].as_u64().and_then(|ttl| ttl.try_into().ok());
    (ttl, records.iter().filter(stays).cloned().collect())
}

pub(super) fn unset(UnsetArgs { name, rtype, access }: &UnsetArgs) -> anyhow::Result<()> {
    let Located { remote, .. } = &access.open(Some(name))?;
    let path = zone_path(remote, name)?;
    let zone: Value = remote.get(&path, &[("rrset_name", &name.to_string())])?;
    let sets =
        zone["rrsets"].as_array().into_iter().flatten().filter(|set| set["name"] == json!(name));
    let written = sets.filter_map(|set| set["type"].as_str()?.parse::<RecordType>().ok());
    // A zone needs its SOA and NS, so those go only when they are named.
    let is_apex = zone["name"] == json!(name);
    let is_vital = |it: &RecordType| is_apex && matches!(*it, RecordType::SOA | RecordType::NS);
    let types: Vec<_> =
        written.filter(|it| rtype.map_or(!is_vital(it), |only| only == *it)).collect();
    if types.is_empty() {
        bail!(
            "{0} has no such written record; `zonelet explain '{0}'` shows its sources",
            name.host()
        );
    }
    let deletion =
        |it: &RecordType| json!({ "name": name, "type": it.to_string(), "changetype": "DELETE" });
    remote.patch(&path, &json!({ "rrsets": Vec::from_iter(types.iter().map(deletion)) }))?;
    types.iter().for_each(|rtype| say(format_args!("removed {name} {rtype}")));
    Ok(())
}

pub(super) fn list(args: &ListArgs) -> anyhow::Result<()> {
    let top = args.zone.clone().unwrap_or_else(Name::root).to_string();
    let (mut server, query) = (args.access.place.find(args.zone.as_ref())?, [("zone", &*top)]);
    // Only on loopback is no key needed.
    let records: Vec<Listed> = match (server.remote.get("/admin/list", &query), args.access.key()) {
        (Err(_), Ok(key)) => {
            server.remote.set_key(key);
            server.remote.get("/api/zonelet/records", &query)?
        }
        (listed, _) => listed?,
    };
    if args.json {
        say(serde_json::to_string_pretty(&records)?);
        return Ok(());
    }
    for Listed { name, r#type, ttl, value } in &records {
        say(Printable(&format!("{name} {ttl} IN {type} {value}")));
    }
    Ok(())
}

pub(super) fn flush(FlushArgs { name, access }: &FlushArgs) -> anyhow::Result<()> {
    let top = name.clone().unwrap_or_else(Name::root).to_string();
    let flushed: Value = access.open(None)?.remote.put(FLUSH, &[("domain", &top)])?;
    let answers = serde_json::from_value(flushed["count"].clone())?;
    say(format_args!("forgot {}", count(answers, "answer")));
    Ok(())
}
