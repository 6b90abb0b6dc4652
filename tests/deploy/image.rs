//! The image that `scripts/package` built. `ZONELET_TEST_IMAGE` is the path of its archive.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use super::chart::*;
use super::network::Network;
use super::pod::SERVICE_ACCOUNT;
use crate::support::cluster::Cluster;
use crate::support::*;

/// What the container's `/etc/resolv.conf` names.
const RESOLVER: &str = "203.0.113.53";

/// A container of the image, in a store and a network of its own.
struct Container {
    archive: PathBuf,
    store: TempDir,
    network: Network,
}

impl Container {
    fn new() -> Self {
        let (archive, store) = (given("ZONELET_TEST_IMAGE"), TempDir::new().unwrap());
        let container = Self { archive, store, network: Network::new(false) };
        let source = format!("docker-archive:{}", container.archive.display());
        succeed(container.buildah().args(["from", "--name", "it", "--dns", RESOLVER, &source]));
        container
    }

    /// In a process namespace of its own, so that the container ends with it.
    fn buildah(&self) -> Command {
        let mut command = self.network.command(program("unshare"));
        command.args(["--pid", "--kill-child", "--mount-proc"]).arg(program("buildah"));
        command.args(["--storage-driver", "vfs", "--root"]).arg(self.store.path().join("root"));
        command.arg("--runroot").arg(self.store.path().join("run"));
        command
    }

    fn config(&self) -> Value {
        let details = succeed(self.buildah().args(["inspect", "it"]));
        serde_json::from_str::<Value>(&details).unwrap()["OCIv1"]["config"].take()
    }

    /// Runs the image's own command.
    fn start(&self, options: &[String]) -> Process {
        let (config, mut command) = (self.config(), self.buildah());
        command.args(["run", "--isolation", "chroot"]).args(options).args(["it", "--"]);
        command.args(each(&config["Entrypoint"]).chain(each(&config["Cmd"])).map(text));
        let process = Process::spawn(&mut command);
        process.wait_for_log("DNS on");
        process
    }
}

#[test]
#[ignore = "needs the image"]
fn it_is_one_file_that_answers_without_root() {
    let container = Container::new();
    let root = PathBuf::from(succeed(container.buildah().args(["mount", "it"])).trim());
    let files = fs::read_dir(&root).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(Vec::from_iter(files), ["zonelet"]);
    // Its user may then write nowhere, which is as good as a read-only root.
    assert_eq!(container.config()["User"], "65532:65532");

    let _server = container.start(&[]);
    container.network.add_address("203.0.113.1");
    for transport in ["+notcp", "+tcp"] {
        let query = format!("@203.0.113.1 -p 1053 {transport} app.172.17.0.1.nip.io");
        assert_eq!(container.network.dig(&query), "172.17.0.1");
    }
    eventually_eq("200", || container.network.status("http://203.0.113.1:8053/readyz"));
}

/// No Docker engine runs in tests, so the container gets what Compose would give it.
#[test]
#[ignore = "needs the image"]
fn the_compose_file_gives_a_healthy_server() {
    let (container, mut compose) = (Container::new(), Command::new(program("docker-compose")));
    compose
        .arg("--file")
        .arg(repository("deploy/compose.yaml"))
        .args(["config", "--format", "json"]);
    let project: Value = succeed(&mut compose).parse().unwrap();
    let (service, files) = (&project["services"]["zonelet"], TempDir::new().unwrap());
    assert_eq!(service["image"], concat!("zonelet:", env!("CARGO_PKG_VERSION")));
    let (config, zones) = (files.path().join("config"), files.path().join("zones"));
    fs::write(&config, text(&project["configs"]["zonelet.toml"]["content"])).unwrap();
    succeed(Command::new("cp").args(["-R", text(&service["volumes"][0]["source"])]).arg(&zones));
    succeed(Command::new("chmod").args(["-R", "a+rX"]).arg(files.path()));
    let options = [
        format!("--volume={}:/zonelet.toml:ro", config.display()),
        format!("--volume={}:{}:ro", zones.display(), text(&service["volumes"][0]["target"])),
        format!("--env=ZONELET_CONFIG={}", text(&service["environment"]["ZONELET_CONFIG"])),
    ];
    let _server = container.start(&options);
    container.network.add_address("203.0.113.1");
    assert_eq!(container.network.dig("@203.0.113.1 -p 1053 app.test"), "127.0.0.1");
    assert_eq!(container.network.status("http://203.0.113.1:8053/admin/status"), "200");
    let mut check = container.network.command(binary());
    check.args(each(&service["healthcheck"]["test"]).skip(2).map(text));
    assert_contains(&succeed(&mut check), "IN A 127.0.0.1");
}

/// Gardener gives pods the API server by name, and a static glibc cannot load resolver modules.
#[test]
#[ignore = "needs the image"]
fn it_resolves_the_api_servers_name() {
    let (container, cluster) = (Container::new(), Cluster::shared());
    let _resolver = container.network.name_server(RESOLVER, &[]);
    let account = TempDir::new().unwrap();
    for (name, content) in super::pod::account_files(cluster, "default", "image") {
        fs::write(account.path().join(name), content).unwrap();
    }
    succeed(Command::new("chmod").args(["-R", "a+rX"]).arg(account.path()));

    // A connection to this address can only come from the answer for the name.
    container.network.add_address("203.0.113.7");
    let mut listener = container.network.command(program("openssl"));
    listener.args(["s_server", "-nocert", "-www", "-state", "-accept", "203.0.113.7:6443"]);
    let listener = Process::spawn(&mut listener);
    let _server = container.start(&[
        format!("--volume={}:{SERVICE_ACCOUNT}:ro", account.path().display()),
        "--env=ZONELET_KUBERNETES=true".into(),
        "--env=KUBERNETES_SERVICE_HOST=api.203.0.113.7.nip.io".into(),
        "--env=KUBERNETES_SERVICE_PORT=6443".into(),
    ]);
    listener.wait_for_log("SSL_accept");
}
