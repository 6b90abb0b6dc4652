//! zonelet's lines at the top of a node's `resolv.conf`.

use std::io::Write;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::Context as _;

const BEGIN: &str = "# BEGIN zonelet\n";
const END: &str = "# END zonelet\n";
/// Until kube-proxy runs, queries to a Service get no reply at all, and a kind node that restarts
/// gives the lookup of its host 5 s. The third attempt makes up for the short wait.
const OPTIONS: &str = "options timeout:1 attempts:3\n";

#[derive(clap::Args)]
pub struct Args {
    file: PathBuf,
    server: IpAddr,
}

pub async fn run(Args { file, server }: &Args) -> anyhow::Result<()> {
    let keep = |server| keep(file, server).with_context(|| file.display().to_string());
    super::until_stopped(|| keep(Some(*server))).await?;
    keep(None)
}

/// Puts `server` first, or with `None` takes it out again.
fn keep(file: &Path, server: Option<IpAddr>) -> anyhow::Result<()> {
    let old = std::fs::read_to_string(file)?;
    let own = without_zonelet(&old);
    let new = match server {
        None => own,
        Some(_) if !has_remote_server(&own) => anyhow::bail!(
            "it is left as it is: zonelet cannot stand in for a first name server that only the \
             node itself can reach"
        ),
        Some(server) => format!("{BEGIN}nameserver {server}\n{OPTIONS}{END}{own}"),
    };
    if new != old {
        // In place, since the file is a mount. It is never empty meanwhile.
        let mut file = std::fs::File::options().write(true).open(file)?;
        file.write_all(new.as_bytes())?;
        file.set_len(new.len() as u64)?;
        tracing::info!("{}", server.map_or("restored".into(), |ip| format!("{ip} is asked first")));
    }
    Ok(())
}

/// Lines that others have put between ours stay.
fn without_zonelet(text: &str) -> String {
    let Some((before, rest)) = text.split_once(BEGIN) else { return text.into() };
    let rest = rest.split_once('\n').filter(|(line, _)| line.starts_with("nameserver "));
    let rest = rest.map_or(&text[before.len() + BEGIN.len()..], |(_, rest)| rest);
    format!("{before}{}", rest.replacen(OPTIONS, "", 1).replacen(END, "", 1))
}

fn has_remote_server(text: &str) -> bool {
    let first = text.lines().find_map(|line| line.strip_prefix("nameserver"));
    let address = first.and_then(|rest| rest.split_whitespace().next()?.parse::<IpAddr>().ok());
    address.is_some_and(|address| !address.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_of_runs_is_undone_to_the_byte() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let read = || std::fs::read_to_string(&file).unwrap();
        for own in ["nameserver 172.18.0.1", "# Docker\r\nsearch a\r\nnameserver\tfc00::1\r\n"] {
            std::fs::write(&file, own).unwrap();
            for server in ["10.96.0.53", "10.96.0.53", "10.2.0.7"] {
                keep(file.path(), server.parse().ok()).unwrap();
                assert_eq!(read(), format!("{BEGIN}nameserver {server}\n{OPTIONS}{END}{own}"));
            }
            std::fs::write(&file, read().replace(END, &format!("search b\n{END}"))).unwrap();
            keep(file.path(), None).unwrap();
            assert_eq!(read(), format!("search b\n{own}"));
        }
    }

    #[test]
    fn a_local_resolver_is_left_alone() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "nameserver 127.0.0.53\n").unwrap();
        assert!(keep(file.path(), "10.96.0.53".parse().ok()).is_err());
        assert_eq!(std::fs::read_to_string(&file).unwrap(), "nameserver 127.0.0.53\n");
    }
}
