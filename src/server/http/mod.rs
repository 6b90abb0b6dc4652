//! The HTTP listener: probes, metrics, the status page and its API.

mod guard;
mod listener;
mod metrics;
mod records;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use arc_swap::ArcSwap;
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router, middleware};
use tokio::sync::Semaphore;
use tracing::info;

use self::guard::Access;
use super::explain::explain;
use super::status::{Monitor, Status};
use crate::dns::name::Name;
use crate::dns::question;
use crate::error::Error;
use crate::feed::context::Context;
use crate::feed::parse_name;
use crate::invalid::Invalid;
use crate::net::{self, queries::QueryLog};
use crate::setting::Setting;
use crate::tasks::Tasks;

/// An HTTP listener with `/healthz`, `/readyz`, `/metrics` and the status page, for
/// [`Builder::http`](crate::Builder::http).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Http {
    address: SocketAddr,
    /// Whether the status page and its API answer clients beyond loopback.
    pub remote: bool,
    /// Names that the page's Host header may hold, besides `localhost` and addresses.
    pub hosts: Vec<String>,
    /// Whether the page lists the last queries.
    pub recent_queries: bool,
    /// Takes all other paths, such as those of the PowerDNS API.
    pub routes: Router,
}

/// The status page: each file's path, type and text.
const ASSETS: [(&str, &str, &str); 8] = [
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/admin/page.css", "text/css", include_str!("page/page.css")),
    ("/admin/page.js", "text/javascript", include_str!("page/page.js")),
    ("/admin/dom.js", "text/javascript", include_str!("page/dom.js")),
    ("/admin/plot.js", "text/javascript", include_str!("page/plot.js")),
    ("/admin/queries.js", "text/javascript", include_str!("page/queries.js")),
    ("/admin/server.js", "text/javascript", include_str!("page/server.js")),
    ("/admin/views.js", "text/javascript", include_str!("page/views.js")),
];

/// What the routes read.
struct View {
    monitor: Arc<Monitor>,
    context: Context,
    /// Set if they may be shown.
    queries: Option<Arc<QueryLog>>,
    /// Reports can walk the whole store, so only two run at a time.
    reports: Arc<Semaphore>,
}

type Shared = State<Arc<View>>;

impl Http {
    /// Listens here. Port 0 picks a free one.
    pub fn new(address: impl Into<SocketAddr>) -> Self {
        let (remote, hosts, recent_queries, routes) = Default::default();
        Self { address: address.into(), remote, hosts, recent_queries, routes }
    }

    /// Starts answering with the routes that `router` has at each request, and returns where.
    pub(super) fn serve(
        &self,
        router: Arc<ArcSwap<Router>>,
        reuse_port: bool,
        tasks: &Tasks,
    ) -> Result<SocketAddr, Error> {
        let unbound = |error: io::Error| net::bind_error("HTTP", self.address, &error);
        let listener = net::bind_tcp(self.address, net::Options { reuse_port, only_v6: false })
            .map_err(unbound)?;
        let address = listener.local_addr()?;
        let listener = tokio::net::TcpListener::from_std(listener)?;
        tasks.spawn(listener::serve(listener, router, tasks.clone()));
        info!("HTTP on {address} (status page: http://{}/)", net::reachable(address));
        Ok(address)
    }

    pub(super) fn router(
        &self,
        monitor: &Arc<Monitor>,
        logs_queries: bool,
    ) -> Result<Router, Error> {
        let hosts = self.hosts.iter().map(|host| parse_name(host)).collect::<Result<_, _>>()?;
        let access = Arc::new(Access { remote: self.remote, hosts });
        let context = &monitor.context;
        metrics::register(context);
        let reports = Arc::new(Semaphore::new(2));
        let queries =
            context.service.queries.clone().filter(|_| self.recent_queries || logs_queries);
        let view = View { monitor: monitor.clone(), context: context.clone(), queries, reports };
        let asset = |router: Router<_>, (path, kind, text): (&str, &'static str, &'static str)| {
            router.route(path, get(move || async move { ([(header::CONTENT_TYPE, kind)], text) }))
        };
        let router = (ASSETS.into_iter().fold(Router::new(), asset))
            .route("/admin/status", get(status))
            .route("/admin/zones", get(list_zones))
            .route("/admin/upstreams", get(check_upstreams))
            .route("/admin/records", get(search_records))
            .route("/admin/list", get(list_records))
            .route("/admin/queries", get(list_queries))
            .route("/admin/explain", get(explain_name))
            .route_layer(middleware::from_fn_with_state(access, guard::admit))
            .route("/healthz", get(liveness))
            .route("/readyz", get(readiness))
            .route(
                "/metrics",
                get(|State(view): Shared| async move { metrics::render(&view.context) }),
            )
            .fallback_service(self.routes.clone());
        Ok(router.with_state(Arc::new(view)))
    }
}

