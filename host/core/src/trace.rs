//! Following work for metrics and traces, and the W3C trace context that ties it to other programs.
//!
//! The gate, the model client and the agent say when work begins and ends. Until a program installs a
//! [`Watcher`], that is one atomic load. Nothing here can hold a prompt, an argument or a result.

use std::cell::RefCell;
use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use crate::{Code, Outcome};

/// The longest `tracestate` that is passed on. The standard asks for at least this much.
const MAX_STATE: usize = 512;

static WATCHER: OnceLock<Box<dyn Watcher>> = OnceLock::new();

thread_local! {
    static CURRENT: RefCell<Option<Parent>> = const { RefCell::new(None) };
}

/// A place in a trace. It displays as the value of `traceparent`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parent {
    /// The trace's id.
    pub trace: u128,
    /// The id of the span that new ones go under.
    pub span: u64,
    /// The W3C trace flags.
    pub flags: u8,
    /// The value of `tracestate`, in printable ASCII.
    pub state: Option<Arc<str>>,
}

impl Parent {
    /// `None` if `traceparent` is malformed, which the standard says to ignore.
    pub fn parse(traceparent: &str, tracestate: Option<&str>) -> Option<Self> {
        let mut fields = traceparent.trim().split('-');
        let mut number = |digits: usize| {
            let is_hex = |field: &&str| field.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
            u128::from_str_radix(fields.next().filter(|field| field.len() == digits).filter(is_hex)?, 16).ok()
        };
        let (version, trace, span, flags) = (number(2)?, number(32)?, number(16)? as u64, number(2)? as u8);
        // Only a later version may have more fields.
        if version == 0xff || (version == 0 && fields.next().is_some()) || trace == 0 || span == 0 {
            return None;
        }
        let fits =
            |state: &&str| (1..=MAX_STATE).contains(&state.len()) && state.bytes().all(|c| (32..127).contains(&c));
        Some(Self { trace, span, flags, state: tracestate.filter(fits).map(Into::into) })
    }
}

impl fmt::Display for Parent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "00-{:032x}-{:016x}-{:02x}", self.trace, self.span, self.flags)
    }
}

/// The place of the future that is being polled.
pub fn current() -> Option<Parent> {
    CURRENT.with_borrow(Clone::clone)
}

/// `traceparent` and `tracestate` for a request that leaves now, or nothing outside a trace.
pub fn headers() -> impl Iterator<Item = (&'static str, String)> {
    current().into_iter().flat_map(|parent| {
        let state = parent.state.as_deref().map(|state| ("tracestate", state.to_owned()));
        [("traceparent", parent.to_string())].into_iter().chain(state)
    })
}

/// Makes `parent` the [`current`] place whenever `future` is polled. With none, the place stays as it is.
pub fn within<F: Future + Unpin>(parent: Option<Parent>, future: F) -> Within<F> {
    Within { parent, future }
}

/// Takes the current place along into a future that is about to be spawned.
pub fn carried<F: Future + Unpin>(future: F) -> Within<F> {
    within(current(), future)
}

/// The future of [`within`].
pub struct Within<F> {
    parent: Option<Parent>,
    future: F,
}

impl<F: Future + Unpin> Future for Within<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        /// Swaps back, after a panic too.
        struct Entered<'a>(&'a mut Option<Parent>);
        impl Drop for Entered<'_> {
            fn drop(&mut self) {
                CURRENT.with_borrow_mut(|current| std::mem::swap(current, self.0));
            }
        }

        let Self { parent, future } = self.get_mut();
        let _entered = parent.is_some().then(|| {
            CURRENT.with_borrow_mut(|current| std::mem::swap(current, parent));
            Entered(parent)
        });
        Pin::new(future).poll(context)
    }
}

/// Something that takes time.
#[derive(Clone, Copy, Debug)]
pub enum Work<'a> {
    /// One drive of a run. A resume is another.
    Agent {
        /// The agent's name.
        name: &'a str,
        /// The run's id.
        run_id: &'a str,
        /// The run's session.
        session: Option<&'a str>,
    },
    /// One attempt to get a reply from `provider/model`.
    Model {
        /// As `provider/model`.
        name: &'a str,
    },
    /// `name` is the caller's text, and may name no tool.
    Tool {
        /// The tool's name.
        name: &'a str,
    },
}

