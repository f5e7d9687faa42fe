//! The server that a command line names.

use std::ffi::OsString;

use url::Url;

/// The name of the upstream that is given on the command line.
pub const COMMAND_LINE_UPSTREAM: &str = "default";

/// It is one more upstream, besides those of any file.
#[derive(Clone, Debug)]
pub enum GivenServer {
    /// A program and its arguments, taken as they are.
    Command(OsString, Vec<OsString>),
    Remote(GivenRemote),
}

/// Its secrets are in variables, since anyone on the machine can read a command line.
#[derive(Clone, Debug)]
pub struct GivenRemote {
    pub url: GivenUrl,
    /// Each header's name, and the variable that has its value.
    pub header_variables: Vec<(String, String)>,
    pub bearer_variable: Option<String>,
}

#[derive(Clone, Debug)]
pub enum GivenUrl {
    Plain(String),
    InVariable(String),
}

impl GivenServer {
    /// `None` if there are no words.
    pub fn command(words: Vec<OsString>) -> Option<Self> {
        let (program, args) = words.split_first()?;
        Some(Self::Command(program.clone(), args.to_vec()))
    }

    /// Its program or its host, as the rest may hold secrets.
    pub fn shown(&self) -> String {
        match self {
            Self::Command(program, _) => program.display().to_string(),
            Self::Remote(remote) => {
                let url = remote.url.text().and_then(|text| Url::parse(&text).ok());
                url.as_ref().and_then(Url::host_str).unwrap_or("a remote server").into()
            }
        }
    }

    pub fn url(url: String) -> Self {
        Self::Remote(GivenRemote { url: GivenUrl::Plain(url), header_variables: Vec::new(), bearer_variable: None })
    }
}

impl GivenUrl {
    pub fn text(&self) -> Option<String> {
        match self {
            Self::Plain(text) => Some(text.clone()),
            Self::InVariable(variable) => std::env::var(variable).ok(),
        }
    }
}
