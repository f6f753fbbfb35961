//! Weighing what a server has written before it is parsed, and mending what the parser refuses. Every
//! message that a client reads passes here.

use bytes::Bytes;
use mcpbelt_core::internal::{Mending, objects_in, on_one_thread, split_batch};
use mcpbelt_core::{
    Charge, Flaw, FlawKind, Message, Notification, Rejection, Response, parsed_size,
};

use crate::blocking::PARSING;
use crate::flaws::FlawReporter;
use crate::memory::Memory;
use crate::traffic::Tap;
use crate::unparsed::Place;
use crate::{Error, Limits};

/// Up to these a message is weighed, and parsed, within a millisecond or two.
const CHEAP_TO_WEIGH: usize = 256 * 1024;
const CHEAP_TO_PARSE: usize = 1024 * 1024;

/// Structured content whose tree would be larger stays text, where its reader accepts that.
const LARGE_TREE: usize = 8 * 1024 * 1024;

/// A message is copied once as it is read into its type, cut, or passed on.
const COPIES: usize = 2;

/// Why a member of a batch is no message takes far more memory than that member was charged.
const MAX_REJECTIONS: usize = 100;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The limits on what is read.
#[derive(Clone)]
pub(crate) struct Intake {
    pub(crate) message_bytes: usize,
    parsed_bytes: usize,
    log_bytes: usize,
    pub(crate) memory: Memory,
    pub(crate) flaws: FlawReporter,
    pub(crate) tap: Tap,
}

/// One message, or those of a batch.
pub(crate) struct Parsed {
    pub(crate) messages: Vec<Result<Message, Rejection>>,
    pub(crate) charge: Charge,
    /// They stood among other text, so a log may only be quoting them.
    pub(crate) has_stray_text: bool,
}

impl Parsed {
    /// The client's ids and progress tokens are numbers, whatever the server makes of them.
    fn new(mut messages: Vec<Result<Message, Rejection>>, charge: Charge) -> Self {
        for message in messages.iter_mut().flatten() {
            match message {
                Message::Response(Response { id: Some(id), .. }) => id.unquote(),
                Message::Notification(Notification::Progress(it)) => it.progress_token.unquote(),
                _ => {}
            }
        }
        Self { messages, charge, has_stray_text: false }
    }
}

impl Intake {
    pub(crate) fn new(limits: &Limits, flaws: FlawReporter, tap: Tap) -> Self {
        let Limits { message_bytes, parsed_bytes, log_bytes, .. } = *limits;
        Self { message_bytes, parsed_bytes, log_bytes, memory: limits.memory.clone(), flaws, tap }
    }

    /// `charge` is what the bytes were charged as they came. `place` is asked only for a large message.
    pub(crate) async fn parse(
        &self,
        bytes: &Bytes,
        charge: Charge,
        place: impl FnOnce() -> Option<Place>,
    ) -> Result<Parsed, Error> {
        let tree = (bytes.len() <= CHEAP_TO_WEIGH).then(|| parsed_size(bytes));
        if let Some(tree) = tree.filter(|tree| *tree <= CHEAP_TO_PARSE) {
            return self.parse_whole(bytes, tree, charge);
        }
        // Without a budget, a result is always checked against its schema.
        let has_budget = self.memory.0.is_some();
        let place = place().filter(|_| has_budget);
        let (intake, bytes) = (self.clone(), bytes.clone());
        let parse = move || intake.parse_large(&bytes, charge, place);
        Box::pin(PARSING.run(move || if has_budget { on_one_thread(parse) } else { parse() })).await
    }

    fn parse_large(
        &self,
        bytes: &[u8],
        mut charge: Charge,
        place: Option<Place>,
    ) -> Result<Parsed, Error> {
        let tree = parsed_size(bytes);
        let find = |place: Place| {
            let message = str::from_utf8(bytes).ok()?;
            let span = place.find(message)?;
            let (before, json, after) =
                (&message[..span.start], &message[span.clone()], &message[span.end..]);
            let own_tree = parsed_size(json.as_bytes());
            let is_worth_it = own_tree > LARGE_TREE.max(2 * json.len());
            is_worth_it.then_some((place, [before, "null", after], json, own_tree))
        };
        let Some((place, rest, json, own_tree)) =
            place.filter(|_| tree > LARGE_TREE).and_then(find)
        else {
            return self.parse_whole(bytes, tree, charge);
        };
        let tree = tree.saturating_sub(own_tree) + json.len();
        self.reserve(&mut charge, bytes.len(), tree)?;
        let rest = rest.concat();
        let mut message = match Message::parse(rest.as_bytes()) {
            Ok(message) => Ok(message),
            Err(_) => self.mend(rest.as_bytes(), &mut charge, &mut (bytes.len(), json.len()))?,
        };
        if let Ok(Message::Response(Response { result: Ok(result), .. })) = &mut message {
            place.fill(result, json);
        }
        Ok(Parsed::new(vec![message], charge))
    }

