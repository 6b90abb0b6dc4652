//! Reads the question from what people paste: a name, a URL, `host:port` or an address.

use std::net::IpAddr;

use url::Url;

use super::name::{Name, reverse_name};
use super::record_type::RecordType;
use crate::invalid::{ErrorKind, Invalid};

/// Without a type it is A, and an address asks for its PTR.
pub fn parse(text: &str, rtype: Option<RecordType>) -> Result<(Name, RecordType), Invalid> {
    let invalid = |why: Invalid| invalid!("{text:?} is not a name: {why}").of(ErrorKind::Name);
    let host = host_in(text.trim()).map_err(invalid)?;
    if let Ok(address) = host.trim_matches(['[', ']']).parse::<IpAddr>() {
        let rtype = rtype.filter(|it| !matches!(*it, RecordType::A | RecordType::AAAA));
        return Ok((reverse_name(address), rtype.unwrap_or(RecordType::PTR)));
    }
    let name = host.parse().map_err(|why| invalid(Invalid::from_error(why)))?;
    Ok((name, rtype.unwrap_or(RecordType::A)))
}

/// The host of a URL, as a browser would find it. Any other text stays as it is.
fn host_in(text: &str) -> Result<String, Invalid> {
    // It may have colons, as in `jdbc:postgresql://`.
    let is_scheme = |it: &str| it.chars().all(|c| c.is_ascii_alphanumeric() || "+-.:".contains(c));
    let after_scheme = text
        .split_once("//")
        .filter(|(scheme, _)| scheme.is_empty() || scheme.strip_suffix(':').is_some_and(is_scheme));
    // A name may hold a slash, as those of RFC 2317 do, or anything behind a backslash.
    let may_be_name = text.contains('\\') || text.ends_with('.') || text.ends_with(".arpa");
    let is_name = may_be_name && !text.contains("://") || !text.contains(['/', '?', '#', ':']);
    let rest = match after_scheme {
        Some((_, rest)) => rest,
        None if is_name || text.parse::<IpAddr>().is_ok() => return Ok(text.into()),
        None => text,
    };
    // With this scheme the parser would take the path's first part for a host that is missing.
    let url = Url::parse(&format!("http://{rest}")).map_err(Invalid::from_error)?;
    let host = url.host_str().filter(|_| !rest.starts_with('/'));
    Ok(host.ok_or("the URL has no host")?.into())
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
            ("web.lab/login?next=https://other.test/", "web.lab. A"),
            ("web.lab/login?next=https://other.test.", "web.lab. A"),
            ("user:pw@db.lab/shop", "db.lab. A"),
            ("//cdn.lab/x", "cdn.lab. A"),
            ("jdbc:postgresql://db.lab:5432/shop", "db.lab. A"),
            ("https://shop.lab\\@other.test/", "shop.lab. A"),
            ("https://bücher.lab/", "xn--bcher-kva.lab. A"),
            ("*.apps.lab:443", "*.apps.lab. A"),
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
        for text in ["", "https://", "file:///etc/hosts", "a b", "shop.lab:http", "me@shop.lab"] {
            assert!(parse(text, None).is_err(), "{text}");
        }
    }
}
