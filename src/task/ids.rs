//! The small values that name tasks, processes and callers.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use uuid::Uuid;

macro_rules! uuid_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(Uuid);

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(out)
            }
        }

        impl FromStr for $name {
            type Err = uuid::Error;

            fn from_str(text: &str) -> Result<Self, uuid::Error> {
                text.parse().map(Self)
            }
        }
    };
}

uuid_type!(TaskId);
uuid_type!(
    /// One run of `lro`.
    ProcessId
);
uuid_type!(
    /// Stands for a longer text where only equality matters.
    Digest
);

/// Names one request's leaving of a task. A write whose answer is lost is made again, and must count once.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Departure(u32);

impl Departure {
    pub fn random() -> Self {
        Self(rand::random())
    }
}

impl TaskId {
    pub fn random() -> Self {
        Self(uuid::Builder::from_random_bytes(rand::random()).into_uuid())
    }

    pub fn could_start_with(text: &str) -> bool {
        (1..=36).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
    }
}

impl ProcessId {
    pub fn random() -> Self {
        Self(Uuid::new_v4())
    }
}

impl Digest {
    pub fn of(parts: &[impl AsRef<[u8]>]) -> Self {
        let mut hash = Sha256::new();
        for part in parts.iter().map(AsRef::as_ref) {
            hash.update((part.len() as u64).to_le_bytes());
            hash.update(part);
        }
        let hash = hash.finalize();
        Self(Uuid::from_bytes(std::array::from_fn(|index| hash[index])))
    }

    pub fn to_u64(self) -> u64 {
        self.0.as_u64_pair().0
    }
}

/// Who a call belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Caller {
    /// The local user with one config or one command line. The user's id comes first, before a colon.
    Local(Arc<str>),
    /// The name of a bearer token.
    Token(Arc<str>),
    /// Whom an OIDC token names.
    Subject(Arc<str>),
    /// Anyone who reaches a server without tokens.
    Anonymous,
}

impl Caller {
    /// From the way that it is shown, or from its key.
    pub fn named(name: &str) -> Self {
        match name.split_once(':') {
            Some(("local", rest)) => Self::Local(rest.into()),
            Some(("token", rest)) => Self::Token(rest.into()),
            Some(("oidc", rest)) => Self::Subject(rest.into()),
            _ if name == "anonymous" => Self::Anonymous,
            _ => Self::Token(name.into()),
        }
    }

    /// Differs between any two callers, whatever their names.
    pub fn key(&self) -> String {
        match self {
            Self::Local(name) => format!("local:{name}"),
            Self::Token(name) => format!("token:{name}"),
            Self::Subject(name) => format!("oidc:{name}"),
            Self::Anonymous => "anonymous".into(),
        }
    }

    /// Whether its requests come from one party, so that they may see each other's tasks.
    pub fn is_known(&self) -> bool {
        *self != Self::Anonymous
    }

    /// Whether it has shown a token of either kind.
    pub fn has_token(&self) -> bool {
        matches!(self, Self::Token(_) | Self::Subject(_))
    }

    /// Whether both are the same local user, whatever their configs and command lines.
    pub fn is_same_local_user(&self, other: &Self) -> bool {
        matches!((self, other), (Self::Local(one), Self::Local(other)) if one.split(':').next() == other.split(':').next())
    }
}

/// No two callers look alike: a token's name stands alone only if it reads as one.
impl fmt::Display for Caller {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Token(name) if Self::named(name) == *self => out.write_str(name),
            other => out.write_str(&other.key()),
        }
    }
}
