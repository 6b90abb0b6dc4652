//! DNS over QUIC (RFC 9250).

use std::io;
use std::net::UdpSocket;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use quinn::crypto::rustls::QuicServerConfig;
use quinn::{Endpoint, Incoming, RecvStream, SendStream, TransportConfig, VarInt};
use tokio::sync::watch;
use tokio::time::timeout;

use super::{MAX_STREAMS, TIMEOUT};
use crate::authority::answer::{Asker, Transport};
use crate::dns::wire::{MAX_MESSAGE, add_option, with_length};
use crate::net::{Activity, Connections, Current};

const NO_ERROR: VarInt = VarInt::from_u32(0);
const PROTOCOL_ERROR: VarInt = VarInt::from_u32(2);
/// A length, and a query as long as over UDP.
const MAX_REQUEST: u32 = 2 + 4096;
/// Replies are padded to a multiple of this (RFC 8467 section 4.1).
const PADDING_BLOCK: usize = 468;
const PADDING_OPTION: u16 = 12;

pub(super) fn endpoint(socket: UdpSocket, tls: rustls::ServerConfig) -> io::Result<Endpoint> {
    let crypto = QuicServerConfig::try_from(tls).map_err(io::Error::other)?;
    let mut transport = TransportConfig::default();
    transport
        .max_concurrent_bidi_streams(MAX_STREAMS.into())
        .max_concurrent_uni_streams(0_u8.into());
    transport.stream_receive_window(MAX_REQUEST.into()).datagram_receive_buffer_size(None);
    let mut config = quinn::ServerConfig::with_crypto(Arc::new(crypto));
    config.transport_config(Arc::new(transport));
    Endpoint::new(Default::default(), Some(config), socket, Arc::new(quinn::TokioRuntime))
}

pub(super) async fn listen(
    endpoint: Endpoint,
    service: Current,
    connections: Connections,
    mut stop: watch::Receiver<bool>,
) {
    let accept = async {
        while let Some(incoming) = endpoint.accept().await {
            // A forged address must not be able to close the connection of a real one.
            if connections.is_full() && !incoming.remote_address_validated() {
                _ = incoming.retry();
                continue;
            }
            let service = service.clone();
            connections
                .admit(|activity| async { _ = serve(incoming, service, activity).await })
                .await;
        }
    };
    tokio::select! {
        () = accept => {}
        _ = stop.changed() => {}
    }
    endpoint.close(NO_ERROR, b"");
    endpoint.wait_idle().await;
}

async fn serve(incoming: Incoming, service: Current, activity: Activity) -> Option<()> {
    let connection = timeout(TIMEOUT, incoming).await.ok()?.ok()?;
    let mut under_way = FuturesUnordered::new();
    loop {
        tokio::select! {
            streams = connection.accept_bi() => {
                let address = connection.remote_address();
                let asker = Asker { address, transport: Transport::Quic };
                under_way.push(answer(streams.ok()?, asker, &service, &activity));
            }
            Some(is_sound) = under_way.next() => if !is_sound {
                let why = b"a stream holds one query, with its length and the id 0";
                connection.close(PROTOCOL_ERROR, why);
            }
        }
    }
}

/// Returns whether the client has kept to the protocol (section 4.3.3).
async fn answer(
    (mut send, mut receive): (SendStream, RecvStream),
    asker: Asker,
    service: &Current,
    activity: &Activity,
) -> bool {
    // A client may cancel a query.
    let Ok(Ok(request)) = timeout(TIMEOUT, receive.read_to_end(MAX_REQUEST as usize)).await else {
        return true;
    };
    let Some((length, query @ [0, 0, ..])) = request.split_first_chunk() else { return false };
    if usize::from(u16::from_be_bytes(*length)) != query.len() {
        return false;
    }
    activity.touch();
    if let Some(mut reply) = service.load_full().exchange(query, asker).await {
        pad(&mut reply);
        let frame = with_length(&reply);
        _ = timeout(TIMEOUT, send.write_all(&frame)).await;
    }
    true
}

/// Hides a reply's length (section 5.4), if it has an OPT record.
fn pad(reply: &mut Vec<u8>) {
    let (length, padded) = (reply.len(), (reply.len() + 4).next_multiple_of(PADDING_BLOCK));
    reply.resize(padded.min(MAX_MESSAGE), 0);
    let zeros = &[0; PADDING_BLOCK][..padded - length - 4];
    let length = add_option(reply, length, PADDING_OPTION, zeros).unwrap_or(length);
    reply.truncate(length);
}
