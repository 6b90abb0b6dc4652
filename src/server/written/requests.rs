//! The DNS requests that need a key or a listed address: updates, transfers, NOTIFY and signed
//! queries.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::turns::{Line, Turn};
use crate::access::Client;
use crate::access::exchange::{Denial, Exchange};
use crate::clock::unix_time;
use crate::dns::record_type::RecordType;
use crate::dns::tsig::{self, Signature, Signer};
use crate::dns::wire::{ExtendedError, Message, Query, Rcode, opcode};
use crate::feed::context::Context;
use crate::net::{Deferred, Request};
use crate::sources::secondary::Followers;
use crate::sources::written::{Service, update};
use crate::transfer::Transfers;

/// Anyone can send bad requests, so refusals are logged at most this often; all are counted.
const REFUSAL_LOG_GAP: Duration = Duration::from_secs(1);
/// How many applied updates are recognised if they come again.
const REMEMBERED_UPDATES: usize = 4096;
/// How long an update waits for those before it. Its sender has given up by then.
const MAX_WAIT: Duration = Duration::from_secs(15);

pub struct Handler {
    service: Arc<Service>,
    transfers: Arc<Transfers>,
    followers: Arc<Followers>,
    updates: Line,
    /// The MACs of the latest applied updates. A repeat, whether a retry or a replay, is
    /// acknowledged but not applied over what came since.
    applied: Mutex<VecDeque<Vec<u8>>>,
    last_refusal_logged: Mutex<Option<Instant>>,
}

impl Deferred for Handler {
    fn handle(self: Arc<Self>, request: Request) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        let is_update = Query::parse(&request.packet).is_ok_and(|it| it.opcode() == opcode::UPDATE);
        let turn = is_update.then(|| self.updates.join());
        Box::pin(async move { self.dispatch(&request, turn).await })
    }
}

impl Handler {
    pub fn new(
        service: Arc<Service>,
        transfers: Arc<Transfers>,
        followers: Arc<Followers>,
    ) -> Self {
        let (updates, applied, last_refusal_logged) = Default::default();
        Self { service, transfers, followers, updates, applied, last_refusal_logged }
    }

    /// `turn` is set for an update, and for nothing else.
    async fn dispatch(&self, request: &Request, turn: Option<Turn>) {
        let Ok(query) = Query::parse(&request.packet) else {
            _ = request.replies.send(request.local_reply.clone()).await;
            return;
        };
        let mut exchange = Exchange::new(request, &query);
        let is_update = turn.is_some();
        let is_transfer = query.opcode() == opcode::QUERY
            && matches!(query.rtype, RecordType::AXFR | RecordType::IXFR);
        let outcome = match self.authenticate(&mut exchange) {
            Err(denial) => Err(denial),
            Ok((message, client)) if let Some(turn) = &turn => {
                self.update(&exchange, turn, message, client).await
            }
            Ok((_, client)) if query.opcode() == opcode::NOTIFY => {
                self.followers.take_notify(&exchange.name(), &client)
            }
            Ok((message, client)) if is_transfer => {
                self.transfer(&mut exchange, &message, &client).await
            }
            Ok(_) => {
                self.answer_query(&mut exchange).await;
                Ok(())
            }
        };
        // A client that is slow to read its reply holds up nobody.
        drop(turn);
        let metrics = &self.service.metrics;
        if is_update {
            metrics.updates.count(outcome.as_ref().map_or_else(|d| d.rcode, |()| Rcode::NOERROR));
        }
        if outcome.is_ok() && query.opcode() != opcode::QUERY {
            exchange.reply(Rcode::NOERROR, None).await;
        }
        let Err(denial) = outcome else { return };
        if is_transfer {
            metrics.transfers.count("refused");
        }
        if let Some(cause) = denial.cause() {
            let what = match query.opcode() {
                opcode::UPDATE => "an update of",
                opcode::NOTIFY => "a NOTIFY for",
                _ if is_transfer => "a transfer of",
                _ => "a signed query for",
            };
            let (name, from) = (exchange.name(), request.asker.ip());
            self.log_refusal(format_args!(
                "{what} {name} from {from} got {}: {cause}",
                denial.rcode
            ));
        }
        exchange.reply(denial.rcode, denial.error).await;
    }

