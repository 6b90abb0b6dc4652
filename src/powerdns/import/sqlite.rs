//! The databases of PowerDNS's gsqlite3 and BIND backends.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, bail};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};

use super::installation::{Installation, RawKey, RawRecord, RawZone};
use crate::dns::name::Name;
use crate::storage::format::read_name;
use crate::storage::model::{Comment, Kind};

const WHOLE_COPY: &str =
    "copy that file too, or make the copy with `sqlite3 DATABASE \"VACUUM INTO 'copy'\"`";

/// Reads a gsqlite3 database. A record without a TTL gets the default one.
pub fn read(
    path: &Path,
    is_copy: bool,
    default_ttl: i64,
    installation: &mut Installation,
) -> anyhow::Result<()> {
    let (log, zones_before) = (missing_log(path), installation.state.zones.len());
    read_tables(path, default_ttl, installation)?;
    let Some(log) = log else { return Ok(()) };
    if installation.state.zones.len() == zones_before {
        let path = path.display();
        bail!("{path} has no zones, but PowerDNS keeps its latest changes in {log}; {WHOLE_COPY}");
    } else if is_copy {
        let why = format!("{log} is missing; unless PowerDNS was stopped first, {WHOLE_COPY}");
        installation.leave_out("PowerDNS's latest changes, if there are any", why);
    }
    Ok(())
}

/// The name of the write-ahead log, if the database uses one and it is not there. Nothing in the
/// database tells whether it held anything.
fn missing_log(path: &Path) -> Option<String> {
    let mut header = [0; 20];
    File::open(path).ok()?.read_exact(&mut header).ok()?;
    let log = format!("{}-wal", path.canonicalize().ok()?.display());
    // Reading the database leaves an empty one behind.
    let is_there = std::fs::metadata(&log).is_ok_and(|it| it.len() > 0);
    (header[18..] == [2, 2] && !is_there).then_some(log)
}

fn read_tables(
    path: &Path,
    default_ttl: i64,
    installation: &mut Installation,
) -> anyhow::Result<()> {
    with_database(path, |database| {
        read_zones(database, default_ttl, installation)?;
        rows(database, "supermasters", "ip", |[address]| {
            let why = "make each of its new zones through the API, or with --secondary";
            installation.leave_out(format!("the autoprimary {address}"), why);
        })?;
        read_keys(database, installation)
    })
    .with_context(|| {
        format!(
            "{} cannot be read as PowerDNS's database; name a copy with --database",
            path.display()
        )
    })
}

/// Reads the `bind-dnssec-db`, which holds the metadata and keys of zones from files.
pub fn read_for_bind(path: &Path, installation: &mut Installation) -> anyhow::Result<()> {
    let known = |installation: &Installation, zone: &str| {
        let is_secondary = |apex: &Name| installation.state.zone(apex).header.kind == Kind::Slave;
        read_name(zone).ok().filter(|it| installation.files.contains_key(it) || is_secondary(it))
    };
    with_database(path, |database| {
        rows(
            database,
            "domainmetadata",
            "domain, kind, content",
            |[zone, kind, value]| match known(installation, &zone) {
                Some(apex) => installation.add_metadata(&apex, &kind, &value),
                None => installation.leave_out(format!("the metadata {kind} of {zone}"), NO_ZONE),
            },
        )?;
        signing_keys(database, "domain", |zone, key| match known(installation, &zone) {
            Some(apex) => installation.add_signing_key(&apex, &key),
            None => installation.leave_out(format!("a DNSSEC key of {zone}"), NO_ZONE),
        })?;
        read_keys(database, installation)
    })
    .with_context(|| format!("{} cannot be read as PowerDNS's bind-dnssec-db", path.display()))
}

const NO_ZONE: &str = "it belongs to no imported zone";

/// Reads in one transaction, so that a running server's writes do not tear the copy.
fn with_database(
    path: &Path,
    read: impl FnOnce(&Connection) -> rusqlite::Result<()>,
) -> rusqlite::Result<()> {
    let mut database = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    read(&*database.transaction()?)
}

