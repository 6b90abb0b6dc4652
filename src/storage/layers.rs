//! A zone as ConfigMaps: a small head with the latest changes, over immutable layers.
//!
//! A layer holds the names that differ from the layers below it. A full head becomes a new layer,
//! and takes in those below that are not much larger. So a name is written again only about once
//! for each doubling of the zone. Nothing here does I/O.
#![cfg_attr(not(feature = "kubernetes"), allow(dead_code, reason = "the importer only writes"))]

use std::collections::BTreeMap;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::format::{self, StoredSet};
use crate::dns::name::Name;
use crate::invalid::Invalid;
use crate::setting::Setting;
use crate::storage::model::{self, Header, Sets, WrittenZone};

/// A head of format 1 has no layers.
const FORMAT: u32 = 2;
pub const HEAD_ENTRY: &str = "zone.json";
pub const CHUNK_ENTRY: &str = "chunk";
/// The `app.kubernetes.io/component` of chunks, which the watch on heads leaves out.
pub const CHUNK_COMPONENT: &str = "record-chunks";
/// Its value on a chunk is the zone's [`format::digest`].
pub const ZONE_LABEL: &str = "zonelet-zone";

/// Each write stores the head again, so its size sets the cost of one. This is about 30 names.
const USUAL: Limits = Limits { head: 2 << 10, merged: usize::MAX };
const HURRIED: Limits = Limits { head: 64 << 10, merged: 64 << 10 };
/// Half of what the API server takes in an object.
const MAX_CHUNK: usize = 512 << 10;
/// A zone must be written anew within one request's deadline.
const MAX_ZONE: usize = 32_000_000;
/// The largest zone needs 15, unless merges are put off.
const MAX_LAYERS: usize = 32;

type Names = OrdMap<Name, Sets>;

/// How many bytes of names a write may leave in the head, and may write again for one layer.
#[derive(Clone, Copy)]
struct Limits {
    head: usize,
    merged: usize,
}

/// What turns some layers into a version of the zone.
struct Difference {
    json: String,
    /// The size of all of that version's names in this form.
    zone_bytes: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Head {
    format: u32,
    zone: String,
    header: Header,
    /// Oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    layers: Vec<Layer>,
    names: Box<RawValue>,
}

/// A JSON object like a head's `names`, whose text is cut into chunks.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Layer {
    /// Random, so that no two writes share a chunk.
    id: u32,
    chunks: u8,
    bytes: usize,
    /// The size of the zone's names with this layer on top.
    zone_bytes: usize,
}

impl Layer {
    /// The names of its ConfigMaps, given that of the head.
    pub fn chunk_names(&self, head: &str) -> impl Iterator<Item = String> {
        (0..self.chunks).map(move |at| format!("{head}-{}-{at}", self.id))
    }
}

impl Head {
    pub fn parse(text: &str) -> Result<Self, Invalid> {
        let head: Self = format::read_document(text, FORMAT)?;
        if head.layers.len() > MAX_LAYERS {
            return Err(invalid!("it has more than {MAX_LAYERS} layers"));
        }
        Ok(head)
    }
}

/// A zone's layers, each with the names that the zone has up to it. These share most of their
/// memory, and what differs between two of them is found at the cost of the difference.
#[derive(Clone, Default)]
pub struct Stack(Vec<(Layer, Names)>);

/// The objects that store a version of a zone.
pub struct Plan {
    /// They must exist before the head names them.
    pub new_chunks: Vec<Value>,
    pub head: Value,
    pub stack: Stack,
}

impl Stack {
    pub fn layers(&self) -> impl Iterator<Item = &Layer> {
        self.0.iter().map(|(layer, _)| layer)
    }

    /// The layers below the first that fails a test.
    pub fn lowest(&self, mut test: impl FnMut(&Layer) -> bool) -> Self {
        Self(self.0.iter().take_while(|(layer, _)| test(layer)).cloned().collect())
    }

