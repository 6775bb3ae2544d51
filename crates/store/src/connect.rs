//! From a URL, as hosted databases hand them out, to a pool.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::{Manager, Pool};
use itertools::Itertools;
use percent_encoding::percent_decode_str;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::error::with_causes;

/// The parameters of libpq that tokio-postgres does not take, or not with every value.
const TLS_PARAMETERS: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];

pub(crate) fn pool(url: &str, size: usize, timeout: Duration) -> Result<Pool, String> {
    let (base, query) = url.split_once('?').unwrap_or((url, ""));
    let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
    let (tls, others): (Vec<_>, Vec<_>) =
        pairs.partition(|(name, _)| TLS_PARAMETERS.contains(name));
    let tls: HashMap<_, _> = tls
        .into_iter()
        .map(|(name, value)| (name, percent_decode_str(value).decode_utf8_lossy().into()))
        .collect();
    let query = others.iter().map(|(name, value)| format!("{name}={value}")).join("&");
    if !base.starts_with("postgres://") && !base.starts_with("postgresql://") {
        return Err("write it like postgres://USER:PASSWORD@HOST:5432/DATABASE".into());
    }
    let mut config: Config =
        format!("{base}?{query}").parse().map_err(|error| with_causes(&error))?;
    if config.get_application_name().is_none() {
        config.application_name("hookrail");
    }
    let is_unset = |parameter| others.iter().all(|(name, _)| *name != parameter);
    if is_unset("connect_timeout") {
        config.connect_timeout(timeout);
    }
    if is_unset("keepalives_idle") {
        config.keepalives_idle(Duration::from_secs(30));
    }
    if is_unset("tcp_user_timeout") {
        config.tcp_user_timeout(Duration::from_secs(30));
    }
    let connector = connector(&mut config, &tls)?;
    Pool::builder(Manager::new(config, connector))
        .max_size(size)
        .build()
        .map_err(|error| error.to_string())
}

/// The modes mean what they mean in libpq.
fn connector(
    config: &mut Config,
    tls: &HashMap<&str, String>,
) -> Result<MakeRustlsConnect, String> {
    let (root, mode) = (tls.get("sslrootcert"), tls.get("sslmode").map(String::as_str));
    let mode = mode.unwrap_or(if root.is_some_and(|root| root == "system") {
        "verify-full"
    } else {
        "prefer"
    });
    config.ssl_mode(match mode {
        "disable" => SslMode::Disable,
        "allow" | "prefer" => SslMode::Prefer,
        "require" | "verify-ca" | "verify-full" => SslMode::Require,
        _ => return Err("sslmode is disable, prefer, require, verify-ca or verify-full".into()),
    });
    #[expect(deprecated, reason = "`main` installs the one provider that every client uses")]
    let builder = ClientConfig::builder();
    let provider = builder.crypto_provider().clone();
    let chain = if mode.starts_with("verify") || (mode != "disable" && root.is_some()) {
        let verifier =
            WebPkiServerVerifier::builder_with_provider(roots(root)?.into(), provider.clone())
                .build();
        Some(verifier.map_err(|error| format!("sslrootcert: {error}"))?)
    } else {
        None
    };
    let verifier = Verifier { chain, checks_name: mode == "verify-full", provider };
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    Ok(MakeRustlsConnect::new(match (tls.get("sslcert"), tls.get("sslkey")) {
        (Some(certificate), Some(key)) => {
            let key = PrivateKeyDer::from_pem_file(key)
                .map_err(|error| format!("sslkey {key}: {error}"))?;
            builder
                .with_client_auth_cert(certificates(certificate)?, key)
                .map_err(|error| format!("sslcert: {error}"))?
        }
        (None, None) => builder.with_no_client_auth(),
        _ => return Err("give both sslcert and sslkey, or neither".into()),
    }))
}

fn roots(file: Option<&String>) -> Result<RootCertStore, String> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match file.filter(|file| *file != "system") {
        Some(file) => certificates(file)?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    Ok(roots)
}

fn certificates(file: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    CertificateDer::pem_file_iter(file)
        .and_then(Iterator::collect)
        .map_err(|error| format!("the certificate file {file}: {error}"))
}

#[derive(Debug)]
struct Verifier {
    /// `None` encrypts without checking who the server is.
    chain: Option<Arc<WebPkiServerVerifier>>,
    checks_name: bool,
    provider: Arc<CryptoProvider>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match self
            .chain
            .as_ref()
            .map(|chain| chain.verify_server_cert(certificate, intermediates, name, ocsp, now))
        {
            // The name is checked last, so the chain was sound.
            Some(Err(rustls::Error::InvalidCertificate(
                CertificateError::NotValidForNameContext { .. },
            ))) if !self.checks_name => Ok(ServerCertVerified::assertion()),
            Some(verdict) => verdict,
            None => Ok(ServerCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
