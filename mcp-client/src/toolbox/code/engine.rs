//! One script in QuickJS. It reaches nothing by itself: it is told what has happened, and reports
//! what it wants done. So the same orders always give the same reports.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::rc::Rc;
use std::time::{Duration, Instant};

use mcpbelt_core::excerpt;
use rquickjs::context::EvalOptions;
use rquickjs::convert::Coerced;
use rquickjs::{Context, Ctx, Exception, Function, Object, Persistent, Promise, Runtime, Value};

use super::messages::{Cause, Failure, Order, Report, Settled, Start};

const MAX_UNCAUGHT: usize = 20;

/// The file that a script's lines are said to be in.
const FILE: &str = "run_code";

/// What a script's natives and its interrupt share.
#[derive(Default)]
struct Meter {
    report: Report,
    /// When it started, and how long it has.
    time: Option<(Instant, Duration)>,
    /// The same without the time that it has waited for its calls.
    compute_time: Option<(Instant, Duration)>,
    /// Set once it is past a limit, whatever it catches.
    stopped: Option<Cause>,
    calls: usize,
    most_calls: usize,
    /// The size of the arguments of each call that has not returned, by number.
    sizes: Vec<usize>,
    bytes_left: usize,
    /// `None` once the log has been cut.
    log_left: Option<usize>,
    returned: usize,
    /// The failures that nothing has caught so far, each with a hash of its promise.
    uncaught: Vec<(u64, Failure)>,
}

impl Meter {
    fn send(&mut self, name: String, arguments: String) -> Option<usize> {
        let size = name.len() + arguments.len();
        if self.calls == self.most_calls {
            self.stopped.get_or_insert(Cause::Calls);
        } else if size > self.bytes_left {
            self.stopped.get_or_insert(Cause::Memory);
        }
        self.stopped.is_none().then(|| {
            self.report.calls.push((name, arguments));
            self.sizes.push(size);
            (self.calls, self.bytes_left) = (self.calls + 1, self.bytes_left - size);
            self.calls - 1
        })
    }

    fn note_return(&mut self, call: usize, waited: Duration) {
        if let Some((begun, _)) = &mut self.compute_time {
            *begun += waited;
        }
        self.bytes_left += self.sizes.get(call).unwrap_or(&0);
        self.returned += 1;
    }

    fn log(&mut self, mut line: String) {
        let Some(left) = self.log_left else { return };
        let is_cut = left == 0 || line.len() > left;
        line.truncate(line.floor_char_boundary(left));
        // Each line costs a few bytes of JSON besides.
        self.log_left = (!is_cut).then(|| left.saturating_sub(line.len() + 4));
        self.report.logs.extend((left > 0).then_some(line));
        if is_cut {
            self.report.logs.push("[The rest is left out, at the limit `run_log_bytes`.]".into());
        }
    }

    /// A script's end, given what it has returned. One that has returned nothing may have left its
    /// work to a function that it did not await, so that work is waited for and its failure counts.
    fn end(&mut self, json: Option<String>) -> Option<Result<String, Failure>> {
        if json.is_none() && self.uncaught.is_empty() {
            return (self.returned == self.calls).then(|| Ok("null".into()));
        }
        let Some(json) = json else { return Some(Err(self.uncaught.remove(0).1)) };
        for (_, Failure { cause, .. }) in std::mem::take(&mut self.uncaught) {
            if let Cause::Threw(message) = cause {
                self.log(format!("[Not caught: {message}]"));
            }
        }
        Some(Ok(json))
    }

    fn must_stop(&mut self) -> bool {
        let is_over = |(begun, limit): (Instant, Duration)| begun.elapsed() > limit;
        if self.time.is_some_and(is_over) {
            self.stopped.get_or_insert(Cause::Time);
        } else if self.compute_time.is_some_and(is_over) {
            self.stopped.get_or_insert(Cause::ComputeTime);
        }
        self.stopped.is_some()
    }
}

/// The way to whoever runs the script.
pub(super) trait Host {
    /// `None` once nobody waits for the script any more.
    fn order(&mut self) -> Option<Order>;

    fn report(&mut self, report: Report);
}

