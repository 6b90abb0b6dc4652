//! Finds the objects in the text of one file.

use std::fmt;

use serde::Deserializer;
use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::recognize::{Head, recognize};
use super::{kustomize, yaml};
use crate::invalid::Invalid;
use crate::sources::kubernetes::config::Config;
use crate::sources::kubernetes::kind::Kind;
use crate::sources::kubernetes::object::{Annotations, Body, Object, RawObject};
use crate::text::problem::Problem;

/// The most errors, and the most warnings, that are shown for one file.
pub const MAX_SHOWN: usize = 20;
/// The most values in one object, which may take some 500 bytes each while it is parsed.
const MAX_VALUES: usize = 250_000;

#[derive(Default)]
pub struct Contents {
    /// Each with its line.
    pub objects: Vec<(u32, Object)>,
    pub errors: Vec<Problem>,
    pub warnings: Vec<Problem>,
}

/// Each document is parsed by itself, so that a broken one leaves the others in force.
pub fn read(file: &str, text: &str, config: &Config) -> Contents {
    let mut reader = Reader { file, config, contents: Contents::default(), unshown: 0 };
    let unified = text.contains('\r').then(|| text.replace("\r\n", "\n").replace('\r', "\n"));
    for (line, document) in yaml::split(unified.as_deref().unwrap_or(text)) {
        // YAML in flow style starts like JSON, so unless the name says JSON, both get their turn.
        let is_json = || {
            let mut values = serde_json::Deserializer::from_str(document).into_iter::<IgnoredAny>();
            file.to_lowercase().ends_with(".json") || values.all(|value| value.is_ok())
        };
        match document.trim_start().starts_with(['{', '[']) && is_json() {
            true => reader.json(line, document),
            false => reader.yaml(line, document),
        }
    }
    if reader.unshown > 0 {
        let message = format!("it has {} more errors", reader.unshown);
        reader.contents.errors.push(Problem::error(file, message));
    }
    reader.contents
}

struct Reader<'a> {
    file: &'a str,
    config: &'a Config,
    contents: Contents,
    /// The errors past [`MAX_SHOWN`].
    unshown: usize,
}

