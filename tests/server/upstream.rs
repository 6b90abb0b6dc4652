//! An upstream on UDP and TCP that a test scripts.

use std::io::Write;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::sync::{Arc, Mutex};

use hickory_proto::op::{Message, MessageType, ResponseCode};
use hickory_proto::rr::rdata::{A, CNAME, SOA};
use hickory_proto::rr::{Name, RData, Record};

use crate::support::*;

/// Is given the name, and fills in the reply. Returns whether to send it.
pub type Script = Box<dyn Fn(&str, &mut Message) -> bool + Send>;

pub struct Upstream {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

struct State {
    script: Script,
    /// What the network makes of each datagram that it sends.
    network: fn(Vec<u8>) -> Option<Vec<u8>>,
    asked: Vec<String>,
    connections: Vec<TcpStream>,
}

impl State {
    fn respond(&mut self, packet: &[u8]) -> Option<Vec<u8>> {
        let mut message = Message::from_vec(packet).unwrap();
        message.metadata.message_type = MessageType::Response;
        let name = message.queries[0].name.to_string().trim_end_matches('.').to_owned();
        self.asked.push(name.clone());
        (self.script)(&name, &mut message).then(|| message.to_vec().unwrap())
    }
}

impl Upstream {
    pub fn start(script: impl Fn(&str, &mut Message) -> bool + Send + 'static) -> Self {
        let address = SocketAddr::from(([127, 0, 0, 1], free_port()));
        let (udp, tcp) = (UdpSocket::bind(address).unwrap(), TcpListener::bind(address).unwrap());
        let (script, asked, connections) = (Box::new(script), Vec::new(), Vec::new());
        let state = Arc::new(Mutex::new(State { script, network: Some, asked, connections }));
        let (for_udp, for_tcp) = (state.clone(), state.clone());
        std::thread::spawn(move || {
            let mut packet = [0; 1500];
            while let Ok((length, from)) = udp.recv_from(&mut packet) {
                let mut state = for_udp.lock().unwrap();
                if let Some(reply) = state.respond(&packet[..length]).and_then(state.network) {
                    udp.send_to(&reply, from).unwrap();
                }
            }
        });
        std::thread::spawn(move || {
            for mut stream in tcp.incoming().flatten() {
                let state = for_tcp.clone();
                state.lock().unwrap().connections.push(stream.try_clone().unwrap());
                std::thread::spawn(move || {
                    while let Ok(packet) = read_frame(&mut stream) {
                        let reply = state.lock().unwrap().respond(&packet);
                        _ = stream.write_all(&reply.map_or(Vec::new(), |it| framed(&it)));
                    }
                });
            }
        });
        Self { address, state }
    }

    pub fn behind(self, network: fn(Vec<u8>) -> Option<Vec<u8>>) -> Self {
        self.state.lock().unwrap().network = network;
        self
    }

    pub fn switch_to(&self, script: impl Fn(&str, &mut Message) -> bool + Send + 'static) {
        self.state.lock().unwrap().script = Box::new(script);
    }

    /// A busy machine makes zonelet ask again, so this does not tell how often.
    pub fn was_asked(&self, name: &str) -> bool {
        self.state.lock().unwrap().asked.iter().any(|asked| asked == name)
    }

    /// Returns how many there have been since the last call.
    pub fn close_connections(&self) -> usize {
        let connections = std::mem::take(&mut self.state.lock().unwrap().connections);
        connections.iter().map(|stream| _ = stream.shutdown(Shutdown::Both)).count()
    }

    /// A zonelet with an API key, which has this as its first upstream.
    pub fn serve(&self, flags: &[&str]) -> Zonelet {
        let mut command = Zonelet::command();
        command.args(["--ephemeral", "--forward", &self.address.to_string()]).args(flags);
        Zonelet::spawn(command.env("ZONELET_API_KEY", "key")).ready()
    }

    /// The flag that makes it an upstream, after a prefix such as `corp=`.
    pub fn flag(&self, prefix: &str) -> String {
        format!("--forward={prefix}{}", self.address)
    }
}

pub fn name(text: &str) -> Name {
    format!("{text}.").parse().unwrap()
}

pub fn a(owner: &str, ttl: u32, last: u8) -> Record {
    Record::from_rdata(name(owner), ttl, RData::A(A::new(192, 0, 2, last)))
}

pub fn cname(owner: &str, target: &str) -> Record {
    Record::from_rdata(name(owner), 300, RData::CNAME(CNAME(name(target))))
}

/// Its denials last 60 s.
pub fn soa(zone: &str) -> Record {
    let soa = SOA::new(name("ns.example"), name("a.example"), 1, 2, 3, 4, 60);
    Record::from_rdata(name(zone), 900, RData::SOA(soa))
}

/// Gives these records.
pub fn giving(records: impl Fn(&str) -> Vec<Record>) -> impl Fn(&str, &mut Message) -> bool {
    move |asked, reply| {
        reply.add_answers(records(asked));
        true
    }
}

/// Gives every name this address.
pub fn address(ttl: u32, last: u8) -> impl Fn(&str, &mut Message) -> bool {
    giving(move |asked| vec![a(asked, ttl, last)])
}

pub fn failing(code: ResponseCode) -> impl Fn(&str, &mut Message) -> bool {
    move |_, reply| {
        reply.metadata.response_code = code;
        true
    }
}

/// How many queries have had to wait for an upstream.
pub fn misses(server: &Zonelet) -> u64 {
    status(server)["cache"]["misses"].as_u64().unwrap()
}

pub fn status(server: &Zonelet) -> serde_json::Value {
    serde_json::from_str(&server.get("/admin/status").1).unwrap()
}

pub fn reply(server: &Zonelet, host: &str) -> Message {
    ask(server.dns, &recursive(host, "A")).unwrap()
}

pub fn explain(server: &Zonelet, host: &str) -> String {
    succeed(zonelet().args(["explain", host, "--http", &server.http.to_string()]))
}

/// The server must have no zone, which this machine's resolver would be asked about.
pub fn doctor(server: &Zonelet) -> String {
    run(zonelet().args(["doctor", "--http", &server.http.to_string()])).stdout
}
