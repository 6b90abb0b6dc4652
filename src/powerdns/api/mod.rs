//! PowerDNS's HTTP API. Status codes and shapes are PowerDNS's, quirks included, since its
//! clients depend on them.

mod body;
mod checks;
mod cryptokeys;
mod description;
mod extensions;
mod fields;
mod metadata;
mod reply;
mod rrsets;
mod search;
mod server;
mod statistics;
mod tsig_keys;
mod zone_settings;
mod zone_signing;
mod zone_view;
mod zones;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{ConnectInfo, Query, Request};
use axum::http::request::Parts;
use axum::http::{HeaderName, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, any};
use serde_json::{Value, json};

use self::reply::{Failure, Reply};
use crate::dns::name::Name;
use crate::feed::context::Context;
use crate::setting::Setting;
use crate::sources::secondary::Followers;
use crate::sources::written::Service;
use crate::text::diagnostic::Printable;
use crate::transfer::notify::Notifier;

const SERVER: &str = "/api/v1/servers/localhost";
/// Pages of any origin may call the API, since each call must bring the key itself.
const ANY_ORIGIN: (HeaderName, &str) = (header::ACCESS_CONTROL_ALLOW_ORIGIN, "*");
const PREFLIGHT: [(HeaderName, &str); 3] = [
    (header::ACCESS_CONTROL_ALLOW_HEADERS, "Content-Type, X-API-Key"),
    (header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, PUT, PATCH, DELETE, OPTIONS"),
    (header::ACCESS_CONTROL_MAX_AGE, "3600"),
];
const MAX_BODY: usize = 8 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

/// The parts of a running server that the API works on.
pub struct Backend {
    service: Arc<Service>,
    notifier: Arc<Notifier>,
    followers: Arc<Followers>,
    context: Context,
    started: Instant,
}

impl Backend {
    pub fn new(
        service: &Arc<Service>,
        notifier: &Arc<Notifier>,
        followers: &Arc<Followers>,
    ) -> Self {
        Self {
            service: service.clone(),
            notifier: notifier.clone(),
            followers: followers.clone(),
            context: Context::behind(&service.feed).clone(),
            started: Instant::now(),
        }
    }
}

/// They answer 503 while there is no backend.
pub fn routes(backend: Arc<ArcSwapOption<Backend>>) -> Router {
    under_api(any(async move |request| match backend.load_full() {
        Some(backend) => respond(backend, request).await,
        None => (StatusCode::SERVICE_UNAVAILABLE, "starting or stopped\n").into_response(),
    }))
}

/// What stands in for the API while it has no key.
pub fn turned_off() -> Router {
    let error = format!(
        "the PowerDNS API is off; turn it on with {} or ZONELET_API_KEY",
        Setting::ApiKeyFile
    );
    under_api(any((StatusCode::NOT_FOUND, axum::Json(json!({ "error": error })))))
}

fn under_api(handler: MethodRouter) -> Router {
    let paths = ["/api", "/api/", "/api/{*rest}"].into_iter();
    paths.fold(Router::new(), |router, path| router.route(path, handler.clone()))
}

/// A request whose key was right.
struct Call {
    service: Arc<Service>,
    backend: Arc<Backend>,
    parameters: HashMap<String, String>,
    body: Bytes,
    accepts_json: bool,
}

impl Call {
    /// The body, which is JSON whatever its `Content-Type` says.
    fn body(&self) -> Result<body::Body<'_>, Failure> {
        body::Body::parse(&self.body)
    }

    fn parameter(&self, key: &str) -> Option<&str> {
        self.parameters.get(key).map(String::as_str)
    }

    /// The body without `rrsets`.
    fn json(&self) -> Result<Value, Failure> {
        Ok(self.body()?.fields)
    }
}

