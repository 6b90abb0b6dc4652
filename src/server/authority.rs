//! Zones and their records, with no socket.

use std::fmt;
use std::net::IpAddr;
use std::path::Path;

use super::explain::{Explanation, explain};
use super::types::{Answer, Query};
use crate::authority::answer;
use crate::authority::store::{Decision, Owner, OwnerKind, Verdict};
use crate::dns::question;
use crate::dns::record_type::RecordType;
use crate::dns::wire::Rcode;
use crate::error::Error;
use crate::feed::context::Context;
use crate::feed::{Claim, parse_name};
use crate::invalid::ErrorKind;
use crate::net::faults::Fault;
use crate::zonefile;

/// Zones and their records. Clones share them, and every method may be called from any thread
/// while queries are being answered.
///
/// A [`Server`](crate::Server) is one of these with sockets. With the `hickory` feature it is also
/// a hickory-server `RequestHandler`.
///
/// ```
/// let zones = zonelet::Builder::new().zone("test").build()?;
/// zones.set("www.test", "CNAME", ["app.10.0.0.1.nip.io"])?;
/// assert_eq!(zones.lookup("www.test", "A")?.values(), ["app.10.0.0.1.nip.io.", "10.0.0.1"]);
/// # Ok::<(), zonelet::Error>(())
/// ```
#[derive(Clone)]
pub struct Authority(#[doc(hidden)] pub Context);

impl Authority {
    /// Serves these values for a name and type, in place of those set before, with a TTL of 5 s.
    ///
    /// The type is a [`RecordType`] or its text, here and in all other methods. A value is
    /// anything that prints as one, such as an `Ipv4Addr`.
    ///
    /// Values are written as in a zone file, but names need no final dot, and a TXT value that
    /// does not start with a quote is taken as it is. The name may be a wildcard.
    ///
    /// # Errors
    ///
    /// If something cannot be read, or if the records would not be served: outside every zone,
    /// say, or beside a CNAME. The name then keeps the records that it had. An NS or DNAME record
    /// is no error for hiding the names below it.
    pub fn set<V: fmt::Display>(
        &self,
        name: &str,
        record_type: impl fmt::Display,
        values: impl IntoIterator<Item = V>,
    ) -> Result<(), Error> {
        self.claim(&[Claim::new(name, record_type, values)?])
    }

    /// As [`Self::set`], with a TTL in seconds.
    pub fn set_with_ttl<V: fmt::Display>(
        &self,
        name: &str,
        record_type: impl fmt::Display,
        ttl: u32,
        values: impl IntoIterator<Item = V>,
    ) -> Result<(), Error> {
        self.claim(&[Claim::new(name, record_type, values)?.ttl(ttl)?])
    }

    /// As [`Self::set`], for a name's A and AAAA records in one step.
    pub fn set_addresses(
        &self,
        name: &str,
        addresses: impl IntoIterator<Item = impl Into<IpAddr>>,
    ) -> Result<(), Error> {
        let (v4, v6): (Vec<_>, _) =
            addresses.into_iter().map(Into::into).partition(IpAddr::is_ipv4);
        self.claim(&[Claim::new(name, RecordType::A, v4)?, Claim::new(name, RecordType::AAAA, v6)?])
    }

    /// Removes what [`Self::set`] set for a name and type, if anything.
    pub fn remove(&self, name: &str, record_type: impl fmt::Display) -> Result<(), Error> {
        self.set(name, record_type, [""; 0])
    }

    /// Serves a zone from master-file text, in place of what was loaded for that zone before.
    /// Relative names start from `origin`.
    ///
    /// ```
    /// let zones = zonelet::Builder::new().build()?;
    /// zones.load_zone("lab.test", "$TTL 60\n@ SOA ns admin 1 1h 10m 1w 60\n@ NS ns\nns A 10.0.0.53")?;
    /// assert_eq!(zones.lookup("ns.lab.test", "A")?.values(), ["10.0.0.53"]);
    /// # Ok::<(), zonelet::Error>(())
    /// ```
    pub fn load_zone(&self, origin: &str, text: &str) -> Result<(), Error> {
        self.serve(zonefile::load_text(text.as_bytes(), origin, &parse_name(origin)?))
    }

    /// As [`Self::load_zone`], from a file. Relative names start from its name less `.zone`.
    pub fn load_zone_file(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        self.serve(zonefile::load(path.as_ref(), None))
    }

    /// The answer from the zones and records here. It asks no upstream, meets no injected fault, and
    /// is not among the [`Self::queries`]; for all that, use a [`Resolver`](crate::Resolver).
    pub fn lookup(&self, name: &str, record_type: impl fmt::Display) -> Result<Answer, Error> {
        let rtype = record_type.to_string().parse()?;
        Ok(Answer::of(&self.0.store.snapshot(), &parse_name(name)?, rtype))
    }

    /// The IPv4 and then the IPv6 addresses that [`Self::lookup`] gives, with aliases followed. It
    /// makes no text, and so is quicker. A name that does not exist has none.
    ///
    /// ```
    /// let zones = zonelet::Builder::new().build()?;
    /// assert_eq!(zones.lookup_ip("app.10.0.0.1.nip.io")?, [std::net::Ipv4Addr::new(10, 0, 0, 1)]);
    /// # Ok::<(), zonelet::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the name cannot be read, is outside every zone, or has no answer yet.
    pub fn lookup_ip(&self, name: &str) -> Result<Vec<IpAddr>, Error> {
        let (name, snapshot) = (parse_name(name)?, self.0.store.peek());
        let address = |record: answer::Record<'_>| match record.rtype {
            RecordType::A => <[u8; 4]>::try_from(record.value).ok().map(IpAddr::from),
            RecordType::AAAA => <[u8; 16]>::try_from(record.value).ok().map(IpAddr::from),
            _ => None,
        };
        let (v4_code, mut found) =
            answer::in_process(&snapshot, name.wire(), RecordType::A, address);
        let (v6_code, v6) = answer::in_process(&snapshot, name.wire(), RecordType::AAAA, address);
        found.extend(v6);
        let is_failure = |code: &Rcode| !matches!(*code, Rcode::NOERROR | Rcode::NXDOMAIN);
        match [v4_code, v6_code].into_iter().find(is_failure).filter(|_| found.is_empty()) {
            Some(code) => {
                let is_outside = code == Rcode::REFUSED;
                let kind = if is_outside { ErrorKind::OutsideZones } else { ErrorKind::NotReady };
                Err(Error::NotServed(invalid!("{} gives {code}", name.host()).of(kind)))
            }
            None => Ok(found),
        }
    }

    /// Why a name resolves as it does. It prints as `zonelet explain` does, and also takes a URL or
    /// an address. It asks no upstream.
    pub fn explain(
        &self,
        name: &str,
        record_type: impl fmt::Display,
    ) -> Result<Explanation, Error> {
        let rtype = record_type.to_string().parse()?;
        let (name, rtype) = question::parse(name, Some(rtype))?;
        Ok(explain(&self.0, &name, rtype))
    }

    /// Makes queries from the network fail. The newest fault that covers a query applies, and it
    /// replaces those for the same name and type unless it is [`queued`](Fault::queued).
    ///
    /// ```
    /// use zonelet::{Builder, Effect, Fault};
    ///
    /// let dns = Builder::new().zone("test").start()?;
    /// dns.inject(Fault::new("db.test", Effect::ServFail).times(2))?;
    /// dns.inject(Fault::new("db.test", Effect::Drop).times(1).queued())?;
    /// # Ok::<(), zonelet::Error>(())
    /// ```
    pub fn inject(&self, fault: Fault) -> Result<(), Error> {
        Ok(self.0.service.faults.inject(fault)?)
    }

    /// The faults in force, each with the count that it has left.
    pub fn faults(&self) -> Vec<Fault> {
        self.0.service.faults.list()
    }

    /// Ends all faults.
    pub fn clear_faults(&self) {
        self.0.service.faults.clear(None, None);
    }

    /// Ends the faults that were given this name.
    pub fn clear_faults_for(&self, name: &str) -> Result<(), Error> {
        self.0.service.faults.clear(Some(&parse_name(name)?), None);
        Ok(())
    }

    /// The last 4,096 queries from the network, in the order of their arrival, also those that are
    /// dropped or still delayed. Once a client has its reply, its query is here.
    ///
    /// # Panics
    ///
    /// If [`Builder::keep_queries`](crate::Builder::keep_queries) is off, or the observer of
    /// [`Builder::on_query`](crate::Builder::on_query) has panicked.
    #[track_caller]
    pub fn queries(&self) -> Vec<Query> {
        self.pass_on_panic();
        let log = self.0.service.queries.as_ref().expect("Builder::keep_queries is off");
        let entries = log.after(0).into_iter();
        entries.filter_map(|it| Query::of(it.asker, &it.message, it.is_pending())).collect()
    }

    /// Forgets the queries so far.
    pub fn clear_queries(&self) {
        self.0.service.queries.iter().for_each(|log| log.clear());
    }

    /// Forgets upstreams' answers for a name and all below it, which for `.` is all of them.
    /// Returns how many there were.
    pub fn flush_cache(&self, name: &str) -> Result<usize, Error> {
        Ok(self.0.flush_cache(&parse_name(name)?))
    }

    fn serve(&self, zone: zonefile::Loaded) -> Result<(), Error> {
        let table = zone.into_table()?;
        self.0.store.change(|writer| writer.set_file("", table));
        Ok(())
    }

    /// An assertion that has failed on the server's threads must fail the caller's test.
    #[track_caller]
    pub(super) fn pass_on_panic(&self) {
        if let Some(why) = self.0.service.observing.failure().filter(|_| !std::thread::panicking())
        {
            panic!("in on_query, {why}");
        }
    }

    /// Makes all of these claims on one name, or none.
    fn claim(&self, claims: &[Claim]) -> Result<(), Error> {
        let name = &claims[0].0.name;
        let owner_of = |Claim(claim): &Claim| {
            Owner::new(OwnerKind::LibraryCall, format!("{} {}", name.host(), claim.rtype))
        };
        let owners = Vec::from_iter(claims.iter().map(owner_of));
        self.0.store.change(|writer| {
            let refusals = |decisions: Vec<Decision>| decisions.into_iter().filter(is_refused);
            let known: Vec<_> = refusals(writer.preview(name)).collect();
            let mut before = Vec::new();
            for (owner, Claim(claim)) in owners.iter().zip(claims) {
                before.push((owner.clone(), writer.claims(owner).cloned().unwrap_or_default()));
                writer.set(owner.clone(), vec![claim.clone()].into());
            }
            let is_new = |it: &Decision| owners.contains(&it.owner) || !known.contains(it);
            let Some(Decision { claim, verdict, .. }) = refusals(writer.preview(name)).find(is_new)
            else {
                return Ok(());
            };
            for (owner, claims) in before {
                writer.set(owner, claims);
            }
            let kind = match verdict {
                Verdict::OutsideZones(_) => ErrorKind::OutsideZones,
                Verdict::Forbidden(_) => ErrorKind::Forbidden,
                _ => ErrorKind::Conflict,
            };
            Err(Error::NotServed(invalid!("{} {} {verdict}", name.host(), claim.rtype).of(kind)))
        })
    }
}

/// An ALIAS may be set before its target, as a CNAME may.
fn is_refused(decision: &Decision) -> bool {
    decision.is_problem() && !matches!(decision.verdict, Verdict::Dangling(..))
}

impl fmt::Debug for Authority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let snapshot = self.0.store.snapshot();
        let zones: Vec<_> = snapshot.zones().map(|zone| zone.apex()).collect();
        f.debug_struct("Authority").field("zones", &zones).finish()
    }
}
