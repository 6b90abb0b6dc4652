//! A source's way into the server, and the only way into the store for one.

mod batch;
pub mod claim;
pub mod context;
pub mod environment;
pub mod health;
mod observe;
mod source;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

pub use self::batch::Batch;
#[cfg(feature = "cli")]
pub use self::claim::parse_value;
pub use self::claim::{Claim, parse_name};
use self::context::Context;
#[cfg(feature = "updates")]
pub use self::context::Secondary;
use self::health::Reporter;
#[cfg(feature = "files")]
pub use self::observe::ChangedZones;
pub use self::source::{Scope, Source};
use crate::authority::store::{Claims, Owner, OwnerKind, Reach};
use crate::dns::name::Name;
use crate::error::Error;
use crate::tasks::Tasks;
use crate::zonefile;

/// Takes a source's claims, and its word on how it is doing. Clones share all of that.
///
/// Claims are grouped by *owner*: any name for the thing that they come from, which explanations
/// show. A change is being served when its call returns. A claim that loses to another, or lies
/// outside every zone, is kept, and [`Server::status`](crate::Server::status) says so.
#[derive(Clone)]
pub struct Feed {
    context: Context,
    pub(crate) source: Arc<str>,
    pub(crate) health: Reporter,
    reach: Reach,
}

impl Feed {
    /// Enters a source that has yet to load.
    pub(crate) fn new(context: &Context, source: &str, scope: Scope) -> Result<Self, Error> {
        let reach = match scope {
            Scope::Within(names) => {
                Reach::Within(names.iter().map(|name| parse_name(name)).collect::<Result<_, _>>()?)
            }
            Scope::ServedZones => Reach::ServedZones,
            Scope::Anywhere => Reach::Anywhere,
        };
        let source: Arc<str> = source.into();
        let health = context.health.add_source(&source, reach.clone())?;
        Ok(Self { context: context.clone(), source, health, reach })
    }

    /// The same feed, whose tasks belong to this group.
    pub(crate) fn with_tasks(&self, tasks: Tasks) -> Self {
        let mut feed = self.clone();
        feed.context.tasks = tasks;
        feed
    }

    /// The same feed, which reports on a part of the source.
    #[cfg(feature = "updates")]
    pub(crate) fn part(&self, name: &str) -> Self {
        Self { health: self.health.register(name), ..self.clone() }
    }

    /// Shows a zone as a secondary one in the status, or ends that.
    #[cfg(feature = "updates")]
    pub(crate) fn report_secondary(&self, apex: &Name, secondary: Option<Secondary>) {
        let mut all = self.context.secondaries.lock().expect("not poisoned");
        match secondary {
            Some(secondary) => all.insert(apex.clone(), secondary),
            None => all.remove(apex),
        };
    }

    /// Applies a batch of this source's changes. When this returns, they are being served.
    pub(crate) fn change<T>(&self, fill: impl FnOnce(&mut Batch<'_>) -> T) -> T {
        self.context.store.change(|writer| fill(&mut Batch::new(writer, &self.source)))
    }

    /// Replaces all that `owner` claims. A name outside the source's [`Scope`] is an error.
    pub fn set(&self, owner: &str, claims: impl IntoIterator<Item = Claim>) -> Result<(), Error> {
        let claims = self.admit(claims)?;
        self.change(|batch| batch.set_claims(custom(owner), claims));
        Ok(())
    }

    /// Withdraws all that `owner` claims.
    pub fn withdraw(&self, owner: &str) {
        self.change(|batch| batch.withdraw(custom(owner)));
    }

    /// Replaces the claims of all of the source's owners at once, so no query sees a part of it.
    pub fn replace_all<O: AsRef<str>, C: IntoIterator<Item = Claim>>(
        &self,
        owners: impl IntoIterator<Item = (O, C)>,
    ) -> Result<(), Error> {
        let mut wanted = HashMap::<Owner, Claims>::new();
        for (owner, claims) in owners {
            let sets = self.admit(claims)?.sets;
            wanted.entry(custom(owner.as_ref())).or_default().sets.extend(sets);
        }
        self.change(|batch| batch.replace_claims(wanted));
        Ok(())
    }

    /// Serves a whole zone, as [`Authority::load_zone`](crate::Authority::load_zone) does. It
    /// takes [`Scope::Anywhere`].
    pub fn load_zone(&self, origin: &str, text: &str) -> Result<(), Error> {
        let apex = self.admit_zone(origin)?;
        let table = zonefile::load_text(text.as_bytes(), origin, &apex).into_table()?;
        self.change(|batch| batch.set_file(table.into()));
        Ok(())
    }

    /// Stops serving a zone that [`Self::load_zone`] brought.
    pub fn unload_zone(&self, origin: &str) -> Result<(), Error> {
        let apex = self.admit_zone(origin)?;
        self.change(|batch| batch.remove_file(&apex));
        Ok(())
    }

    fn admit_zone(&self, origin: &str) -> Result<Name, Error> {
        if self.reach != Reach::Anywhere {
            return Err(Error::NotServed("a source with zones needs Scope::Anywhere".into()));
        }
        parse_name(origin)
    }

    /// Says that the claims are complete and current. The server is ready once every source has.
    pub fn loaded(&self) {
        self.health.synced();
    }

    /// Says that the claims may be out of date, until the next [`Self::loaded`].
    pub fn failing(&self, cause: impl fmt::Display) {
        self.health.failing(cause.to_string());
    }

    /// Runs a task that ends with [`Source::run`](crate::Source::run). A panic in it counts as one
    /// of the source.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.context.tasks.spawn(task);
    }

    fn admit(&self, claims: impl IntoIterator<Item = Claim>) -> Result<Claims, Error> {
        let sets: Vec<_> = claims.into_iter().map(|claim| claim.0).collect();
        match sets.iter().find(|set| !self.reach.holds(set.name.wire())) {
            Some(set) => Err(Error::NotServed(
                invalid!("{} is outside the scope of the source {}", set.name.host(), self.source)
                    .of(crate::invalid::ErrorKind::OutsideZones),
            )),
            None => Ok(sets.into()),
        }
    }
}

fn custom(owner: &str) -> Owner {
    Owner::new(OwnerKind::Custom, owner)
}

impl fmt::Debug for Feed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Feed").field("source", &self.source).finish_non_exhaustive()
    }
}