/// Runs one script in an engine of its own, and returns whether it came to its end.
///
/// The engine is set up before the script is asked for. `is_abandoned` stops it early.
pub(super) fn run(host: &mut impl Host, is_abandoned: impl Fn() -> bool + 'static) -> bool {
    let meter = Rc::new(RefCell::new(Meter::default()));
    let ready = Runtime::new().and_then(|runtime| {
        let context = Context::full(&runtime)?;
        context.with(|cx| prepare(&cx, &meter))?;
        Ok((runtime, context))
    });
    let (Ok((runtime, context)), Some(Order::Start(start))) = (ready, host.order()) else {
        return false;
    };
    runtime.set_memory_limit(start.memory);
    runtime.set_max_stack_size(start.stack);
    *meter.borrow_mut() = Meter {
        time: Some((Instant::now(), start.time_left)),
        compute_time: Some((Instant::now(), start.compute_time)),
        most_calls: start.calls,
        bytes_left: start.memory,
        log_left: Some(start.log_bytes),
        ..Meter::default()
    };
    let metered = meter.clone();
    let interrupt = move || is_abandoned() || metered.borrow_mut().must_stop();
    runtime.set_interrupt_handler(Some(Box::new(interrupt)));
    // A promise's hash is that of its address, which the next one gets as soon as it is freed. So
    // those that are listed are kept alive, until the runtime drops its tracker.
    let (metered, alive) = (meter.clone(), RefCell::new(HashMap::new()));
    runtime.set_host_promise_rejection_tracker(Some(Box::new(
        move |cx, promise, thrown, is_caught| {
            let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(&promise);
            let failure = (!is_caught).then(|| failure(&thrown));
            let (uncaught, mut alive) = (&mut metered.borrow_mut().uncaught, alive.borrow_mut());
            uncaught.retain(|(other, _)| *other != hash);
            alive.remove(&hash);
            if let Some(failure) = failure.filter(|_| uncaught.len() < MAX_UNCAUGHT) {
                uncaught.push((hash, failure));
                alive.insert(hash, Persistent::save(&cx, promise));
            }
        },
    )));

    context.with(|cx| {
        let end =
            drive(&cx, &start, host, &meter).unwrap_or_else(|_| Some(Err(failure(&cx.catch()))));
        let end = end.map(|end| match meter.borrow().stopped.clone() {
            Some(cause) => Err(Failure { cause, line: end.err().and_then(|it| it.line) }),
            None => end,
        });
        let has_ended = end.is_some();
        host.report(Report { end, ..std::mem::take(&mut meter.borrow_mut().report) });
        has_ended
    })
}

fn prepare<'js>(cx: &Ctx<'js>, meter: &Rc<RefCell<Meter>>) -> rquickjs::Result<()> {
    let (sender, logger) = (meter.clone(), meter.clone());
    let send = Function::new(cx.clone(), move |cx: Ctx<'js>, name: String, arguments: String| {
        let number = sender.borrow_mut().send(name, arguments);
        number.ok_or_else(|| Exception::throw_range(&cx, "the script is past a limit"))
    })?;
    let log = Function::new(cx.clone(), move |line: String| logger.borrow_mut().log(line))?;
    let prelude: Function = cx.eval(concat!("(", include_str!("prelude.js"), ")"))?;
    cx.globals().set("prelude", prelude.call::<_, Object>((send, log))?)
}

/// What the script returns, or `None` if its host has gone.
fn drive(
    cx: &Ctx<'_>,
    start: &Start,
    host: &mut impl Host,
    meter: &RefCell<Meter>,
) -> rquickjs::Result<Option<Result<String, Failure>>> {
    let prelude: Object = cx.globals().get("prelude")?;
    cx.globals().remove("prelude")?;
    let mut options = EvalOptions::default();
    (options.strict, options.filename) = (false, Some(FILE.into()));
    // On one line with the first of the script's, so that its lines keep their numbers.
    let script = format!("(async function () {{ {}\n}})", start.code.replace('\0', r"\0"));
    let script: Value = cx.eval_with_options(script, options)?;
    let (begin, settle): (Function, Function) = (prelude.get("start")?, prelude.get("settle")?);
    let returned: Promise = begin.call((script, start.seed.to_vec(), start.now as f64))?;
    loop {
        if let Err(error) = cx.drain_jobs() {
            return Err(cx.throw(error.into_value(cx)?));
        }
        let json = returned.result().transpose()?;
        if let Some(end) = json.and_then(|json| meter.borrow_mut().end(json)) {
            return Ok(Some(end));
        }
        if let Some(cause) = meter.borrow().stopped.clone() {
            return Ok(Some(Err(Failure { cause, line: None })));
        }
        let resting = Instant::now();
        host.report(std::mem::take(&mut meter.borrow_mut().report));
        let Some(Order::Settle(Settled { call, outcome, now })) = host.order() else {
            return Ok(None);
        };
        meter.borrow_mut().note_return(call, resting.elapsed());
        let (failed, Ok(text) | Err(text)) = (outcome.is_err(), outcome);
        settle.call::<_, ()>((call, failed, text, now as f64))?;
    }
}

fn failure(thrown: &Value<'_>) -> Failure {
    let text = |value: Value| value.get::<Coerced<String>>().ok().map(|text| text.0);
    let stack = thrown.as_object().and_then(|error| text(error.get("stack").ok()?));
    let line = stack.as_ref().and_then(|stack| {
        let (_, place) = stack.split_once(&format!("{FILE}:"))?;
        place.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok()
    });
    let json = || thrown.ctx().json_stringify(thrown.clone()).ok()??.to_string().ok();
    let message =
        if thrown.is_object() && !thrown.is_error() { json() } else { text(thrown.clone()) };
    let cause = match message.as_deref() {
        _ if thrown.is_null() => Cause::Null,
        Some("InternalError: out of memory") => Cause::Memory,
        Some("RangeError: Maximum call stack size exceeded") => Cause::Stack,
        message => Cause::Threw(excerpt(message.unwrap_or("an error"), 20_000).into_owned()),
    };
    Failure { cause, line }
}
