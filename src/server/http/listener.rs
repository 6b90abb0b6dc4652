//! Serves HTTP/1 with a cap on connections and a deadline for headers, which `axum::serve` lacks.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use axum::Router;
use axum::body::{Bytes, HttpBody, to_bytes};
use axum::extract::ConnectInfo;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::net::{Connections, descriptors};
use crate::tasks::Tasks;

/// It also ends idle connections. Go clients keep theirs for 90 s, and must be the ones to close.
const HEADER_DEADLINE: Duration = Duration::from_secs(120);
const MAX_HEADERS: usize = 64 << 10;
/// The bytes of large replies that may wait for their readers. One reply may be larger, if it is alone.
const MAX_UNREAD: usize = 128 << 20;
const LARGE: u64 = 256 << 10;

pub(super) async fn serve(listener: TcpListener, router: Arc<ArcSwap<Router>>, tasks: Tasks) {
    let connections = Connections::new(descriptors::budget().http_connections, &tasks);
    let budget = Arc::new(Semaphore::new(MAX_UNREAD));
    let accepting = connections.accept(listener, |stream, peer, activity| {
        let (router, budget) = (router.clone(), budget.clone());
        let service = service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
            activity.touch();
            request.extensions_mut().insert(ConnectInfo(peer));
            let budget = (request.method() == Method::GET).then(|| budget.clone());
            let response = TowerToHyperService::new(Router::clone(&router.load())).call(request);
            async move {
                let Ok(response) = response.await;
                Ok::<_, Infallible>(within_budget(response, budget).await)
            }
        });
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(HEADER_DEADLINE);
        let connection =
            builder.max_buf_size(MAX_HEADERS).serve_connection(TokioIo::new(stream), service);
        async move { _ = connection.await }
    });
    accepting.await;
}

/// A body that holds its share of the budget until it has been sent.
struct Unread {
    bytes: Bytes,
    _share: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Unread {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// There is no budget for the reply to a write, which cannot be taken back.
async fn within_budget(response: Response, budget: Option<Arc<Semaphore>>) -> Response {
    let size = response.body().size_hint().exact().filter(|size| *size > LARGE);
    let Some((size, budget)) = size.zip(budget) else { return response };
    let Ok(_share) = budget.try_acquire_many_owned(size.min(MAX_UNREAD as u64) as u32) else {
        let text = "too many large replies have not been read; try again\n";
        return (StatusCode::SERVICE_UNAVAILABLE, text).into_response();
    };
    let (head, body) = response.into_parts();
    let bytes = to_bytes(body, usize::MAX).await.unwrap_or_default();
    Response::from_parts(head, Bytes::from_owner(Unread { bytes, _share }).into())
}
