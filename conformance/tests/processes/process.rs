//! Starting a server, talking to it in raw bytes, and watching it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{ChildStdout, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use mcpbelt_conformance::Running;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const STRESS: &str = env!("CARGO_BIN_EXE_stress-server");

/// Far longer than anything here takes. It turns a hang into a failure, and measures nothing.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub struct Process {
    pub child: Running,
    pub home: TempDir,
}

impl Process {
    /// Starts `program` with piped streams, an empty home, and no settings but `variables`.
    pub fn start(program: &str, arguments: &[&str], variables: &[(&str, &str)]) -> Self {
        let home = tempfile::tempdir().unwrap();
        let mut command = Command::new(program);
        command
            .args(arguments)
            .env_clear()
            .env("HOME", home.path())
            .envs(variables.iter().copied());
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self { child: Running(child.spawn().unwrap()), home }
    }

    /// Starts it on a free port of loopback, and returns the address.
    pub fn listen(program: &str, arguments: &[&str], variables: &[(&str, &str)]) -> (Self, String) {
        let variables = [variables, &[("MCPBELT_LISTEN", "127.0.0.1:0")]].concat();
        let mut process = Self::start(program, arguments, &variables);
        let mut log =
            BufReader::new(process.child.stderr.take().unwrap()).lines().map_while(Result::ok);
        let address =
            log.find_map(|line| Some(line.split_once("http://")?.1.strip_suffix("/mcp")?.into()));
        std::thread::spawn(|| log.for_each(drop));
        (process, address.expect("the server says where it listens"))
    }

    pub fn send(&mut self, line: impl ToString) {
        self.child.stdin.as_mut().unwrap().write_all((line.to_string() + "\n").as_bytes()).unwrap();
    }

    pub fn messages(&mut self) -> impl Iterator<Item = Value> + use<> {
        let stdout: ChildStdout = self.child.stdout.take().unwrap();
        BufReader::new(stdout).lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap())
    }

    pub fn close_stdin(&mut self) {
        self.child.stdin.take();
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn terminate(&self) {
        self.signal(Signal::TERM);
    }

    pub fn exit_status(&mut self) -> ExitStatus {
        eventually(|| self.child.try_wait().unwrap())
    }

    /// The most memory that it has had at once, with its code counted as 10 MiB. That is more than
    /// a release build has in all when idle, and half of what the code of a test build takes.
    #[cfg(target_os = "linux")]
    pub fn peak_mib(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let kib = |name| {
            let line = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
            line.trim_end_matches("kB").trim().parse::<u64>().unwrap()
        };
        (kib("VmHWM:") - kib("RssFile:")) / 1024 + 10
    }
}

#[track_caller]
pub fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn request(id: u64, method: &str, mut params: Value) -> Value {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {"elicitation": {}},
    });
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

pub fn call(id: u64, tool: &str, arguments: Value) -> Value {
    request(id, "tools/call", json!({"name": tool, "arguments": arguments}))
}

/// A call of `sleep` whose first message, progress, shows that it is in flight.
pub fn sleep(id: u64, millis: u64) -> Value {
    let mut call = call(id, "sleep", json!({"amount": millis}));
    call["params"]["_meta"]["progressToken"] = json!(id);
    call
}

pub fn text(response: &Value) -> &str {
    response["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{response}"))
}

pub fn connect(address: &str) -> TcpStream {
    let socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket
}

/// The head of a POST whose connection is closed after the reply.
pub fn head(method: &str, name: &str, length: usize) -> String {
    format!(
        "POST /mcp HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: {length}\r\n\
         MCP-Protocol-Version: 2026-07-28\r\nMcp-Method: {method}\r\nMcp-Name: {name}\r\n\r\n"
    )
}

pub fn send(address: &str, request: &Value) -> TcpStream {
    let name = request["params"]["name"].as_str().or(request["params"]["taskId"].as_str());
    send_text(
        address,
        request["method"].as_str().unwrap(),
        name.unwrap_or_default(),
        &request.to_string(),
    )
}

pub fn send_text(address: &str, method: &str, name: &str, body: &str) -> TcpStream {
    let mut socket = connect(address);
    socket.write_all((head(method, name, body.len()) + body).as_bytes()).unwrap();
    socket
}

pub fn read_all(mut socket: impl Read) -> String {
    let mut response = String::new();
    socket.read_to_string(&mut response).unwrap();
    response
}

pub fn post(address: &str, request: &Value) -> Value {
    let response = read_all(send(address, request));
    serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap()
}
