//! Reads the fields of a JSON body. As in PowerDNS, `null` is the same as no field, and unknown
//! fields are ignored.

use serde_json::Value;

use crate::dns::name::Name;
use crate::invalid::Invalid;

fn optional<'a, T>(
    object: &'a Value,
    key: &str,
    expected: &str,
    read: impl Fn(&'a Value) -> Option<T>,
) -> Result<Option<T>, Invalid> {
    match &object[key] {
        Value::Null => Ok(None),
        value => read(value).map(Some).ok_or_else(|| invalid!("{key:?} must be {expected}")),
    }
}

pub fn required<T>(key: &str, found: Option<T>) -> Result<T, Invalid> {
    found.ok_or_else(|| invalid!("{key:?} is missing"))
}

pub fn optional_text<'a>(object: &'a Value, key: &str) -> Result<Option<&'a str>, Invalid> {
    optional(object, key, "a string", Value::as_str)
}

pub fn text<'a>(object: &'a Value, key: &str) -> Result<&'a str, Invalid> {
    required(key, optional_text(object, key)?)
}

/// `true` or `false`, which may stand in a string.
pub fn flag(object: &Value, key: &str) -> Result<Option<bool>, Invalid> {
    optional(object, key, "true or false", |value| {
        value.as_bool().or_else(|| value.as_str()?.to_ascii_lowercase().parse().ok())
    })
}

/// A whole number, which may stand in a string.
pub fn number(object: &Value, key: &str, most: u32) -> Result<Option<u32>, Invalid> {
    optional(object, key, &format!("a whole number from 0 to {most}"), |value| {
        let number = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
        (number.fract() == 0.0 && (0.0..=most.into()).contains(&number)).then_some(number as u32)
    })
}

pub fn list<'a>(object: &'a Value, key: &str) -> Result<Option<&'a [Value]>, Invalid> {
    optional(object, key, "a list", |value| value.as_array().map(Vec::as_slice))
}

pub fn texts(object: &Value, key: &str) -> Result<Option<Vec<String>>, Invalid> {
    optional(object, key, "a list of strings", |value| {
        value.as_array()?.iter().map(|item| item.as_str().map(str::to_owned)).collect()
    })
}

/// A name whose final dot is optional.
pub fn name(text: &str) -> Result<Name, Invalid> {
    text.parse().map_err(|why| invalid!("{text:?} is not a domain name: {why}"))
}

/// A name that must end in a dot.
pub fn absolute_name(text: &str) -> Result<Name, Invalid> {
    let name = name(text)?;
    if text.ends_with('.') { Ok(name) } else { Err(invalid!("{text:?} lacks its final dot")) }
}
