//! The tables of `records.redb`.

use std::error::Error;
use std::ops::Bound::{Excluded, Included, Unbounded};

use redb::{Database, ReadableDatabase, ReadableTable, Table, TableDefinition};

use super::blocks;
use super::format::{self, StoredKey, StoredSet, StoredSigningKey};
use super::model::{self, Written, WrittenZone};
use crate::dns::name::Name;

pub const FORMAT: u32 = 2;

const META: TableDefinition<&str, u32> = TableDefinition::new("meta");
/// Each zone's header.
const ZONES: TableDefinition<&str, &str> = TableDefinition::new("zones");
/// Each zone's names, by the [`blocks::sort_key`] of the first in a block.
const BLOCKS: TableDefinition<BlockKey, &[u8]> = TableDefinition::new("blocks");
/// What format 1 has in their place: the sets of each zone and name, as JSON.
const NAMES: TableDefinition<(&str, &str), &str> = TableDefinition::new("names");
const KEYS: TableDefinition<&str, &str> = TableDefinition::new("keys");
/// Each zone's keys. It is made with the first of them.
const SIGNING_KEYS: TableDefinition<&str, &str> = TableDefinition::new("signing-keys");
/// It follows every sort key, as no label is this long.
const LAST_KEY: &[u8] = &[u8::MAX; 64];

type BlockKey = (&'static str, &'static [u8]);
pub type Fallible<T> = Result<T, Box<dyn Error + Send + Sync>>;

/// All that a database holds, and its format.
pub fn read(database: &Database) -> Fallible<(Written, u32)> {
    let transaction = database.begin_read()?;
    let version = transaction.open_table(META)?.get("format")?.map(|version| version.value());
    let version = version.ok_or("it names no format")?;
    format::check_version(version, FORMAT)?;
    let mut state = Written::default();
    for entry in transaction.open_table(ZONES)?.iter()? {
        let (apex, header) = entry?;
        let (apex, header) = (apex.value(), header.value());
        let mut zone = WrittenZone::new(format::read_name(apex)?);
        zone.header = format::from_json(header)?;
        if version == 1 {
            for entry in transaction.open_table(NAMES)?.range((apex, "")..(apex, "\u{10ffff}"))? {
                let (key, sets) = entry?;
                StoredSet::restore(&mut zone, key.value().1, format::from_json(sets.value())?)?;
            }
        } else {
            for entry in transaction.open_table(BLOCKS)?.range((apex, &[][..])..(apex, LAST_KEY))? {
                blocks::read(&mut zone, entry?.1.value())?;
            }
        }
        state.insert(zone);
    }
    for entry in transaction.open_table(KEYS)?.iter()? {
        let (name, key) = entry?;
        let (name, key) = format::from_json::<StoredKey>(key.value())?.restore(name.value())?;
        state.keys.insert(name, key);
    }
    let signing_keys = match transaction.open_table(SIGNING_KEYS) {
        Err(redb::TableError::TableDoesNotExist(_)) => return Ok((state, version)),
        table => table?,
    };
    for entry in signing_keys.iter()? {
        let (apex, keys) = entry?;
        // The parser's error could quote a secret.
        let keys: Vec<_> =
            format::from_json(keys.value()).map_err(|_| "a signing key is damaged")?;
        let (apex, keys) = StoredSigningKey::restore(apex.value(), &keys)?;
        state.signing_keys.insert(apex, keys);
    }
    Ok((state, version))
}

/// Saves what differs, and returns when that is synced.
pub fn write(database: &Database, old: &Written, new: &Written) -> Fallible<()> {
    let mut transaction = database.begin_write()?;
    // With one phase, damage to the last commit would look like a crash during it, and redb would
    // silently go back to the commit before.
    transaction.set_two_phase_commit(true);
    {
        let mut meta = transaction.open_table(META)?;
        if meta.get("format")?.is_none() {
            meta.insert("format", FORMAT)?;
        }
        let mut zones = transaction.open_table(ZONES)?;
        let mut blocks = transaction.open_table(BLOCKS)?;
        for (before, after) in old.changed_zones(new) {
            let apex = after.apex.to_string();
            match new.zones.get(&after.apex) {
                Some(zone) => zones.insert(&*apex, &*format::to_json(&zone.header))?,
                None => zones.remove(&*apex)?,
            };
            let mut changed = model::changes(&before.names, &after.names).map(|(name, _)| name);
            let mut next = changed.next();
            while let Some(name) = next {
                let end = write_block(&mut blocks, &apex, &after, name)?;
                next = end.and_then(|end| changed.find(|name| **name >= end));
            }
        }
        let mut keys = transaction.open_table(KEYS)?;
        for (name, key) in model::changes(&old.keys, &new.keys) {
            let name = name.to_string();
            match key {
                Some(key) => keys.insert(&*name, &*format::to_json(&StoredKey::of(key)))?,
                None => keys.remove(&*name)?,
            };
        }
        for (apex, keys) in model::changes(&old.signing_keys, &new.signing_keys) {
            let (mut table, apex) = (transaction.open_table(SIGNING_KEYS)?, apex.to_string());
            match keys.map(StoredSigningKey::all_of) {
                Some(keys) => table.insert(&*apex, &*format::to_json(&keys))?,
                None => table.remove(&*apex)?,
            };
        }
    }
    Ok(transaction.commit()?)
}

/// Writes the block in which a name belongs again. Returns the first name of the next block.
fn write_block(
    table: &mut Table<'_, BlockKey, &'static [u8]>,
    apex: &str,
    zone: &WrittenZone,
    name: &Name,
) -> Fallible<Option<Name>> {
    let key = blocks::sort_key(name.wire());
    let (own, end) = {
        let mut before = table.range((apex, &[][..])..=(apex, &key[..]))?;
        let after = table.range((Excluded((apex, &key[..])), Excluded((apex, LAST_KEY))))?;
        // A name before all others joins the first block.
        let rows = before.next_back().into_iter().chain(after);
        let mut firsts = rows.map(|row| Fallible::Ok(blocks::first_name(row?.1.value())?));
        (firsts.next().transpose()?, firsts.next().transpose()?)
    };
    if let Some(own) = &own {
        table.remove((apex, &blocks::sort_key(own.wire())[..]))?;
    }
    let start = own.as_ref().map_or(name, |own| own.min(name));
    let range = (Included(start), end.as_ref().map_or(Unbounded, Excluded));
    blocks::write(zone, range, |first, block| {
        table.insert((apex, &blocks::sort_key(first.wire())[..]), block).map(drop)
    })?;
    Ok(end)
}
