//! A zonelet with the API and updates on, and the clients that talk to it.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Ran, Zonelet, http_agent, program, run, short};

pub const API_KEY: &str = "test-api-key";
/// The secret of every test key.
pub const SECRET: &str = "MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY=";
pub const SERVER: &str = "/api/v1/servers/localhost";
pub const ALGORITHMS: [&str; 6] = ["md5", "sha1", "sha224", "sha256", "sha384", "sha512"];
pub const ZONE_FILE: &str = "$TTL 60\n@ SOA ns hostmaster 7 60 60 600 60\n@ NS ns\nns A 10.9.9.9\n";

/// A key as `tsig-keygen` writes it.
pub fn key_text(name: &str, algorithm: &str) -> String {
    format!("key \"{name}\" {{\n\talgorithm hmac-{algorithm};\n\tsecret \"{SECRET}\";\n}};\n")
}

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    /// A folder with `config`, in which `lab.test` is a generated zone, and with one TSIG key
    /// named after each of [`ALGORITHMS`].
    pub fn with_config(config: &str) -> Self {
        let folder = Self::new();
        folder.write("zonelet.toml", format!("{config}\n[[zone]]\nname = \"lab.test\"\n"));
        folder.write("keys", ALGORITHMS.map(|name| key_text(name, name)).concat());
        folder.write("file.test.zone", ZONE_FILE);
        folder
    }

    /// `zonelet serve` on a folder from [`Self::with_config`].
    pub fn command(&self) -> Command {
        let mut command = Zonelet::command();
        command.current_dir(self.path("")).env("ZONELET_API_KEY", API_KEY);
        command.args(["--config", "zonelet.toml", "--data-dir", "data", "--tsig-key-file", "keys"]);
        command.args(["--zone-file", "file.test.zone"]);
        command
    }

    #[track_caller]
    pub fn serve(&self) -> Zonelet {
        Zonelet::spawn(&mut self.command()).ready()
    }
}

/// A server and its folder, for tests that start it only once.
#[track_caller]
pub fn start(config: &str) -> (Zonelet, Api, Folder) {
    let folder = Folder::with_config(config);
    let server = folder.serve();
    let api = Api(server.http);
    (server, api, folder)
}

/// A client of the PowerDNS API.
#[derive(Clone, Copy)]
pub struct Api(pub SocketAddr);

/// An HTTP response. The status is 0 if there was none.
#[derive(Debug, Default)]
pub struct Response {
    pub status: u16,
    pub content_type: String,
    pub text: String,
}

impl Response {
    /// The body as JSON, or as one string if it is not.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or(self.text.clone().into())
    }
}

impl Api {
    /// A request to a path that is absolute, or else below the server's.
    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Response {
        let path = if path.starts_with('/') { path.to_owned() } else { format!("{SERVER}/{path}") };
        let request = ureq::http::Request::builder().method(method);
        let request = request.uri(format!("http://{}{path}", self.0));
        let request = headers.iter().fold(request, |request, (k, v)| request.header(*k, *v));
        let sent = match body {
            "" if method == "GET" => http_agent().run(request.body(()).unwrap()),
            body => http_agent().run(request.body(body).unwrap()),
        };
        let Ok(mut reply) = sent else { return Response::default() };
        let content_type = reply.headers().get("content-type").map(|v| v.to_str().unwrap().into());
        Response {
            status: reply.status().as_u16(),
            content_type: content_type.unwrap_or_default(),
            text: reply.body_mut().with_config().read_to_string().unwrap_or_default(),
        }
    }

    /// A command of the binary that asks this server.
    pub fn command(&self, words: &[&str]) -> Command {
        let mut command = crate::support::zonelet();
        command.env("ZONELET_API_KEY", API_KEY).args(words).args(["--http", &self.0.to_string()]);
        command
    }

    pub fn call(&self, method: &str, path: &str, body: &Value) -> Response {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.send(method, path, &[("X-API-Key", API_KEY), ("Accept", "application/json")], &body)
    }

    #[track_caller]
    pub fn expect(&self, status: u16, method: &str, path: &str, body: &Value) -> Value {
        let response = self.call(method, path, body);
        assert_eq!(response.status, status, "{method} {path}: {}", response.text);
        response.json()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.expect(200, "GET", path, &Value::Null)
    }

