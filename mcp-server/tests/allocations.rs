//! The hot path, guarded by a count that no load on the machine can move. It is a binary of its
//! own, since counting replaces the allocator.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use http_body::{Frame, SizeHint};
use http_body_util::{BodyExt, Full};
use mcpbelt_server::protocol::{parsed_size, value_size};
use mcpbelt_server::{Args, HttpService, Server, Tool};
use serde_json::{Value, json};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Echo {
    text: String,
}

fn with_tools(count: usize) -> HttpService {
    let tool =
        |number| Tool::new(format!("echo{number}"), "", async |Args(it): Args<Echo>| it.text);
    (0..count).map(tool).fold(Server::new("counted", "1.0.0"), Server::tool).into_service()
}

/// Of the second such request, from its bytes to those of its reply: how many, and how large.
fn allocations(service: &HttpService, method: &str, mut params: Value) -> (u64, u64) {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": "counter", "version": "1.0.0"},
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let count = || {
        let mut request = http::Request::post("/mcp")
            .header("mcp-protocol-version", "2026-07-28")
            .header("mcp-method", method);
        request = params["name"]
            .as_str()
            .into_iter()
            .fold(request, |it, name| it.header("mcp-name", name));
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        let (request, mut reply) =
            (request.body(Full::new(bytes::Bytes::from(body.to_string()))).unwrap(), None);
        // With no runtime at all: the usual call neither spawns nor sets a timer.
        let counted =
            allocation_counter::measure(|| reply = service.respond(request).now_or_never());
        let reply =
            reply.unwrap().into_body().collect().now_or_never().unwrap().unwrap().to_bytes();
        let reply: Value = serde_json::from_slice(&reply).unwrap();
        assert!(
            reply["result"]["resultType"] == "complete" && reply["result"]["isError"] != true,
            "{reply}"
        );
        (counted.count_total, counted.bytes_total)
    };
    count();
    count()
}

/// With `arbitrary_precision`, which `.ci/run` also tries, a number is a string.
fn most(usually: u64, with_long_numbers: u64) -> u64 {
    if serde_json::from_str::<Value>("1e999").is_ok() { with_long_numbers } else { usually }
}

#[test]
fn a_call_allocates_little_and_copies_its_text_twice() {
    let echo = |text: &str| {
        allocations(
            &with_tools(1),
            "tools/call",
            json!({"name": "echo0", "arguments": {"text": text}}),
        )
    };
    let (small, large) = (echo("hi"), echo(&"x".repeat(100_000)));
    assert!(small.0 <= most(26, 31) && small.1 <= most(7500, 9000), "{small:?}");
    assert!(large.0 <= small.0 + 1 && large.1 <= small.1 + 200_500, "{large:?}");
}

#[test]
fn a_list_of_many_tools_allocates_no_more_than_one_of_few() {
    let [few, many] =
        [2, 500].map(|count| allocations(&with_tools(count), "tools/list", json!({})));
    assert!(many == few && few.0 <= most(17, 20), "{few:?}, {many:?}");
}

#[test]
fn a_length_that_is_only_promised_is_given_no_room() {
    struct Promise(Option<bytes::Bytes>);
    impl http_body::Body for Promise {
        type Data = bytes::Bytes;
        type Error = Infallible;

        fn poll_frame(
            mut self: Pin<&mut Self>,
            _: &mut Context<'_>,
        ) -> Poll<Option<Result<Frame<Self::Data>, Infallible>>> {
            Poll::Ready(self.0.take().map(|data| Ok(Frame::data(data))))
        }

        fn size_hint(&self) -> SizeHint {
            SizeHint::with_exact(4_000_000)
        }
    }
    let request = http::Request::post("/mcp").body(Promise(Some("{".into()))).unwrap();
    let service = with_tools(1);
    let counted =
        allocation_counter::measure(|| _ = service.respond(request).now_or_never().unwrap());
    assert!(counted.bytes_total < 100_000, "{counted:?}");
}

#[test]
fn the_estimate_of_what_json_takes_is_no_less_than_it_does_and_not_far_more() {
    let fields = |count| Value::from_iter((0..count).map(|n: u32| (format!("field {n}"), n)));
    let record =
        json!({"id": 12, "name": "A \"quoted\" {name}: \\", "tags": ["a", "b"], "at": {"x": 0.5}});
    for item in
        [json!({"": 0}), json!(0), json!("word"), json!([[1]]), record, fields(12), fields(500)]
    {
        let text = json!(vec![&item; 1024]).to_string();
        let mut tree = Value::Null;
        let taken = allocation_counter::measure(|| tree = serde_json::from_str(&text).unwrap());
        let (taken, estimate) = (taken.bytes_current as usize, parsed_size(text.as_bytes()));
        // With `arbitrary_precision` each number is a string too.
        let (least, most) = (taken * 10 / most(10, 16) as usize, taken * 5 / 2);
        assert!((least..=most).contains(&estimate), "{item}: {estimate} for {taken}");
        assert!(value_size(&tree).abs_diff(estimate) <= estimate / 50, "{item}");
    }
}
