//! OpenID Connect's authorization code flow, with PKCE.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use hookrail_core::enums::Role;
use hookrail_core::settings::{Oidc, SecretReader, Settings};
use openidconnect::core::{
    CoreAuthenticationFlow, CoreClient, CoreGenderClaim, CoreJweContentEncryptionAlgorithm,
    CoreJwsSigningAlgorithm, CoreProviderMetadata,
};
use openidconnect::{
    AdditionalClaims, AuthType, AuthorizationCode, ClientId, ClientSecret, CsrfToken,
    EndpointMaybeSet, EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, IdToken, IssuerUrl,
    Nonce, OAuth2TokenResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope,
    TokenResponse, UserInfoClaims,
};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokio::sync::Mutex;

use crate::http::{self, innermost};

pub const CALLBACK: &str = "/sign-in/callback";
const TIMEOUT: Duration = Duration::from_secs(10);
/// How long the issuer's document and keys are kept, and a failure to get them.
const KEPT: Duration = Duration::from_mins(1);
const FAILURE_KEPT: Duration = Duration::from_secs(2);
const NAME_CHARACTERS: usize = 100;

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;
type Token =
    IdToken<Others, CoreGenderClaim, CoreJweContentEncryptionAlgorithm, CoreJwsSigningAlgorithm>;

/// The claims that the standard does not name.
#[derive(Debug, Serialize, Deserialize)]
struct Others {
    #[serde(flatten)]
    all: HashMap<String, Value>,
}

impl AdditionalClaims for Others {}

pub(crate) struct Issuer {
    settings: Oidc,
    client_secret: Option<ClientSecret>,
    callback: RedirectUrl,
    discovered: Mutex<Option<(Instant, Result<Client, String>)>>,
    /// Changes with the issuer and the client, which ends their sessions.
    pub session_secret: [u8; 32],
}

/// What ties an answer to the browser that asked. Each is a secret of its own.
pub(crate) struct Attempt {
    pub state: String,
    pub nonce: String,
    pub verifier: String,
}

pub(crate) struct Person {
    /// `Name <address>`, which no token is called.
    pub name: String,
    /// Those that have a role.
    pub groups: Vec<String>,
}

impl Issuer {
    pub fn read(all: &Settings, reader: &dyn SecretReader) -> Result<Option<Self>, String> {
        let Some(settings) = all.oidc.clone() else { return Ok(None) };
        let secret = settings.client_secret.as_ref().map(|secret| secret.read(reader)).transpose();
        let secret = secret.map_err(|why| format!("oidc.client_secret: {why}"))?;
        let secret = secret.map(|secret| secret.expose_secret().to_owned());
        let callback = RedirectUrl::new(all.gateway.dashboard_address(CALLBACK));
        let identity = format!("{:?}", (&settings.issuer, &settings.client_id, &secret));
        Ok(Some(Self {
            session_secret: Sha256::digest(identity).into(),
            client_secret: secret.map(ClientSecret::new),
            callback: callback.map_err(|why| format!("gateway.dashboard_url: {why}"))?,
            discovered: Mutex::default(),
            settings,
        }))
    }

    pub fn role_of(&self, groups: &[String]) -> Option<Role> {
        self.settings.role_of(groups)
    }

    /// Where to send the browser.
    pub async fn address(
        &self,
        Attempt { state, nonce, verifier }: Attempt,
    ) -> Result<String, String> {
        let challenge =
            PkceCodeChallenge::from_code_verifier_sha256(&PkceCodeVerifier::new(verifier));
        let (client, flow) = (self.client().await?, CoreAuthenticationFlow::AuthorizationCode);
        let scopes = self.settings.scopes.iter().filter(|scope| *scope != "openid");
        let request = client
            .authorize_url(flow, || CsrfToken::new(state), || Nonce::new(nonce))
            .add_scopes(scopes.cloned().map(Scope::new))
            .set_pkce_challenge(challenge);
        Ok(request.url().0.into())
    }