/// How work ended.
#[derive(Clone, Debug, Default)]
pub struct Ending {
    /// The name of a [`Code`], or of a model's reason to fail.
    pub error: Option<String>,
    /// Of a tool's call, on the record.
    pub call_id: Option<String>,
    /// Accesses that were refused to a call.
    pub denials: usize,
    /// Why a model's reply ended.
    pub finish: Option<&'static str>,
    /// What a model's call used.
    pub tokens: Option<Tokens>,
    /// US dollars.
    pub cost: Option<f64>,
}

/// What a provider counted. `input` includes the cached tokens, and `output` those of reasoning.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tokens {
    /// Of the prompt.
    pub input: u64,
    /// Of the reply.
    pub output: u64,
    /// Read from the prompt cache.
    pub cache_read: u64,
    /// Written to it.
    pub cache_write: u64,
    /// Spent on reasoning.
    pub reasoning: u64,
}

impl Ending {
    /// With nothing to say but whether it failed.
    pub fn with(error: Option<Code>) -> Self {
        Self { error: error.map(|code| code.to_string()), ..Self::default() }
    }

    /// Of a tool call.
    pub fn of_call(outcome: &Outcome) -> Self {
        let ending = Self::with(outcome.result.as_ref().err().map(|error| error.code));
        Self { call_id: Some(outcome.call_id.clone()), denials: outcome.denied.len(), ..ending }
    }
}

/// Hears of all work in the process.
pub trait Watcher: Send + Sync {
    /// Hears that work begins, and gives what hears of its end.
    fn begin(&self, work: Work<'_>) -> Box<dyn Watch>;
}

/// A watcher's hold on one piece of work.
pub trait Watch: Send + Sync {
    /// The work's own place, if it is traced.
    fn place(&self) -> Option<Parent>;

    /// Hears how it ended.
    fn end(self: Box<Self>, ending: Ending);
}

/// Only the first watcher counts.
pub fn install(watcher: Box<dyn Watcher>) {
    let _ = WATCHER.set(watcher);
}

/// Work under way. Dropped before its end, it counts as cancelled.
pub struct Span(Option<Box<dyn Watch>>);

impl Span {
    /// Begins at the [`current`] place.
    pub fn begin(work: Work<'_>) -> Self {
        Self(WATCHER.get().map(|watcher| watcher.begin(work)))
    }

    /// Does `future` as part of this work.
    pub fn over<F: Future + Unpin>(&self, future: F) -> Within<F> {
        within(self.0.as_ref().and_then(|watch| watch.place()), future)
    }

    /// `ending` is worked out only if somebody watches.
    pub fn end(mut self, ending: impl FnOnce() -> Ending) {
        if let Some(watch) = self.0.take() {
            watch.end(ending());
        }
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        if let Some(watch) = self.0.take() {
            watch.end(Ending::with(Some(Code::Cancelled)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = "00-0af7651916cd43dd8448eb211c80319c-00f067aa0ba902b7-01";

    #[test]
    fn a_traceparent_reads_back_and_a_malformed_one_is_ignored() {
        assert_eq!(Parent::parse(SAMPLE, None).map(|parent| parent.to_string()).as_deref(), Some(SAMPLE));
        assert!(Parent::parse(&format!("01{}-more", &SAMPLE[2..]), None).is_some());
        let zero = format!("00-{}-00f067aa0ba902b7-01", "0".repeat(32));
        let signed = SAMPLE.replace("-0af", "-+af");
        for bad in ["", "é", &SAMPLE[1..], &SAMPLE.to_uppercase(), &format!("{SAMPLE}-x"), &zero, &signed] {
            assert_eq!(Parent::parse(bad, None), None, "{bad}");
        }
        assert_eq!(Parent::parse(SAMPLE, Some("a=1\r\nb: 2")).map(|parent| parent.state), Some(None));
    }

    #[test]
    fn a_place_holds_only_while_its_future_is_polled() {
        let parent = Parent::parse(SAMPLE, Some("a=1"));
        let mut future = within(parent, Box::pin(async { headers().collect::<Vec<_>>() }));
        let seen = Pin::new(&mut future).poll(&mut Context::from_waker(std::task::Waker::noop()));
        assert_eq!(seen, Poll::Ready(vec![("traceparent", SAMPLE.into()), ("tracestate", "a=1".into())]));
        assert_eq!(current(), None);
    }
}
