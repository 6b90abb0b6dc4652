//! A real PowerDNS on loopback.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::lab::{API_KEY, Api, Folder};
use crate::support::{Process, eventually_eq, free_port, program, short, succeed};

pub const SCHEMA: &str = "/usr/share/pdns-backend-sqlite3/schema/schema.sqlite3.sql";

pub struct PowerDns {
    _process: Process,
    pub dns: SocketAddr,
    pub api: Api,
    pub folder: Folder,
}

/// Makes a database from one of PowerDNS's schemas, and runs `statements` in it.
pub fn create_database(path: &Path, schema: &str, statements: &str) {
    let mut sqlite = Command::new(program("sqlite3"));
    succeed(sqlite.arg(path).args([&format!(".read {schema}"), statements]));
}

impl PowerDns {
    /// With the sqlite backend, and with updates on.
    pub fn start(statements: &str) -> Self {
        let folder = Folder::new();
        let database = folder.path("pdns.sqlite3");
        create_database(&database, SCHEMA, statements);
        let database = database.display();
        let backend = format!("launch=gsqlite3\ngsqlite3-database={database}\ngsqlite3-dnssec=yes");
        Self::with(folder, &format!("{backend}\ndnsupdate=yes"))
    }

    pub fn with(folder: Folder, settings: &str) -> Self {
        let [dns, http] =
            [free_port(), free_port()].map(|port| SocketAddr::from(([127, 0, 0, 1], port)));
        // The two empty settings keep it from asking the Internet for news and name servers.
        let config = format!(
            "{settings}\nsecurity-poll-suffix=\nonly-notify=\nsocket-dir={}\n\
             local-address=127.0.0.1\nlocal-port={}\napi=yes\napi-key={API_KEY}\n\
             webserver-address=127.0.0.1\nwebserver-port={}\n\
             cache-ttl=0\nquery-cache-ttl=0\nnegquery-cache-ttl=0\nzone-cache-refresh-interval=0\n\
             domain-metadata-cache-ttl=0\ndnssec-key-cache-ttl=0\n",
            folder.path("").display(),
            dns.port(),
            http.port()
        );
        folder.write("pdns.conf", config);
        let mut command = Command::new(program("pdns_server"));
        // Its dated serials follow the local time.
        command.env("TZ", "UTC");
        let process =
            Process::spawn(command.arg(format!("--config-dir={}", folder.path("").display())));
        let api = Api(http);
        process.wait_for_log("ready to distribute questions");
        eventually_eq(200, || api.call("GET", "zones", &Value::Null).status);
        eventually_eq("REFUSED", || short(dns, "nothing.invalid", "A"));
        Self { _process: process, dns, api, folder }
    }
}
