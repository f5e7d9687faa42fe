//! Signs a visitor of the page in at the provider of `[server.oidc]`, which may take no request from a browser.
//!
//! `lro` only relays. The browser keeps all that belongs to one sign-in, so any replica can take the next step. Nothing
//! that it sends back says where a request goes, or is worth more than a public client's.

use std::sync::Arc;
use std::time::Duration;

use oauth2::{AccessToken, RefreshToken};
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};
use tokio::time::Instant;
use url::Url;

use super::callback::CodeAnswer;
use super::client::OAuthClient;
use super::discovery::{ServerMetadata, describe_issuer, has};
use super::error::Result;
use super::error::SignInErrorKind::{Mistaken, Passing};
use super::login::take_code;
use super::record::GrantTerms;
use super::tokens::{CodeRequest, NewTokens, TokenService};
use super::web::Web;
use crate::config::{OidcConfig, SignInSettings};
use crate::upstream::transport::http::HttpClient;

/// Anyone can ask, so the provider gets only so many requests at a time.
const MOST_AT_ONCE: usize = 8;
/// How long the provider's metadata and a registration are used, and how long a failure to get them is.
const KEPT: Duration = Duration::from_secs(3600);
const FAILURE_KEPT: Duration = Duration::from_secs(5);
const BY_HAND: &str =
    "Have the operator register an app whose redirect is this page, and set `client_id` in [server.oidc]";

/// One for each server. The lock is held while the provider is asked, so that it is asked once.
pub struct PageSignIn {
    client: Arc<dyn HttpClient>,
    known: Arc<Mutex<Option<KnownProvider>>>,
    permits: Semaphore,
}

#[derive(Clone, Copy)]
pub struct PageSite<'a> {
    pub config: &'a Arc<OidcConfig>,
    /// The page's own, which the browser is sent back to.
    pub address: &'a str,
}

struct KnownProvider {
    config: Arc<OidcConfig>,
    address: String,
    until: Instant,
    found: Result<Arc<PageProvider>>,
}

struct PageProvider {
    web: Web,
    server: ServerMetadata,
    settings: SignInSettings,
    redirect: Url,
    terms: GrantTerms,
}

/// A sign-in that has begun. The browser goes to `request.url`.
#[derive(Serialize, Deserialize)]
pub struct PageFlow {
    client: OAuthClient,
    request: CodeRequest,
}

#[derive(Deserialize)]
pub struct PageReturn {
    flow: PageFlow,
    /// The query that the browser came back with.
    query: String,
}

#[derive(Serialize, Deserialize)]
pub struct PageRenewal {
    client: OAuthClient,
    token: RefreshToken,
}

#[derive(Serialize)]
pub struct PageTokens {
    token: AccessToken,
    lasts_ms: Option<u64>,
    renewal: Option<PageRenewal>,
}

impl PageSignIn {
    pub fn new(client: Arc<dyn HttpClient>) -> Self {
        Self { client, known: Arc::default(), permits: Semaphore::new(MOST_AT_ONCE) }
    }

    pub async fn begin(&self, site: PageSite<'_>) -> Result<PageFlow> {
        let provider = self.provider(site).await?;
        let page = provider.server.authorization_endpoint.clone();
        let page = page.ok_or_else(|| Mistaken.because("the provider has no sign-in page"))?;
        let request = provider.service(&provider.terms).code_request(page, provider.redirect.clone());
        Ok(PageFlow { client: provider.terms.client.clone(), request })
    }

    pub async fn finish(&self, site: PageSite<'_>, PageReturn { flow, query }: PageReturn) -> Result<PageTokens> {
        let provider = self.provider(site).await?;
        let server = &provider.server;
        let code = take_code(CodeAnswer::read(&query), &flow.request, &server.issuer, server.names_its_issuer())?;
        let terms = provider.terms_with(flow.client);
        let _permit = self.take_permit()?;
        let tokens =
            provider.service(&terms).redeem(flow.request.returning_to(provider.redirect.clone()), code).await?;
        Ok(PageTokens::new(tokens, terms.client))
    }

