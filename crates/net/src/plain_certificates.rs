//! The certificates that `openssl req` makes for a server of one's own: self-signed, of X.509
//! version 1, or with only a common name. OpenSSL's clients take them, and rustls does not.

use rustls::pki_types::{CertificateDer, SignatureVerificationAlgorithm, UnixTime};
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::{NameConstraints, SubjectAltName};
use x509_cert::{Certificate, Version};

type Algorithms<'a> = &'a [&'static dyn SignatureVerificationAlgorithm];

pub(crate) struct Plain(Certificate);

impl Plain {
    pub fn read(der: &CertificateDer<'_>) -> Option<Self> {
        Certificate::from_der(der).ok().map(Self)
    }

    pub fn is_version_1(&self) -> bool {
        self.0.tbs_certificate.version == Version::V1
    }

    /// Whether it is valid now, and either is one of the roots, or is of version 1 and was issued
    /// by one. That has no extensions which would have to be checked.
    pub fn is_vouched_for(
        &self,
        roots: &[CertificateDer<'_>],
        now: UnixTime,
        algorithms: Algorithms<'_>,
    ) -> bool {
        let Certificate { tbs_certificate: own, signature, .. } = &self.0;
        let [from, until] = [own.validity.not_before, own.validity.not_after]
            .map(|time| time.to_unix_duration().as_secs());
        let has_issued = |root: &Self| {
            root.0.tbs_certificate.subject == own.issuer
                && !root.has::<NameConstraints>()
                && own
                    .to_der()
                    .is_ok_and(|signed| root.has_signed(&signed, signature.raw_bytes(), algorithms))
        };
        let vouches = |root: Self| root.0 == self.0 || (self.is_version_1() && has_issued(&root));
        (from..=until).contains(&now.as_secs()) && roots.iter().filter_map(Self::read).any(vouches)
    }

    pub fn has_signed(&self, message: &[u8], signature: &[u8], algorithms: Algorithms<'_>) -> bool {
        let key = self.0.tbs_certificate.subject_public_key_info.subject_public_key.raw_bytes();
        algorithms.iter().any(|it| it.verify_signature(key, message, signature).is_ok())
    }

    /// A common name counts only where there are no alternative ones.
    pub fn has_only_common_name(&self, host: &str) -> bool {
        let mut parts = self.0.tbs_certificate.subject.0.iter().flat_map(|part| part.0.iter());
        let wildcard = host.split_once('.').map(|(_, domain)| format!("*.{domain}"));
        let fits = |name: &[u8]| {
            let mut wanted = wildcard.as_deref().into_iter().chain([host]);
            wanted.any(|wanted| name.eq_ignore_ascii_case(wanted.as_bytes()))
        };
        !self.has::<SubjectAltName>()
            && parts.find(|part| part.oid == COMMON_NAME).is_some_and(|it| fits(it.value.value()))
    }

    fn has<Extension: AssociatedOid>(&self) -> bool {
        self.0.tbs_certificate.extensions.iter().flatten().any(|it| it.extn_id == Extension::OID)
    }
}
