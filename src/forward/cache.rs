//! Keeps upstreams' answers for their TTL, and for a while longer in case upstreams fail.
//!
//! Each shard has one block of memory and an index of a fixed size. With an allocation for each
//! answer, the allocator's gaps and per-thread heaps took several times what was counted.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::{Duration, Instant};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::resolution::Resolution;
use crate::dns::name::{self, MAX_NAME};
use crate::dns::record_type::RecordType;

/// How long past its TTL an answer may still be served, and the TTL that it then has (RFC 8767).
const MAX_STALE: Duration = Duration::from_hours(24);
const STALE_TTL: u32 = 30;
/// An answer that is asked for in the last tenth of its time is fetched anew.
const REFRESH_SHARE: u32 = 10;
/// A shard is swept under its lock, which takes about 0.2 ms at this size.
const SHARD_SIZE: usize = 512 << 10;
/// The index has a bucket for so many bytes of a shard, and takes a third of them.
const BYTES_PER_BUCKET: usize = 128;

/// A lower-case name, a type, and the bits that change the answer.
pub struct Key {
    bytes: [u8; MAX_NAME + 3],
    length: usize,
}

/// What changes an answer, besides its name and type.
#[derive(Default)]
pub struct Bits {
    pub dnssec_ok: bool,
    pub checking_disabled: bool,
    pub is_delegated: bool,
}

impl Key {
    pub fn new(name: &[u8], rtype: RecordType, bits: Bits) -> Self {
        let (mut bytes, [high, low]) = ([0; _], rtype.0.to_be_bytes());
        let bits = [bits.dnssec_ok, bits.checking_disabled, bits.is_delegated];
        let bits = bits.into_iter().fold(0, |all, bit| all << 1 | u8::from(bit));
        bytes[..name.len()].copy_from_slice(name);
        bytes[name.len()..][..3].copy_from_slice(&[high, low, bits]);
        Self { bytes, length: name.len() + 3 }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }
}

/// How old an answer is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Age {
    Fresh(Duration),
    /// To be served only if upstreams fail.
    Expired,
    /// Upstreams have failed, so it is served while they are tried again.
    Stale,
}

impl Age {
    pub const NEW: Self = Self::Fresh(Duration::ZERO);

    /// What is left of a record's TTL.
    pub fn count_down(self, ttl: u32) -> u32 {
        match self {
            Self::Fresh(age) => ttl.saturating_sub(age.as_secs() as u32),
            Self::Expired | Self::Stale => STALE_TTL,
        }
    }
}

/// What the cache has for a key.
pub struct Cached<'a> {
    pub resolution: Resolution<'a>,
    pub age: Age,
    /// Whether it is to be fetched anew.
    pub is_due: bool,
}

/// How many queries have been answered from fresh entries, from stale ones, and by an upstream.
#[derive(Default)]
pub struct Counts {
    pub hits: AtomicU64,
    pub stale: AtomicU64,
    pub misses: AtomicU64,
}

#[derive(Default)]
pub struct Cache {
    shards: Box<[RwLock<Shard>]>,
    hasher: RandomState,
    /// What one shard holds.
    max_entries: usize,
    max_bytes: usize,
    pub counts: Counts,
}

#[derive(Default)]
struct Shard {
    /// Each entry's key and resolution, the oldest first. Those that were replaced stay until a sweep.
    bytes: Vec<u8>,
    index: HashTable<Entry>,
}

struct Entry {
    place: Range<u32>,
    received: Instant,
    ttl: u32,
    /// If upstreams have failed to renew it, its age in milliseconds from which they are asked
    /// again; else 0.
    retry_at: u32,
    /// Whether it has been served since the last sweep.
    is_in_use: AtomicBool,
}

impl Entry {
    fn of<'a>(&self, bytes: &'a [u8]) -> &'a [u8] {
        &bytes[self.place.start as usize..self.place.end as usize]
    }

    fn key<'a>(&self, bytes: &'a [u8]) -> &'a [u8] {
        let own = self.of(bytes);
        &own[..name::split_off(own).map_or(0, |(name, _)| name.len() + 3)]
    }

    /// `None` once it is too old for any use.
    fn read<'a>(&self, key: &[u8], bytes: &'a [u8], now: Instant) -> Option<Cached<'a>> {
        let resolution = Resolution(self.of(bytes)[key.len()..].into());
        let (age, ttl) = (now.saturating_duration_since(self.received), seconds(self.ttl));
        let is_answer = resolution.error().is_none();
        let is_due = is_answer && age >= ttl - ttl / REFRESH_SHARE;
        let is_due = is_due && age.as_millis() >= self.retry_at.into();
        let age = match age.checked_sub(ttl) {
            None => Age::Fresh(age),
            Some(over) if over >= MAX_STALE || !is_answer || self.ttl == 0 => return None,
            Some(_) if self.retry_at > 0 => Age::Stale,
            Some(_) => Age::Expired,
        };
        Some(Cached { resolution, age, is_due })
    }
}

