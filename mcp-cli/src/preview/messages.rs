//! The log of every message to and from the server, and of its stderr.

use std::collections::VecDeque;
use std::sync::Arc;

use axum::http::HeaderMap;
use mcpbelt_client::Traffic;
use mcpbelt_client::protocol::{RequestId, excerpt};
use serde::{Deserialize, Serialize};

use super::Preview;
use super::clock::now;
use super::field_order::FieldOrders;
use crate::output::concealed;

/// A flood of either leaves the other's.
const KEPT_OF_EACH: usize = 2000;
const KEPT_BYTES: usize = 64 << 20;

/// The feed has so much of each. The page asks for the rest.
const MESSAGE_CHARS: usize = 160;
const STDERR_CHARS: usize = 1000;

/// Whose connection to the server it is.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Peer {
    Page,
    /// The hosts that are connected through `mcpbelt dev`.
    Hosts,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Direction {
    Sent,
    Received,
    Stderr,
}

#[derive(Serialize)]
pub struct Message {
    /// The state's version when it came.
    id: u64,
    at: u64,
    peer: Peer,
    direction: Direction,
    bytes: usize,
    start: String,
    /// `None` for what is not JSON-RPC.
    rpc: Option<Envelope>,
    /// An HTTP request's headers, or a response's status.
    http: Vec<String>,
    #[serde(skip)]
    pub text: Arc<str>,
}

#[derive(Serialize, Deserialize)]
struct Envelope {
    id: Option<RequestId>,
    method: Option<String>,
    error: Option<Code>,
}

#[derive(Serialize, Deserialize)]
struct Code {
    code: i64,
}

impl Message {
    fn of(traffic: Traffic, peer: Peer) -> Option<Self> {
        let (direction, bytes, http) = match traffic {
            Traffic::Sent { message, headers, .. } => {
                (Direction::Sent, message, headers.map(header_lines).unwrap_or_default())
            }
            Traffic::Received { message, status, .. } => {
                let status = status.map(|status| format!("HTTP {status}"));
                (Direction::Received, message, Vec::from_iter(status))
            }
            Traffic::Stderr(line) => (Direction::Stderr, line, Vec::new()),
            _ => return None,
        };
        let text = String::from_utf8_lossy(bytes);
        let (text, rpc, shown): (Arc<str>, _, _) = if direction == Direction::Stderr {
            let plain = anstream::adapter::strip_str(&text).to_string();
            (concealed(&plain).into(), None, STDERR_CHARS)
        } else {
            (text.into(), serde_json::from_slice(bytes).ok(), MESSAGE_CHARS)
        };
        let (start, bytes) = (excerpt(&text, shown).into_owned(), text.len());
        Some(Self { id: 0, at: now(), peer, direction, bytes, start, rpc, http, text })
    }
}

fn header_lines(headers: &HeaderMap) -> Vec<String> {
    let lines = headers.iter().map(|(name, value)| {
        let shown = if value.is_sensitive() { b"***" } else { value.as_bytes() };
        format!("{name}: {}", String::from_utf8_lossy(shown))
    });
    lines.collect()
}

#[derive(Default)]
pub struct MessageLog {
    protocol: Ring,
    stderr: Ring,
}

#[derive(Default)]
struct Ring {
    messages: VecDeque<Message>,
    bytes: usize,
}

impl Ring {
    fn push(&mut self, message: Message) {
        self.bytes += message.bytes;
        while (self.bytes > KEPT_BYTES || self.messages.len() >= KEPT_OF_EACH)
            && let Some(oldest) = self.messages.pop_front()
        {
            self.bytes -= oldest.bytes;
        }
        self.messages.push_back(message);
    }

    fn since(&self, version: u64) -> impl Iterator<Item = &Message> {
        self.messages.range(self.messages.partition_point(|it| it.id <= version)..)
    }
}

impl MessageLog {
    /// In no order between the messages and stderr.
    pub fn since(&self, version: u64) -> impl Iterator<Item = &Message> {
        self.protocol.since(version).chain(self.stderr.since(version))
    }

    pub fn get(&self, id: u64) -> Option<&Message> {
        self.since(id.saturating_sub(1)).find(|message| message.id == id)
    }
}

impl Preview {
    /// What puts a client's traffic on the page.
    pub fn tap(&self, peer: Peer) -> impl Fn(Traffic) + Clone + Send + Sync + use<> {
        let shared = self.state.clone();
        move |traffic| {
            let Some(message) = Message::of(traffic, peer) else { return };
            let orders = match message.direction {
                Direction::Received => FieldOrders::found_in(&message.text),
                _ => FieldOrders::default(),
            };
            shared.change(|state| {
                state.field_orders.extend(orders);
                let MessageLog { protocol, stderr } = &mut state.messages;
                let ring = if message.direction == Direction::Stderr { stderr } else { protocol };
                ring.push(Message { id: state.version, ..message });
            });
        }
    }
}
