//! Sockets, and the loops that carry packets between them and [`answer`](crate::answer).

mod deferred;

pub use self::deferred::{Deferred, Request};
