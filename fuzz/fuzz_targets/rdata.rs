//! Valid record data survives the way to text and back, wherever it came from.
#![no_main]

use zonelet::internals::name::Name;
use zonelet::internals::rdata;
use zonelet::internals::record_type::RecordType;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&number, bytes)) = input.split_first() else { return };
    // The numbers of meta types are put to use for URI, CAA and what follows them.
    let rtype = RecordType(u16::from(number) + if number < 128 { 0 } else { 128 });
    let parsed =
        str::from_utf8(bytes).ok().and_then(|text| rdata::parse(rtype, text, &Name::root()).ok());
    let from_wire = rdata::validate(rtype, bytes).ok().map(|()| bytes.to_vec());
    for value in parsed.into_iter().chain(from_wire) {
        rdata::validate(rtype, &value).unwrap();
        let text = rdata::to_text(rtype, &value);
        assert!(text.bytes().all(|byte| (b' '..=b'~').contains(&byte)), "{text:?}");
        assert_eq!(
            rdata::parse(rtype, &text, &Name::root()).as_ref(),
            Ok(&value),
            "{rtype} {text}"
        );
    }
});
