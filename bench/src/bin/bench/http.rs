//! Load over HTTP, from wrk.

use std::fmt::Write as _;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::server::Server;
use crate::workload::Workload;

/// Returns the head and the body of the reply.
pub fn post(server: &Server, headers: &[(&str, &str)], message: &Value) -> Result<[String; 2]> {
    let body = message.to_string();
    let mut request =
        format!("POST /mcp HTTP/1.0\r\nHost: localhost\r\nContent-Length: {}\r\n", body.len());
    for (name, value) in headers {
        write!(request, "{name}: {value}\r\n")?;
    }
    let (mut socket, mut response) = (TcpStream::connect(server.address)?, String::new());
    socket.write_all(format!("{request}\r\n{body}").as_bytes())?;
    socket.read_to_string(&mut response)?;
    let (head, reply) = response.split_once("\r\n\r\n").context("the reply is not HTTP")?;
    Ok([head.into(), reply.into()])
}

/// Sends the request once, and returns the body of the reply if it is right.
pub fn checked_reply(server: &Server, workload: &Workload) -> Result<String> {
    let [_, reply] = post(server, &workload.headers(), &workload.request)?;
    workload.check(reply.as_bytes())?;
    Ok(reply)
}

/// One run. Every reply must have status 200 and be the very bytes of one that was checked.
pub fn cpu_micros_per_request(
    server: &Server,
    workload: &Workload,
    seconds: u64,
    scratch: &Path,
) -> Result<f64> {
    std::fs::write(scratch.join("expected"), checked_reply(server, workload)?)?;
    let (url, before) = (format!("http://{}/mcp", server.address), server.cpu_time()?);
    let requests = load(&url, workload, include_str!("load.lua"), seconds, scratch)?;
    Ok((server.cpu_time()? - before).as_secs_f64() * 1e6 / requests)
}

/// Runs wrk with a script that counts wrong replies. Returns how many requests there were.
pub fn load(
    url: &str,
    workload: &Workload,
    script: &str,
    seconds: u64,
    scratch: &Path,
) -> Result<f64> {
    std::fs::write(scratch.join("request"), workload.request.to_string())?;
    std::fs::write(scratch.join("script.lua"), script)?;
    let mut wrk = Command::new("wrk");
    wrk.current_dir(scratch).args(["-t1", "--timeout=10s", "--script=script.lua"]);
    wrk.args([format!("-c{}", workload.connections), format!("-d{seconds}s")]);
    wrk.args(workload.headers().iter().map(|(name, value)| format!("-H{name}: {value}")));
    let output = wrk.arg(url).output().context("cannot run wrk")?;

    let report = String::from_utf8_lossy(&output.stdout);
    let counts = report.lines().find_map(|line| line.strip_prefix("counts ")?.split_once(' '));
    let (requests, wrong) = counts.with_context(|| format!("wrk failed: {output:?}"))?;
    ensure!(wrong == "0" && requests != "0", "{wrong} of {requests} replies were wrong:\n{report}");
    Ok(requests.parse()?)
}
