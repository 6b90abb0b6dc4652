//! Any text is a zone or has an error, and a zone's records are valid and can be served.
#![no_main]

use zonelet::internals::answer::{Asker, Responder};
use zonelet::internals::store::{Settings, Store};
use zonelet::internals::wire::{Message, query_packet};
use zonelet::internals::{rdata, text_file, zonefile};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(text) = text_file::decode(bytes, bytes.len()) else { return };
    let loaded = zonefile::load_text(&text, "zone", &"lab.test".parse().unwrap());
    assert_eq!(loaded.table.is_none(), loaded.problems.iter().any(|found| found.is_error()));
    let Some(table) = loaded.table else { return };
    let store = Store::new(Settings::default(), || 1);
    store.change(|writer| writer.set_file("", table));
    let (snapshot, mut out) = (store.snapshot(), vec![0; 65_535]);
    for (name, node) in snapshot.zones().flat_map(|zone| zone.iter()).take(50) {
        for set in node.sets() {
            set.values().for_each(|value| rdata::validate(set.rtype(), value).unwrap());
            let query = query_packet(0, 0, name, set.rtype());
            let response = Responder::default().respond(&snapshot, &query, Asker::LOCAL, &mut out);
            Message::parse(&out[..response.reply().unwrap().len]).unwrap();
        }
    }
});
