//! The system's name servers.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::path::Path;

use super::upstream::scoped_address;
use crate::text;
use crate::text::problem::Problem;

pub const RESOLV_CONF: &str = "/etc/resolv.conf";
const MAX_SIZE: u64 = 64 << 10;

/// The servers that a file names, and a warning for each line that fails to name one. Without a
/// network there may be no file.
pub fn read(path: &Path) -> Result<(Vec<SocketAddr>, Vec<Problem>), Problem> {
    let text = match text::file::read_to_string(path, MAX_SIZE) {
        Err(why) if why.kind() == ErrorKind::NotFound => String::new(),
        text => {
            text.map_err(|why| Problem::error(path.display(), format!("cannot be read: {why}")))?
        }
    };
    let why = "this line is skipped; write one address after nameserver, without a port";
    let skipped = entries(&text).into_iter().filter(|(_, server)| server.is_none());
    let warnings = skipped.map(|(line, _)| Problem::warning(path.display(), why).at_line(line));
    Ok((name_servers(&text), warnings.collect()))
}

/// Those that the text of a `resolv.conf` names.
pub fn name_servers(text: &str) -> Vec<SocketAddr> {
    entries(text).into_iter().filter_map(|(_, server)| server).collect()
}

/// The number and the server of each `nameserver` line.
fn entries(text: &str) -> Vec<(u32, Option<SocketAddr>)> {
    let entry = |(number, line): (u32, &str)| {
        let mut words = line.split(['#', ';']).next()?.split_whitespace();
        let is_server = words.next()?.trim_matches('\u{feff}').eq_ignore_ascii_case("nameserver");
        is_server.then(|| (number, words.next().and_then(|word| scoped_address(word, 53))))
    };
    (1..).zip(text.replace("\r\n", "\n").split(['\n', '\r'])).filter_map(entry).collect()
}
