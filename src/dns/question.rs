//! Reads the question from what people paste: a name, a URL, `host:port` or an address.

use std::net::{IpAddr, SocketAddr};

use super::name::{Name, reverse_name};
use super::record_type::RecordType;
use crate::invalid::Invalid;

/// Without a type it is A, and an address asks for its PTR.
pub fn parse(text: &str, rtype: Option<RecordType>) -> Result<(Name, RecordType), Invalid> {
    let host = host_in(text.trim());
    if let Ok(address) = host.trim_matches(['[', ']']).parse::<IpAddr>() {
        let rtype = rtype.filter(|it| !matches!(*it, RecordType::A | RecordType::AAAA));
        return Ok((reverse_name(address), rtype.unwrap_or(RecordType::PTR)));
    }
    let name = host.parse().map_err(|why| format!("{text:?} is not a name: {why}"))?;
    Ok((name, rtype.unwrap_or(RecordType::A)))
}

fn host_in(text: &str) -> &str {
    let url = text.split_once("://").map(|(_, rest)| rest);
    // A name may hold a slash, as those of RFC 2317 do, or anything behind a backslash.
    let is_name = text.contains('\\') || text.ends_with('.') || text.ends_with(".arpa");
    if url.is_none() && is_name {
        return text;
    }
    let authority = url.unwrap_or(text).split(['/', '?', '#']).next().unwrap_or_default();
    let host = authority.rsplit('@').next().filter(|_| url.is_some()).unwrap_or(authority);
    match host.rsplit_once(':') {
        Some((address, _)) if host.parse::<SocketAddr>().is_ok() => address,
        Some((name, port)) if !name.contains(':') && port.parse::<u16>().is_ok() => name,
        _ => host,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_host_is_taken_from_what_is_pasted() {
        let v6 = format!("1.{}ip6.arpa. PTR", "0.".repeat(31));
        for (text, question) in [
            (" Shop.lab ", "shop.lab. A"),
            ("shop.lab/cart?at=a:1", "shop.lab. A"),
            ("shop.lab:8443", "shop.lab. A"),
            ("postgres://me:p@ss@db.lab:5432/shop.", "db.lab. A"),
            ("https://shop.lab#top", "shop.lab. A"),
            ("192.0.2.80", "80.2.0.192.in-addr.arpa. PTR"),
            ("http://192.0.2.80:80/", "80.2.0.192.in-addr.arpa. PTR"),
            ("::1", &v6),
            ("[::1]:80", &v6),
            ("http://[::1]/", &v6),
            ("1.0/25.2.0.192.in-addr.arpa", "1.0/25.2.0.192.in-addr.arpa. A"),
            ("a/b.lab.", "a/b.lab. A"),
            ("a\\:1", "a\\:1. A"),
        ] {
            let (name, rtype) = parse(text, None).unwrap();
            assert_eq!(format!("{name} {rtype}"), question, "{text}");
        }
        for text in ["", "https://", "a b", "shop.lab:http", "me@shop.lab"] {
            assert!(parse(text, None).is_err(), "{text}");
        }
    }
}
