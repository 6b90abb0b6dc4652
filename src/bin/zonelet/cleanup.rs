//! `zonelet cleanup`.

use anyhow::{Context as _, ensure};
use zonelet::support::{Printable, api, clean_cluster};

use super::config::kubernetes::{Section, Write};
use super::kubeconfig::Cluster;

pub async fn cleanup(section: &Section, dry_run: bool) -> anyhow::Result<()> {
    ensure!(
        dry_run || section.write.0 != Write::Off,
        "cleanup writes to the cluster, but --write is off; leave that out, or add --dry-run"
    );
    // One that is down must not keep the others from being cleaned.
    let mut errors = Vec::new();
    for cluster in Cluster::open_all(section).await? {
        let cleaned = clean(cluster, dry_run).await;
        errors.extend(cleaned.err().map(|error| format!("{error:#}")));
    }
    ensure!(errors.is_empty(), errors.join("; "));
    Ok(())
}

async fn clean(cluster: Cluster, dry_run: bool) -> anyhow::Result<()> {
    let Cluster { connection, config, server, .. } = cluster;
    api::within(api::TIMEOUT, connection.client.apiserver_version())
        .await
        .with_context(|| format!("cannot use the cluster at {server}"))?;
    say(&format!("cleaning up the cluster at {server}"));
    let failed = clean_cluster(connection, &config, dry_run, say).await;
    ensure!(failed == 0, "{failed} steps failed; fix the causes above and run it again");
    Ok(())
}

/// Lines quote names and messages from the cluster.
fn say(line: &str) {
    super::say(Printable(line));
}
