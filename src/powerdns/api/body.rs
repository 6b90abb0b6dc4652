//! Reads a request's JSON. As a tree it can take ninety times the memory of its text, so the one
//! list that may be long, `rrsets`, is read an entry at a time, and all other trees are bounded.

use std::collections::BTreeMap;

use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Deserializer, Value};

use super::reply::Failure;
use crate::invalid::Invalid;

/// Twice what the largest set needs.
const MAX_VALUES: usize = 60_000;

pub struct Body<'a> {
    /// All but `rrsets`.
    pub fields: Value,
    rrsets: Option<&'a RawValue>,
}

impl<'a> Body<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Failure> {
        #[derive(Deserialize)]
        struct Top<'a> {
            #[serde(borrow)]
            rrsets: Option<&'a RawValue>,
        }
        let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
        let text = serde_json::from_slice::<&RawValue>(bytes).map_err(not_json)?.get();
        let top = text.starts_with('{').then(|| serde_json::from_str::<Top<'_>>(text));
        let rrsets = top.transpose().map_err(not_json)?.and_then(|top| top.rrsets);
        let count = count_values(text) - rrsets.map_or(0, |list| count_values(list.get()));
        check_count("the body, apart from \"rrsets\",", count)?;
        let fields = if rrsets.is_some() { without_rrsets(text) } else { text.parse() };
        Ok(Self { fields: fields.map_err(not_json)?, rrsets })
    }

    /// The entries of `rrsets`, if the body has that list.
    pub fn rrsets(&self) -> Result<Option<impl Iterator<Item = Result<Value, Invalid>>>, Invalid> {
        match self.rrsets.map(RawValue::get) {
            Some(text) if !text.starts_with('[') => Err("\"rrsets\" must be a list".into()),
            list => Ok(list.map(|list| entries(list).map(read_entry))),
        }
    }
}

fn not_json(why: serde_json::Error) -> Failure {
    Failure::new(StatusCode::BAD_REQUEST, format!("the body is not JSON: {why}"))
}

fn without_rrsets(object: &str) -> serde_json::Result<Value> {
    let mut fields: BTreeMap<String, &RawValue> = serde_json::from_str(object)?;
    fields.remove("rrsets");
    fields.into_iter().map(|(key, text)| Ok((key, text.get().parse::<Value>()?))).collect()
}

/// The text of each entry of a well-formed list.
fn entries(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        rest = rest.trim_start().strip_prefix(['[', ','])?;
        let mut stream = Deserializer::from_str(rest).into_iter::<&RawValue>();
        let entry = stream.next()?.ok()?;
        rest = &rest[stream.byte_offset()..];
        Some(entry.get())
    })
}

fn read_entry(text: &str) -> Result<Value, Invalid> {
    check_count("an entry of \"rrsets\"", count_values(text))?;
    text.parse().map_err(|why| invalid!("an entry of \"rrsets\" cannot be read: {why}"))
}

/// At least as many as there are inside well-formed JSON.
fn count_values(text: &str) -> usize {
    let (mut count, mut is_in_string, mut bytes) = (0, false, text.bytes());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => _ = bytes.next(),
            b'{' | b'[' | b',' if !is_in_string => count += 1,
            _ => {}
        }
    }
    count
}

fn check_count(what: &str, count: usize) -> Result<(), Invalid> {
    if count > MAX_VALUES {
        return Err(invalid!("{what} is limited to {MAX_VALUES} JSON values; send fewer"));
    }
    Ok(())
}
