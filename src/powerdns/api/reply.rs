//! What a call can end in, and how that looks in HTTP.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::invalid::Invalid;
use crate::sources::written::Refusal;
use crate::storage::StorageError;
use crate::storage::unsound::UnsoundSet;

/// Messages quote what was sent, which may be megabytes. A longer one loses its middle.
const MAX_MESSAGE: usize = 600;

pub enum Reply {
    Json(Value),
    Created(Value),
    /// JSON that is already written out.
    Document(StatusCode, String),
    Text(String),
    /// Lines of JSON.
    Stream(axum::body::Body),
    NoContent,
    /// To a PATCH, with the serials before and after it.
    Patched([u32; 2]),
    Preflight,
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        match self {
            Self::Json(value) => Json(value).into_response(),
            Self::Created(value) => (StatusCode::CREATED, Json(value)).into_response(),
            Self::Document(status, text) => {
                (status, [(header::CONTENT_TYPE, "application/json")], text).into_response()
            }
            Self::Text(text) => text.into_response(),
            Self::Stream(body) => {
                ([(header::CONTENT_TYPE, "application/jsonl")], body).into_response()
            }
            Self::NoContent => StatusCode::NO_CONTENT.into_response(),
            Self::Patched([old, new]) => {
                let serials = [("x-pdns-old-serial", old), ("x-pdns-new-serial", new)];
                (StatusCode::NO_CONTENT, serials).into_response()
            }
            Self::Preflight => (super::PREFLIGHT, "").into_response(),
        }
    }
}

#[derive(Clone)]
pub struct Failure {
    pub status: StatusCode,
    /// Empty if the status says it all.
    pub message: String,
}

impl Failure {
    pub const NOT_FOUND: Self = Self::plain(StatusCode::NOT_FOUND);
    pub const WRONG_METHOD: Self = Self::plain(StatusCode::METHOD_NOT_ALLOWED);

    pub const fn plain(status: StatusCode) -> Self {
        Self { status, message: String::new() }
    }

    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        let mut message: String = message.into();
        if message.len() > MAX_MESSAGE {
            let keep = [MAX_MESSAGE / 2, message.len() - MAX_MESSAGE / 2];
            let [start, end] = keep.map(|at| message.floor_char_boundary(at));
            message.replace_range(start..end, " ... ");
        }
        Self { status, message }
    }

    /// A bare status is plain text unless the client asks for JSON; a message is always JSON.
    pub fn into_response(self, accepts_json: bool) -> Response {
        let reason = self.status.canonical_reason().unwrap_or_default();
        match (self.message.as_str(), accepts_json) {
            ("", false) => (self.status, reason).into_response(),
            ("", true) => (self.status, Json(json!({ "error": reason }))).into_response(),
            (message, _) => (self.status, Json(json!({ "error": message }))).into_response(),
        }
    }
}

/// Any other complaint about a request is a 422.
impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, message)
    }
}

impl From<Invalid> for Failure {
    fn from(why: Invalid) -> Self {
        why.to_string().into()
    }
}

impl From<StorageError> for Failure {
    fn from(error: StorageError) -> Self {
        match error {
            StorageError::Refused(why) => why.into(),
            StorageError::Failed(why) => Self::new(StatusCode::INTERNAL_SERVER_ERROR, why),
        }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NoZone => Self::NOT_FOUND,
            other => other.to_string().into(),
        }
    }
}

impl From<UnsoundSet> for Failure {
    fn from(why: UnsoundSet) -> Self {
        why.to_string().into()
    }
}