    /// Makes a zone whose serial counts its changes from 1.
    #[track_caller]
    pub fn create_zone(&self, name: &str) {
        let zone = json!({
            "name": name, "kind": "Master", "soa_edit_api": "INCREASE",
            "nameservers": ["ns.elsewhere.test."],
        });
        self.expect(201, "POST", "zones", &zone);
    }

    pub fn try_patch(&self, zone: &str, rrsets: &[Value]) -> Response {
        self.call("PATCH", &format!("zones/{zone}"), &json!({ "rrsets": rrsets }))
    }

    #[track_caller]
    pub fn patch(&self, zone: &str, rrsets: &[Value]) {
        let response = self.try_patch(zone, rrsets);
        assert_eq!(response.status, 204, "{}", response.text);
    }

    #[track_caller]
    pub fn set_metadata(&self, zone: &str, kind: &str, values: &[&str]) {
        let path = format!("zones/{zone}/metadata/{kind}");
        self.expect(200, "PUT", &path, &json!({ "metadata": values }));
    }

    #[track_caller]
    pub fn create_key(&self, name: &str) {
        let key = json!({ "name": name, "algorithm": "hmac-sha256", "key": SECRET });
        self.expect(201, "POST", "tsigkeys", &key);
    }

    /// A zone's records as sorted lines of name, type and content.
    #[track_caller]
    pub fn records(&self, zone: &str) -> Vec<String> {
        let mut lines = Vec::new();
        for set in self.get(&format!("zones/{zone}"))["rrsets"].as_array().unwrap() {
            for record in set["records"].as_array().unwrap() {
                let fields = [&set["name"], &set["type"], &record["content"]];
                lines.push(fields.map(|field| field.as_str().unwrap()).join(" "));
            }
        }
        lines.sort();
        lines
    }
}

pub fn replace(name: &str, rtype: &str, contents: &[&str]) -> Value {
    let records: Vec<_> = contents.iter().map(|content| json!({ "content": content })).collect();
    json!({ "name": name, "type": rtype, "ttl": 60, "changetype": "REPLACE", "records": records })
}

pub fn delete(name: &str, rtype: &str) -> Value {
    json!({ "name": name, "type": rtype, "changetype": "DELETE" })
}

/// Runs `nsupdate` with these flags and commands. Returns `NOERROR`, or what it said.
pub fn nsupdate(server: SocketAddr, flags: &[&str], commands: &str) -> String {
    let folder = Folder::new();
    let script = format!("server {} {}\n{commands}\nsend\n", server.ip(), server.port());
    let mut command = Command::new(program("nsupdate"));
    let Ran { code, stdout, stderr } = run(command.args(flags).arg(folder.write("script", script)));
    let said = (stdout + &stderr).trim().replace("update failed: ", "");
    if code == Some(0) && said.is_empty() { "NOERROR".into() } else { said }
}

/// The `-y` value of a SHA-256 key, for `nsupdate` and `dig`.
pub fn key_flag(name: &str) -> String {
    format!("-yhmac-sha256:{name}:{SECRET}")
}

/// What `dig` prints, with single spaces.
pub fn dig(server: SocketAddr, arguments: &str) -> String {
    let mut command = Command::new(program("dig"));
    command.args([
        "-r",
        &format!("@{}", server.ip()),
        "-p",
        &server.port().to_string(),
        "+time=30",
    ]);
    let Ran { stdout, stderr, .. } = run(command.args(arguments.split_whitespace()));
    let tidy = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n";
    (stdout + &stderr).lines().map(tidy).collect()
}

/// The serial that a server gives for a zone.
#[track_caller]
pub fn serial(server: SocketAddr, zone: &str) -> u32 {
    short(server, zone, "SOA").split(' ').nth(2).unwrap().parse().unwrap()
}

/// An Ingress with an address in its status.
#[cfg(feature = "kubernetes")]
pub fn ingress(host: &str, address: &str) -> Value {
    json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": { "name": host },
        "spec": { "rules": [{ "host": host }] },
        "status": { "loadBalancer": { "ingress": [{ "ip": address }] } },
    })
}
