//! Any bytes get a well-formed reply within the size limit, or none.
#![no_main]

use std::sync::LazyLock;

use zonelet::internals::answer::{Asker, Responder, Transport};
use zonelet::internals::name::Name;
use zonelet::internals::store::{Settings, Store, ZoneSettings};
use zonelet::internals::synthesis::{Reverse, Synthesis};
use zonelet::internals::wire::Message;
use zonelet::internals::zonefile;

/// Short names, so that the fuzzer finds them.
const ZONE: &str = "$TTL 60
@ SOA n h 1 2 3 4 5
@ NS n
n A 10.0.0.1
*.w MX 1 n
*.c CNAME x.d
d DNAME c
l DNAME a.very.long.target.to.make.names.overflow.w
s NS n.s
n.s AAAA ::1
$GENERATE 1-90 b MX $ m$
";

static STORE: LazyLock<Store> = LazyLock::new(|| {
    let name = |text: &str| text.parse::<Name>().unwrap();
    let target = Synthesis::new(name("z"));
    let reverse =
        |network: &str| Reverse { network: network.parse().unwrap(), target: target.clone() };
    let arpa =
        ZoneSettings { reverse: vec![reverse("0.0.0.0/1"), reverse("::/1")], ..Default::default() };
    let spelling =
        ZoneSettings { synthesis: Some(target), fall_through: true, ..Default::default() };
    let zones = [(name("z"), spelling), (name("arpa"), arpa)].into();
    let store = Store::new(Settings { zones, ..Default::default() }, || 1);
    let table = zonefile::load_text(ZONE.as_bytes(), "zone", &name("z")).table.unwrap();
    store.change(|writer| writer.set_file("", table));
    store
});

libfuzzer_sys::fuzz_target!(|packet: &[u8]| {
    _ = Message::parse(packet);
    let forward_for = vec!["127.0.0.0/8".parse().unwrap()];
    let responder = Responder { identity: "i".repeat(128), version: "v".repeat(128), forward_for };
    let (asker, mut out) = (Asker { transport: Transport::Udp, ..Asker::LOCAL }, [0; 4096]);
    if let Some(reply) = responder.respond(&STORE.peek(), packet, asker, &mut out).reply() {
        let message = Message::parse(&out[..reply.len]).unwrap();
        let has_edns = message.additionals.iter().any(|record| record.rtype.is_meta());
        assert!(reply.len <= if has_edns { 1232 } else { 512 });
        assert_eq!((&out[..2], message.rcode()), (&packet[..2], reply.rcode));
    }
});
