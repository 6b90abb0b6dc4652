//! No block of the disk panics, and a backup that is taken can be written and taken again.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Some([names, names_again]) = zonelet::fuzzed::stored(input) {
        assert_eq!(names, names_again);
    }
});
