//! Serves HTTP/1 with a cap on connections and a deadline for headers, which `axum::serve` lacks.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use axum::Router;
use axum::extract::ConnectInfo;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;

use crate::net::{Connections, descriptors};
use crate::tasks::Tasks;

/// It also ends idle connections. Go clients keep theirs for 90 s, and must be the ones to close.
const HEADER_DEADLINE: Duration = Duration::from_secs(120);
const MAX_HEADERS: usize = 64 << 10;

pub(super) async fn serve(listener: TcpListener, router: Arc<ArcSwap<Router>>, tasks: Tasks) {
    let connections = Connections::new(descriptors::budget().http_connections, &tasks);
    let accepting = connections.accept(listener, |stream, peer, activity| {
        let router = router.clone();
        let service = service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
            activity.touch();
            request.extensions_mut().insert(ConnectInfo(peer));
            TowerToHyperService::new(Router::clone(&router.load())).call(request)
        });
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(HEADER_DEADLINE);
        let connection =
            builder.max_buf_size(MAX_HEADERS).serve_connection(TokioIo::new(stream), service);
        async move { _ = connection.await }
    });
    accepting.await;
}
