//! A name's text form reads back, and what it spells depends only on the labels by the zone.
#![no_main]

use zonelet::internals::name::Name;
use zonelet::internals::synthesis::{Spelling, Synthesis};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let synthesis = Synthesis::new("z".parse().unwrap());
    let Ok(name) = synthesis.zone.child(text) else { return };
    let written = Name::root().child(&name.to_string()).unwrap();
    assert_eq!(written, name);
    if !name.is_within(&synthesis.zone) {
        return;
    }
    let spelling = synthesis.read(name.wire());
    let Spelling::Address(spelled) = spelling else { return };
    assert_eq!(synthesis.read(&name.wire()[name.wire().len() - spelled.suffix_len..]), spelling);
    if let Ok(longer) = name.child("1") {
        assert_eq!(synthesis.read(longer.wire()), spelling);
    }
    let back = synthesis.read(synthesis.name_of(spelled.address).unwrap().wire());
    assert!(matches!(back, Spelling::Address(again) if again.address == spelled.address));
});
