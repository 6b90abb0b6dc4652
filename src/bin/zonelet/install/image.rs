//! The image for the cluster: a named one, the release's, or one made of this very binary.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{anyhow, bail, ensure};
use data_encoding::HEXLOWER;
use serde_json::{Value, json};

use super::helm::Release;
use super::steps::Steps;
use super::{NAME, own, rollout};
use crate::VERSION;
use crate::api::{Api, text};
use crate::program::{as_typed, output_of};

/// The repository to which a release's build pushes its image. The tag is the version.
const PUBLISHED: Option<&str> = option_env!("ZONELET_IMAGE_REPOSITORY");
/// Starts the tag of an image that was made here.
const LOCAL: &str = "local-";

/// Fills in the chart's `image`, and sees to it that the nodes can get it.
pub fn provide(
    steps: &mut Steps,
    api: &Api,
    release: &Release,
    named: Option<&str>,
    image: &mut Value,
) -> anyhow::Result<()> {
    let was_local = text(&image["tag"]).starts_with(LOCAL);
    if image["repository"].is_string() {
        let proven = rollout::proven_image(api, reference(image))?.unwrap_or_default();
        if proven != reference(image) {
            let (repository, tag) = split(&proven);
            (image["repository"], image["tag"]) = (repository.into(), tag.into());
        }
    }
    let is_users_choice = ![PUBLISHED.unwrap_or_default(), ""]
        .contains(&text(&image["repository"]))
        && !text(&image["tag"]).starts_with(LOCAL);
    let (repository, tag) = match (named, PUBLISHED) {
        (Some(named), _) => split(named),
        (None, _) if is_users_choice => return follow_version(release, image),
        (None, Some(repository)) => (repository, VERSION.into()),
        (None, None) => (NAME, build_and_load(steps, api, text(&image["tag"]))?),
    };
    // No registry has it, so a node that lacks it is to say that at once.
    match tag.starts_with(LOCAL) && repository == NAME {
        true => image["pullPolicy"] = "Never".into(),
        false if was_local => image["pullPolicy"] = "IfNotPresent".into(),
        false => {}
    }
    (image["repository"], image["tag"]) = (repository.into(), tag.into());
    Ok(())
}

/// This binary's chart cannot run an image that was named for another version.
fn follow_version(release: &Release, image: &mut Value) -> anyhow::Result<()> {
    if release.has_had_version(text(&image["tag"])) {
        image["tag"] = VERSION.into();
    }
    match release.other_version() {
        Some(other) if !["", VERSION].contains(&text(&image["tag"])) => bail!(
            "the image {} was named for zonelet {other}; name one that holds {VERSION} with --image",
            reference(image)
        ),
        _ => Ok(()),
    }
}

/// The chart's `image` as one reference.
pub fn reference(image: &Value) -> String {
    let tag = image["tag"].as_str().filter(|tag| !tag.is_empty()).unwrap_or(VERSION);
    let separator = if tag.starts_with("sha256:") { '@' } else { ':' };
    format!("{}{separator}{tag}", image["repository"].as_str().unwrap_or(NAME))
}

/// The repository, and all that follows it.
fn split(reference: &str) -> (&str, String) {
    let last_part = reference.rfind('/').unwrap_or(0);
    match reference[last_part..].find([':', '@']) {
        Some(at) => (&reference[..last_part + at], reference[last_part + at + 1..].into()),
        None => (reference, VERSION.into()),
    }
}

/// Returns the tag, which follows from the content.
fn build_and_load(steps: &mut Steps, api: &Api, installed_tag: &str) -> anyhow::Result<String> {
    let nodes = api.list("/api/v1/nodes")?;
    let tool = Tool::of(&api.context, nodes.first().unwrap_or(&Value::Null));
    let mut wanted = nodes.iter().map(|node| text(&node["status"]["nodeInfo"]["architecture"]));
    let other = wanted.find(|it| ![architecture(), ""].contains(it));
    if other.is_some() || !cfg!(target_os = "linux") {
        let (platform, archive) =
            (other.unwrap_or(architecture()), Path::new("dist/zonelet-image.tar"));
        bail!(
            "this binary is not for linux/{platform}, so it cannot be the image. In zonelet's source, \
             run:\n  scripts/package --platform linux/{platform} image\n  {}\n  \
             zonelet install --image {NAME}:{VERSION}",
            tool.map_or("# load that archive into each node".into(), |it| as_typed(
                &it.load(archive)
            ))
        );
    }
    let (layer, digest) =
        LAYER.as_ref().map_err(|why| anyhow!("cannot pack this binary: {why:#}"))?;
    let tag = format!("{LOCAL}{}", &digest[..12]);
    // Such as those on a node that was added since.
    let stuck = rollout::pods_without_image(api)?;
    if tag == installed_tag && stuck.is_empty() {
        return Ok(tag);
    }
    let (name, folder) = (format!("{NAME}:{tag}"), tempfile::tempdir()?);
    let archive = folder.path().join("zonelet-image.tar");
    let by_hand = format!(
        "{} is no cluster of kind, k3d or minikube, so load the image yourself. On each node:\n  \
         ctr -n k8s.io images import {}\nThen run this again with --image {name}",
        api.context,
        archive.display()
    );
    let what = format!("load this binary into the nodes, as the image {name}");
    let details = tool.as_ref().map_or(by_hand.clone(), |tool| as_typed(&tool.load(&archive)));
    steps.change(&what, &details, || {
        write_archive(&archive, &name, layer, digest)?;
        let Some(tool) = tool else {
            _ = folder.keep();
            bail!(by_hand);
        };
        output_of(&mut tool.load(&archive), "")?;
        tool.check_loaded(&name)?;
        // Their kubelets would look again only after up to five minutes.
        stuck.iter().try_for_each(|pod| api.delete(&own(&format!("pods/{pod}"))))
    })?;
    Ok(tag)
}

