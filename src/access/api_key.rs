//! The key of the PowerDNS API, from a file or a variable.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use data_encoding::BASE64;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::tasks::Tasks;
use crate::text;
use crate::text::problem::Problem;

const MAX_FILE: u64 = 4096;
/// The dearest hash that is taken needs this many bytes of memory, or as much work.
const MAX_SCRYPT_COST: u64 = 64 << 20;

/// What is known of the API key.
#[derive(Clone, PartialEq, Eq)]
pub enum ApiKey {
    /// Comparing digests gives away neither the key nor its length.
    Digest([u8; 32]),
    /// From `pdnsutil hash-password`. It is `None` if it cannot be read.
    Hash(Option<Arc<ScryptHash>>),
}

pub struct ScryptHash {
    parameters: scrypt::Params,
    salt: Vec<u8>,
    output: Vec<u8>,
    /// The key's digest, once a client has sent it. The slow hash is not needed after that.
    digest: OnceLock<[u8; 32]>,
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl ApiKey {
    pub fn new(key: &[u8]) -> Self {
        match key.strip_prefix(b"$scrypt$") {
            Some(hash) => {
                Self::Hash(ScryptHash::parse(&String::from_utf8_lossy(hash)).map(Arc::new))
            }
            None => Self::Digest(Sha256::digest(key).into()),
        }
    }

    /// Why no client could send it, if none could.
    pub fn flaw(&self) -> Option<&'static str> {
        let why = "it starts like a hash, but is damaged or too costly; make it again with \
                   `pdnsutil hash-password`, or give the key itself";
        matches!(self, Self::Hash(None)).then_some(why)
    }

    pub async fn matches(&self, offered: &[u8], tasks: &Tasks) -> bool {
        let digest: [u8; 32] = Sha256::digest(offered).into();
        let hash = match self {
            Self::Digest(right) => return right.ct_eq(&digest).into(),
            Self::Hash(None) => return false,
            Self::Hash(Some(hash)) => hash,
        };
        let turn = hash.turn.clone().lock_owned().await;
        if hash.digest.get().is_none() {
            let (hash, offered) = (hash.clone(), offered.to_vec());
            let work = move || {
                // The work keeps its turn even if the client has left.
                let _turn = turn;
                hash.is_of(&offered).then(|| hash.digest.set(digest))
            };
            tasks.blocking(work).await;
        }
        hash.digest.get().is_some_and(|right| right.ct_eq(&digest).into())
    }
}

impl ScryptHash {
    /// Reads `ln=10,p=1,r=8$SALT$OUTPUT`.
    fn parse(text: &str) -> Option<Self> {
        let [parameters, salt, output] = text.split('$').collect::<Vec<_>>()[..] else {
            return None;
        };
        let number = |key| parameters.split(',').find_map(|it| it.strip_prefix(key)?.parse().ok());
        let (log_n, r, p): (u8, u8, u8) = (number("ln=")?, number("r=")?, number("p=")?);
        let cost = (128 * u64::from(r) * u64::from(p)) << log_n.min(32);
        let [salt, output] = [salt, output].map(|text| BASE64.decode(text.as_bytes()).ok());
        Some(Self {
            parameters: scrypt::Params::new(log_n, r.into(), p.into()).ok()?,
            salt: salt?,
            output: output.filter(|it| it.len() >= 16 && cost <= MAX_SCRYPT_COST)?,
            digest: OnceLock::new(),
            turn: Arc::default(),
        })
    }

    fn is_of(&self, key: &[u8]) -> bool {
        let mut output = vec![0; self.output.len()];
        scrypt::scrypt(key, &self.salt, &self.parameters, &mut output).is_ok()
            && output.ct_eq(&self.output).into()
    }
}

impl PartialEq for ScryptHash {
    fn eq(&self, other: &Self) -> bool {
        self.output == other.output
    }
}

impl Eq for ScryptHash {}

impl fmt::Debug for ApiKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ApiKey(..)")
    }
}

/// Reads a file that holds an API key and nothing else.
pub fn read_key_file(path: &Path) -> Result<String, Problem> {
    let error = |message: String| Problem::error(path.display(), message);
    let text = text::file::read_to_string(path, MAX_FILE)
        .map_err(|why| error(format!("the API key cannot be read: {why}")))?;
    match text.trim() {
        "" => Err(error("it is empty; write an API key into it: openssl rand -hex 24".into())),
        key if key.contains(char::is_control) => {
            Err(error("it must hold the API key alone, on one line".into()))
        }
        key => Ok(key.to_owned()),
    }
}

/// The API key in the environment. An empty variable counts as unset.
pub fn key_from_variable() -> Option<String> {
    let values = ["ZONELET_API_KEY", "PDNS_AUTH_API_KEY"].into_iter().filter_map(std::env::var_os);
    values.map(|key| key.to_string_lossy().trim().to_owned()).find(|key| !key.is_empty())
}