impl Reader<'_> {
    fn json(&mut self, first_line: u32, text: &str) {
        // Values come in order, so each line break is counted once.
        let (mut counted, mut line) = (0, first_line);
        let mut line_of = |json: &str| {
            let offset = json.as_ptr().addr() - text.as_ptr().addr();
            line += text[counted..offset].matches('\n').count() as u32;
            counted = offset;
            line
        };
        for raw in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
            match raw {
                Ok(raw) => self.document(line_of(raw.get()), raw.get(), &mut line_of),
                Err(error) => {
                    let fault = (error.line() as u32, error.to_string());
                    return self.syntax_error(first_line, text, "JSON", fault);
                }
            }
        }
    }

    fn yaml(&mut self, first_line: u32, text: &str) {
        match yaml::to_json(text) {
            Ok(document) => {
                let line = first_line + document.line.saturating_sub(1);
                let mut lines = std::iter::once_with(|| document.item_lines()).flatten();
                let line_of =
                    |_: &str| lines.next().map_or(line, |it| first_line + it.saturating_sub(1));
                let errors = self.contents.errors.len();
                self.document(line, &document.json, line_of);
                if self.contents.errors.len() > errors || yaml::seems_misread(&document.json) {
                    let found = (first_line..).zip(text.lines()).find_map(yaml::odd_space);
                    found.inspect(|(line, cause)| self.error(*line, cause));
                }
            }
            Err(fault) => self.syntax_error(first_line, text, "YAML", fault),
        }
    }

    /// `fault` has the line within `text`, and the parser's words.
    fn syntax_error(&mut self, first_line: u32, text: &str, format: &str, fault: (u32, String)) {
        let (at, cause) = fault;
        let mut line = first_line + at.saturating_sub(1);
        let mut cause = cause.split(" at line ").next().unwrap_or_default().to_owned();
        // The parser stumbles on such a space only later.
        let mut lines = (first_line..=line + 1).zip(text.lines());
        if let Some(found) = lines.find_map(yaml::odd_space) {
            (line, cause) = found;
        }
        let message = format!("this document is skipped, as it is not valid {format}: {cause}");
        self.error(line, &message);
    }

    fn error(&mut self, line: u32, message: &str) {
        match self.contents.errors.len() < MAX_SHOWN {
            true => self.contents.errors.push(Problem::error(self.file, message).at_line(line)),
            false => self.unshown += 1,
        }
    }

    /// An object, a list of them, or an array. Nothing is parsed further than to tell which.
    fn document(&mut self, line: u32, json: &str, mut line_of: impl FnMut(&str) -> u32) {
        let head = head_of(json);
        if let Some(why) = kustomize::obstacle(self.file, json) {
            return self.error(line, &why);
        }
        let item_kind = head.kind.as_deref().and_then(|kind| kind.strip_suffix("List"));
        let items = match item_kind {
            Some("") if head.items.is_none() => {
                return self.error(line, "this List has no list of items; start each with a dash");
            }
            Some(_) => head.items.unwrap_or_default(),
            None if json.starts_with('[') => json,
            None => return self.object(line, json, &head),
        };
        _ = serde_json::Deserializer::from_str(items).deserialize_seq(EachItem(|item: &str| {
            // The API server names the kind once, on the list.
            let mut own = head_of(item);
            own.kind = own.kind.or_else(|| item_kind.map(Into::into));
            own.api_version = own.api_version.or_else(|| head.api_version.clone());
            self.object(line_of(item), item, &own);
        }));
    }

    fn object(&mut self, line: u32, json: &str, head: &Head<'_>) {
        let kind = match recognize(head) {
            // Namespaces cost no rights here, so they are read even under a namespace filter.
            Ok(Some(kind)) if kind == Kind::Namespace || kind.is_read(self.config) => kind,
            Ok(Some(_)) => return,
            Ok(None) => return self.check_unread(line, head),
            Err(fix) => return self.error(line, &format!("this object is skipped: {fix}")),
        };
        let name = kind.names().kind;
        let object = parse(json).map(|mut raw| {
            // As kubectl would.
            let given = raw.metadata.namespace.take().filter(|namespace| !namespace.is_empty());
            raw.metadata.namespace =
                kind.is_namespaced().then(|| given.unwrap_or("default".into()));
            Object::new(kind, &raw, self.config)
        });
        match object {
            Ok(object) if kind.is_namespaced() && !self.config.reads(&object.key.namespace) => {}
            // A chart's test Pods are none of zonelet's business.
            Err(_) | Ok(Object { body: Body::Unreadable(_), .. }) if kind == Kind::Pod => {}
            Ok(object) if object.key.name.is_empty() && kind == Kind::Pod => {}
            Err(cause) => self.error(line, &format!("this {name} is skipped: {cause}")),
            Ok(object) if object.key.name.is_empty() => {
                self.error(line, &format!("this {name} is skipped: give it a metadata.name"));
            }
            Ok(Object { key, body: Body::Unreadable(cause), .. }) => {
                self.error(line, &format!("{key} is skipped: {cause}"));
            }
            Ok(object) => {
                let location = Some(format!("{}:{line}", self.file).into());
                self.contents.objects.push((line, Object { location, ..object }));
            }
        }
    }

    /// Warns of zonelet's annotations on a kind that it does not read, such as a Deployment.
    fn check_unread(&mut self, line: u32, head: &Head<'_>) {
        let Some(Ok(raw)) = head.metadata.map(|it| parse(&format!(r#"{{"metadata":{it}}}"#)))
        else {
            return;
        };
        let (kind, name) = (head.kind.as_deref().unwrap_or_default(), raw.metadata.name.as_deref());
        let room = MAX_SHOWN - self.contents.warnings.len();
        for ignored in Annotations::pick(None, &raw).ignored.iter().take(room) {
            let version = head.api_version.as_deref().unwrap_or_default();
            let message =
                format!("{kind} {} ({version}): {}", name.unwrap_or_default(), ignored.message);
            self.contents.warnings.push(Problem::warning(self.file, message).at_line(line));
        }
    }
}

fn parse(json: &str) -> Result<RawObject, Invalid> {
    let mut values = json.bytes().filter(|byte| b",{[".contains(byte));
    match values.nth(MAX_VALUES) {
        Some(_) => Err(invalid!("it is over the limit of {MAX_VALUES} values; split it")),
        None => RawObject::parse(json),
    }
}

/// The fields that tell what a JSON value is. Of a repeated one, the last counts.
fn head_of(json: &str) -> Head<'_> {
    struct Fields;

    impl<'de> Visitor<'de> for Fields {
        type Value = Head<'de>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Head<'de>, A::Error> {
            let mut head = Head::default();
            while let Some((name, value)) = map.next_entry::<String, &RawValue>()? {
                match name.as_str() {
                    "kind" => head.kind = serde_json::from_str(value.get()).ok(),
                    "apiVersion" => head.api_version = serde_json::from_str(value.get()).ok(),
                    "metadata" => {
                        head.metadata = Some(value.get()).filter(|it| it.starts_with('{'))
                    }
                    // Go writes an empty list so.
                    "items" if value.get() == "null" => head.items = Some("[]"),
                    "items" => head.items = Some(value.get()).filter(|it| it.starts_with('[')),
                    _ => {}
                }
            }
            Ok(head)
        }
    }

    let object = Some(json).filter(|json| json.starts_with('{'));
    object
        .and_then(|it| serde_json::Deserializer::from_str(it).deserialize_map(Fields).ok())
        .unwrap_or_default()
}

/// Hands over the JSON of each item of an array, and keeps none.
struct EachItem<F>(F);

impl<'de, F: FnMut(&str)> Visitor<'de> for EachItem<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element::<&RawValue>()? {
            self.0(item.get());
        }
        Ok(())
    }
}