async fn respond(backend: Arc<Backend>, request: Request) -> Response {
    let service = backend.service.clone();
    let (head, body) = request.into_parts();
    let accept = head.headers.get(header::ACCEPT).and_then(|value| value.to_str().ok());
    let accepts_json = accept.is_some_and(|accept| accept.contains("application/json"));
    let (method, path) = (head.method.as_str(), head.uri.path());
    let outcome = async {
        check_address(&service, &head)?;
        // A browser asks this before a call, and sends no key with it.
        if method == "OPTIONS" {
            let is_route = description::has_path(path);
            return if is_route { Ok(Reply::Preflight) } else { Err(Failure::NOT_FOUND) };
        }
        check_key(&service, &head).await?;
        let parameters = Query::try_from_uri(&head.uri).map(|query| query.0).unwrap_or_default();
        let body = read_body(body).await?;
        route(
            &Call { service: service.clone(), backend, parameters, body, accepts_json },
            method,
            path,
        )
        .await
    };
    let response = match outcome.await {
        Ok(reply) => {
            if !matches!(method, "GET" | "OPTIONS") {
                tracing::info!("API: {method} {}", Printable(path));
            }
            reply.into_response()
        }
        Err(failure) => {
            // Some clients ignore the status, so this may be all that their users see.
            if failure.status == StatusCode::UNPROCESSABLE_ENTITY {
                tracing::warn!(
                    "API: {method} {}: {}",
                    Printable(path),
                    Printable(&failure.message)
                );
            }
            failure.into_response(accepts_json)
        }
    };
    service.metrics.api_requests.count(response.status().as_u16());
    ([ANY_ORIGIN], response).into_response()
}

fn check_address(service: &Service, head: &Parts) -> Result<(), Failure> {
    let (networks, peer) = (&service.config.api_allow_from, head.extensions.get());
    let is_listed = |ConnectInfo(peer): &ConnectInfo<SocketAddr>| {
        networks.iter().any(|network| network.0.contains(&peer.ip().to_canonical()))
    };
    if networks.is_empty() || peer.is_some_and(is_listed) {
        return Ok(());
    }
    Err(Failure::new(StatusCode::FORBIDDEN, "this address is not in api-allow-from"))
}

async fn check_key(service: &Service, head: &Parts) -> Result<(), Failure> {
    match (&service.keyring.load_full().api, head.headers.get("x-api-key")) {
        (Some(key), Some(offered))
            if key.matches(offered.as_bytes(), service.feed.tasks()).await =>
        {
            Ok(())
        }
        _ => Err(Failure::plain(StatusCode::UNAUTHORIZED)),
    }
}

async fn read_body(body: Body) -> Result<Bytes, Failure> {
    match tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, MAX_BODY)).await {
        Ok(Ok(bytes)) => Ok(bytes),
        Ok(Err(_)) => Err(Failure::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("a body is limited to {} MiB; send the change in parts", MAX_BODY >> 20),
        )),
        Err(_) => Err(Failure::plain(StatusCode::REQUEST_TIMEOUT)),
    }
}

async fn route(call: &Call, method: &str, path: &str) -> Result<Reply, Failure> {
    let segments: Vec<&str> = path.split('/').filter(|segment| !segment.is_empty()).collect();
    let fixed = match segments[..] {
        ["api"] => json!([{ "url": "/api/v1", "version": 1 }]),
        ["api", "docs"] => description::document(),
        ["api", "v1"] => json!([{ "server_url": "/api/v1/servers{/server}", "api_features": [] }]),
        ["api", "v1", "servers"] => json!([server::summary()]),
        ["api", "v1", "servers", "localhost"] => server::summary(),
        ["api", "v1", "servers", "localhost", "config"] => server::settings(&call.backend),
        ["api", "v1", "servers", "localhost", "statistics"] => statistics::list(call)?,
        ["api", "v1", "servers", "localhost", "autoprimaries"] if method == "GET" => json!([]),
        ["api", "v1", "servers", "localhost", "cache", "flush"] if method == "PUT" => {
            return extensions::flush_cache(call);
        }
        ["api", "zonelet", ref rest @ ..] => return extensions::route(call, method, rest).await,
        ["api", "v1", "servers", "localhost", ref rest @ ..] => {
            return route_in_server(call, method, rest).await;
        }
        _ => return Err(Failure::NOT_FOUND),
    };
    if method == "GET" { Ok(Reply::Json(fixed)) } else { Err(Failure::WRONG_METHOD) }
}

