//! The HTTP client that asks registries and daemons.

use super::error::{Error, Result};
use std::{path::Path, time::Duration};
use ureq::{
    Agent,
    tls::{PemItem, RootCerts, TlsConfig, TlsProvider, parse_pem},
};

/// An HTTP client that trusts the certificates of a file, or else the system's.
pub(crate) fn http_agent(ca_file: Option<&Path>, timeout: Duration) -> Result<Agent> {
    let roots = ca_file.map(|path| {
        let pem =
            std::fs::read(path).map_err(|cause| Error::invalid(format!("can't read {}: {cause}", path.display())))?;
        let certificates = parse_pem(&pem)
            .flatten()
            .filter_map(|item| if let PemItem::Certificate(one) = item { Some(one) } else { None });
        match certificates.collect::<Vec<_>>() {
            none if none.is_empty() => {
                Err(Error::invalid(format!("{} has no certificate in PEM form", path.display())))
            }
            certificates => Ok(RootCerts::new_with_certs(&certificates)),
        }
    });
    let tls = TlsConfig::builder()
        .provider(TlsProvider::NativeTls)
        .root_certs(roots.unwrap_or(Ok(RootCerts::PlatformVerifier))?);
    let config = Agent::config_builder().http_status_as_error(false).proxy(None).timeout_global(Some(timeout));
    Ok(config.tls_config(tls.build()).build().new_agent())
}