/// Calls `take` with each row as text; NULL is empty. sqlite lets any column hold any type.
fn rows<const N: usize>(
    database: &Connection,
    table: &str,
    columns: &str,
    mut take: impl FnMut([String; N]),
) -> rusqlite::Result<()> {
    // Older schemas lack some of the other tables.
    if !["domains", "records", "domainmetadata"].contains(&table)
        && !database.table_exists(None, table)?
    {
        return Ok(());
    }
    let mut statement = database.prepare(&format!("SELECT {columns} FROM {table}"))?;
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        take(std::array::from_fn(|column| match row.get_ref(column) {
            Ok(ValueRef::Text(bytes) | ValueRef::Blob(bytes)) => escape_invalid(bytes),
            Ok(ValueRef::Integer(number)) => number.to_string(),
            Ok(ValueRef::Real(number)) => number.to_string(),
            Ok(ValueRef::Null) | Err(_) => String::new(),
        }));
    }
    Ok(())
}

/// Bytes that are not UTF-8 become `\DDD`, which names and record data read back as they were.
fn escape_invalid(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|byte| format!("\\{byte:03}")));
    }
    text
}

fn read_zones(
    database: &Connection,
    default_ttl: i64,
    installation: &mut Installation,
) -> rusqlite::Result<()> {
    let mut zones = BTreeMap::new();
    rows(
        database,
        "domains",
        "id, name, type, account, master",
        |[id, name, kind, account, primaries]| {
            zones.insert(id, RawZone { name, kind, account, primaries, ..RawZone::default() });
        },
    )?;
    let columns = "domain_id, name, type, content, ttl, prio, disabled";
    rows(database, "records", columns, |[id, name, rtype, content, ttl, priority, disabled]| {
        let content = match rtype.to_ascii_uppercase().as_str() {
            // An empty non-terminal.
            "" => return,
            "MX" => with_priority(&priority, content, 2),
            "SRV" => with_priority(&priority, content, 4),
            _ => content,
        };
        let ttl = ttl.parse().unwrap_or(default_ttl);
        let disabled = is_true(&disabled);
        match zones.get_mut(&id) {
            Some(zone) => zone.records.push(RawRecord { name, rtype, ttl, content, disabled }),
            None => installation.leave_out(format!("{name} {rtype} {content}"), NO_ZONE),
        }
    })?;
    let columns = "domain_id, name, type, comment, account, modified_at";
    rows(database, "comments", columns, |[id, name, rtype, content, account, modified_at]| {
        let comment = Comment { content, account, modified_at: modified_at.parse().unwrap_or(0) };
        zones.entry(id).and_modify(|zone| zone.comments.push((name, rtype, comment)));
    })?;
    rows(database, "domainmetadata", "domain_id, kind, content", |[id, kind, value]| {
        zones.entry(id).and_modify(|zone| zone.metadata.push((kind, value)));
    })?;
    signing_keys(database, "domain_id", |id, key| {
        zones.entry(id).and_modify(|zone| zone.signing_keys.push(key));
    })?;
    if database.column_exists(None, "domains", "catalog")? {
        rows(database, "domains", "name, catalog", |[name, catalog]| {
            if !catalog.is_empty() {
                installation.note_catalog(&name, &catalog);
            }
        })?;
    }
    zones.into_values().for_each(|zone| installation.add_zone(zone));
    Ok(())
}

fn is_true(column: &str) -> bool {
    !matches!(column, "" | "0" | "f" | "false")
}

/// Calls `take` with each key, and the column that names its zone.
fn signing_keys(
    database: &Connection,
    zone: &str,
    mut take: impl FnMut(String, RawKey),
) -> rusqlite::Result<()> {
    // Before PowerDNS 4.3, every key was published.
    let has_column = database.column_exists(None, "cryptokeys", "published")?;
    let columns = format!(
        "{zone}, id, flags, active, {}, content",
        if has_column { "published" } else { "1" }
    );
    rows(database, "cryptokeys", &columns, |[zone, id, flags, active, published, private]| {
        let (is_active, is_published) = (is_true(&active), is_true(&published));
        let [id, flags] = [id, flags].map(|number| number.parse().unwrap_or(-1));
        take(zone, RawKey { id, flags, is_active, is_published, private });
    })
}

/// The first number of MX and SRV data has a column of its own.
fn with_priority(priority: &str, content: String, fields: usize) -> String {
    match content.split_whitespace().count() {
        count if count >= fields => content,
        // The root, as in a null MX, is stored as nothing.
        count => {
            let root = if count + 1 < fields { "." } else { "" };
            format!("{} {content} {root}", priority.parse().unwrap_or(0i64))
        }
    }
}

fn read_keys(database: &Connection, installation: &mut Installation) -> rusqlite::Result<()> {
    rows(database, "tsigkeys", "name, algorithm, secret", |[name, algorithm, secret]| {
        installation.add_key(&name, &algorithm, &secret);
    })
}
