//! Checks a server's certificate, and that the server has its key.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use crate::plain_certificates::Plain;
use crate::tls::Check;

#[derive(Debug)]
pub(crate) struct Verifier {
    pub check: Check,
    pub roots: Arc<RootCertStore>,
    /// The same, if a URL names them. Only these vouch for a [`Plain`] certificate.
    pub own_roots: Vec<CertificateDer<'static>>,
    pub algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let (parsed, all) = (ParsedCertificate::try_from(certificate), self.algorithms.all);
        let or_plain = |strict: Result<(), Error>, holds: &dyn Fn(Plain) -> bool| {
            strict.or_else(|error| {
                let plain = Plain::read(certificate).filter(|_| !self.own_roots.is_empty());
                plain.is_some_and(holds).then_some(()).ok_or(error)
            })
        };
        if self.check != Check::Nothing {
            let issued = parsed.as_ref().map_err(Error::clone).and_then(|it| {
                verify_server_cert_signed_by_trust_anchor(it, &self.roots, intermediates, now, all)
            });
            or_plain(issued, &|plain| plain.is_vouched_for(&self.own_roots, now, all))?;
        }
        if self.check == Check::IssuerAndName {
            let named = parsed.and_then(|parsed| verify_server_name(&parsed, name));
            or_plain(named, &|plain| plain.has_only_common_name(&name.to_str()))?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signed, &self.algorithms)
            .or_else(|error| self.signed_by_version_1(message, certificate, signed).ok_or(error))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signed, &self.algorithms)
            .or_else(|error| self.signed_by_version_1(message, certificate, signed).ok_or(error))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

impl Verifier {
    /// rustls cannot find the key in such a certificate.
    fn signed_by_version_1(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Option<HandshakeSignatureValid> {
        let plain = Plain::read(certificate).filter(Plain::is_version_1)?;
        let (_, algorithms) = self.algorithms.mapping.iter().find(|it| it.0 == signed.scheme)?;
        plain
            .has_signed(message, signed.signature(), algorithms)
            .then(HandshakeSignatureValid::assertion)
    }
}