    #[expect(deprecated, reason = "logging is deprecated, but has to work")]
    fn parse_whole(&self, bytes: &[u8], tree: usize, mut charge: Charge) -> Result<Parsed, Error> {
        self.reserve(&mut charge, bytes.len(), tree)?;
        let messages = match split_batch(bytes) {
            Some(members) => members.map(|member| Message::parse(member).map(Ok)).collect(),
            None => Message::parse(bytes).map(|message| vec![Ok(message)]),
        };
        let mut parsed = match messages {
            Ok(messages) => Parsed::new(messages, charge),
            Err(rejection) => self.salvage(bytes, charge, rejection)?,
        };
        if bytes.starts_with(BYTE_ORDER_MARK) {
            self.flaws.report(&Flaw::new(FlawKind::StrayText, ""));
        }
        if tree > self.log_bytes
            && let [Ok(Message::Notification(Notification::Progress(_) | Notification::Log(_)))] =
                &parsed.messages[..]
        {
            tracing::debug!("a notification was dropped, at the limit `log_bytes`");
            parsed.messages.clear();
        }
        Ok(parsed)
    }

    /// Mends each object in a text that the parser has refused.
    fn salvage(&self, text: &[u8], mut charge: Charge, why: Rejection) -> Result<Parsed, Error> {
        let (mut messages, mut rejections, mut held) = (Vec::new(), 0, (text.len(), 0));
        let mut stray_bytes = significant_bytes(text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text));
        for object in objects_in(text) {
            stray_bytes -= significant_bytes(object);
            let message = self.mend(object, &mut charge, &mut held)?;
            rejections += usize::from(message.is_err());
            if rejections > MAX_REJECTIONS {
                break;
            }
            messages.push(message);
        }
        if messages.is_empty() {
            messages.push(Err(why));
        }
        let has_stray_text = stray_bytes > 0;
        if has_stray_text && messages.iter().any(Result::is_ok) {
            self.flaws.report(&Flaw::new(FlawKind::StrayText, ""));
            messages.retain(|message| !message.as_ref().is_ok_and(may_be_our_own));
        }
        Ok(Parsed { has_stray_text, ..Parsed::new(messages, charge) })
    }

    /// `held` is what the text's other messages take so far, as text and as trees. Each is weighed
    /// anew, since one stray quote before it makes all of its structure look like a string.
    fn mend(
        &self,
        json: &[u8],
        charge: &mut Charge,
        (length, tree): &mut (usize, usize),
    ) -> Result<Result<Message, Rejection>, Error> {
        let mending = Mending::new(json);
        *tree += mending.parsed_size();
        self.reserve(charge, *length + mending.copy_size(), *tree)?;
        let Some((message, flaws)) = mending.read_from_server() else {
            return Ok(Message::parse(json));
        };
        self.flaws.report_all(flaws);
        Ok(Ok(message))
    }

    fn reserve(&self, charge: &mut Charge, length: usize, tree: usize) -> Result<(), Error> {
        if tree > self.parsed_bytes {
            return Err(Error::Limit { name: "parsed_bytes", value: self.parsed_bytes });
        }
        Ok(self.memory.grow(charge, length.saturating_add(tree.saturating_mul(COPIES)))?)
    }
}

/// How many of the bytes are more than what may stand between the members of a batch.
fn significant_bytes(text: &[u8]) -> usize {
    text.iter().filter(|byte| !byte.is_ascii_whitespace() && !b"[],".contains(byte)).count()
}

/// Servers log what they receive, and to act on that would be to answer ourselves.
fn may_be_our_own(message: &Message) -> bool {
    matches!(message, Message::Request(_) | Message::Notification(Notification::Cancelled(_)))
}
