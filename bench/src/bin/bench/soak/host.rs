//! A host without Tasks and its model, behind a proxy that sends every answer five times.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::workload::LEGACY;

const COPIES: usize = 5;
const RETRY_PAUSE: Duration = Duration::from_millis(200);

/// Far more failures in a row than the kills can cause.
const RETRIES: usize = 100;

pub struct Host {
    ports: [u16; 3],
    /// `None` in the modern era.
    session: Option<String>,
    last_id: u64,
}

/// The response to a request, whose head has been read.
struct Response {
    head: String,
    body: BufReader<TcpStream>,
}

fn capabilities() -> Value {
    json!({"elicitation": {"form": {}}})
}

/// It fits both a confirmation and a form that asks for a name.
fn answer_to(question: &Value) -> Value {
    let wants_name = question["params"]["requestedSchema"]["properties"].get("name").is_some();
    json!({"action": "accept", "content": if wants_name { json!({"name": "Ada"}) } else { json!({}) }})
}

fn retrying<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    for _ in 1..RETRIES {
        if let Ok(output) = attempt() {
            return Ok(output);
        }
        std::thread::sleep(RETRY_PAUSE);
    }
    attempt()
}

/// Runs `send` several times at once.
fn copies<T: Send>(send: impl Fn() -> Result<T> + Sync) -> Result<Vec<T>> {
    std::thread::scope(|scope| {
        let all = Vec::from_iter((0..COPIES).map(|_| scope.spawn(&send)));
        all.into_iter().map(|copy| copy.join().expect("a copy does not panic")).collect()
    })
}

impl Host {
    pub fn modern(ports: [u16; 3]) -> Self {
        Self { ports, session: None, last_id: 0 }
    }

    pub fn legacy(ports: [u16; 3]) -> Result<Self> {
        let host = Self::modern(ports);
        let params = json!({"protocolVersion": LEGACY, "capabilities": capabilities()});
        let hello = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params});
        let head = retrying(|| host.send("POST", "", &hello.to_string()))?.head;
        let session = head.lines().find_map(|line| line.strip_prefix("mcp-session-id: "));
        Ok(Self { session: Some(session.context("no session")?.into()), ..host })
    }

    /// Returns the text of the tool's result, waiting for it as the model is told to.
    pub fn call(&mut self, tool: &str, arguments: Value) -> Result<String> {
        let mut params = json!({"name": tool, "arguments": arguments});
        loop {
            let result = match self.session {
                Some(_) => retrying(|| self.legacy_call(&params))?,
                None => self.modern_call(params)?,
            };
            let Some(task) = result["_meta"].get("mcpbelt/unfinished") else {
                ensure!(result["isError"] != true, "the call failed: {result}");
                return Ok(result["content"][0]["text"].as_str().unwrap_or_default().into());
            };
            params = json!({"name": "wait_for_task", "arguments": task});
        }
    }

    /// To a replica picked at random. HTTP/1.0 gets a body that is not in chunks.
    fn send(&self, method: &str, headers: &str, body: &str) -> Result<Response> {
        let port = self.ports[fastrand::usize(..self.ports.len())];
        let mut socket = TcpStream::connect(("127.0.0.1", port))?;
        let session = self.session.as_ref().map(|id| format!("Mcp-Session-Id: {id}\r\n"));
        let request = format!(
            "{method} /mcp HTTP/1.0\r\nHost: 127.0.0.1:{port}\r\nContent-Length: {}\r\n\
             Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n\
             {}{headers}\r\n{body}",
            body.len(),
            session.unwrap_or_default()
        );
        socket.write_all(request.as_bytes())?;
        let (mut head, mut body) = (String::new(), BufReader::new(socket));
        while !head.ends_with("\r\n\r\n") {
            ensure!(body.read_line(&mut head)? > 0, "the connection broke");
        }
        Ok(Response { head, body })
    }

    fn modern_call(&self, mut params: Value) -> Result<Value> {
        params["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": capabilities(),
        });
        let mut result = retrying(|| self.modern_round(&params))?;
        while let Some(questions) = result["inputRequests"].as_object() {
            let answers = questions.iter().map(|(key, question)| (key, answer_to(question)));
            params["inputResponses"] = Value::from_iter(answers);
            params["requestState"] = result["requestState"].take();
            let mut results = copies(|| retrying(|| self.modern_round(&params)))?;
            result = results.swap_remove(fastrand::usize(..COPIES));
        }
        Ok(result)
    }

    fn modern_round(&self, params: &Value) -> Result<Value> {
        let name = params["name"].as_str().unwrap_or_default();
        let headers = format!(
            "MCP-Protocol-Version: 2026-07-28\r\nMcp-Method: tools/call\r\nMcp-Name: {name}\r\n"
        );
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        self.read_reply(self.send("POST", &headers, &call.to_string())?, &mut None)
    }

    /// A stream that breaks is resumed if it had an id, as the SDKs do.
    fn legacy_call(&mut self, params: &Value) -> Result<Value> {
        self.last_id += 1;
        let call =
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": "tools/call", "params": params});
        let (mut response, mut last_event) = (self.send("POST", "", &call.to_string())?, None);
        loop {
            match (self.read_reply(response, &mut last_event), &last_event) {
                (Err(_), Some(id)) => {
                    response =
                        retrying(|| self.send("GET", &format!("Last-Event-ID: {id}\r\n"), ""))?;
                }
                (reply, _) => return reply,
            }
        }
    }

    /// Answers the questions on the way. `last_event` is left empty if there is nothing to resume.
    fn read_reply(&self, mut response: Response, last_event: &mut Option<String>) -> Result<Value> {
        let result = |mut reply: Value| match reply["result"].take() {
            Value::Null => bail!("no result: {reply}"),
            result => Ok(result),
        };
        if !response.head.contains("text/event-stream") {
            let mut json = String::new();
            *last_event = None;
            response.body.read_to_string(&mut json)?;
            return result(serde_json::from_str(&json)?);
        }
        let mut id = None;
        for line in response.body.lines() {
            let line = line?;
            id = line.strip_prefix("id: ").map(String::from).or(id);
            let Some(data) = line.strip_prefix("data: ") else { continue };
            let message: Value =
                if data.is_empty() { Value::Null } else { serde_json::from_str(data)? };
            last_event.clone_from(&id);
            if message["method"] == "elicitation/create" {
                let answer =
                    json!({"jsonrpc": "2.0", "id": message["id"], "result": answer_to(&message)});
                copies(|| retrying(|| self.send("POST", "", &answer.to_string())))?;
            } else if message.get("id").is_some() {
                *last_event = None;
                return result(message);
            }
        }
        bail!("the stream broke")
    }
}
