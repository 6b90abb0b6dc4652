//! Plain requests to the API server, each with a deadline, and what their failures mean.

use std::error::Error;
use std::time::Duration;

use crate::text::problem::Printable;

/// How long one request or page of a list may take.
pub const TIMEOUT: Duration = Duration::from_secs(30);

pub const FORBIDDEN: u16 = 403;
pub const NOT_FOUND: u16 = 404;
pub const CONFLICT: u16 = 409;
/// The resource version is too old to go on from.
pub const GONE: u16 = 410;

/// A request that failed.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{}", Printable(.message))]
pub struct Failure {
    /// The HTTP status, or 0 if there was no response.
    pub code: u16,
    pub message: String,
}

impl Failure {
    /// A failure without a response, named by its root cause.
    pub fn caused_by(error: impl Error + 'static) -> Self {
        let chain = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
        let message = match chain.last().map(ToString::to_string).unwrap_or_default() {
            // rustls's words for a server that has died.
            cause if cause.contains("close_notify") => "the connection was closed".into(),
            cause => cause,
        };
        Self { code: 0, message }
    }

    pub fn late(limit: Duration) -> Self {
        Self { code: 0, message: format!("no response within {limit:?}") }
    }
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match error {
            // A proxy in front of the API server may send no text.
            kube::Error::Api(status) if status.message.trim().is_empty() => {
                let code = http::StatusCode::from_u16(status.code).unwrap_or_default();
                Self { code: status.code, message: format!("the API server answered {code}") }
            }
            kube::Error::Api(status) => Self { code: status.code, message: status.message },
            other => Self::caused_by(other),
        }
    }
}

/// Gives a call its deadline.
pub async fn within<T>(
    limit: Duration,
    call: impl Future<Output = kube::Result<T>>,
) -> Result<T, Failure> {
    Ok(tokio::time::timeout(limit, call).await.map_err(|_| Failure::late(limit))??)
}

/// Fails unless the API server responds, with whatever status.
pub async fn probe(client: &kube::Client, limit: Duration) -> Result<(), Failure> {
    match within(limit, client.apiserver_version()).await {
        Err(failure) if failure.code == 0 => Err(failure),
        _ => Ok(()),
    }
}

/// A layer of the client that holds a refusal back for as long as its `Retry-After` asks, so that
/// no caller tries again sooner. kube's own layer would repeat writes that may have gone through.
pub async fn obey_retry_after<B>(
    response: http::Response<B>,
) -> Result<http::Response<B>, tower::BoxError> {
    let header = response.headers().get(http::header::RETRY_AFTER);
    if let Some(seconds) = header.and_then(|value| value.to_str().ok()?.parse().ok()) {
        tokio::time::sleep(Duration::from_secs(seconds).min(TIMEOUT)).await;
    }
    Ok(response)
}

/// The pause after the given number of failed requests in a row.
pub fn backoff(failures: u32, most: Duration) -> Duration {
    crate::backoff::pause(failures, Duration::from_millis(250), most)
}

/// An API server that is starting denies rights and kinds that it has yet to load. This gives it
/// time to turn ready, after which a 403 or 404 can be believed.
pub async fn await_start(client: &kube::Client) {
    const START_UP: Duration = Duration::from_secs(10);
    let readyz =
        || client.request_text(http::Request::get("/readyz").body(Vec::new()).unwrap_or_default());
    let began = std::time::Instant::now();
    while within(START_UP, readyz()).await.is_err() && began.elapsed() < START_UP {
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}
