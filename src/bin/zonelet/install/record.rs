//! Keeps the list of installs up to date.

use super::steps::Steps;
use crate::api::{Api, text};
use crate::installs::{self, Cluster, Install, Installs};
use crate::{kubeconfig, user_files};

pub fn cluster_of(api: &Api) -> anyhow::Result<Cluster> {
    Ok(Cluster {
        context: api.context.clone(),
        kubeconfig: installs::kubeconfig(),
        path: std::env::var("PATH").ok().filter(|_| api.runs_programs),
        uid: text(&api.get("/api/v1/namespaces/kube-system")?["metadata"]["uid"]).into(),
    })
}

/// A cluster is the same under another context, and when it was made anew under the old one.
pub fn find<'a>(installs: &'a Installs, cluster: Option<&Cluster>) -> Option<&'a Install> {
    let Some(cluster) = cluster else {
        return installs.all.iter().find(|install| install.cluster.is_none());
    };
    let has_uid = |it: &&Install| it.cluster.as_ref().is_some_and(|it| it.uid == cluster.uid);
    installs.of_context(&cluster.context).or(installs.all.iter().find(has_uid))
}

/// kind, k3d and minikube take a cluster's context out of the kubeconfig as they delete it.
pub fn is_deleted(install: &Install) -> bool {
    install.cluster.as_ref().is_some_and(|cluster| {
        let file = kubeconfig::read(&cluster.kubeconfig);
        file.is_ok_and(|file| file.contexts.iter().all(|it| it.name != cluster.context))
    })
}

pub fn save(steps: &mut Steps, installs: &Installs) -> anyhow::Result<()> {
    let path = Installs::path()?;
    if Installs::read()? == *installs {
        return Ok(());
    }
    let text = toml::to_string(installs)?;
    steps.change(&format!("note what is installed in {}", path.display()), &text, || {
        if installs.all.is_empty() {
            return user_files::remove_with_empty_folders(&path);
        }
        user_files::write(&path, &text)
    })
}
