//! The `zonelet` binary.

fn main() {}