fn seconds(count: u32) -> Duration {
    Duration::from_secs(count.into())
}

impl Cache {
    /// A cache of at most this many bytes, which may be none. They are taken as they are needed.
    pub fn new(size: usize) -> Self {
        let count = (size / SHARD_SIZE).max(1);
        let Some(bits) = (size / count / BYTES_PER_BUCKET).checked_ilog2() else {
            return Self::default();
        };
        // hashbrown fills seven eighths of its buckets, and has a byte of its own for each.
        let (max_entries, index) = ((1 << bits) / 8 * 7, (1 + size_of::<Entry>()) << bits);
        let shards = (0..count).map(|_| RwLock::default()).collect();
        // The allocator and the index add a little to each block.
        let max_bytes = (size / count - index).saturating_sub(64);
        Self { shards, max_entries, max_bytes, ..Self::default() }
    }

    /// Shows `read` an entry. It must not use the cache.
    pub fn get<T>(
        &self,
        key: &[u8],
        now: Instant,
        read: impl FnOnce(Cached<'_>) -> T,
    ) -> Option<T> {
        let (hash, shard) = self.shard_of(key)?;
        let Shard { bytes, index } = &*reading(shard);
        let entry = index.find(hash, |entry| entry.of(bytes).starts_with(key))?;
        // Only reading it keeps the cache line shared between threads.
        if !entry.is_in_use.load(Relaxed) {
            entry.is_in_use.store(true, Relaxed);
        }
        entry.read(key, bytes, now).map(read)
    }

    /// Replaces an entry; with a TTL of 0 there is none afterwards. A failure does not replace an
    /// answer, but keeps it from being fetched for that time.
    pub fn insert(&self, key: &[u8], resolution: &Resolution<'_>, ttl: u32, now: Instant) {
        let Some((hash, shard)) = self.shard_of(key) else { return };
        let (shard, size) = (&mut *writing(shard), key.len() + resolution.0.len());
        let Shard { bytes, index } = shard;
        if let Some(old) = index.find_mut(hash, |entry| entry.of(bytes).starts_with(key)) {
            let is_answer =
                old.read(key, bytes, now).is_some_and(|it| it.resolution.error().is_none());
            if is_answer && resolution.error().is_some() {
                let age = now.saturating_duration_since(old.received);
                old.retry_at = (age + seconds(ttl)).as_millis() as u32;
                return;
            }
            // To remove it would leave a mark in the index, and marks make that grow.
            old.ttl = 0;
        }
        if ttl == 0 || size > self.max_bytes / 4 || self.max_entries == 0 {
            return;
        }
        if bytes.len() + size > self.max_bytes || index.len() >= self.max_entries {
            self.make_room(shard);
        }
        let Shard { bytes, index } = shard;
        bytes.reserve_exact(self.max_bytes - bytes.len());
        let start = bytes.len() as u32;
        bytes.extend_from_slice(key);
        bytes.extend_from_slice(&resolution.0);
        let place = start..bytes.len() as u32;
        let entry = Entry { place, received: now, ttl, retry_at: 0, is_in_use: false.into() };
        let rehash = |entry: &Entry| self.hasher.hash_one(entry.key(bytes));
        match index.find_mut(hash, |entry| entry.of(bytes).starts_with(key)) {
            Some(old) => *old = entry,
            None => {
                index.reserve(self.max_entries - index.len(), rehash);
                index.insert_unique(hash, entry, rehash);
            }
        }
    }

    /// Forgets the names at and below `top`, and returns how many entries that was.
    pub fn flush(&self, top: &[u8]) -> usize {
        let flush = |shard| {
            let shard = &mut *writing(shard);
            let mut entries = shard.take_entries();
            let before = entries.len();
            entries.retain(|entry| {
                let key = entry.key(&shard.bytes);
                !name::is_within(&key[..key.len() - 3], top)
            });
            before - shard.refill(entries, &self.hasher)
        };
        self.shards.iter().map(flush).sum()
    }

    /// How many answers it holds.
    pub fn count(&self) -> usize {
        self.shards.iter().map(|shard| reading(shard).index.len()).sum()
    }

    /// How many bytes they and their index take.
    pub fn size(&self) -> usize {
        let size = |shard: &Shard| shard.bytes.len() + shard.index.allocation_size();
        self.shards.iter().map(|shard| size(&reading(shard))).sum()
    }

    fn shard_of(&self, key: &[u8]) -> Option<(u64, &RwLock<Shard>)> {
        let hash = self.hasher.hash_one(key);
        // The index uses the lowest bits and the highest.
        Some((hash, &self.shards[((hash >> 24) as u32 as usize).checked_rem(self.shards.len())?]))
    }

    /// Frees a quarter, so that sweeps are rare. What nobody has asked for again goes first.
    fn make_room(&self, shard: &mut Shard) {
        let mut entries = shard.take_entries();
        let mut count = entries.len();
        let mut size: usize = entries.iter().map(|entry| entry.place.len()).sum();
        for spares_used in [true, false] {
            entries.retain(|entry| {
                let is_full = count > self.max_entries * 3 / 4 || size > self.max_bytes * 3 / 4;
                let goes = !(entry.is_in_use.swap(false, Relaxed) && spares_used) && is_full;
                if goes {
                    (count, size) = (count - 1, size - entry.place.len());
                }
                !goes
            });
        }
        shard.refill(entries, &self.hasher);
    }
}

impl Shard {
    /// Empties the index, and returns the entries that count, the oldest first.
    fn take_entries(&mut self) -> Vec<Entry> {
        let mut entries = Vec::from_iter(self.index.drain());
        entries.retain(|entry| entry.ttl > 0);
        entries.sort_unstable_by_key(|entry| entry.place.start);
        entries
    }