/// What has made a cluster, with its name for it.
#[derive(Debug, PartialEq, Eq)]
enum Tool<'a> {
    Kind(&'a str),
    K3d(&'a str),
    Minikube(&'a str),
}

impl<'a> Tool<'a> {
    /// A node knows best, as a context may have any name.
    fn of(context: &'a str, node: &'a Value) -> Option<Self> {
        let profile = node["metadata"]["labels"]["minikube.k8s.io/name"].as_str();
        // kind://RUNTIME/CLUSTER/NODE
        let of_kind = text(&node["spec"]["providerID"]).strip_prefix("kind://");
        let kind = of_kind.and_then(|it| it.split('/').nth(1)).or(context.strip_prefix("kind-"));
        let k3d = context.strip_prefix("k3d-");
        profile.map(Self::Minikube).or(kind.map(Self::Kind)).or(k3d.map(Self::K3d))
    }

    fn load(&self, archive: &Path) -> Command {
        let (program, arguments) = match *self {
            Self::Kind(cluster) => ("kind", ["load", "image-archive", "--name", cluster]),
            Self::K3d(cluster) => ("k3d", ["image", "import", "--cluster", cluster]),
            Self::Minikube(profile) => ("minikube", ["image", "load", "--profile", profile]),
        };
        let mut command = Command::new(program);
        command.args(arguments).arg(archive);
        command
    }

    /// `minikube image load` exits 0, and says nothing, also when it has failed.
    fn check_loaded(&self, image: &str) -> anyhow::Result<()> {
        let Self::Minikube(profile) = self else { return Ok(()) };
        let listed =
            output_of(Command::new("minikube").args(["image", "ls", "--profile", profile]), "")?;
        ensure!(
            listed.contains(image),
            "minikube has not loaded it; `minikube logs --profile {profile}` may say why"
        );
        Ok(())
    }
}

fn architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}

/// The image's only layer, and its digest. The plan and the change both need them.
static LAYER: LazyLock<anyhow::Result<(Vec<u8>, String)>> = LazyLock::new(|| {
    let layer = layer()?;
    let digest = HEXLOWER.encode(ring::digest::digest(&ring::digest::SHA256, &layer).as_ref());
    Ok((layer, digest))
});

/// `/zonelet`, and the libraries that it loads.
fn layer() -> anyhow::Result<Vec<u8>> {
    let (binary, mut layer) = (std::env::current_exe()?, tar::Builder::new(Vec::new()));
    add(&mut layer, NAME, &fs::read(&binary)?)?;
    // ldd fails on a static binary.
    let libraries = output_of(Command::new("ldd").arg(binary), "").unwrap_or_default();
    for path in libraries.split_whitespace().filter_map(|word| word.strip_prefix('/')) {
        add(&mut layer, path, &fs::read(Path::new("/").join(path))?)?;
    }
    Ok(layer.into_inner()?)
}

/// As `docker save` writes it, with the user and entry point of `deploy/Dockerfile`.
fn write_archive(path: &Path, name: &str, layer: &[u8], digest: &str) -> anyhow::Result<()> {
    let config = json!({
        "os": "linux",
        "architecture": architecture(),
        "config": {"User": "65532:65532", "Entrypoint": ["/zonelet"]},
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{digest}")]},
    });
    let manifest = json!([{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]);
    let mut archive = tar::Builder::new(File::create(path)?);
    add(&mut archive, "layer.tar", layer)?;
    add(&mut archive, "config.json", config.to_string().as_bytes())?;
    add(&mut archive, "manifest.json", manifest.to_string().as_bytes())?;
    Ok(archive.finish()?)
}

fn add(
    archive: &mut tar::Builder<impl std::io::Write>,
    path: &str,
    content: &[u8],
) -> std::io::Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_size(content.len() as u64);
    header.set_mode(0o755);
    archive.append_data(&mut header, path, content)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_tells_its_tool_under_any_context() {
        let minikube = json!({"metadata": {"labels": {"minikube.k8s.io/name": "kind-of"}}});
        let kind = json!({"spec": {"providerID": "kind://podman/lab/lab-control-plane"}});
        assert_eq!(Tool::of("kind-of", &minikube), Some(Tool::Minikube("kind-of")));
        assert_eq!(Tool::of("garden-local", &kind), Some(Tool::Kind("lab")));
        assert_eq!(Tool::of("k3d-a-b", &Value::Null), Some(Tool::K3d("a-b")));
        assert_eq!(Tool::of("default", &Value::Null), None);
    }

    #[test]
    fn a_reference_comes_back_from_the_charts_two_parts() {
        for named in ["a:1", "example.com:5000/a/b:1", "a@sha256:ab", "h:1/a:1@sha256:ab"] {
            let (repository, tag) = split(named);
            assert_eq!(reference(&json!({"repository": repository, "tag": tag})), named);
        }
        assert_eq!(split("example.com:5000/a"), ("example.com:5000/a", VERSION.into()));
    }
}
