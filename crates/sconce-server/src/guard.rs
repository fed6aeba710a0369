//! Who may call: a client with the key, if there is one, and no web page that was not allowed.

use crate::{Config, Error, fault::Fault};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header, uri::Authority};
use std::net::IpAddr;
use subtle::ConstantTimeEq;
use tower_http::cors::{AllowHeaders, Any, CorsLayer};

/// An origin as browsers write it: in small letters, and without its scheme's own port.
pub(crate) fn origin(given: &str) -> Result<String, Error> {
    let url = url::Url::parse(given).ok().filter(|url| ["", "/"].contains(&url.path()));
    let written = |url: url::Url| Some(format!("{}://{}", url.scheme(), url.has_host().then(|| url.authority())?));
    url.and_then(written).ok_or_else(|| Error::Origin(given.to_owned()))
}

pub(crate) fn cors(config: &Config) -> CorsLayer {
    let origins = Vec::from_iter(config.origins.iter().filter_map(|origin| HeaderValue::from_str(origin).ok()));
    CorsLayer::new().allow_origin(origins).allow_methods(Any).allow_headers(AllowHeaders::mirror_request())
}

fn is_loopback(host: &HeaderValue) -> bool {
    Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    })
}

/// A browser names the page in `Origin`, unless that page's own name was made to point here. Then `Host` shows it.
pub(crate) fn check_page(config: &Config, headers: &HeaderMap) -> Result<(), Fault> {
    if headers.get(header::ORIGIN).is_some_and(|origin| !config.origins.iter().any(|allowed| allowed == origin)) {
        return Err(Fault::new(
            StatusCode::FORBIDDEN,
            "this web page may not call the server; allow its origin when you start it",
        ));
    }
    if config.api_key.is_none() && !headers.get(header::HOST).is_none_or(is_loopback) {
        return Err(Fault::new(
            StatusCode::FORBIDDEN,
            "without an API key, the server answers only to the host names of loopback",
        ));
    }
    Ok(())
}

pub(crate) fn check_key(config: &Config, headers: &HeaderMap) -> Result<(), Fault> {
    let Some(key) = &config.api_key else { return Ok(()) };
    let bearer =
        headers.get(header::AUTHORIZATION).and_then(|value| value.as_bytes().split_at_checked("Bearer ".len()));
    let given = [
        bearer.filter(|parts| parts.0.eq_ignore_ascii_case(b"Bearer ")).map(|parts| parts.1),
        headers.get("x-api-key").map(HeaderValue::as_bytes),
    ];
    if given.into_iter().flatten().any(|given| given.ct_eq(key.as_bytes()).into()) {
        return Ok(());
    }
    Err(Fault {
        code: Some("invalid_api_key"),
        ..Fault::new(StatusCode::UNAUTHORIZED, "the API key is missing or wrong")
    })
}
