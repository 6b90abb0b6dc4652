//! RFC 7766.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::Duration;

use zonelet::internals::net::{TcpLimits, Tuning};

use super::{Tuned, number_of, numbered};
use crate::support::*;

const NEVER: Duration = Duration::from_secs(3600);
const SOON: Duration = Duration::from_millis(100);

fn start(connections: usize, idle: Duration, message: Duration) -> Tuned {
    let tuning = Tuning { tcp: TcpLimits { connections, idle, message }, ..Tuning::default() };
    Tuned::start("127.0.0.1:0", 1, tuning, None)
}

fn round_trip(stream: &mut TcpStream, number: u8) {
    stream.write_all(&framed(&numbered("", number))).unwrap();
    assert_eq!(number_of(&read_frame(stream).unwrap()), number);
}

#[track_caller]
fn assert_closed(stream: &mut TcpStream) {
    let end = stream.read(&mut [0]).map_err(|error| error.kind());
    assert!(matches!(end, Ok(0) | Err(std::io::ErrorKind::ConnectionReset)), "{end:?}");
}

#[test]
fn frames_may_come_a_byte_at_a_time() {
    let server = start(8, NEVER, NEVER);
    let (mut slow, mut other) =
        (connect(server.address).unwrap(), connect(server.address).unwrap());
    for byte in framed(&numbered("", 1)) {
        slow.write_all(&[byte]).unwrap();
        round_trip(&mut other, 2);
    }
    assert_eq!(number_of(&read_frame(&mut slow).unwrap()), 1);
}

#[test]
fn a_long_pipeline_is_answered_after_a_half_close() {
    let server = start(8, NEVER, NEVER);
    let mut stream = connect(server.address).unwrap();
    let mut writer = stream.try_clone().unwrap();
    let numbers = || (0..=255).cycle().take(5000);
    std::thread::spawn(move || {
        let queries = numbers().flat_map(|number| [framed(&numbered("", number)), framed(b"")]);
        writer.write_all(&queries.collect::<Vec<_>>().concat()).unwrap();
        writer.shutdown(Shutdown::Write).unwrap();
    });
    numbers().for_each(|number| assert_eq!(number_of(&read_frame(&mut stream).unwrap()), number));
    assert_closed(&mut stream);
}

#[test]
fn idle_and_stalled_connections_are_closed() {
    let server = start(8, SOON, NEVER);
    assert_closed(&mut connect(server.address).unwrap());

    let server = start(8, NEVER, SOON);
    let (mut idle, mut stalled) =
        (connect(server.address).unwrap(), connect(server.address).unwrap());
    round_trip(&mut idle, 1);
    stalled.write_all(&framed(&numbered("", 1))[..10]).unwrap();
    assert_closed(&mut stalled);
    round_trip(&mut idle, 2);
}

#[test]
fn the_cap_closes_the_idlest() {
    let server = start(4, NEVER, NEVER);
    let mut streams: Vec<_> = (0..4).map(|_| connect(server.address).unwrap()).collect();
    for index in [2, 0, 3, 1] {
        round_trip(&mut streams[index], 1);
    }
    // Part of a message is no sign of life.
    streams[2].write_all(&[0]).unwrap();
    round_trip(&mut connect(server.address).unwrap(), 2);
    assert_closed(&mut streams[2]);
    for index in [0, 1, 3] {
        round_trip(&mut streams[index], 3);
    }
}

#[test]
fn hundreds_of_idle_and_slow_clients_shut_nobody_out() {
    let server = start(64, NEVER, NEVER);
    let mut busy = connect(server.address).unwrap();
    let mut crowd = Vec::new();
    for round in 0..300 {
        crowd.push(connect(server.address).unwrap());
        crowd[round].write_all(&[0][..round % 2]).unwrap();
        round_trip(&mut connect(server.address).unwrap(), 1);
        round_trip(&mut busy, 2);
    }
}

#[test]
fn a_client_that_never_reads_is_dropped() {
    let server = start(8, NEVER, SOON);
    let mut stream = connect(server.address).unwrap();
    stream.set_write_timeout(Some(PATIENCE)).unwrap();
    let queries = framed(&numbered(&format!("{0}.{0}.{0}.", "x".repeat(63)), 1)).repeat(100);
    let error = (0..100_000).find_map(|_| stream.write_all(&queries).err()).unwrap();
    assert_ne!(error.kind(), std::io::ErrorKind::WouldBlock);
}

#[test]
fn a_further_query_does_not_end_a_connection_that_waits_for_a_reply() {
    let server = start(8, NEVER, SOON);
    let slow = zonelet::Fault::new("10.0.0.1.nip.io", zonelet::Effect::Delay(20 * SOON));
    server.service.faults.inject(slow).unwrap();
    let mut stream = connect(server.address).unwrap();
    stream.write_all(&framed(&numbered("", 1))).unwrap();
    // Each of these is closed once the time for a message has passed.
    for _ in 0..3 {
        let mut clock = connect(server.address).unwrap();
        clock.write_all(&[0]).unwrap();
        assert_closed(&mut clock);
    }
    stream.write_all(&framed(&numbered("", 2))).unwrap();
    let numbers = [(); 2].map(|()| number_of(&read_frame(&mut stream).unwrap()));
    assert!(numbers.contains(&1) && numbers.contains(&2), "{numbers:?}");
}
