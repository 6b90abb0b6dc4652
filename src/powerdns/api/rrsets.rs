//! Record sets as requests carry them.

use std::collections::HashMap;

use serde_json::Value;

use super::body::Body;
use super::reply::Failure;
use super::{checks, fields};
use crate::dns::name::Name;
use crate::dns::rdata::MAX_TTL;
use crate::dns::record_type::RecordType;
use crate::invalid::Invalid;
use crate::powerdns::new_sets::NewSets;
use crate::storage::content;
use crate::storage::edit::Edit;
use crate::storage::model::{Comment, Record, RecordSet};
use crate::storage::unsound::UnsoundSet;

/// How many EXTEND entries of a PATCH, and how many PRUNE entries, may name one set.
const MAX_EDITS_OF_A_SET: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq, Hash, strum::EnumString, strum::Display)]
#[strum(serialize_all = "UPPERCASE", ascii_case_insensitive)]
enum ChangeType {
    Replace,
    Delete,
    /// Adds records to a set.
    Extend,
    /// Takes records out of a set.
    Prune,
}

/// One entry of `rrsets`. What is `None` stays as it is.
pub struct Change {
    name: Name,
    rtype: RecordType,
    changetype: ChangeType,
    ttl: Option<u32>,
    records: Option<Vec<Record>>,
    comments: Option<Vec<Comment>>,
}

/// Reads the body of a PATCH.
pub fn read_changes(body: &Body<'_>) -> Result<Vec<Change>, Invalid> {
    let (mut changes, mut counts) = (Vec::new(), HashMap::new());
    for entry in fields::required("rrsets", body.rrsets()?)? {
        let entry = &entry?;
        let text = fields::text(entry, "changetype")?;
        let unknown =
            |_| format!("the changetype {text:?} is not REPLACE, DELETE, EXTEND or PRUNE");
        let change = match text.parse().map_err(unknown)? {
            ChangeType::Delete => Change::deletion(entry)?,
            changetype => Some(Change::read(entry, changetype)?),
        };
        let Some(change) = change else { continue };
        let Change { name, rtype, changetype, .. } = &change;
        let count = counts.entry((name.clone(), *rtype, *changetype)).or_insert(0);
        *count += 1;
        if *count > 1 && matches!(changetype, ChangeType::Replace | ChangeType::Delete) {
            return Err(invalid!("{name} {rtype} has two {changetype} entries"));
        } else if *count > MAX_EDITS_OF_A_SET {
            return Err(invalid!(
                "{name} {rtype} has over {MAX_EDITS_OF_A_SET} {changetype} entries; give their records in one"
            ));
        }
        changes.push(change);
    }
    Ok(changes)
}

impl Change {
    /// `None` for LUA records, of which there is never anything to delete.
    fn deletion(entry: &Value) -> Result<Option<Self>, Invalid> {
        let name = fields::absolute_name(fields::text(entry, "name")?)?;
        let rtype = fields::text(entry, "type")?.to_ascii_uppercase();
        if rtype == "LUA" {
            return Ok(None);
        }
        let (rtype, changetype) = (rtype.parse()?, ChangeType::Delete);
        Ok(Some(Self { name, rtype, changetype, ttl: None, records: None, comments: None }))
    }

    fn read(entry: &Value, changetype: ChangeType) -> Result<Self, Invalid> {
        let name = fields::absolute_name(fields::text(entry, "name")?)?;
        let rtype = content::parse_type(fields::text(entry, "type")?)?;
        let read = || {
            let (records, comments) =
                (fields::list(entry, "records")?, fields::list(entry, "comments")?);
            let ttl = records.map_or(Ok(None), |_| fields::number(entry, "ttl", MAX_TTL))?;
            match (changetype, records, comments) {
                (ChangeType::Replace, None, None) => {
                    return Err("it has neither \"records\" nor \"comments\"".to_owned());
                }
                (ChangeType::Replace, Some(_), _) => _ = fields::required("ttl", ttl)?,
                (ChangeType::Replace, ..) => {}
                _ => _ = fields::required("records", records)?,
            }
            let records =
                records.map(|list| list.iter().map(|it| read_record(rtype, it)).collect());
            let comments = comments.map(|list| list.iter().map(read_comment).collect());
            Ok((ttl, records.transpose()?, comments.transpose()?))
        };
        let (ttl, records, comments) = read().map_err(|why| format!("{name} {rtype}: {why}"))?;
        Ok(Self { name, rtype, changetype, ttl, records, comments })
    }

