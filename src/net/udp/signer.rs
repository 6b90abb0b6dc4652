//! Answers the UDP queries that need a new signature, on a thread beside their worker's. So a flood
//! of them leaves the worker free for all others.

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::JoinHandle;

use super::{Batch, Loop};
use crate::authority::answer::Asker;
use crate::dns::wire::EDNS_UDP_SIZE;
use crate::net::service::Handled;

/// How many queries may wait. With RSA keys the last of them waits about as long as resolvers do.
const MAX_WAITING: usize = 256;

type Waiting<B> = (Vec<u8>, Asker, <B as Batch>::Route);

/// Its thread starts with the first query. Dropping it waits for the queries that it has taken.
pub(super) struct Signer<'a, B: Batch> {
    worker: &'a Loop,
    running: Option<(SyncSender<Waiting<B>>, JoinHandle<()>)>,
}

impl<'a, B: Batch> Signer<'a, B> {
    pub fn new(worker: &'a Loop) -> Self {
        Self { worker, running: None }
    }

    /// Takes a query, unless too many are waiting.
    pub fn take(&mut self, packet: &[u8], asker: Asker, route: B::Route) -> bool {
        if self.running.is_none() {
            let ((sender, queue), worker) = (mpsc::sync_channel(MAX_WAITING), self.worker.clone());
            let thread = std::thread::Builder::new().name("zonelet-sign".into()).spawn(move || {
                let _entered = worker.runtime.enter();
                worker.lasting.tasks.run_thread(|| answer::<B>(&worker, &queue));
            });
            self.running = thread.ok().map(|thread| (sender, thread));
        }
        let Some((sender, _)) = &self.running else { return false };
        sender.try_send((packet.into(), asker, route)).is_ok()
    }
}

impl<B: Batch> Drop for Signer<'_, B> {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.running.take() {
            drop(sender);
            _ = thread.join();
        }
    }
}

fn answer<B: Batch>(worker: &Loop, queue: &Receiver<Waiting<B>>) {
    let (counters, mut out) = (worker.lasting.counters_for_worker(), [0; EDNS_UDP_SIZE]);
    for (packet, asker, route) in queue {
        let service = worker.service.load();
        match service.answer(&service.store.peek(), &packet, asker, &mut out, &counters) {
            Handled::Silence => {}
            Handled::Now(length) => {
                B::send_late(&worker.socket, &mut [(route, out[..length].into())])
            }
            Handled::Later(replies) => worker.send_later::<B>(vec![(replies, route)]),
        }
    }
}
