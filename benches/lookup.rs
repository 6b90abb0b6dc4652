//! Lookup latency, alone and as part of a whole reply. Run it with `cargo bench --bench lookup`.

use divan::{Bencher, black_box};
use zonelet::internals::answer::{Asker, Responder, Transport};
use zonelet::internals::name::Name;
use zonelet::internals::record_type::RecordType;
use zonelet::internals::store::{
    Claim, ObjectKind, Owner, OwnerKind, Rank, Settings, Store, ZoneSettings,
};
use zonelet::internals::synthesis::Synthesis;
use zonelet::internals::wire::query_packet;
use zonelet::internals::zonefile;

const NAMES: u32 = 100_000;
const KINDS: [&str; 5] = ["spelled", "stored", "claimed", "wildcard", "missing"];

fn main() {
    divan::main();
}

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

/// `stored` names come from a file, `claimed` ones from objects.
fn store() -> Store {
    let nip =
        ZoneSettings { synthesis: Some(Synthesis::new(name("nip.io"))), ..Default::default() };
    let zones = [(name("nip.io"), nip), (name("cluster.test"), ZoneSettings::default())].into();
    let store = Store::new(Settings { zones, ..Default::default() }, || 1);
    let mut zone = String::from("$TTL 60\n@ SOA ns admin 1 2 3 4 5\n@ NS ns\n*.wild A 10.0.0.1\n");
    zone.extend((0..NAMES).map(|number| format!("host{number} A 10.0.0.1\n")));
    let table = zonefile::load_text(zone.as_bytes(), "bench", &name("bench.test")).table.unwrap();
    store.change(|writer| {
        writer.set_file("", table);
        for host in (0..NAMES).map(|number| format!("host{number}.cluster.test")) {
            let claims = Claim::addresses(&name(&host), 5, Rank::Observed, &[[10, 0, 0, 1].into()]);
            writer.set(Owner::new(OwnerKind::Object(ObjectKind::Ingress), host), claims.into());
        }
    });
    store
}

/// Random names, so that the caches hold no more than they would in use.
fn names(kind: &str) -> Vec<Name> {
    let mut random = fastrand::Rng::with_seed(1);
    let one = |_| {
        let number = random.u32(..NAMES);
        name(&match kind {
            "spelled" => format!("app.{}.nip.io", std::net::Ipv4Addr::from(random.u32(..))),
            "stored" => format!("host{number}.bench.test"),
            "claimed" => format!("host{number}.cluster.test"),
            "wildcard" => format!("host{number}.wild.bench.test"),
            _ => format!("missing{number}.bench.test"),
        })
    };
    (0..NAMES).map(one).collect()
}

#[divan::bench(args = KINDS, sample_size = 10_000)]
fn lookup(bencher: Bencher<'_, '_>, kind: &str) {
    let (snapshot, names) = (store().snapshot(), names(kind));
    let mut names = names.iter().cycle();
    bencher.bench_local(|| black_box(snapshot.lookup(names.next().unwrap().wire(), RecordType::A)));
}

/// From the query's bytes to the reply's.
#[divan::bench(args = KINDS, sample_size = 10_000)]
fn reply(bencher: Bencher<'_, '_>, kind: &str) {
    let (snapshot, responder, mut out) = (store().snapshot(), Responder::default(), [0; 1232]);
    let packet = |name: &Name| query_packet(1, 0, name.wire(), RecordType::A);
    let packets: Vec<_> = names(kind).iter().map(packet).collect();
    let (mut packets, asker) =
        (packets.iter().cycle(), Asker { transport: Transport::Udp, ..Asker::LOCAL });
    bencher.bench_local(|| {
        responder.respond(&snapshot, packets.next().unwrap(), asker, black_box(&mut out))
    });
}

/// One object gets a new address.
#[divan::bench(sample_size = 100)]
fn change(bencher: Bencher<'_, '_>) {
    let (store, names) = (store(), names("claimed"));
    let mut changes = names.iter().cycle().zip(1u32..);
    bencher.bench_local(|| {
        let (name, address) = changes.next().unwrap();
        let claims = Claim::addresses(name, 5, Rank::Observed, &[address.to_be_bytes().into()]);
        store.change(|writer| {
            writer
                .set(Owner::new(OwnerKind::Object(ObjectKind::Ingress), name.host()), claims.into())
        });
    });
}

/// The library's calls, for a name that a program has set.
#[divan::bench(args = ["lookup", "lookup_ip"], sample_size = 10_000)]
fn library(bencher: Bencher<'_, '_>, call: &str) {
    let zones = zonelet::Builder::new().zone("test").build().unwrap();
    zones.set("db.lab.test", "A", ["10.0.0.7"]).unwrap();
    match call {
        "lookup" => bencher.bench_local(|| zones.lookup(black_box("db.lab.test"), "A")),
        _ => bencher.bench_local(|| zones.lookup_ip(black_box("db.lab.test"))),
    }
}
