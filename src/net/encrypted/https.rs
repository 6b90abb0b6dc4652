//! DNS over HTTPS (RFC 8484).

use std::convert::Infallible;
use std::io;
use std::pin::pin;

use data_encoding::BASE64URL_NOPAD;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::header::{ALLOW, CACHE_CONTROL, CONTENT_TYPE, HeaderValue};
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::watch;
use tokio::time::timeout;

use super::{MAX_STREAMS, TIMEOUT};
use crate::authority::answer::Asker;
use crate::dns::wire::Message;
use crate::net::{Activity, Current};
use crate::tasks::Tasks;

const PATH: &str = "/dns-query";
const MEDIA_TYPE: &str = "application/dns-message";
/// As over UDP. No query comes near it.
const MAX_QUERY: usize = 4096;
/// Even a body that is refused is read this far. Else its stream is reset, and curl drops the reply.
const MAX_BODY: usize = 16 << 10;
const MAX_HEADERS: usize = 16 << 10;

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Tasks {
    fn execute(&self, task: F) {
        self.spawn(task);
    }
}

pub(super) async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    asker: Asker,
    service: Current,
    activity: Activity,
    mut stop: watch::Receiver<bool>,
) -> io::Result<()> {
    let mut builder = auto::Builder::new(service.load().lasting.tasks.clone());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(TIMEOUT).max_buf_size(MAX_HEADERS);
    builder.http2().max_concurrent_streams(MAX_STREAMS).max_header_list_size(MAX_HEADERS as u32);
    let respond = service_fn(move |request| {
        activity.touch();
        let service = service.clone();
        async move {
            let response = respond(request, asker, &service).await;
            Ok::<_, Infallible>(response.unwrap_or_else(refusal))
        }
    });
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), respond));
    tokio::select! {
        _ = &mut connection => return Ok(()),
        _ = stop.changed() => connection.as_mut().graceful_shutdown(),
    }
    connection.await.map_err(io::Error::other)
}

async fn respond(
    request: Request<Incoming>,
    asker: Asker,
    service: &Current,
) -> Result<Response<Full<Bytes>>, StatusCode> {
    let reply = service.load_full().exchange(&query_in(request).await?, asker).await;
    let reply = reply.ok_or(StatusCode::BAD_REQUEST)?;
    // An HTTP cache must not keep a reply for longer than any of its records (section 5.1).
    let message = Message::parse(&reply);
    let records = message.iter().flat_map(|it| it.answers.iter().chain(&it.authorities));
    let max_age = format!("max-age={}", records.map(|record| record.ttl).min().unwrap_or(0));
    let response =
        Response::builder().header(CONTENT_TYPE, MEDIA_TYPE).header(CACHE_CONTROL, max_age);
    response.body(reply.into()).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}

async fn query_in(request: Request<Incoming>) -> Result<Vec<u8>, StatusCode> {
    let (head, body) = request.into_parts();
    let body = timeout(TIMEOUT, Limited::new(body, MAX_BODY).collect()).await;
    let body = body.map_err(|_| StatusCode::REQUEST_TIMEOUT)?;
    let body = body.map_err(|_| StatusCode::PAYLOAD_TOO_LARGE)?.to_bytes();
    let media_type = head.headers.get(CONTENT_TYPE).map(HeaderValue::as_bytes);
    let is_message = media_type.is_some_and(|it| it.eq_ignore_ascii_case(MEDIA_TYPE.as_bytes()));
    match head.method {
        _ if head.uri.path() != PATH => Err(StatusCode::NOT_FOUND),
        Method::GET => {
            let mut parameters = head.uri.query().unwrap_or_default().split('&');
            let encoded = parameters.find_map(|parameter| parameter.strip_prefix("dns="));
            let query = encoded.and_then(|text| BASE64URL_NOPAD.decode(text.as_bytes()).ok());
            query.ok_or(StatusCode::BAD_REQUEST)
        }
        Method::POST if !is_message => Err(StatusCode::UNSUPPORTED_MEDIA_TYPE),
        Method::POST if body.len() > MAX_QUERY => Err(StatusCode::PAYLOAD_TOO_LARGE),
        Method::POST => Ok(body.into()),
        _ => Err(StatusCode::METHOD_NOT_ALLOWED),
    }
}

fn refusal(status: StatusCode) -> Response<Full<Bytes>> {
    let text =
        format!("{status}: GET {PATH}?dns=BASE64URL, or POST a query there as {MEDIA_TYPE}\n");
    let mut response = Response::new(text.into());
    *response.status_mut() = status;
    response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, POST"));
    response
}
