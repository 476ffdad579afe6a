//! The HTTP client that asks registries and daemons.

use super::error::{Error, Result};
use std::{path::Path, time::Duration};
use ureq::{
    Agent,
    tls::{PemItem, RootCerts, TlsConfig, TlsProvider, parse_pem},
};

/// An HTTP client that trusts the certificates of a file, or else the system's.
pub(crate) fn http_agent(ca_file: Option<&Path>, timeout: Duration) -> Result<Agent> {
    let roots = match ca_file {
        Some(path) => read_root_certificates(path)?,
        None => RootCerts::PlatformVerifier,
    };
    let tls = TlsConfig::builder().provider(TlsProvider::NativeTls).root_certs(roots).build();
    let config = Agent::config_builder().http_status_as_error(false).proxy(None).timeout_global(Some(timeout));
    Ok(config.tls_config(tls).build().new_agent())
}

fn read_root_certificates(path: &Path) -> Result<RootCerts> {
    let pem = std::fs::read(path)
        .map_err(|cause| Error::invalid(format!("can't read {}: {cause}", path.display())).caused_by(cause))?;
    let mut certificates = Vec::new();
    for item in parse_pem(&pem) {
        if let Ok(PemItem::Certificate(certificate)) = item {
            certificates.push(certificate);
        }
    }
    if certificates.is_empty() {
        return Err(Error::invalid(format!("{} has no certificate in PEM form", path.display())));
    }
    Ok(RootCerts::new_with_certs(&certificates))
}
