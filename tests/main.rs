//! All tests that can share a process. As one program they are compiled and linked once, and
//! share an API server.

mod cluster;
mod core;
mod deploy;
mod docs;
mod dynamic;
mod layers;
mod library;
mod server;
mod support;
mod zonefiles;