    /// Who the browser's `code` stands for.
    pub async fn person(&self, code: &str, attempt: Attempt) -> Result<Person, String> {
        let client = self.client().await?;
        let failed =
            |what: &str, error: &dyn std::error::Error| format!("{what}: {}", innermost(error));
        let exchange = client.exchange_code(AuthorizationCode::new(code.into()));
        let exchange = exchange.map_err(|error| failed("the issuer takes no code", &error))?;
        let tokens = exchange.set_pkce_verifier(PkceCodeVerifier::new(attempt.verifier));
        let tokens = tokens.request_async(&call).await;
        let tokens = tokens.map_err(|error| failed("the code was not exchanged", &error))?;
        let token = tokens.id_token().ok_or("the issuer gave no ID token")?.to_string().parse();
        let token: Token = token.map_err(|error| failed("the ID token cannot be read", &error))?;
        let claims = token.claims(&client.id_token_verifier(), &Nonce::new(attempt.nonce));
        let claims = claims.map_err(|error| failed("the ID token is not valid", &error))?;
        let mut all = serde_json::to_value(claims).map_err(|error| error.to_string())?;
        // Some issuers keep groups and names out of the token.
        if self.groups(&all).is_none()
            && let Ok(request) =
                client.user_info(tokens.access_token().clone(), Some(claims.subject().clone()))
        {
            let info: Result<UserInfoClaims<Others, CoreGenderClaim>, _> =
                request.request_async(&call).await;
            let info = info.map_err(|error| failed("the user's groups were not given", &error))?;
            if let (Value::Object(all), Ok(Value::Object(more))) =
                (&mut all, serde_json::to_value(info))
            {
                all.extend(more);
            }
        }
        let mut groups = self.groups(&all).unwrap_or_default();
        groups.retain(|group| self.settings.roles.contains_key(group));
        Ok(Person { name: name(&all), groups })
    }

    /// One may stand alone, without a list.
    fn groups(&self, claims: &Value) -> Option<Vec<String>> {
        let name = &self.settings.groups_claim;
        let nested = || name.split('.').try_fold(claims, |value, step| value.get(step));
        let value = claims.get(name).or_else(nested)?;
        // Anyone may claim an address that nobody has checked.
        let is_unchecked = name == "email" && claims["email_verified"] != true;
        let all = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        Some(
            all.iter()
                .filter_map(Value::as_str)
                .filter(|_| !is_unchecked)
                .map(String::from)
                .collect(),
        )
    }

    /// Strangers can ask for this, so it is fetched by one request at a time, and kept.
    async fn client(&self) -> Result<Client, String> {
        let mut discovered = self.discovered.lock().await;
        match &*discovered {
            Some((until, client)) if Instant::now() < *until => client.clone(),
            _ => {
                let client = self.discover().await;
                let kept = if client.is_ok() { KEPT } else { FAILURE_KEPT };
                discovered.insert((Instant::now() + kept, client)).1.clone()
            }
        }
    }

    async fn discover(&self) -> Result<Client, String> {
        let issuer = IssuerUrl::new(self.settings.issuer.clone()).map_err(|it| it.to_string())?;
        let metadata = CoreProviderMetadata::discover_async(issuer, &call).await;
        let metadata = metadata.map_err(|error| {
            format!("the issuer's configuration was not read: {}", innermost(&error))
        })?;
        let methods = metadata.token_endpoint_auth_methods_supported();
        let takes_basic =
            methods.is_none_or(|all| all.iter().any(|it| it.as_ref() == "client_secret_basic"));
        let id = ClientId::new(self.settings.client_id.clone());
        Ok(CoreClient::from_provider_metadata(metadata, id, self.client_secret.clone())
            .set_auth_type(if takes_basic { AuthType::BasicAuth } else { AuthType::RequestBody })
            .set_redirect_uri(self.callback.clone()))
    }
}

async fn call(request: HttpRequest) -> reqwest::Result<HttpResponse> {
    let answer = http::client(TIMEOUT)?.execute(request.try_into()?).await?;
    let (status, headers) = (answer.status(), answer.headers().clone());
    let mut response = HttpResponse::new(answer.bytes().await?.into());
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    Ok(response)
}

/// People choose their own names, so the part in brackets is one that the issuer answers for.
fn name(claims: &Value) -> String {
    let text = |key: &str| {
        let plain =
            claims[key].as_str()?.chars().filter(|it| !it.is_control() && !"<>".contains(*it));
        Some(plain.take(NAME_CHARACTERS).collect::<String>()).filter(|text| !text.trim().is_empty())
    };
    let address = text("email").filter(|_| claims["email_verified"] != false).or(text("sub"));
    let name = text("name").or(text("preferred_username")).unwrap_or_default();
    format!("{name} <{}>", address.unwrap_or_default()).trim_start().into()
}