    pub async fn renew(&self, site: PageSite<'_>, PageRenewal { client, token }: PageRenewal) -> Result<PageTokens> {
        let provider = self.provider(site).await?;
        let terms = provider.terms_with(client);
        let _permit = self.take_permit()?;
        let tokens = provider.service(&terms).refresh(&token).await?;
        Ok(PageTokens::new(NewTokens { refresh: tokens.refresh.or(Some(token)), ..tokens }, terms.client))
    }

    fn take_permit(&self) -> Result<SemaphorePermit<'_>> {
        self.permits.try_acquire().map_err(|_| Passing.because("too many sign-ins are under way; try again"))
    }

    async fn provider(&self, PageSite { config, address }: PageSite<'_>) -> Result<Arc<PageProvider>> {
        let mut known = self.known.clone().lock_owned().await;
        let holds = |known: &&KnownProvider| {
            known.config == *config && known.address == address && Instant::now() < known.until
        };
        if let Some(known) = known.as_ref().filter(holds) {
            return known.found.clone();
        }
        let client = self.client.clone();
        let config = config.clone();
        let address = address.to_string();
        let find = async move {
            let found = PageProvider::find(client, &config, &address).await.map(Arc::new);
            let until = Instant::now() + if found.is_ok() { KEPT } else { FAILURE_KEPT };
            known.insert(KnownProvider { config, address, until, found }).found.clone()
        };
        // It goes on though its request hangs up, or each such request would register an app.
        tokio::spawn(find).await.map_err(|cause| Passing.because(cause.to_string()))?
    }
}

impl PageProvider {
    async fn find(client: Arc<dyn HttpClient>, config: &OidcConfig, address: &str) -> Result<Self> {
        let parse =
            |text: &str| Url::parse(text).map_err(|cause| Mistaken.because(format!("{text} is no URL: {cause}")));
        let web = Web::new(client, &parse(&config.issuer)?);
        let redirect = parse(address)?;
        let server = describe_issuer(&web, &config.issuer).await?;
        let settings = SignInSettings {
            client_id: config.client_id.clone(),
            client_secret: config.client_secret.as_ref().map(|secret| secret.secret().clone()),
            prompts_for_consent: false,
            ..SignInSettings::default()
        };
        let scopes = scopes_to_ask_for(config, &server);
        let client = match (OAuthClient::configured(&settings, &server), &server.registration_endpoint) {
            (Some(client), _) => client,
            (None, Some(endpoint)) => {
                OAuthClient::register(&web, endpoint, &server, &redirect, &scopes, BY_HAND).await?
            }
            (None, None) => {
                return Err(Mistaken.because(format!("the provider lets no app register itself. {BY_HAND}")));
            }
        };
        let terms = GrantTerms {
            issuer: server.issuer.clone(),
            // Entra's audiences are no addresses, and it refuses the parameter.
            resource: Some(config.audience.clone()).filter(|audience| audience.starts_with("http")),
            token_endpoint: server.token_endpoint.clone(),
            revocation_endpoint: None,
            client,
            scopes,
            stepped_up: Vec::new(),
        };
        Ok(Self { web, server, settings, redirect, terms })
    }

    /// A client that has registered itself may be another replica's.
    fn terms_with(&self, client: OAuthClient) -> GrantTerms {
        let client = if self.settings.client_id.is_some() { self.terms.client.clone() } else { client };
        GrantTerms { client, ..self.terms.clone() }
    }

    fn service<'a>(&'a self, terms: &'a GrantTerms) -> TokenService<'a> {
        TokenService { web: &self.web, settings: &self.settings, terms }
    }
}

/// Many providers refuse a request with none.
fn scopes_to_ask_for(config: &OidcConfig, server: &ServerMetadata) -> Vec<String> {
    let usual: &[&str] = if config.scopes.is_empty() { &["openid", "offline_access"] } else { &["offline_access"] };
    let offered = usual.iter().filter(|scope| has(&server.scopes_supported, scope)).map(|scope| scope.to_string());
    config.scopes.iter().cloned().chain(offered).collect()
}

impl PageTokens {
    fn new(NewTokens { token, refresh }: NewTokens, client: OAuthClient) -> Self {
        Self {
            lasts_ms: token.expires_at.map(|end| end.since(token.received_at).as_millis() as u64),
            token: token.access,
            renewal: refresh.map(|token| PageRenewal { client, token }),
        }
    }
}
