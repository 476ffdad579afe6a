//! TLS to Postgres, as libpq's `ssl…` parameters ask for it.

use super::parameters::Parameters;
use crate::base::{Error, ErrorKind, Result};
use native_tls::{Certificate, Identity, Protocol, TlsConnector};
use openssl::pkey::PKey;
use std::path::Path;
use tokio_postgres::config::SslMode;

/// The value of `sslrootcert` that stands for the system's own certificates.
const SYSTEM_ROOTS: &str = "system";

/// A value of libpq's `sslmode`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum TlsMode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

impl TlsMode {
    pub fn of(parameters: &Parameters) -> Result<Self> {
        match parameters.get("sslmode") {
            None if parameters.get("sslrootcert") == Some(SYSTEM_ROOTS) => Ok(Self::VerifyFull),
            None | Some("prefer" | "allow") => Ok(Self::Prefer),
            Some("disable") => Ok(Self::Disable),
            Some("require") => Ok(Self::Require),
            Some("verify-ca") => Ok(Self::VerifyCa),
            Some("verify-full") => Ok(Self::VerifyFull),
            Some(_) => Err(Error::invalid("`sslmode` is one of disable, prefer, require, verify-ca and verify-full")),
        }
    }

    /// The client library decides only whether to use TLS. What is verified is up to the connector.
    pub fn for_client(self) -> SslMode {
        match self {
            Self::Disable => SslMode::Disable,
            Self::Prefer => SslMode::Prefer,
            Self::Require | Self::VerifyCa | Self::VerifyFull => SslMode::Require,
        }
    }
}

/// A relative path starts at `base`.
pub(super) fn tls_connector(mode: TlsMode, parameters: &Parameters, base: &Path) -> Result<TlsConnector> {
    let sslrootcert = parameters.get("sslrootcert");
    // As in libpq, to name root certificates is to have the server's certificate verified in any mode.
    let verifies_certificate = matches!(mode, TlsMode::VerifyCa | TlsMode::VerifyFull) || sslrootcert.is_some();
    let verifies_hostname = mode == TlsMode::VerifyFull;
    let mut builder = TlsConnector::builder();
    builder.danger_accept_invalid_certs(!verifies_certificate);
    builder.danger_accept_invalid_hostnames(!verifies_hostname);
    if let Some(file) = sslrootcert
        && file != SYSTEM_ROOTS
    {
        builder.disable_built_in_roots(true);
        for root in read_certificates(&base.join(file))? {
            builder.add_root_certificate(root);
        }
    }
    if mode != TlsMode::Disable
        && let Some(identity) = identity(parameters, base)?
    {
        builder.identity(identity);
    }
    builder.use_sni(parameters.get("sslsni") != Some("0"));
    builder.min_protocol_version(protocol(parameters, "ssl_min_protocol_version")?.or(Some(Protocol::Tlsv12)));
    builder.max_protocol_version(protocol(parameters, "ssl_max_protocol_version")?);
    builder.build().map_err(|cause| Error::failed(format!("can't set up TLS: {cause}")).caused_by(cause))
}

fn protocol(parameters: &Parameters, name: &str) -> Result<Option<Protocol>> {
    Ok(match parameters.get(name) {
        None => None,
        Some("TLSv1") => Some(Protocol::Tlsv10),
        Some("TLSv1.1") => Some(Protocol::Tlsv11),
        Some("TLSv1.2") => Some(Protocol::Tlsv12),
        Some("TLSv1.3") => Some(Protocol::Tlsv13),
        Some(_) => return Err(Error::invalid(format!("`{name}` is one of TLSv1, TLSv1.1, TLSv1.2 and TLSv1.3"))),
    })
}

/// The client's own certificate and key, if it has them.
fn identity(parameters: &Parameters, base: &Path) -> Result<Option<Identity>> {
    let Some(certificate) = parameters.get("sslcert").map(|path| base.join(path)) else { return Ok(None) };
    let usual_key = || Some(std::env::home_dir()?.join(".postgresql/postgresql.key")).filter(|path| path.exists());
    let Some(key) = parameters.get("sslkey").map(|path| base.join(path)).or_else(usual_key) else {
        return Err(Error::invalid("`sslcert` needs an `sslkey`, and so PGSSLCERT needs PGSSLKEY"));
    };
    let read =
        |path: &Path| std::fs::read(path).map_err(|cause| Error::io("read", path, cause).with_kind(ErrorKind::Invalid));
    // native-tls takes a key only as plain PKCS #8, and libpq takes any in PEM.
    let password = parameters.get("sslpassword").unwrap_or_default();
    let pkcs8 = PKey::private_key_from_pem_passphrase(&read(&key)?, password.as_bytes())
        .and_then(|key| key.private_key_to_pem_pkcs8())
        .map_err(|_| Error::invalid(format!("{} has no key in PEM form, or needs its `sslpassword`", key.display())))?;
    let identity = Identity::from_pkcs8(&read(&certificate)?, &pkcs8);
    identity.map(Some).map_err(|_| Error::invalid(format!("{} has no certificate in PEM form", certificate.display())))
}

/// Fails unless the file has at least one.
fn read_certificates(path: &Path) -> Result<Vec<Certificate>> {
    let unreadable = || Error::invalid(format!("can't read certificates in PEM form from {}", path.display()));
    let pem = std::fs::read(path).map_err(|cause| unreadable().caused_by(cause))?;
    let certificates = Certificate::stack_from_pem(&pem).map_err(|cause| unreadable().caused_by(cause))?;
    if certificates.is_empty() {
        return Err(unreadable());
    }
    Ok(certificates)
}