    /// Moves some of those entries together, and returns their number.
    fn refill(&mut self, entries: Vec<Entry>, hasher: &RandomState) -> usize {
        let (Self { bytes, index }, mut end) = (self, 0);
        for mut entry in entries {
            let Range { start: from, end: to } = entry.place;
            bytes.copy_within(from as usize..to as usize, end as usize);
            entry.place = end..end + (to - from);
            end = entry.place.end;
            let hash = |entry: &Entry| hasher.hash_one(entry.key(bytes));
            index.insert_unique(hash(&entry), entry, hash);
        }
        bytes.truncate(end as usize);
        index.len()
    }
}

fn reading(shard: &RwLock<Shard>) -> RwLockReadGuard<'_, Shard> {
    shard.read().expect("not poisoned")
}

fn writing(shard: &RwLock<Shard>) -> RwLockWriteGuard<'_, Shard> {
    shard.write().expect("not poisoned")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::forward::policy::Failure;

    fn entry(number: u32) -> (Key, Resolution<'static>) {
        let padding = "x".repeat(number as usize % 50);
        let name: name::Name = format!("n{number}{padding}.localhost").parse().unwrap();
        let resolution = Resolution::of_localhost(name.wire(), RecordType::A);
        (Key::new(name.wire(), RecordType::A, Bits::default()), resolution)
    }

    #[test]
    fn an_entry_ages_from_fresh_to_gone() {
        let (cache, start, (key, resolution)) = (Cache::new(1 << 20), Instant::now(), entry(0));
        cache.insert(key.bytes(), &resolution, 100, start);
        let after = |time| {
            let read = |it: Cached<'_>| (it.age, it.age.count_down(100), it.is_due);
            cache.get(key.bytes(), start + seconds(time), read)
        };
        assert_eq!(after(89), Some((Age::Fresh(seconds(89)), 11, false)));
        assert_eq!(after(90), Some((Age::Fresh(seconds(90)), 10, true)));
        assert_eq!(after(100), Some((Age::Expired, 30, true)));
        let failure = Resolution::of_failure(&Failure::Silent);
        cache.insert(key.bytes(), &failure, 5, start + seconds(100));
        assert_eq!(after(104), Some((Age::Stale, 30, false)));
        assert_eq!([after(86_499), after(86_500)], [Some((Age::Stale, 30, true)), None]);

        cache.insert(key.bytes(), &failure, 5, start + seconds(90_000));
        assert_eq!(
            [after(90_004).map(|it| it.2), after(90_005).map(|it| it.2)],
            [Some(false), None]
        );
        cache.insert(key.bytes(), &resolution, 0, start + seconds(90_001));
        assert_eq!(after(90_001), None);
    }

    #[test]
    fn a_flood_stays_within_the_bound_and_spares_what_is_in_use() {
        for size in [20_000, 100_000] {
            let (cache, now) = (Cache::new(size), Instant::now());
            let holds = |number| {
                let (key, resolution) = entry(number);
                cache
                    .get(key.bytes(), now, |it| assert_eq!(it.resolution.0, resolution.0))
                    .is_some()
            };
            for number in 0..5_000 {
                for (key, resolution) in [entry(number), entry(number / 2 + 1)] {
                    cache.insert(key.bytes(), &resolution, 100, now);
                }
                assert!(holds(0), "after {number}");
                let Shard { bytes, index } = &*reading(&cache.shards[0]);
                assert!(bytes.capacity() + index.allocation_size() <= size);
            }
            let held = cache.count();
            assert_eq!((0..5_000).filter(|&number| holds(number)).count(), held);
            assert!(held > size / 400 && cache.flush(&[0]) == held && !holds(0));
        }
    }
}