    /// The layers of a head that are here already, and those that must be fetched.
    pub fn shared_with<'a>(&self, head: &'a Head) -> (Self, &'a [Layer]) {
        let mut wanted = head.layers.iter();
        let shared = self.lowest(|layer| wanted.next() == Some(layer));
        let missing = &head.layers[shared.0.len()..];
        (shared, missing)
    }

    /// Reads a zone, given the text of each layer that [`Self::shared_with`] found missing.
    pub fn read(mut self, head: Head, texts: &[String]) -> Result<(WrittenZone, Self), Invalid> {
        let apex = format::read_name(&head.zone)?;
        // A layer may date from a header that allowed more than the present one does.
        let header = Header { own_zone: true, ..head.header.clone() };
        let mut zone = WrittenZone { apex, header, names: self.names() };
        for (layer, text) in head.layers.into_iter().skip(self.0.len()).zip(texts) {
            if text.len() != layer.bytes {
                return Err(invalid!("the chunks of its layer {} have been changed", layer.id));
            }
            apply(&mut zone, text)?;
            self.0.push((layer, zone.names.clone()));
        }
        zone.header = head.header;
        apply(&mut zone, head.names.get())?;
        Ok((zone, self))
    }

    /// Stores `zone` on top of these layers. A hurried plan leaves what it can to a later one.
    pub fn plan(mut self, zone: &WrittenZone, is_hurried: bool) -> Result<Plan, Invalid> {
        let mut top = self.difference(&zone.names);
        if top.zone_bytes > MAX_ZONE {
            return Err(invalid!(
                "the zone {} would take {} bytes, and in the cluster a zone holds {MAX_ZONE}; \
                 split the zone, or keep records on a volume with {}",
                zone.apex,
                top.zone_bytes,
                Setting::DataDir
            ));
        }
        let limits = if is_hurried { HURRIED } else { USUAL };
        let kept = self.layers_to_keep(&top, limits);
        if kept < self.0.len() {
            self.0.truncate(kept);
            top.json = self.difference(&zone.names).json;
        }
        let (in_head, new_chunks) = match top.json.len() > limits.head {
            true => ("{}".into(), self.push_layer(zone, &top)?),
            false => (top.json, Vec::new()),
        };
        let head = format::to_json(&Head {
            format: FORMAT,
            zone: zone.apex.to_string(),
            header: zone.header.clone(),
            layers: self.layers().cloned().collect(),
            names: RawValue::from_string(in_head).map_err(|why| why.to_string())?,
        });
        let name = format::object_name(&zone.apex);
        let head = format::object("ConfigMap", &name, json!({ HEAD_ENTRY: head }));
        Ok(Plan { new_chunks, head, stack: self })
    }

    /// How many layers stay as they are. Those above them are merged with what goes on `top`.
    fn layers_to_keep(&self, top: &Difference, limits: Limits) -> usize {
        let (mut kept, mut merged_bytes) = (self.0.len(), top.json.len());
        for (layer, _) in self.0.iter().rev() {
            let needs_layer = merged_bytes > limits.head;
            let is_alike = needs_layer && layer.bytes < 2 * merged_bytes;
            let is_mostly_deleted = top.zone_bytes < layer.zone_bytes / 2;
            let should_merge = (is_alike || is_mostly_deleted) && layer.bytes <= limits.merged;
            let must_merge = needs_layer && kept >= MAX_LAYERS;
            if !should_merge && !must_merge {
                break;
            }
            merged_bytes += layer.bytes;
            kept -= 1;
        }
        kept
    }

    /// Adds a layer, and returns its chunks.
    fn push_layer(&mut self, zone: &WrittenZone, top: &Difference) -> Result<Vec<Value>, Invalid> {
        let parts = Vec::from_iter(cut(&top.json));
        let layer = Layer {
            id: getrandom::u32().map_err(|why| why.to_string())?,
            chunks: parts.len() as u8,
            bytes: top.json.len(),
            zone_bytes: top.zone_bytes,
        };
        let head = format::object_name(&zone.apex);
        let named = layer.chunk_names(&head).zip(parts);
        let chunks = named.map(|(name, part)| chunk(&zone.apex, &name, part)).collect();
        self.0.push((layer, zone.names.clone()));
        Ok(chunks)
    }

    fn names(&self) -> Names {
        self.0.last().map(|(_, names)| names.clone()).unwrap_or_default()
    }

    fn difference(&self, new: &Names) -> Difference {
        let entry = |name: &Name, sets: Option<&Sets>| {
            let sets = sets.map(StoredSet::all_of).unwrap_or_default();
            format!("{}:{}", format::to_json(name), format::to_json(&sets))
        };
        let (old, mut entries) = (self.names(), Vec::new());
        let mut size = self.layers().last().map_or(0, |top| top.zone_bytes);
        for (name, sets) in model::changes(&old, new) {
            let text = entry(name, sets);
            let replaced = old.get(name).map_or(0, |old| entry(name, Some(old)).len() + 1);
            size = size.saturating_add(sets.map_or(0, |_| text.len() + 1)).saturating_sub(replaced);
            entries.push(text);
        }
        Difference { json: format!("{{{}}}", entries.join(",")), zone_bytes: size }
    }
}

/// Replaces each name that `text` lists. One without sets goes.
fn apply(zone: &mut WrittenZone, text: &str) -> Result<(), Invalid> {
    for (name, sets) in format::from_json::<BTreeMap<String, &RawValue>>(text)? {
        StoredSet::restore(zone, &name, format::from_json(sets.get())?)?;
    }
    Ok(())
}

fn cut(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let part;
        (part, text) = text.split_at(text.floor_char_boundary(MAX_CHUNK));
        Some(part).filter(|part| !part.is_empty())
    })
}

