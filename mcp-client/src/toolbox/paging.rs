//! Cutting a result that would flood the model, and reading the rest of it in pages.

use mcpbelt_core::internal::from_text;
use mcpbelt_core::{CallToolResult, Content, ResourceContents, parsed_size};
use serde_json::{Value, json};

use super::Round;
use super::builtin::Builtin;
use crate::ids::{digest, random_id};
use crate::wire::encode;
use crate::{BoxError, unparsed};

const MIN_PAGE_BYTES: usize = 200;

/// Two texts whose trees are no larger are compared as values.
const COMPARED_BYTES: usize = 4 * 1024 * 1024;

/// The text that a block puts before the model. Pictures and sounds cost it little.
fn text_of(block: &Content) -> Option<&str> {
    match block {
        Content::Resource(embedded) => match &embedded.resource {
            ResourceContents::Text(contents) => Some(&contents.text),
            ResourceContents::Blob(_) => None,
        },
        block => block.as_text(),
    }
}

/// Whether a result's text is its structured form once more, as it usually is. SDKs put a value that
/// is no object into one with a single member.
fn is_written_in(json: &str, text: &str) -> bool {
    let is_small =
        |it: &str| it.len() <= COMPARED_BYTES && parsed_size(it.as_bytes()) <= COMPARED_BYTES;
    if !is_small(json) || !is_small(text) {
        return is_spelled_as(json, text)
            || wrapped(json).is_some_and(|it| is_spelled_as(it, text));
    }
    let (Some(structured), parsed) = (&from_text(json), from_text(text)) else { return false };
    let is_it = |value: &Value| value == text || Some(value) == parsed.as_ref();
    let wrapper = structured.as_object().filter(|members| members.len() == 1);
    is_it(structured) || wrapper.is_some_and(|members| members.values().all(is_it))
}

/// Whether `json` is this text as a string, or differs from it only in the space between its tokens.
fn is_spelled_as(json: &str, text: &str) -> bool {
    fn tokens(json: &str) -> impl Iterator<Item = u8> {
        let (mut is_in_string, mut is_escaped) = (false, false);
        json.bytes().filter(move |&byte| {
            is_in_string ^= byte == b'"' && !is_escaped;
            is_escaped = byte == b'\\' && !is_escaped;
            is_in_string || !byte.is_ascii_whitespace()
        })
    }
    json == text
        || tokens(json).eq(tokens(text))
        || serde_json::from_str::<String>(json).is_ok_and(|it| it == text)
}

/// What follows an object's first key, which is its value if there is no other.
fn wrapped(json: &str) -> Option<&str> {
    let (key, value) = json.strip_prefix('{')?.strip_suffix('}')?.split_once(':')?;
    serde_json::from_str::<String>(key).is_ok().then_some(value)
}

/// The first page of `text`, which ends with a line if one ends near there, and the rest.
fn split_page(text: &str, bytes: usize) -> (&str, &str) {
    let end = text.floor_char_boundary(bytes);
    let line_end = text[..end].rfind('\n').map(|at| at + 1);
    text.split_at(line_end.filter(|at| end < text.len() && *at > end - end / 10).unwrap_or(end))
}

