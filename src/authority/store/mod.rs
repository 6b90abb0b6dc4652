//! Holds all claims, decides among them, and publishes the result for queries. It does no I/O.
//!
//! One writer at a time turns a batch of changes into a new [`Snapshot`], which shares all that
//! is unchanged with the last one. So a change costs what it touches, queries never wait, and
//! they see a batch whole or not at all.

mod bulk;
mod claim;
mod cluster_changes;
mod cluster_domain;
mod completeness;
mod contenders;
mod contents;
mod digest;
mod flatten;
mod generated;
mod hosts;
mod key_records;
mod ledger;
mod listing;
mod lookup;
mod merge;
mod node;
mod overlay;
mod overrides;
mod owner;
mod presigned;
mod reach;
mod refresh;
mod replaced;
mod report;
mod rules;
mod serial;
mod settings;
mod short_cut;
mod snapshot;
mod table;
mod version;
mod writer;
mod zone;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use arc_swap::ArcSwap;
use foldhash::HashSet;

pub use self::claim::{Claim, Claims, Loss, NoAddress, Note, Prohibition, Rank, Tie, Verdict};
pub use self::cluster_domain::{CLUSTER_TTL, ServiceRecords, ServiceTable};
pub use self::completeness::Lacking;
pub use self::flatten::{Addresses, Question};
pub use self::generated::generated_soa;
pub use self::hosts::{Hosts, HostsBuilder};
pub use self::ledger::StoredZone;
pub use self::listing::Listed;
pub use self::lookup::{Found, MAX_CHAIN, Outcome, Rule};
pub use self::node::{Node, OwnedNode, Place, Set};
pub use self::owner::{ObjectKind, Owner, OwnerKind};
pub use self::reach::Reach;
pub use self::report::{Decision, suggested_zone};
pub use self::rules::{MAX_SET_SIZE, Unsound, check_place, check_values, set_size};
pub use self::serial::SerialPolicy;
pub use self::settings::{Settings, ZoneSettings};
pub use self::snapshot::Snapshot;
pub use self::table::{Flaw, FlawKind, Table, TableBuilder};
pub use self::version::Version;
pub use self::writer::Writer;
pub use self::zone::Zone;
use crate::authority::signing::Signatures;
use crate::dns::name::Name;
use crate::dns::record_type::RecordType;

/// A map whose copies share their unchanged parts.
type SharedMap<V> =
    imbl::GenericHashMap<Name, V, foldhash::fast::RandomState, imbl::shared_ptr::DefaultSharedPtr>;

type Subscriber = dyn Fn(&Change) + Send + Sync;

/// Gives the Unix time in seconds, for serials and signatures.
pub type Clock = fn() -> u32;

/// Keeps a subscriber subscribed.
#[must_use]
pub struct Subscription(#[allow(dead_code, reason = "it is only held")] Arc<Subscriber>);

/// What a published batch did.
#[derive(Debug, Default)]
pub struct Change {
    /// The zones that came, went or changed.
    pub zones: BTreeSet<Name>,
    /// Those of them that came, went, got other settings, or got or lost a file.
    pub redefined: BTreeSet<Name>,
    /// The owners whose verdicts or served values may differ now.
    pub owners: HashSet<Owner>,
    /// Some of the names in a [`StoredZone`] of which the same holds.
    pub stored_names: Vec<Name>,
    /// Whether a generated zone's serial waits for the next second; an empty batch then steps it.
    pub serial_due: bool,
    /// Whether [`Store::upstream_questions`] may have changed.
    pub upstream_questions: bool,
}

/// A handle to the store. Clones share it.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    writer: Mutex<Writer>,
    published: ArcSwap<Snapshot>,
    subscribers: ArcSwap<Vec<Weak<Subscriber>>>,
    clock: Clock,
}

