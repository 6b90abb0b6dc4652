//! Asks a primary for a zone, or for what has changed in it.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::copy::{Incoming, Progress};
use crate::clock::unix_time;
use crate::dns::record_type::RecordType;
use crate::dns::serial::is_later;
use crate::dns::tsig::{Key, Signer};
use crate::dns::wire::{Message, Rcode, class, flag, with_length};
use crate::storage::model::WrittenZone;
use crate::storage::unsound::UnsoundSet;
use crate::tasks::Tasks;

/// How long a primary may take to connect, and for each message.
const STALL: Duration = Duration::from_secs(10);
const DEADLINE: Duration = Duration::from_secs(600);

pub enum Fetched {
    /// The primary has this serial, which is the copy's or an earlier one.
    NothingNew(u32),
    Newer {
        copy: WrittenZone,
        left_out: Vec<UnsoundSet>,
        is_whole: bool,
    },
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// No other request would fare better.
    #[error("{0}")]
    Final(String),
    #[error("{0}")]
    Other(String),
}

/// What the transfers of all zones share.
pub struct Shared {
    pub tasks: Tasks,
    /// Taken once a primary has begun to send, so that a silent one holds up no other.
    pub receiving: Semaphore,
}

/// Tries IXFR first, unless there is no copy to start from or the `whole` zone is wanted.
pub async fn zone(
    primary: SocketAddr,
    held: &WrittenZone,
    key: Option<&Key>,
    whole: bool,
    shared: &Shared,
) -> Result<Fetched, Failure> {
    let attempt = async |is_incremental| {
        let late = |_| Failure::Final(format!("a transfer is limited to {DEADLINE:?}"));
        timeout(DEADLINE, transfer(primary, held, is_incremental, key, shared))
            .await
            .map_err(late)?
    };
    let Some(serial) = held.serial().filter(|_| !whole) else { return attempt(false).await };
    match attempt(true).await {
        // Not every primary knows IXFR, and its differences may not fit this copy.
        Err(Failure::Other(_)) => attempt(false).await.map(|fetched| match &fetched {
            Fetched::Newer { copy, .. }
                if let Some(new) = copy.serial().filter(|new| !is_later(*new, serial)) =>
            {
                Fetched::NothingNew(new)
            }
            _ => fetched,
        }),
        outcome => outcome,
    }
}

async fn transfer(
    primary: SocketAddr,
    held: &WrittenZone,
    is_incremental: bool,
    key: Option<&Key>,
    Shared { tasks, receiving }: &Shared,
) -> Result<Fetched, Failure> {
    let id = fastrand::u16(..);
    let mut packet = request(id, held, is_incremental);
    let mut verifier = key.and_then(|key| {
        let mut signer = Signer::for_request(key.clone(), id);
        signer.sign(&mut packet, unix_time().into());
        signer.into_verifier()
    });
    let mut stream = in_time(TcpStream::connect(primary)).await?;
    in_time(stream.write_all(&with_length(&packet))).await?;
    let mut incoming = Incoming::new(held.clone(), is_incremental);
    let mut place = None;
    loop {
        let mut reply = vec![0; in_time(stream.read_u16()).await?.into()];
        in_time(stream.read_exact(&mut reply)).await?;
        let message = Message::parse(&reply).filter(|it| it.id == id && it.flags & flag::QR != 0);
        let message = message.ok_or(Failure::Other("it sent a malformed message".into()))?;
        let verified = verifier.as_mut().map_or(Ok(()), |it| it.verify(&reply, unix_time().into()));
        if message.rcode() != Rcode::NOERROR {
            let cause = verified.err().filter(|_| Message::tsig_of(&reply).is_some());
            let hint = "does it have the zone, and allow this address or key to transfer it?";
            return Err(Failure::Other(
                cause.unwrap_or(invalid!("it says {}; {hint}", message.rcode())).to_string(),
            ));
        }
        verified.map_err(|why| Failure::Other(why.into()))?;
        let progress =
            incoming.take(message.answers).map_err(|why| match incoming.is_too_large() {
                true => Failure::Final(why.into()),
                false => Failure::Other(why.into()),
            })?;
        if progress != Progress::Unfinished && verifier.as_ref().is_some_and(|it| !it.is_settled())
        {
            return Err(Failure::Other("the last message of its reply is not signed".into()));
        }
        match progress {
            Progress::Unfinished if place.is_none() => place = Some(receiving.acquire().await),
            Progress::Unfinished => tokio::task::yield_now().await,
            Progress::NothingNew(serial) => return Ok(Fetched::NothingNew(serial)),
            Progress::Finished { is_whole } => {
                let unsound = |why| Failure::Other(format!("its zone is not sound: {why}"));
                let (copy, left_out) =
                    tasks.blocking(|| incoming.finish()).await.map_err(unsound)?;
                return Ok(Fetched::Newer { copy, left_out, is_whole });
            }
        }
    }
}

async fn in_time<T>(step: impl Future<Output = std::io::Result<T>>) -> Result<T, Failure> {
    match timeout(STALL, step).await {
        Ok(Ok(result)) => Ok(result),
        Ok(Err(why)) if why.kind() == std::io::ErrorKind::UnexpectedEof => {
            Err(Failure::Other("it closed the connection before the zone's end".into()))
        }
        Ok(Err(why)) => Err(Failure::Final(why.to_string())),
        Err(_) => Err(Failure::Final(format!("it was silent for {STALL:?}"))),
    }
}

/// An AXFR, or an IXFR with the copy's SOA.
fn request(id: u16, held: &WrittenZone, is_incremental: bool) -> Vec<u8> {
    let words = |words: &[u16]| Vec::from_iter(words.iter().flat_map(|word| word.to_be_bytes()));
    let soa = held.get(&held.apex, RecordType::SOA).filter(|_| is_incremental);
    let soa = soa.and_then(|mut set| set.records.pop()).map(|record| record.value);
    let rtype = if soa.is_some() { RecordType::IXFR } else { RecordType::AXFR };
    let (header, apex) = (words(&[id, 0, 1, 0, soa.is_some().into(), 0]), held.apex.wire());
    let mut packet = [&header, apex, &words(&[rtype.0, class::IN])].concat();
    if let Some(soa) = soa {
        let fixed = words(&[RecordType::SOA.0, class::IN, 0, 0, soa.len() as u16]);
        packet.extend([apex, &fixed, &soa].concat());
    }
    packet
}
