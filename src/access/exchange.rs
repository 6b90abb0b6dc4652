//! One request and its replies, which are signed if it was.

use std::time::Duration;

use crate::clock::unix_time;
use crate::dns::name::Name;
use crate::dns::tsig::Signer;
use crate::dns::wire::{
    ExtendedError, HEADER, MessageWriter, PLAIN_UDP_SIZE, Query, Rcode, add_option, flag, opcode,
};
use crate::net::{Request, cookies};
use crate::storage::StorageError;

/// How long the asker may leave a message unread.
const SEND_TIMEOUT: Duration = Duration::from_secs(30);
/// A question's type and class, and an empty OPT record.
const FIXED_PARTS: usize = 4 + 11;

/// Why a request is not carried out.
#[derive(Debug)]
pub struct Denial {
    pub rcode: Rcode,
    /// For the asker.
    pub error: Option<ExtendedError>,
    /// For the log, where it says more than the asker may know.
    detail: Option<String>,
}

impl Denial {
    pub const LOADING: Self =
        Self { rcode: Rcode::SERVFAIL, error: Some(ExtendedError::LOADING), detail: None };
    pub const NO_SUCH_ZONE: Self = Self::new(
        Rcode::NOTAUTH,
        ExtendedError::NOT_AUTHORITATIVE,
        "no zone served here has exactly this name",
    );

    pub const fn new(rcode: Rcode, code: u16, text: &'static str) -> Self {
        Self { rcode, error: Some(ExtendedError(code, text)), detail: None }
    }

    pub const fn refused(text: &'static str) -> Self {
        Self::new(Rcode::REFUSED, ExtendedError::PROHIBITED, text)
    }

    pub fn with(self, detail: String) -> Self {
        Self { detail: Some(detail), ..self }
    }

    /// What to log. Malformed requests and failed prerequisites have nothing.
    pub fn cause(&self) -> Option<&str> {
        self.detail.as_deref().or(self.error.map(|error| error.1))
    }
}

impl From<Rcode> for Denial {
    fn from(rcode: Rcode) -> Self {
        Self { rcode, error: None, detail: None }
    }
}

impl From<StorageError> for Denial {
    fn from(error: StorageError) -> Self {
        let rcode = match error {
            StorageError::Refused(_) => Rcode::REFUSED,
            StorageError::Failed(_) => Rcode::SERVFAIL,
        };
        let text = "the change cannot be stored; the server's log says why";
        Self::new(rcode, ExtendedError::OTHER, text).with(error.to_string())
    }
}

pub struct Exchange<'a> {
    pub request: &'a Request,
    pub query: &'a Query<'a>,
    pub signer: Option<Signer>,
    /// The MAC of a verified request.
    pub request_mac: Vec<u8>,
    /// For the first reply, if it is signed. Nothing can be added to it afterwards.
    pub cookie: Option<Vec<u8>>,
}

impl<'a> Exchange<'a> {
    pub fn new(request: &'a Request, query: &'a Query<'a>) -> Self {
        Self { request, query, signer: None, request_mac: Vec::new(), cookie: None }
    }

    /// The question's name.
    pub fn name(&self) -> Name {
        Name::from_wire(self.query.name)
    }

    /// A buffer for one reply, which with its signature stays within `most` bytes and the
    /// transport's limit. It always has room to repeat the question.
    pub fn buffer(&self, most: usize) -> Vec<u8> {
        let limit = self.request.asker.size_limit(self.query).min(most);
        let room = limit.saturating_sub(self.signer.as_ref().map_or(0, Signer::size));
        let room = room.saturating_sub(self.cookie.as_ref().map_or(0, |_| cookies::ROOM));
        vec![0; room.max(HEADER + self.query.name.len() + FIXED_PARTS)]
    }

    /// Signs and sends a message, and returns whether the asker is still there.
    pub async fn send(&mut self, mut message: Vec<u8>) -> bool {
        if let Some(signer) = &mut self.signer {
            if let Some(cookie) = self.cookie.take() {
                let plain = message.len();
                message.resize(plain + cookies::ROOM, 0);
                let length = add_option(&mut message, plain, cookies::OPTION, &cookie);
                message.truncate(length.unwrap_or(plain));
            }
            signer.sign(&mut message, unix_time().into());
        }
        self.request.replies.send_timeout(message, SEND_TIMEOUT).await.is_ok()
    }

    /// Sends a reply without records.
    pub async fn reply(&mut self, rcode: Rcode, error: Option<ExtendedError>) {
        let mut out = self.buffer(PLAIN_UDP_SIZE);
        let mut message = MessageWriter::reply_to(self.query, &[], &mut out);
        if self.query.opcode() == opcode::NOTIFY && rcode == Rcode::NOERROR {
            message.flags |= flag::AA;
        }
        let length = message.finish(rcode, error);
        out.truncate(length);
        self.send(out).await;
    }
}
