//! How an upstream is started or reached.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::{fmt, io};

use reqwest::header::HeaderMap;
use tokio::process::Command;
use url::{Host, Url};

use super::choices::GrantType;
use crate::os::ProcessTree;
use crate::protocol::Revision;

/// The settings whose change takes a new process or connection.
#[derive(Clone, Debug, PartialEq)]
pub struct Launch {
    pub transport: TransportConfig,
    /// `None` is `"auto"`.
    pub protocol: Option<Revision>,
}

/// How an upstream is reached.
#[derive(Clone, Debug, PartialEq)]
pub enum TransportConfig {
    Stdio(Program),
    Http(Endpoint),
}

/// The command that starts a stdio upstream, or that takes a notice.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Program {
    pub command: OsString,
    pub args: Vec<OsString>,
    pub env: BTreeMap<String, String>,
    pub cwd: Option<PathBuf>,
}

impl Program {
    /// Where it runs.
    pub fn folder(&self) -> PathBuf {
        self.cwd.clone().or_else(|| std::env::current_dir().ok()).unwrap_or_default()
    }

    /// With all three streams piped. It inherits every variable but the `private` ones.
    pub fn to_command(&self, private: &[String]) -> Command {
        let mut command = Command::new(ProcessTree::program(&self.command));
        command.args(&self.args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        for variable in private {
            command.env_remove(variable);
        }
        command.envs(&self.env);
        if let Some(cwd) = &self.cwd {
            command.current_dir(cwd);
        }
        command
    }

    /// Why it could not be started, and the fix.
    pub fn explain(&self, cause: &io::Error) -> String {
        let command = self.command.display();
        let hint = match (&self.cwd, cause.kind()) {
            (Some(cwd), _) if !cwd.is_dir() => return format!("its `cwd`, {}, is not a folder", cwd.display()),
            (_, io::ErrorKind::NotFound) if self.args.is_empty() && command.to_string().contains(' ') => {
                "; the program and each argument must be separate items"
            }
            (_, io::ErrorKind::NotFound) => "; install it, or give its full path (hosts often have a short PATH)",
            (_, io::ErrorKind::PermissionDenied) => "; make it executable, or start it through its interpreter",
            _ => "",
        };
        format!("can't run `{command}`: {cause}{hint}")
    }
}

/// The address of an HTTP upstream, and the headers to send it.
#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    pub url: Url,
    pub headers: HeaderMap,
    /// `None` if the URL or the headers have credentials.
    pub sign_in: Option<Arc<SignInSettings>>,
}

/// `[upstreams.NAME.oauth]`, and how to speak of that sign-in.
#[derive(Clone, PartialEq)]
pub struct SignInSettings {
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub client_metadata_url: Option<String>,
    pub scopes: Option<Vec<String>>,
    pub callback_port: Option<u16>,
    pub sends_resource: bool,
    pub prompts_for_consent: bool,
    pub grant: GrantType,
    /// The server's URL without its secrets.
    pub shown_url: String,
    pub login_command: String,
}

impl Default for SignInSettings {
    fn default() -> Self {
        Self {
            client_id: None,
            client_secret: None,
            client_metadata_url: None,
            scopes: None,
            callback_port: None,
            sends_resource: true,
            prompts_for_consent: true,
            grant: GrantType::AuthorizationCode,
            shown_url: String::new(),
            login_command: String::new(),
        }
    }
}

impl fmt::Debug for SignInSettings {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "the settings of a sign-in to {}", self.shown_url)
    }
}

/// `None` unless it is an `http` or `https` address.
pub fn web_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// Whether the address is on this machine.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}