async fn route_in_server(call: &Call, method: &str, path: &[&str]) -> Result<Reply, Failure> {
    // Until then, a zone that is missing may only be late.
    if !call.service.storage.has_loaded() {
        let message = "the written records are still loading; try again";
        return Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, message));
    }
    match (method, path) {
        ("GET", ["zones"]) => zone_view::list(call).await,
        ("POST", ["zones"]) => zones::create(call).await,
        (_, ["zones", id, rest @ ..]) => route_in_zone(call, method, from_id(id)?, rest).await,
        ("GET", ["search-data"]) => search::search(call).await,
        ("GET", ["tsigkeys"]) => tsig_keys::list(call).await,
        ("POST", ["tsigkeys"]) => tsig_keys::create(call).await,
        ("GET", ["tsigkeys", id]) => tsig_keys::get(call, from_id(id)?).await,
        ("PUT", ["tsigkeys", id]) => tsig_keys::replace(call, from_id(id)?).await,
        ("DELETE", ["tsigkeys", id]) => tsig_keys::delete(call, from_id(id)?).await,
        (_, ["autoprimaries", ..]) => Err(unsupported("autoprimaries are").into()),
        (_, ["zones" | "tsigkeys" | "search-data"] | ["tsigkeys", _]) => Err(Failure::WRONG_METHOD),
        _ => Err(Failure::NOT_FOUND),
    }
}

async fn route_in_zone(
    call: &Call,
    method: &str,
    apex: Name,
    path: &[&str],
) -> Result<Reply, Failure> {
    match (method, path) {
        ("GET", []) => zone_view::get(call, apex).await,
        ("PATCH", []) => zones::patch(call, apex).await,
        ("PUT", []) => zones::configure(call, apex).await,
        ("DELETE", []) => zones::delete(call, apex).await,
        ("GET", ["export"]) => zone_view::export(call, apex).await,
        ("PUT", ["notify"]) => zones::notify(call, apex).await,
        ("PUT", ["axfr-retrieve"]) => zones::retrieve(call, apex).await,
        ("PUT", ["rectify"]) => zones::rectify(call, apex).await,
        ("GET", ["metadata"]) => metadata::list(call, apex).await,
        ("POST", ["metadata"]) => metadata::add(call, apex).await,
        ("GET", ["metadata", kind]) => metadata::get(call, apex, kind).await,
        ("PUT", ["metadata", kind]) => metadata::replace(call, apex, kind).await,
        ("DELETE", ["metadata", kind]) => metadata::delete(call, apex, kind).await,
        (_, ["cryptokeys", rest @ ..]) => cryptokeys::route(call, method, apex, rest).await,
        (
            _,
            [] | ["export" | "notify" | "axfr-retrieve" | "rectify" | "metadata"] | ["metadata", _],
        ) => Err(Failure::WRONG_METHOD),
        _ => Err(Failure::NOT_FOUND),
    }
}

/// `subject` ends in "is" or "are".
fn unsupported(subject: &str) -> String {
    format!("{subject} not supported by zonelet")
}

/// A zone's or key's name as it stands in a URL.
pub fn to_id(name: &Name) -> String {
    if *name == Name::root() {
        return "=2E".into();
    }
    let escape = |byte: u8| match byte {
        b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-' => char::from(byte).to_string(),
        _ => format!("={byte:02X}"),
    };
    name.to_string().bytes().map(escape).collect()
}

fn from_id(id: &str) -> Result<Name, Failure> {
    // Clients may percent-encode the id, its = signs included.
    let text = unescape(id, '%').and_then(|id| unescape(&id, '='));
    text.and_then(|text| text.parse().ok()).ok_or(Failure::NOT_FOUND)
}

fn unescape(text: &str, sign: char) -> Option<String> {
    let mut parts = text.split(sign);
    let mut plain = parts.next()?.to_owned();
    for part in parts {
        let (digits, rest) = part.split_at_checked(2)?;
        plain.push(u8::from_str_radix(digits, 16).ok()?.into());
        plain.push_str(rest);
    }
    Some(plain)
}
