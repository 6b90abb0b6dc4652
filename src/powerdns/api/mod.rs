//! PowerDNS's HTTP API. Status codes and shapes are PowerDNS's, quirks included, since its
//! clients depend on them.

mod backup;
mod body;
mod checks;
mod cryptokeys;
mod extensions;
mod fields;
mod guesses;
mod metadata;
mod reply;
mod routes;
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
use axum::http::{HeaderName, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, any};
use serde_json::{Value, json};
use tower::ServiceExt;

use self::reply::Failure;
use crate::dns::name::Name;
use crate::feed::context::Context;
use crate::setting::Setting;
use crate::sources::secondary::Followers;
use crate::sources::written::Service;
use crate::text::problem::Printable;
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
    backups: Arc<tokio::sync::Semaphore>,
    guesses: guesses::Guesses,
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
            backups: tokio::sync::Semaphore::new(backup::AT_ONCE as usize).into(),
            guesses: Default::default(),
        }
    }
}

/// They answer 503 while there is no backend.
pub fn routes(backend: Arc<ArcSwapOption<Backend>>) -> Router {
    let routes = routes::all();
    under_api(any(async move |request| match backend.load_full() {
        Some(backend) => respond(backend, routes, request).await,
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
#[derive(Clone)]
struct Call {
    service: Arc<Service>,
    backend: Arc<Backend>,
    /// Those of the query.
    parameters: HashMap<String, String>,
    segments: HashMap<String, String>,
    body: Bytes,
    /// In its place, for a route that reads it as it comes.
    upload: Arc<std::sync::Mutex<Option<Body>>>,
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

    /// The part of the path that its route calls so.
    fn segment(&self, key: &str) -> &str {
        self.segments.get(key).map_or("", String::as_str)
    }

    /// The zone or key that the path names.
    fn name(&self) -> Result<Name, Failure> {
        from_id(self.segment("id")).ok_or(Failure::NOT_FOUND)
    }

    /// The body without `rrsets`.
    fn json(&self) -> Result<Value, Failure> {
        Ok(self.body()?.fields)
    }
}

/// Admits a request, and hands it to its route.
async fn respond(backend: Arc<Backend>, routes: Router, request: Request) -> Response {
    let service = backend.service.clone();
    let (mut head, body) = request.into_parts();
    let accept = head.headers.get(header::ACCEPT).and_then(|value| value.to_str().ok());
    let accepts_json = accept.is_some_and(|accept| accept.contains("application/json"));
    let (method, path) = (head.method.clone(), Printable(head.uri.path()).to_string());
    let admit = async {
        check_address(&service, &head)?;
        // A browser asks this before a call, and sends no key with it.
        if method != Method::OPTIONS {
            check_key(&backend, &head).await?;
            let parameters = Query::try_from_uri(&head.uri).map(|it| it.0).unwrap_or_default();
            let (body, upload) = match head.uri.path() {
                backup::RESTORE => (Bytes::new(), Some(body)),
                _ => (read_body(body).await?, None),
            };
            let (service, segments) = (service.clone(), HashMap::new());
            head.extensions.insert(Call {
                service,
                backend,
                parameters,
                segments,
                body,
                upload: Arc::new(upload.into()),
                accepts_json,
            });
        }
        // PowerDNS passes over doubled and final slashes.
        let segments = head.uri.path().split('/').filter(|segment| !segment.is_empty());
        let plain: String = segments.flat_map(|segment| ["/", segment]).collect();
        head.uri = plain.parse().map_err(|_| Failure::NOT_FOUND)?;
        let Ok(response) = routes.oneshot(Request::from_parts(head, Body::empty())).await;
        response.extensions().get::<Failure>().cloned().map_or(Ok(response), Err)
    };
    let response = match admit.await {
        Ok(response) => {
            if !method.is_safe() {
                tracing::info!("API: {method} {path}");
            }
            response
        }
        Err(failure) => {
            // Some clients ignore the status, so this may be all that their users see.
            if failure.status == StatusCode::UNPROCESSABLE_ENTITY {
                tracing::warn!("API: {method} {path}: {}", Printable(&failure.message));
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

async fn check_key(
    Backend { service, guesses, .. }: &Backend,
    head: &Parts,
) -> Result<(), Failure> {
    let (keyring, unauthorized) =
        (service.keyring.load_full(), Failure::plain(StatusCode::UNAUTHORIZED));
    let Some((key, offered)) = keyring.api.as_ref().zip(head.headers.get("x-api-key")) else {
        return Err(unauthorized);
    };
    if guesses.are_too_many(head) {
        let why = "too many wrong keys have come from this address; try again in a second";
        return Err(Failure::new(StatusCode::TOO_MANY_REQUESTS, why));
    } else if key.matches(offered.as_bytes(), service.feed.tasks()).await {
        return Ok(());
    }
    guesses.note_wrong(head);
    Err(unauthorized)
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

fn from_id(id: &str) -> Option<Name> {
    let mut parts = id.split('=');
    let mut plain = parts.next()?.to_owned();
    for part in parts {
        let (digits, rest) = part.split_at_checked(2)?;
        plain.push(u8::from_str_radix(digits, 16).ok()?.into());
        plain.push_str(rest);
    }
    plain.parse().ok()
}
