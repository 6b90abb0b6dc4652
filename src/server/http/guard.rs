//! Keeps the page and its API, which reveal every name, from those who were not meant to see them.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::uri::Authority;
use axum::http::{StatusCode, Version, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::dns::name::Name;

const CONTENT_POLICY: &str = "default-src 'self'; img-src data:; frame-ancestors 'none'";

pub(super) struct Access {
    pub remote: bool,
    pub hosts: Vec<Name>,
}

pub(super) async fn admit(
    State(access): State<Arc<Access>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Response {
    let host =
        request.headers().get(header::HOST).and_then(|it| Authority::try_from(it.as_bytes()).ok());
    let name = host.as_ref().and_then(|host| host.host().parse::<Name>().ok());
    let is_listed = name.as_ref().is_some_and(|name| access.hosts.contains(name));
    // To list a proxy's name is to show the page through it.
    let is_local = peer.ip().to_canonical().is_loopback() && (is_listed || !is_proxied(&request));
    if !access.remote && !is_local {
        let text = "This is shown only on loopback, and not through a proxy. Use kubectl port-forward, or set \
                    remote = true under [admin] in the config.\n";
        return (StatusCode::FORBIDDEN, text).into_response();
    }
    // A web page can point its own name at this host and then read from it (DNS rebinding), but the
    // Host header gives that away.
    let is_address =
        host.is_some_and(|it| it.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok());
    if !(is_listed || is_address || name.is_some_and(|name| name.host() == "localhost")) {
        let text = "This Host is not known here. Use the address, or add the name to hosts under \
                    [admin] in the config.\n";
        return (StatusCode::FORBIDDEN, text).into_response();
    }
    let headers = [
        (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (headers, next.run(request).await).into_response()
}

/// A proxy on this machine connects from loopback for anyone. Most say so, and nginx speaks HTTP/1.0.
fn is_proxied(request: &Request) -> bool {
    let marks = ["forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-real-ip"];
    request.version() < Version::HTTP_11
        || marks.iter().any(|it| request.headers().contains_key(*it))
}