    pub fn apply(&self, edit: &mut Edit<'_>) -> Result<(), Failure> {
        let (name, rtype) = (&self.name, self.rtype);
        let records = self.records.as_deref().unwrap_or_default();
        match self.changetype {
            // Even outside the zone this succeeds: Gardener's extension asks for just that.
            ChangeType::Delete => edit.delete(name, |it| it == rtype),
            ChangeType::Prune => {
                records.iter().for_each(|it| edit.set(name, rtype).remove(&it.value))
            }
            ChangeType::Replace | ChangeType::Extend => self.add(edit, records)?,
        }
        let set = edit.set(name, rtype);
        match &self.comments {
            Some(comments) => set.comments.clone_from(comments),
            None if self.records.is_some() && set.is_empty() => set.comments.clear(),
            None => {}
        }
        Ok(())
    }

    fn add(&self, edit: &mut Edit<'_>, records: &[Record]) -> Result<(), Failure> {
        let (name, rtype) = (&self.name, self.rtype);
        checks::check(edit, name, rtype, records)?;
        let given = RecordSet { records: records.into(), ..RecordSet::empty(rtype) };
        given.check().map_err(|why| UnsoundSet::new(name, rtype, why))?;
        let set = edit.set(name, rtype);
        if self.changetype == ChangeType::Extend && set.is_empty() && self.ttl.is_none() {
            return Err(format!("{name} {rtype}: a new set needs \"ttl\"").into());
        } else if self.changetype == ChangeType::Replace && self.records.is_some() {
            set.clear();
        }
        set.ttl = self.ttl.unwrap_or(set.ttl);
        given.records.into_iter().for_each(|record| set.insert(record));
        Ok(())
    }
}

fn read_record(rtype: RecordType, entry: &Value) -> Result<Record, Invalid> {
    let text = fields::text(entry, "content")?;
    let value = content::parse_strictly(rtype, text).map_err(|why| format!("{text:?}: {why}"))?;
    let disabled = fields::flag(entry, "disabled")?.unwrap_or(false);
    Ok(match rtype {
        RecordType::AAAA => Record { disabled, ..Record::from_value(rtype, value) },
        _ => Record { content: text.to_owned(), value, disabled },
    })
}

fn read_comment(entry: &Value) -> Result<Comment, Invalid> {
    let modified_at = fields::number(entry, "modified_at", u32::MAX)?;
    Ok(Comment {
        content: fields::text(entry, "content")?.to_owned(),
        account: fields::text(entry, "account")?.to_owned(),
        modified_at: modified_at.map_or_else(|| jiff::Timestamp::now().as_second(), i64::from),
    })
}

/// The `rrsets` that make up a whole zone, if there are any. They need no `changetype`.
pub fn read_all(body: &Body<'_>) -> Result<Option<NewSets>, Invalid> {
    let Some(entries) = body.rrsets()? else { return Ok(None) };
    let mut sets = NewSets::default();
    for entry in entries {
        let Change { name, rtype, ttl, records, comments, .. } =
            Change::read(&entry?, ChangeType::Replace)?;
        for record in records.unwrap_or_default() {
            sets.add(&name, rtype, ttl.unwrap_or_default(), record);
        }
        sets.set(&name, rtype).comments.extend(comments.unwrap_or_default());
    }
    Ok(Some(sets))
}