async fn liveness(State(view): Shared) -> (StatusCode, &'static str) {
    match view.context.failure() {
        None => (StatusCode::OK, "ok\n"),
        Some(_) => (StatusCode::INTERNAL_SERVER_ERROR, "failed; the log says why\n"),
    }
}

async fn readiness(State(view): Shared) -> (StatusCode, String) {
    let Context { health, stopping, .. } = &view.context;
    if stopping.is_cancelled() {
        return (StatusCode::SERVICE_UNAVAILABLE, "stopping\n".into());
    }
    if health.is_ready() {
        return (StatusCode::OK, "ready\n".into());
    }
    (StatusCode::SERVICE_UNAVAILABLE, "loading\n".into())
}

async fn status(State(view): Shared) -> Json<Status> {
    Json(report(&view, |view| view.monitor.status()).await)
}

/// All of them, where the status has only the first.
async fn list_zones(State(view): Shared) -> Json<Vec<Name>> {
    Json(view.context.store.snapshot().zones().map(|zone| zone.apex().clone()).collect())
}

/// The status, once each upstream has been tried.
async fn check_upstreams(State(view): Shared) -> Json<Status> {
    if let Some(forwarder) = &view.context.forwarder {
        forwarder.routes.check().await;
    }
    status(State(view)).await
}

async fn search_records(State(view): Shared, Query(search): Query<records::Search>) -> Response {
    Json(report(&view, move |view| records::page(&view.context.store, &search)).await)
        .into_response()
}

#[derive(serde::Deserialize)]
struct Top {
    zone: Name,
}

async fn list_records(State(view): Shared, Query(Top { zone }): Query<Top>) -> Response {
    let list = move |view: &View| view.context.store.snapshot().list(&zone);
    report(&view, move |view| list(view).map_or_else(refusal, |it| Json(it).into_response())).await
}

#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Since {
    after: u64,
}

async fn list_queries(State(view): Shared, Query(Since { after }): Query<Since>) -> Response {
    match view.queries.clone() {
        Some(queries) => {
            let list =
                move || Vec::from_iter(queries.after(after).iter().filter_map(|it| it.describe()));
            report(&view, move |_| Json(list()).into_response()).await
        }
        None => {
            let why = format!("queries are not listed; turn on {}\n", Setting::RecentQueries);
            (StatusCode::NOT_FOUND, why).into_response()
        }
    }
}

#[derive(serde::Deserialize)]
struct Question {
    name: String,
    r#type: Option<String>,
}

async fn explain_name(State(view): Shared, Query(question): Query<Question>) -> Response {
    let rtype = question.r#type.as_deref().map(str::trim).filter(|text| !text.is_empty());
    let rtype = rtype.map(str::parse).transpose();
    let (name, rtype) = match rtype.and_then(|rtype| question::parse(&question.name, rtype)) {
        Ok(question) => question,
        Err(why) => return refusal(why),
    };
    let mut explanation = report(&view, move |view| explain(&view.context, &name, rtype)).await;
    explanation.ask_upstream(&view.context, rtype).await;
    Json(explanation).into_response()
}

fn refusal(why: Invalid) -> Response {
    (StatusCode::BAD_REQUEST, Json(serde_json::json!({ "error": why.to_string() }))).into_response()
}

/// Makes a report away from the async workers.
async fn report<T: Send + 'static>(
    view: &Arc<View>,
    make: impl FnOnce(&View) -> T + Send + 'static,
) -> T {
    let (turn, shared) = (view.reports.clone().acquire_owned().await, view.clone());
    let work = move || {
        // The work keeps its turn even if the client has left.
        let _turn = turn;
        make(&shared)
    };
    view.context.tasks.blocking(work).await
}
