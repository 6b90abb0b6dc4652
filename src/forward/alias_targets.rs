//! Keeps asking upstreams for the addresses of the ALIAS targets that are not served here.

use std::collections::BTreeMap;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::{AbortHandle, abortable};
use futures::stream::FuturesUnordered;
use tokio::sync::{Notify, Semaphore};
use tokio::time::sleep;

use super::Forwarder;
use crate::authority::store::NoAddress::{Pending, Unreachable};
use crate::authority::store::{Addresses, MAX_SET_SIZE, Question, set_size};
use crate::dns::rdata;
use crate::dns::wire::Rcode;

/// How many questions are under way at once, and how many more that have failed before. That leaves
/// most of the forwarder to clients, and a dead upstream holds up no other.
const MAX_AT_ONCE: usize = 16;
/// The bounds on the seconds between two questions, whatever the TTL.
const MIN_WAIT: u32 = 1;
const MAX_WAIT: u32 = 300;
/// The seconds until a question that got no answer is asked again.
const RETRY: u32 = 2;
/// Listing the questions takes time for each ALIAS, so a burst of changes shares one listing.
const LISTING_PAUSE: Duration = Duration::from_millis(20);

/// Runs for as long as the server does.
pub async fn keep_current(forwarder: Arc<Forwarder>) {
    let changed = Arc::new(Notify::new());
    let notifier = changed.clone();
    let _subscription = forwarder.store.subscribe(move |change| {
        if change.upstream_questions {
            notifier.notify_one();
        }
    });
    let permits = [(); 2].map(|()| Semaphore::new(MAX_AT_ONCE));
    let (mut asking, mut handles) = (FuturesUnordered::new(), BTreeMap::<_, AbortHandle>::new());
    loop {
        let wanted = forwarder.store.upstream_questions();
        for (question, handle) in handles.extract_if(.., |known, _| !wanted.contains(known)) {
            handle.abort();
            forwarder.store.change(|writer| writer.set_upstream_answer(question, Err(Pending)));
        }
        for question in wanted {
            handles.entry(question).or_insert_with_key(|question| {
                let (task, handle) = abortable(keep_asking(&forwarder, question.clone(), &permits));
                asking.push(task);
                handle
            });
        }
        tokio::select! {
            _ = async { sleep(LISTING_PAUSE).await; changed.notified().await } => {}
            () = async { while asking.next().await.is_some() {} pending().await } => {}
        }
    }
}

/// Asks again whenever the TTL ends. While upstreams fail, the last answer stays.
async fn keep_asking(forwarder: &Arc<Forwarder>, question: Question, permits: &[Semaphore; 2]) {
    let (mut known, mut last_ttl, mut has_failed) = (Err(Pending), 0, false);
    loop {
        let permit = permits[usize::from(has_failed)].acquire().await;
        let answer = ask(forwarder, &question).await;
        drop(permit);
        has_failed = answer.is_none();
        let wait = answer.as_ref().map_or(RETRY, |answer| answer.ttl.clamp(MIN_WAIT, MAX_WAIT));
        let new = match (answer, known.clone()) {
            // A cache counts the TTL down, and its last second must not change the zone each time.
            (Some(new), old) => {
                let before = std::mem::replace(&mut last_ttl, new.ttl);
                let is_same = old.is_ok_and(|old: Addresses| old.values == new.values);
                Ok(Addresses { ttl: if is_same { new.ttl.max(before) } else { new.ttl }, ..new })
            }
            (None, known) => known.or(Err(Unreachable)),
        };
        if new != known {
            known = new.clone();
            forwarder.store.change(|writer| writer.set_upstream_answer(question.clone(), new));
        }
        sleep(Duration::from_secs(wait.into())).await;
    }
}

async fn ask(forwarder: &Arc<Forwarder>, (name, rtype): &Question) -> Option<Addresses> {
    let reply = forwarder.resolve(name.wire(), *rtype).await?;
    if !matches!(reply.rcode(), Rcode::NOERROR | Rcode::NXDOMAIN) {
        return None;
    }
    let records = reply.answers.iter().filter(|record| record.rtype == *rtype);
    let values = records.map(|record| record.value.clone());
    let mut values: Vec<_> = values.filter(|it| rdata::validate(*rtype, it).is_ok()).collect();
    values.sort();
    values.dedup();
    while set_size(values.iter().map(Vec::as_slice)) > MAX_SET_SIZE {
        values.pop();
    }
    // A denial lasts as long as its SOA (RFC 2308 section 5).
    let denial = reply.authorities.iter().filter(|_| values.is_empty());
    let ttl = reply.answers.iter().chain(denial).map(|record| record.ttl).min().unwrap_or(RETRY);
    Some(Addresses { ttl, values })
}
