//! `search-data`: finds zones, records and comments among those that the API shows.

use serde_json::{Value, json};
use wildmatch::WildMatch;

use super::reply::{Failure, Reply};
use super::{Call, fields, to_id, zone_view};
use crate::storage::model::WrittenZone;

const DEFAULT_RESULTS: usize = 100;
const MAX_RESULTS: usize = 10_000;
const MAX_PATTERN: usize = 255;

pub async fn search(call: &Call) -> Result<Reply, Failure> {
    let pattern = fields::required("q", call.parameter("q").filter(|text| !text.is_empty()))?;
    if pattern.len() > MAX_PATTERN {
        return Err(format!("\"q\" is limited to {MAX_PATTERN} bytes").into());
    }
    let most = match call.parameter("max").map(str::parse) {
        None => DEFAULT_RESULTS,
        Some(Ok(most @ 1..)) => MAX_RESULTS.min(most),
        Some(_) => return Err("\"max\" must be a whole number above 0".to_owned().into()),
    };
    let wanted = call.parameter("object_type").unwrap_or("all").to_owned();
    if !["all", "zone", "record", "comment"].contains(&&*wanted) {
        return Err("\"object_type\" must be all, zone, record or comment".to_owned().into());
    }
    let (zones, service) = (zone_view::all(call).await?, call.service.clone());
    let pattern = Pattern(WildMatch::new_case_insensitive(pattern));
    let find = move || {
        let zones = zones.into_iter().map(|zone| zone_view::shown(&service, zone));
        let (zones, mut found) = (Vec::from_iter(zones), Vec::new());
        let kinds: [(_, Finder); 3] = [("zone", zone), ("record", records), ("comment", comments)];
        for (_, finder) in kinds.iter().filter(|(kind, _)| wanted == "all" || wanted == *kind) {
            found.extend(zones.iter().flat_map(|zone| finder(zone, &pattern)).take(most));
        }
        Value::from(found)
    };
    Ok(Reply::Json(call.service.feed.tasks().blocking(find).await))
}

struct Pattern(WildMatch);

impl Pattern {
    /// PowerDNS keeps names without their final dot, in content too.
    fn matches(&self, text: &str) -> bool {
        self.0.matches(text.strip_suffix('.').unwrap_or(text))
    }
}

type Results<'a> = Box<dyn Iterator<Item = Value> + 'a>;
type Finder = for<'a> fn(&'a WrittenZone, &'a Pattern) -> Results<'a>;

fn zone<'a>(WrittenZone { apex, .. }: &'a WrittenZone, pattern: &'a Pattern) -> Results<'a> {
    let found = || json!({ "object_type": "zone", "name": apex, "zone_id": to_id(apex) });
    Box::new(pattern.matches(&apex.host()).then(found).into_iter())
}

fn records<'a>(zone: &'a WrittenZone, pattern: &'a Pattern) -> Results<'a> {
    Box::new(zone.all_sets().flat_map(move |(name, set)| {
        let is_named = pattern.matches(&name.host());
        let found =
            set.records.into_iter().filter(move |it| is_named || pattern.matches(&it.content));
        found.map(move |record| {
            json!({
                "object_type": "record", "zone": zone.apex, "zone_id": to_id(&zone.apex),
                "name": name, "type": set.rtype.to_string(), "ttl": set.ttl,
                "content": record.content, "disabled": record.disabled,
            })
        })
    }))
}

fn comments<'a>(zone: &'a WrittenZone, pattern: &'a Pattern) -> Results<'a> {
    Box::new(zone.all_sets().flat_map(move |(name, set)| {
        let is_found = |text: &str| pattern.matches(&name.host()) || pattern.0.matches(text);
        let found = set.comments.into_iter().filter(move |it| is_found(&it.content));
        found.map(move |comment| {
            json!({
                "object_type": "comment", "zone": zone.apex, "zone_id": to_id(&zone.apex),
                "name": name, "type": set.rtype.to_string(), "content": comment.content,
            })
        })
    }))
}
