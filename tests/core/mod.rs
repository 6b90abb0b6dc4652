//! The store, the lookup and the encoder, with no socket.

mod aliases;
mod chains;
mod ferret;
mod lab;
mod model;
mod properties;
mod rules;
mod signing;
mod spelled;
mod writable;
