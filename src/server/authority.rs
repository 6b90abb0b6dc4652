//! Zones and their records, with no socket.

use std::fmt;
use std::net::IpAddr;
use std::path::Path;

use super::explain::{Explanation, explain};
use super::types::Answer;
use crate::authority::answer;
use crate::authority::store::{Decision, Owner, OwnerKind, Verdict};
use crate::dns::question;
use crate::dns::record_type::RecordType;
use crate::dns::wire::Rcode;
use crate::error::Error;
use crate::feed::context::Context;
use crate::feed::{Claim, parse_name};
use crate::net::faults::{Fault, Faults};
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
        record_type: &str,
        values: impl IntoIterator<Item = V>,
    ) -> Result<(), Error> {
        self.claim(Claim::new(name, record_type, values)?)
    }

    /// As [`Self::set`], with a TTL in seconds.
    pub fn set_with_ttl<V: fmt::Display>(
        &self,
        name: &str,
        record_type: &str,
        ttl: u32,
        values: impl IntoIterator<Item = V>,
    ) -> Result<(), Error> {
        self.claim(Claim::new(name, record_type, values)?.ttl(ttl)?)
    }

    /// Removes what [`Self::set`] set for a name and type, if anything.
    pub fn remove(&self, name: &str, record_type: &str) -> Result<(), Error> {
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

    /// The answer that a client would get.
    pub fn lookup(&self, name: &str, record_type: &str) -> Result<Answer, Error> {
        let rtype = record_type.parse()?;
        Ok(Answer::of(&self.0.store.snapshot(), &parse_name(name)?, rtype))
    }

    /// The IPv4 and then the IPv6 addresses that a client would get, with aliases followed. It
    /// makes no text, and so is quicker than [`Self::lookup`]. A name that does not exist has none.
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
            Some(code) => Err(Error::NotServed(format!("{} gives {code}", name.host()))),
            None => Ok(found),
        }
    }

    /// Why a name resolves as it does. It prints as `zonelet explain` does, and also takes a URL or
    /// an address. It asks no upstream.
    pub fn explain(&self, name: &str, record_type: &str) -> Result<Explanation, Error> {
        let rtype = record_type.parse()?;
        let (name, rtype) = question::parse(name, Some(rtype))?;
        Ok(explain(&self.0, &name, rtype))
    }

    /// Makes queries from the network fail, in place of any fault for the same name and type. It
    /// takes [`Builder::faults`](crate::Builder::faults).
    ///
    /// ```
    /// use zonelet::{Builder, Effect, Fault};
    ///
    /// let dns = Builder::new().faults(true).start()?;
    /// let mut fault = Fault::new("*.nip.io", Effect::ServFail);
    /// fault.count = Some(2);
    /// dns.inject(fault)?;
    /// # Ok::<(), zonelet::Error>(())
    /// ```
    pub fn inject(&self, fault: Fault) -> Result<(), Error> {
        self.0.service.faults()?.inject(fault)
    }

    /// Ends all faults.
    pub fn clear_faults(&self) {
        self.0.service.faults.iter().for_each(Faults::clear);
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

    fn claim(&self, Claim(claim): Claim) -> Result<(), Error> {
        let name = claim.name.clone();
        let owner = Owner::new(OwnerKind::LibraryCall, format!("{} {}", name.host(), claim.rtype));
        self.0.store.change(|writer| {
            let refusals = |decisions: Vec<Decision>| decisions.into_iter().filter(is_refused);
            let known: Vec<_> = refusals(writer.preview(&name)).collect();
            let before = writer.claims(&owner).cloned().unwrap_or_default();
            writer.set(owner.clone(), vec![claim].into());
            let is_new = |refusal: &Decision| refusal.owner == owner || !known.contains(refusal);
            let Some(refusal) = refusals(writer.preview(&name)).find(is_new) else {
                return Ok(());
            };
            writer.set(owner, before);
            Err(Error::NotServed(format!(
                "{} {} {}",
                name.host(),
                refusal.claim.rtype,
                refusal.verdict
            )))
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
