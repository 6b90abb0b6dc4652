//! Bounds how fast a client can try API keys.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Mutex, MutexGuard};

use axum::extract::ConnectInfo;
use axum::http::header;
use axum::http::request::Parts;

use crate::clock::unix_time;

const MAX_EACH_SECOND: u32 = 10;

/// An address, and whether a web page is asking. A page in a local browser then cannot shut out the
/// programs beside it.
type Client = (Option<IpAddr>, bool);

/// The wrong keys of the present second.
#[derive(Default)]
pub struct Guesses(Mutex<(u32, HashMap<Client, u32>)>);

impl Guesses {
    pub fn are_too_many(&self, request: &Parts) -> bool {
        self.current().1.get(&client(request)).is_some_and(|count| *count >= MAX_EACH_SECOND)
    }

    /// The first of each second is logged.
    pub fn note_wrong(&self, request: &Parts) {
        let (counts, client) = (&mut self.current().1, client(request));
        if counts.is_empty() {
            let from = client.0.map(|address| format!(" from {address}")).unwrap_or_default();
            tracing::warn!("API: a wrong key came{from}");
        }
        *counts.entry(client).or_default() += 1;
    }

    fn current(&self) -> MutexGuard<'_, (u32, HashMap<Client, u32>)> {
        let (mut counted, now) = (self.0.lock().expect("not poisoned"), unix_time());
        if counted.0 != now {
            *counted = (now, HashMap::new());
        }
        counted
    }
}

fn client(request: &Parts) -> Client {
    let peer = request.extensions.get::<ConnectInfo<SocketAddr>>();
    (peer.map(|peer| peer.ip().to_canonical()), request.headers.contains_key(header::ORIGIN))
}