    /// Verifies the signature, if there is one, and sees to it that replies are signed.
    fn authenticate(&self, exchange: &mut Exchange<'_>) -> Result<(Message, Client), Denial> {
        let Request { packet, asker, .. } = exchange.request;
        let message = Message::parse(packet).ok_or(Rcode::FORMERR)?;
        let mut client = Client { address: asker.ip(), key: None, key_is_from_file: false };
        let Some(tsig_at) = exchange.query.tsig_at else { return Ok((message, client)) };
        let signature = message.additionals.last().and_then(Signature::read);
        let signature = signature.ok_or(Rcode::FORMERR)?;
        let key = self.service.key(&signature.key_name, &self.service.storage.served());
        // Stored keys may be among what has yet to load.
        if key.is_none() && !self.service.storage.has_loaded() {
            return Err(Denial::LOADING);
        }
        let now = unix_time().into();
        let plain = tsig::strip(packet, tsig_at);
        let failure = signature.verify(&plain, key.as_ref(), now);
        if failure == Err(tsig::Failure::MacSize) {
            let (_, cause) = tsig::Failure::MacSize.describe();
            return Err(Denial::new(Rcode::FORMERR, ExtendedError::OTHER, cause));
        }
        let cookies = Context::behind(&self.service.feed).service.cookies.as_ref();
        exchange.cookie = cookies.and_then(|it| it.for_reply(&plain, *asker)).map(Vec::from);
        exchange.signer = Some(Signer::for_reply(&signature, key, failure.err(), now));
        let Signature { key_name, algorithm, mac, .. } = signature;
        if let Err(failure) = failure {
            let (code, cause) = failure.describe();
            self.service.metrics.tsig_failures.count(code);
            let detail = format!("{code} for the key {key_name} with {algorithm}: {cause}");
            return Err(Denial::new(Rcode::NOTAUTH, ExtendedError::PROHIBITED, cause).with(detail));
        }
        exchange.request_mac = mac;
        client.key_is_from_file = self.service.keyring.load().tsig.contains_key(&key_name);
        client.key = Some(key_name);
        Ok((message, client))
    }

    async fn update(
        &self,
        exchange: &Exchange<'_>,
        turn: &Turn,
        message: Message,
        client: Client,
    ) -> Result<(), Denial> {
        let text = "earlier updates are still being stored";
        let late = |_| Denial::new(Rcode::SERVFAIL, ExtendedError::OTHER, text);
        tokio::time::timeout(MAX_WAIT, turn.wait()).await.map_err(late)?;
        if client.key.is_none() {
            return update::apply(&self.service, message, client).await;
        }
        let applied = || self.applied.lock().expect("not poisoned");
        if !applied().contains(&exchange.request_mac) {
            update::apply(&self.service, message, client).await?;
            let mut applied = applied();
            applied.truncate(REMEMBERED_UPDATES - 1);
            applied.push_front(exchange.request_mac.clone());
        }
        Ok(())
    }

    async fn transfer(
        &self,
        exchange: &mut Exchange<'_>,
        message: &Message,
        client: &Client,
    ) -> Result<(), Denial> {
        if !self.transfers.serve(exchange, message, client).await? {
            let (host, to) = (exchange.name().host(), client.address);
            self.log_refusal(format_args!("{to} stopped reading the transfer of {host}"));
        }
        Ok(())
    }

    /// Answers a signed query as if it were not.
    async fn answer_query(&self, exchange: &mut Exchange<'_>) {
        let (Request { packet, asker, .. }, feed) = (exchange.request, &self.service.feed);
        let plain =
            exchange.query.tsig_at.map_or_else(|| packet.clone(), |at| tsig::strip(packet, at));
        let (responder, mut out) =
            (&Context::behind(feed).service.responder, exchange.buffer(usize::MAX));
        if let Some(reply) = responder.respond(&feed.served(), &plain, *asker, &mut out).reply() {
            out.truncate(reply.len);
            exchange.send(out).await;
        }
    }

    fn log_refusal(&self, line: fmt::Arguments<'_>) {
        let mut last = self.last_refusal_logged.lock().expect("not poisoned");
        if last.is_none_or(|last| last.elapsed() >= REFUSAL_LOG_GAP) {
            *last = Some(Instant::now());
            tracing::warn!("{}", crate::text::problem::Printable(&line.to_string()));
        }
    }
}