impl Round<'_> {
    /// Cuts a result to the limit `result_bytes`, with a notice on how to read the rest. A tool
    /// that is listed directly has promised its `structuredContent` if it has an output schema or
    /// shows a view, so set `keep_structured` for its results.
    pub async fn truncate(&self, result: CallToolResult, keep_structured: bool) -> CallToolResult {
        self.truncate_with_origin(None, result, keep_structured).await
    }

    /// Runs `work`, each of whose tools' results must then be [truncated](Self::truncate) with this
    /// `keep_structured`. Under a [budget](crate::Builder::budget), structured content that would only
    /// be cut into pages is not parsed, and so takes a hundredth of the memory.
    pub async fn before_truncating<T>(
        &self,
        keep_structured: bool,
        work: impl Future<Output = T>,
    ) -> T {
        unparsed::accepting(!keep_structured, work).await
    }

    /// The same as [`truncate`](Self::truncate), with a line on its `origin` in the notice of each further page.
    pub(super) async fn truncate_with_origin(
        &self,
        origin: Option<String>,
        mut result: CallToolResult,
        keep_structured: bool,
    ) -> CallToolResult {
        let limit = self.toolbox.limits.result_bytes.max(MIN_PAGE_BYTES);
        let as_link = |block: &Content| {
            matches!(block, Content::ResourceLink(_)).then(|| json!(block).to_string())
        };
        if result.content.iter().filter_map(as_link).map(|link| link.len()).sum::<usize>() > limit {
            for block in &mut result.content {
                if let Some(link) = as_link(block) {
                    *block = Content::text(link);
                }
            }
        }
        let texts = || result.content.iter().filter_map(text_of);
        let is_oversized = |it: &mut Value| {
            unparsed::is_placeholder(it) || !keep_structured && it.to_string().len() > limit
        };
        let oversized = result.structured_content.take_if(is_oversized).map(unparsed::into_json);
        if oversized.is_none() && texts().map(str::len).sum::<usize>() <= limit {
            return result;
        }
        let mut whole = texts().collect::<Vec<_>>().join("\n");
        result.content.retain(|block| text_of(block).is_none());
        match oversized {
            Some(json) if whole.is_empty() => whole = json,
            Some(json) if !is_written_in(&json, &whole) => {
                whole.reserve_exact(json.len() + 1);
                whole.extend(["\n", &json]);
            }
            _ => {}
        }
        // Twice, since the allocator seldom gives back the buffer that the text was read into.
        let _held = self.toolbox.memory().taken(|| 2 * whole.len() + parsed_size(&encode(&result)));
        let (first, rest) = split_page(&whole, limit);
        let notice = match self.store_pages(rest, limit, origin).await {
            _ if rest.is_empty() => "[Its structured form is left out, for its size.]".into(),
            Ok(next) => format!("[The result has {} bytes, and was cut here. {next}]", whole.len()),
            Err(error) => format!(
                "[The result has {} bytes, and was cut here. The rest could not be kept: {error}]",
                whole.len()
            ),
        };
        result.content.splice(..0, [Content::text(first), Content::text(notice)]);
        result
    }

    /// Keeps the pages after the first, and says how to read the next.
    async fn store_pages(
        &self,
        text: &str,
        page_bytes: usize,
        origin: Option<String>,
    ) -> Result<String, BoxError> {
        let (limits, id) = (&self.toolbox.limits, &random_id()[..16]);
        let (mut left, lost) = text.split_at(text.floor_char_boundary(limits.kept_bytes));
        let mut pages = Vec::new();
        while !left.is_empty() {
            let page;
            (page, left) = split_page(left, page_bytes);
            pages.push(page);
        }
        let last = pages.len() + 1;
        let after = |number: usize| match (number < last, lost.len()) {
            (true, _) => format!("Page {number} of {last}. {}", self.how_to_read(id, number + 1)),
            (false, 0) => format!("Page {last} of {last}."),
            (false, lost) => format!("The last {lost} bytes are past the limit `kept_bytes`."),
        };
        self.pages.reserve(text.len() - lost.len(), limits.kept_ttl)?;
        let origin = origin.map(|line| line + " ").unwrap_or_default();
        for (number, page) in (2..).zip(pages) {
            // A notice has no line break in it.
            let kept = format!("[{origin}{}]\n{page}", after(number));
            self.pages.put(&self.page_name(id, number), &kept, limits.kept_ttl).await?;
        }
        Ok(after(1))
    }

    fn how_to_read(&self, id: &str, page: usize) -> String {
        let (name, arguments) = (Builtin::ReadMore.name(), json!({"id": id, "page": page}));
        if self.toolbox.passes_through {
            return format!("For more, call {name} with {arguments}.");
        }
        format!(
            r#"For more, use call_read_only_tool with {{"name":"{name}","arguments":{arguments}}}."#
        )
    }

    fn page_name(&self, id: &str, number: usize) -> String {
        digest(&("page 1", &self.caller.id, id, number))
    }

    pub(super) async fn read_more(&self, id: &str, page: usize) -> Result<CallToolResult, String> {
        let kept = self.pages.get(&self.page_name(id, page)).await.map_err(|it| it.to_string())?;
        match kept.as_ref().and_then(|kept| kept.split_once('\n')) {
            Some((notice, page)) => Ok(CallToolResult::new([page.into(), notice.into()])),
            None => Err(format!(
                "There is no such page. Pages are numbered from 2, as the first was in the result, \
                 and are kept for {} minutes. After that, call the tool again.",
                self.toolbox.limits.kept_ttl.as_secs().div_ceil(60)
            )),
        }
    }
}
