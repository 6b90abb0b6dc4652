//! Time to ready, memory and latency with many Ingresses.

fn main() {}