impl Store {
    /// A store that serves the configured zones.
    pub fn new(settings: Settings, clock: Clock) -> Self {
        let mut writer = Writer::new(settings);
        writer.draft.signatures = Arc::new(Signatures::new(clock));
        writer.draft.revision = u64::from(clock()) << 20;
        let store = Self(Arc::new(Shared {
            writer: Mutex::new(writer),
            published: ArcSwap::default(),
            subscribers: ArcSwap::default(),
            clock,
        }));
        store.change(|_| {});
        store
    }

    /// What is served now, to keep.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.0.published.load_full()
    }

    /// What is served now, for a moment. Unlike [`Self::snapshot`] it writes to no shared counter.
    pub fn peek(&self) -> arc_swap::Guard<Arc<Snapshot>> {
        self.0.published.load()
    }

    /// Applies a batch. When this returns, the batch is being served.
    pub fn change<T>(&self, batch: impl FnOnce(&mut Writer) -> T) -> T {
        let mut writer = self.writer();
        let result = batch(&mut writer);
        let change = writer.settle((self.0.clock)());
        writer.draft.revision += 1;
        let replaced = self.0.published.swap(Arc::new(writer.draft.clone()));
        drop(writer);
        for subscriber in self.0.subscribers.load().iter().filter_map(Weak::upgrade) {
            subscriber(&change);
        }
        drop(replaced);
        result
    }

    /// Calls `subscriber` after each batch, on the thread that made it. It must be quick.
    pub fn subscribe(&self, subscriber: impl Fn(&Change) + Send + Sync + 'static) -> Subscription {
        let subscriber: Arc<Subscriber> = Arc::new(subscriber);
        self.0.subscribers.rcu(|all| {
            let live = all.iter().filter(|other| other.strong_count() > 0).cloned();
            Vec::from_iter(live.chain([Arc::downgrade(&subscriber)]))
        });
        Subscription(subscriber)
    }

    /// The fate of each claim that `owner` makes.
    pub fn decisions_of(&self, owner: &Owner) -> Vec<Decision> {
        self.writer().decisions_of(owner)
    }

    /// The fate of each claim on exactly this name, a zone file's included.
    pub fn decisions_on(&self, name: &Name) -> Vec<Decision> {
        self.writer().decisions_on(name)
    }

    /// The notes on this name and on wildcards that cover it.
    pub fn notes_on(&self, name: &Name) -> Vec<(Owner, Note)> {
        self.writer().notes_on(name)
    }

    /// The sets that are claimed by the owners whose [`Owner::at`] is wanted.
    pub fn sets_of(&self, wanted: impl Fn(&str) -> bool) -> Vec<(Name, RecordType)> {
        self.writer().sets_of(wanted)
    }

    /// The hosts files whose owner is wanted.
    pub fn hosts_of(&self, wanted: impl Fn(&str) -> bool) -> Vec<Arc<Hosts>> {
        self.writer().hosts.of(|owner| wanted(&owner.to_string()))
    }

    /// The claimed names in canonical order, less those of zone files, and those in a [`StoredZone`]
    /// that are served for certain.
    pub fn doubtful_names(&self) -> Vec<Name> {
        let names = self.writer().doubtful_names();
        sorted(names)
    }

    /// What ALIAS records need to know from upstreams; see [`Writer::set_upstream_answer`].
    pub fn upstream_questions(&self) -> BTreeSet<Question> {
        self.writer().flattener.questions()
    }

    /// Every note, by owner.
    pub fn notes(&self) -> Vec<(Owner, Note)> {
        self.writer().notes(|_| true)
    }

    /// Whether a batch has panicked halfway. The last snapshot is still served, but cannot change.
    pub fn is_poisoned(&self) -> bool {
        self.0.writer.is_poisoned()
    }

    fn writer(&self) -> MutexGuard<'_, Writer> {
        self.0.writer.lock().expect("not poisoned")
    }
}

/// In canonical order, and without repeats.
fn sorted(mut names: Vec<Name>) -> Vec<Name> {
    names.sort();
    names.dedup();
    names.shrink_to_fit();
    names
}
