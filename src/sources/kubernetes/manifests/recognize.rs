//! Tells which kind a manifest is, or was meant to be.

use crate::invalid::Invalid;
use crate::sources::kubernetes::kind::Kind;

/// The top-level fields that say what a document is. Those that are borrowed hold JSON.
#[derive(Default)]
pub struct Head<'a> {
    pub api_version: Option<String>,
    pub kind: Option<String>,
    pub metadata: Option<&'a str>,
    pub items: Option<&'a str>,
}

/// `None` for what is not zonelet's business, and an error for what was probably meant to be.
pub fn recognize(head: &Head<'_>) -> Result<Option<Kind>, Invalid> {
    let [named, version] =
        [&head.kind, &head.api_version].map(|it| it.as_deref().unwrap_or_default().trim());
    let is_word = !named.is_empty() && named.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    let is_like_list =
        named.to_lowercase().trim_end_matches('s').ends_with("list") || typos(named, "List") <= 2;
    if head.items.is_some() && named == "List" {
        return Err("it is a List within a list; move its items up".into());
    } else if head.items.is_some()
        && (is_like_list && is_word || version == "v1" || named.is_empty() && !version.is_empty())
    {
        return Err(invalid!("it has items, but its kind is {named:?}; write kind: List"));
    } else if !is_word && !version.is_empty() && head.metadata.is_some() {
        return Err(invalid!("its kind is {named:?}; write one such as Ingress"));
    } else if !is_word {
        return Ok(None);
    }
    let group = version.rsplit_once('/').map_or("", |(group, _)| group);
    let nearest = Kind::all()
        .map(|kind| (kind, typos(named, kind.names().kind)))
        .filter(|&(_, in_kind)| in_kind <= 2)
        .min_by_key(|&(kind, in_kind)| (in_kind, typos(group, kind.names().group).min(3)));
    let Some((kind, in_kind)) = nearest else { return Ok(None) };
    let is_old_ingress = kind == Kind::Ingress && group == "extensions";
    let in_group = if is_old_ingress { 0 } else { typos(group, kind.names().group) };
    match (in_kind, in_group) {
        (0, 0) if !version.is_empty() => Ok(Some(kind)),
        // These short words have many neighbours, and give no names themselves.
        _ if kind.is_on_demand() => Ok(None),
        (1..=2, 0..=2) if !version.is_empty() => {
            Err(invalid!("its kind is {named:?}; write kind: {}", kind.names().kind))
        }
        // Knative has a Service too.
        (0, 3..) if group.contains('.') => Ok(None),
        (0, _) => Err(invalid!("write apiVersion: {}", kind.api_version())),
        _ => Ok(None),
    }
}

fn typos(text: &str, known: &str) -> usize {
    if text == known {
        0
    } else if text.len().abs_diff(known.len()) > 3 {
        usize::MAX
    } else {
        strsim::osa_distance(&text.to_lowercase(), &known.to_lowercase())
    }
}
