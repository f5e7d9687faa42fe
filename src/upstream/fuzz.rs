//! For the fuzzer: what servers send.

use axum::http;
use futures_util::FutureExt;
use reqwest::header::WWW_AUTHENTICATE;

use super::Remembered;
use super::repair::repair;
use super::transport::http::Challenge;
use super::transport::http::arrivals::Arrivals;
use super::transport::http::events::EventReader;
use super::transport::json_log::JsonLogSieve;
use super::transport::salvage;
use super::wire_id::WireId;
use crate::protocol::{self, ListKind, json};

pub fn responses(bytes: &[u8]) {
    let mut sieve = JsonLogSieve::default();
    salvage::parse(bytes).into_messages().map(|read| sieve.sift(read)).for_each(protocol::fuzz::splice);

    let mut events = EventReader::new(http::Response::new(bytes.to_vec()).into(), 300);
    while !matches!(events.next(&mut Arrivals::new().begin(None)).now_or_never().unwrap(), Ok(None)) {}

    if let Ok(refusal) = http::Response::builder().status(401).header(WWW_AUTHENTICATE, bytes).body("") {
        assert!(Challenge::of(&refusal.into(), &"https://example.com/mcp".parse().unwrap()).is_some());
    }
}

pub fn lists(text: &str) {
    let _ = (Remembered::read(text), WireId::parse(text));
    for kind in ListKind::ALL {
        assert!(repair(kind, text).item.is_none_or(|item| json::is_valid(&item.json)));
    }
}