fn chunk(apex: &Name, name: &str, text: &str) -> Value {
    let mut object = format::object("ConfigMap", name, json!({ CHUNK_ENTRY: text }));
    object["immutable"] = true.into();
    let labels = &mut object["metadata"]["labels"];
    labels[format::COMPONENT_LABEL] = CHUNK_COMPONENT.into();
    labels[ZONE_LABEL] = format::digest(apex).into();
    object
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dns::record_type::RecordType;
    use crate::storage::model::{Record, RecordSet};

    /// The objects of one zone, and how many bytes were ever stored in them.
    #[derive(Default)]
    struct Stored {
        head: String,
        chunks: BTreeMap<String, String>,
        bytes: usize,
    }

    impl Stored {
        fn write(&mut self, stack: &mut Stack, zone: &WrittenZone) {
            let plan = stack.clone().plan(zone, false).unwrap();
            let text = |value: &Value| value.as_str().unwrap().to_owned();
            for chunk in &plan.new_chunks {
                self.bytes += chunk.to_string().len();
                self.chunks.insert(text(&chunk["metadata"]["name"]), text(&chunk["data"]["chunk"]));
            }
            self.bytes += plan.head.to_string().len();
            (self.head, *stack) = (text(&plan.head["data"][HEAD_ENTRY]), plan.stack);
        }

        fn read(&self, stack: &Stack, apex: &Name) -> (WrittenZone, Stack) {
            let (head, name) = (Head::parse(&self.head).unwrap(), format::object_name(apex));
            let (shared, missing) = stack.shared_with(&head);
            let text = |it: &Layer| it.chunk_names(&name).map(|n| &*self.chunks[&n]).collect();
            let texts: Vec<String> = missing.iter().map(text).collect();
            shared.read(head, &texts).unwrap()
        }
    }

    fn set(zone: &mut WrittenZone, number: u32, rtype: RecordType, value: &[u8]) {
        let name = format!("n{number}.test").parse().unwrap();
        let records = vec![Record::from_value(rtype, value.into())];
        zone.put(&name, vec![RecordSet { records, ..RecordSet::empty(rtype) }]).unwrap();
    }

    #[test]
    fn replicas_that_take_turns_read_what_was_written() {
        let (mut random, apex) = (fastrand::Rng::with_seed(13), "test".parse::<Name>().unwrap());
        let (mut stored, mut stacks) = (Stored::default(), <[Stack; 3]>::default());
        let mut expected = WrittenZone::new(apex.clone());
        stored.write(&mut stacks[0], &expected);
        for round in 0..300 {
            let stack = &mut stacks[random.usize(..3)];
            let mut zone;
            (zone, *stack) = stored.read(stack, &apex);
            assert_eq!(zone, expected, "round {round}");
            for _ in 0..random.usize(..if round % 25 == 0 { 400 } else { 12 }) {
                let number = random.u32(..500);
                match random.u8(..3) {
                    0 => set(&mut zone, number, RecordType::A, &random.u32(..).to_be_bytes()),
                    1 => set(&mut zone, number, RecordType::CNAME, b"\x01\"\0"),
                    _ => _ = zone.names.remove(&format!("n{number}.test").parse::<Name>().unwrap()),
                }
            }
            if round % 100 == 99 {
                zone.names = zone.names.take(3);
            }
            stored.write(stack, &zone);
            assert!(round % 100 != 99 || stack.0.is_empty());
            expected = zone;
        }
    }

    #[test]
    fn a_write_costs_little_however_large_the_zone() {
        let (mut stored, mut stack) = (Stored::default(), Stack::default());
        let mut zone = WrittenZone::new("test".parse().unwrap());
        for number in 0..3000 {
            set(&mut zone, number, RecordType::A, &[10, 0, 0, 1]);
            stored.write(&mut stack, &zone);
        }
        assert!(stored.bytes / 3000 < 2500, "{}", stored.bytes);
        assert!(stack.0.len() < 8);
    }

    #[test]
    fn a_layer_may_hold_a_soa_that_the_zone_can_no_longer_have() {
        let (mut stored, mut stack) = (Stored::default(), Stack::default());
        let apex: Name = "test".parse().unwrap();
        let mut zone = WrittenZone::new(apex.clone());
        zone.header.own_zone = true;
        apply(&mut zone, r#"{"test.":[{"type":"SOA","ttl":1,"records":["a. b. 1 2 3 4 5"]}]}"#)
            .unwrap();
        set(&mut zone, 0, RecordType::NULL, &[0; USUAL.head]);
        stored.write(&mut stack, &zone);
        zone.names.remove(&apex);
        zone.header.own_zone = false;
        stored.write(&mut stack, &zone);
        assert_eq!((stack.0.len(), stored.read(&Stack::default(), &apex).0), (1, zone));
    }

    #[test]
    fn merges_that_are_put_off_leave_a_head_that_can_be_read() {
        let (mut zone, mut stack) = (WrittenZone::new("test".parse().unwrap()), Stack::default());
        for round in 0..40 {
            set(&mut zone, round, RecordType::NULL, &[0; HURRIED.head / 2]);
            let plan = stack.plan(&zone, true).unwrap();
            let head = Head::parse(plan.head["data"][HEAD_ENTRY].as_str().unwrap()).unwrap();
            assert_eq!(head.layers.len(), MAX_LAYERS.min(round as usize + 1));
            stack = plan.stack;
        }
    }
}
