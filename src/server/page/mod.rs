//! The page at `/`. Its files hold no data, so they need no token: its script asks the routes that do.

use axum::{
    Router,
    http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS},
    routing::get,
};

/// With this policy the browser itself refuses requests to other hosts, and any script but the page's own.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

const SCRIPT: &str = "text/javascript; charset=utf-8";
/// Each file's path, media type and content.
const FILES: [(&str, &str, &str); 15] = [
    ("/", "text/html; charset=utf-8", include_str!("index.html")),
    ("/page/style.css", "text/css; charset=utf-8", include_str!("style.css")),
    ("/page/main.js", SCRIPT, include_str!("main.js")),
    ("/page/charts.js", SCRIPT, include_str!("charts.js")),
    ("/page/graph.js", SCRIPT, include_str!("graph.js")),
    ("/page/job.js", SCRIPT, include_str!("job.js")),
    ("/page/layout.js", SCRIPT, include_str!("layout.js")),
    ("/page/overview.js", SCRIPT, include_str!("overview.js")),
    ("/page/queries.js", SCRIPT, include_str!("queries.js")),
    ("/page/requests.js", SCRIPT, include_str!("requests.js")),
    ("/page/series.js", SCRIPT, include_str!("series.js")),
    ("/page/sql.js", SCRIPT, include_str!("sql.js")),
    ("/page/states.js", SCRIPT, include_str!("states.js")),
    ("/page/table.js", SCRIPT, include_str!("table.js")),
    ("/page/view.js", SCRIPT, include_str!("view.js")),
];

pub(super) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let mut router = Router::new();
    for (path, media_type, content) in FILES {
        let headers = [
            (CONTENT_TYPE, media_type),
            (CONTENT_SECURITY_POLICY, POLICY),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (CACHE_CONTROL, "no-cache"),
        ];
        router = router.route(path, get(async move || (headers, content)));
    }
    router
}
