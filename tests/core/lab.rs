//! A store that is filled from lines of text, and asked with real packets.

use hickory_proto::op::Message;
use zonelet::internals::answer::{Asker, Responder};
use zonelet::internals::name::Name;
use zonelet::internals::store::{
    Claim, Claims, Owner, OwnerKind, Rank, Settings, Store, Table, ZoneSettings,
};
use zonelet::internals::synthesis::Synthesis;
use zonelet::internals::{rdata, zonefile};

use crate::support::{question, summary};

pub fn name(text: &str) -> Name {
    text.parse().unwrap()
}

/// `nip.io`, which synthesizes, and `lab`, which does not.
pub fn settings() -> Settings {
    let nip =
        ZoneSettings { synthesis: Some(Synthesis::new(name("nip.io"))), ..Default::default() };
    Settings {
        zones: [(name("nip.io"), nip), (name("lab"), ZoneSettings::default())].into(),
        ns_addresses: vec!["127.0.0.1".parse().unwrap()],
        ..Settings::default()
    }
}

/// `namespace/name`, or a bare name.
pub fn owner(text: &str) -> Owner {
    let (namespace, name) = text.split_once('/').unwrap_or(("", text));
    Owner {
        namespace: namespace.into(),
        ..Owner::new(OwnerKind::Custom, name).fed_by(&"Object".into())
    }
}

/// `name ttl type value[,value]`.
pub fn claim(rank: Rank, line: &str) -> Claim {
    let [owner, ttl, rtype, values] = line.splitn(4, ' ').collect::<Vec<_>>()[..] else {
        panic!("{line}")
    };
    let rtype = rtype.parse().unwrap();
    let values = values.split(',').map(|value| rdata::parse(rtype, value, &Name::root()).unwrap());
    Claim::new(name(owner), rtype, ttl.parse().unwrap(), rank, values.collect())
}

/// A zone with a SOA, an NS and these lines.
pub fn table(origin: &str, lines: &str) -> Table {
    let text =
        format!("$TTL 300\n@ SOA ns.example. a.example. 1 2 3 4 30\n@ NS ns.example.\n{lines}\n");
    let loaded = zonefile::load_text(text.as_bytes(), origin, &name(origin));
    loaded.table.unwrap_or_else(|| panic!("{text}{:?}", loaded.problems))
}

pub struct Lab(pub Store);

impl Lab {
    pub fn new() -> Self {
        Self(Store::new(settings(), || 1))
    }

    pub fn with(change: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = settings();
        change(&mut settings);
        Self(Store::new(settings, || 1))
    }

    pub fn set(&self, by: &str, rank: Rank, lines: &[&str]) -> &Self {
        self.set_at(by, None, rank, lines)
    }

    pub fn set_at(&self, by: &str, created: Option<i64>, rank: Rank, lines: &[&str]) -> &Self {
        let sets = lines.iter().map(|line| claim(rank, line)).collect();
        self.0
            .change(|writer| writer.set(owner(by), Claims { created, sets, ..Default::default() }));
        self
    }

    pub fn remove(&self, by: &str) -> &Self {
        self.0.change(|writer| writer.remove(&owner(by)));
        self
    }

    pub fn file(&self, origin: &str, lines: &str) -> &Self {
        self.0.change(|writer| writer.set_file("", table(origin, lines)));
        self
    }

    pub fn exchange(&self, packet: &[u8], asker: Asker) -> Option<Vec<u8>> {
        let mut out = vec![0; 65_535];
        let reply =
            Responder::default().respond(&self.0.snapshot(), packet, asker, &mut out).reply()?;
        Some(out[..reply.len].to_vec())
    }

    pub fn ask(&self, name: &str, rtype: &str) -> Message {
        let reply = self.exchange(&question(name, rtype).to_vec().unwrap(), Asker::LOCAL).unwrap();
        Message::from_vec(&reply).unwrap()
    }

    /// Each row is `name type summary`.
    #[track_caller]
    pub fn expect(&self, rows: &[&str]) -> &Self {
        for row in rows {
            let [name, rtype, wanted] = row.splitn(3, ' ').collect::<Vec<_>>()[..] else {
                panic!("{row}")
            };
            assert_eq!(summary(&self.ask(name, rtype)), wanted, "{name} {rtype}");
        }
        self
    }

    /// What the owner is told about each of its claims.
    pub fn verdicts(&self, by: &str) -> String {
        let decisions = self.0.decisions_of(&owner(by));
        decisions
            .iter()
            .map(|decision| decision.verdict.to_string())
            .collect::<Vec<_>>()
            .join(" | ")
    }
}
