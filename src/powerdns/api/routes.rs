//! Which function takes which request. `openapi.json` describes the same routes.

use std::collections::HashMap;

use axum::Router;
use axum::extract::{Extension, Path};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, on, options};
use futures::future::BoxFuture;
use serde_json::json;

use super::reply::{Failure, Reply};
use super::{
    Call, SERVER, backup, cryptokeys, extensions, metadata, search, server, statistics, tsig_keys,
    unsupported, zone_view, zones,
};

/// All have one type, as axum makes some kilobytes of code for each type of handler.
type Handler = for<'a> fn(&'a Call) -> BoxFuture<'a, Result<Reply, Failure>>;

macro_rules! routes {
    ($($method:ident $path:literal => |$call:pat_param| $reply:expr,)*) => {
        &[$((MethodFilter::$method, $path, |$call| Box::pin(async move { $reply }))),*]
    };
}

type Routes = &'static [(MethodFilter, &'static str, Handler)];

const AT_TOP: Routes = routes![
    GET "/api" => |_| Ok(Reply::Json(json!([{ "url": "/api/v1", "version": 1 }]))),
    GET "/api/docs" => |_| Ok(Reply::Document(StatusCode::OK, include_str!("openapi.json").into())),
    GET "/api/v1" => |_| Ok(Reply::Json(server::versions())),
    GET "/api/v1/servers" => |_| Ok(Reply::Json(json!([server::summary()]))),
    GET "/api/zonelet/records" => |call| extensions::list_records(call).await,
    GET "/api/zonelet/backup" => |call| backup::backup(call).await,
    POST "/api/zonelet/restore" => |call| backup::restore(call).await,
    GET "/api/zonelet/overrides" => |call| zones::get_overrides(call).await,
    PATCH "/api/zonelet/overrides" => |call| zones::patch_overrides(call).await,
    GET "/api/zonelet/faults" => |call| extensions::list_faults(call),
    POST "/api/zonelet/faults" => |call| extensions::add_fault(call),
    DELETE "/api/zonelet/faults" => |call| extensions::clear_faults(call),
];

const OF_SERVER: Routes = routes![
    GET "" => |_| Ok(Reply::Json(server::summary())),
    GET "/config" => |call| Ok(Reply::Json(server::settings(&call.backend))),
    GET "/statistics" => |call| Ok(Reply::Json(statistics::list(call)?)),
    PUT "/cache/flush" => |call| extensions::flush_cache(call),
    GET "/autoprimaries" => |_| Ok(Reply::Json(json!([]))),
    POST "/autoprimaries" => |_| Err(unsupported("autoprimaries are").into()),
    DELETE "/autoprimaries/{*which}" => |_| Err(unsupported("autoprimaries are").into()),
];

/// These wait for what is stored.
const OF_STORAGE: Routes = routes![
    GET "/search-data" => |call| search::search(call).await,
    GET "/tsigkeys" => |call| tsig_keys::list(call).await,
    POST "/tsigkeys" => |call| tsig_keys::create(call).await,
    GET "/tsigkeys/{id}" => |call| tsig_keys::get(call, call.name()?).await,
    PUT "/tsigkeys/{id}" => |call| tsig_keys::replace(call, call.name()?).await,
    DELETE "/tsigkeys/{id}" => |call| tsig_keys::delete(call, call.name()?).await,
    GET "/zones" => |call| zone_view::list(call).await,
    POST "/zones" => |call| zones::create(call).await,
    GET "/zones/{id}" => |call| zone_view::get(call, call.name()?).await,
    PATCH "/zones/{id}" => |call| zones::patch(call, call.name()?).await,
    PUT "/zones/{id}" => |call| zones::configure(call, call.name()?).await,
    DELETE "/zones/{id}" => |call| zones::delete(call, call.name()?).await,
    GET "/zones/{id}/export" => |call| zone_view::export(call, call.name()?).await,
    PUT "/zones/{id}/notify" => |call| zones::notify(call, call.name()?).await,
    PUT "/zones/{id}/axfr-retrieve" => |call| zones::retrieve(call, call.name()?).await,
    PUT "/zones/{id}/rectify" => |call| zones::rectify(call, call.name()?).await,
    GET "/zones/{id}/metadata" => |call| metadata::list(call, call.name()?).await,
    POST "/zones/{id}/metadata" => |call| metadata::add(call, call.name()?).await,
    GET "/zones/{id}/metadata/{kind}" => |call| metadata::get(call, call.name()?, call.segment("kind")).await,
    PUT "/zones/{id}/metadata/{kind}" => |call| metadata::replace(call, call.name()?, call.segment("kind")).await,
    DELETE "/zones/{id}/metadata/{kind}" => |call| metadata::delete(call, call.name()?, call.segment("kind")).await,
    GET "/zones/{id}/cryptokeys" => |call| cryptokeys::list(call, call.name()?).await,
    POST "/zones/{id}/cryptokeys" => |call| cryptokeys::create(call, call.name()?).await,
    PUT "/zones/{id}/cryptokeys" => |_| Err(Failure::plain(StatusCode::BAD_REQUEST)),
    DELETE "/zones/{id}/cryptokeys" => |_| Err(Failure::plain(StatusCode::BAD_REQUEST)),
    GET "/zones/{id}/cryptokeys/{key}" => |call| cryptokeys::get(call, call.name()?).await,
    PUT "/zones/{id}/cryptokeys/{key}" => |call| cryptokeys::switch(call, call.name()?).await,
    DELETE "/zones/{id}/cryptokeys/{key}" => |call| cryptokeys::delete(call, call.name()?).await,
];

/// A request that has been admitted brings its [`Call`], and a [`Failure`] goes back the same way.
pub fn all() -> Router {
    let (mut router, mut paths) = (Router::new(), std::collections::BTreeSet::new());
    for (prefix, routes, needs_storage) in
        [("", AT_TOP, false), (SERVER, OF_SERVER, false), (SERVER, OF_STORAGE, true)]
    {
        for &(method, path, handler) in routes {
            let handle = async move |Path(segments): Path<HashMap<_, _>>, Extension(call)| {
                let call = Call { segments, ..call };
                // Until then, a zone that is missing may only be late.
                if needs_storage && !call.service.storage.has_loaded() {
                    let message = "the written records are still loading; try again";
                    return failed(Failure::new(StatusCode::SERVICE_UNAVAILABLE, message));
                }
                handler(&call).await.map_or_else(failed, Reply::into_response)
            };
            let path = format!("{prefix}{path}");
            router = router.route(&path, on(method, handle));
            if paths.insert(path.clone()) {
                router = router.route(&path, options(async || Reply::Preflight));
            }
        }
    }
    let router = router.method_not_allowed_fallback(async || failed(Failure::WRONG_METHOD));
    router.fallback(async || failed(Failure::NOT_FOUND))
}

fn failed(failure: Failure) -> Response {
    Extension(failure).into_response()
}
