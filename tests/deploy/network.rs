//! A network with only loopback, where wildcard addresses and fixed ports reach nobody.

use std::ffi::OsStr;
use std::process::Command;

use crate::support::*;

pub struct Network {
    holder: Process,
    has_own_users: bool,
}

impl Network {
    /// With `has_own_users` it needs no root, but root is then its only user.
    pub fn new(has_own_users: bool) -> Self {
        let unshare = program("unshare");
        let flags = if has_own_users { "-rn" } else { "-n" };
        let script = "echo entered; exec sleep 3600";
        let holder = Process::spawn(Command::new(unshare).args([flags, "sh", "-c", script]));
        holder.wait_for_log("entered");
        let network = Self { holder, has_own_users };
        network.ip(&["link", "set", "lo", "up"]);
        network
    }

    pub fn command(&self, inner: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program("nsenter"));
        command.env_clear().env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin");
        command.args(["-n", "-t", &self.holder.id().to_string()]);
        if self.has_own_users {
            command.args(["-U", "--preserve-credentials"]);
        }
        command.arg(inner);
        command
    }

    pub fn add_address(&self, address: &str) {
        self.ip(&["address", "replace", address, "dev", "lo"]);
    }

    /// A zonelet on port 53 of an address of its own, which logs each query.
    pub fn name_server(&self, address: &str, flags: &[&str]) -> Process {
        self.add_address(address);
        let mut command = self.command(binary());
        command.args(["serve", "--http=off", "--log-queries", "--listen", address]).args(flags);
        let server = Process::spawn(&mut command);
        server.wait_for_log(" ready\n");
        server
    }

    /// What `dig +short` prints.
    pub fn dig(&self, arguments: &str) -> String {
        let mut dig = self.command(program("dig"));
        run(dig.arg("+short").args(arguments.split_whitespace())).stdout.trim().into()
    }

    /// The status of an HTTP GET.
    pub fn status(&self, url: &str) -> String {
        let mut curl = self.command(program("curl"));
        run(curl.args(["-s", "-o", "/dev/null", "-w", "%{http_code}", url])).stdout
    }

    fn ip(&self, arguments: &[&str]) {
        succeed(self.command(program("ip")).args(arguments));
    }
}
