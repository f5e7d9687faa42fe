//! The token that tells a server who is calling, where that can change while a connection lasts.

use std::collections::VecDeque;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use reqwest::header::HeaderValue;
use uuid::Uuid;

use super::challenge::Challenge;
use crate::config::{Endpoint, Secrets};
use crate::upstream::error::UpstreamError;
use crate::upstream::need::SignInNeed;

pub const FIXED_TOKEN_ADVICE: &str = r#"Give it a valid token with headers = { Authorization = "Bearer ${TOKEN}" }, or after --url with --bearer-from TOKEN"#;

/// Older tokens have run out.
const TOKENS_KEPT: usize = 4;

pub trait Authorizers: Send + Sync {
    /// `None` if the server has fixed credentials.
    fn of(&self, endpoint: &Endpoint) -> Option<Arc<dyn Authorizer>>;
}

/// One for each connection.
#[async_trait]
pub trait Authorizer: Send + Sync {
    /// Asked before each HTTP request. With an error, that is not sent.
    async fn bearer(&self) -> Result<Option<Bearer>, UpstreamError>;

    /// The server has turned away a request that was sent with this token, and has not run it.
    async fn remedy(&self, sent: Option<&Bearer>, challenge: Challenge) -> Result<Remedy, UpstreamError>;
}

#[derive(Clone)]
pub struct Bearer {
    pub header: HeaderValue,
    /// Tells its token from the next.
    pub serial: Uuid,
}

/// The latest tokens of one connection, which its server may quote.
#[derive(Default)]
pub struct SentTokens(Mutex<VecDeque<Bearer>>);

#[derive(Clone)]
pub enum Remedy {
    /// There is another token now.
    Resend,
    SignIn(SignInAdvice),
    /// With what the user can do.
    None(String),
}

#[derive(Clone)]
pub struct SignInAdvice {
    pub text: String,
    pub need: Arc<dyn SignInNeed>,
}

/// How a request was authorized. It travels in the response's extensions.
#[derive(Clone, Default)]
pub struct Authorization {
    pub had_token: bool,
    /// If the server has turned it away.
    pub remedy: Option<Remedy>,
}

impl SentTokens {
    /// Returns whether it is the connection's first.
    pub fn add(&self, bearer: &Bearer) -> bool {
        let mut sent = self.0.lock();
        let is_first = sent.is_empty();
        if sent.iter().all(|known| known.serial != bearer.serial) {
            sent.push_front(bearer.clone());
            sent.truncate(TOKENS_KEPT);
        }
        is_first
    }

    pub fn secrets(&self) -> Secrets {
        let mut secrets = Secrets::default();
        for bearer in &*self.0.lock() {
            secrets.add(bearer.header.to_str().unwrap_or_default().trim_start_matches("Bearer "));
        }
        secrets
    }
}

impl Authorization {
    pub fn take_from(response: &mut reqwest::Response) -> Self {
        response.extensions_mut().remove().unwrap_or_default()
    }

    pub fn certain_need(&self) -> Option<&Arc<dyn SignInNeed>> {
        match &self.remedy {
            Some(Remedy::SignIn(advice)) if advice.need.is_certain() => Some(&advice.need),
            _ => None,
        }
    }
}
