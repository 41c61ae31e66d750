//! One run of a cell, with its HTTP requests and SQL statements: reads go straight out, and writes through the journal.

mod statements;
mod write;

use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::timeout_at;
use tokio_util::sync::CancellationToken;
use toolcell_core::text::clip;
use toolcell_core::trace;
use toolcell_core::{Action, Code, Digest, Error, Notice, Output, Part, Result, crash_point};
use toolcell_effects::files::View;
use toolcell_effects::http::{BodyError, Outgoing, Refusal, Response, SendError};
use toolcell_sandbox::{Component, Context, Control, Host, Invocation, RequestError, Service, World};
use toolcell_store::audit::{Entry, Event};
use toolcell_store::requests::{self as journal, Request, Slot, State};
use toolcell_store::{Durability, Lock, Store};

pub use self::statements::Change;
use self::write::Write;
use crate::flight::{Flight, cancelled};

pub struct Attempt {
    flight: Arc<Flight>,
    control: Arc<Control>,
    /// The write requests of earlier attempts.
    journal: Mutex<Vec<Request>>,
    /// Each write waits for the one before it, and hands on what they share.
    last_write: Mutex<Option<JoinHandle<Writes>>>,
    /// Cancelled when the cell has ended, which stops its statement.
    over: CancellationToken,
}

#[derive(Default)]
struct Writes {
    /// The slots of this attempt's requests, in order. A request that never left takes none.
    taken: Vec<u32>,
    /// Tells other processes that our unanswered request is in flight, not in doubt.
    lock: Option<Lock>,
    /// Outranks whatever else ended the call.
    doubt: Option<Error>,
    ended_dry_run: bool,
    /// Of the response bodies in the journal, which count against `disk`.
    bytes: u64,
    statements: u32,
}

/// What the guest gets, or why its call ends.
type Reply = Result<Result<Response, RequestError>>;

impl Attempt {
    pub async fn run(
        flight: &Arc<Flight>,
        component: &Component,
        invocation: &Invocation,
        number: u32,
    ) -> Result<(Output, Option<View>)> {
        let granted = &flight.tool.granted;
        let journal = if number > 1 { earlier_requests(flight).boxed().await? } else { vec![] };
        let control = Arc::<Control>::default();
        let attempt = Arc::new(Self {
            flight: flight.clone(),
            control: control.clone(),
            journal: journal.into(),
            last_write: None.into(),
            over: CancellationToken::new(),
        });
        let (call_id, caller) = (flight.entry.call_id.clone(), flight.entry.caller.clone());
        let world = World {
            context: Context { call_id, caller, attempt: number, key: flight.key.as_ref().map(|key| key.text.clone()) },
            limits: granted.limits,
            env: granted.env.clone(),
            files: Some(View::new(granted.files.clone(), flight.tool.is_read_only(), flight.denials.clone())),
            denials: flight.denials.clone(),
            control: control.clone(),
            host: Some(attempt.clone()),
        };
        let cell = flight.stop.run_until_cancelled(component.run(invocation, world));
        let (result, files) = cell.await.unwrap_or_else(|| (Err(cancelled()), None));

        // A request that is journaled belongs to the host, so it is seen through whatever became of the cell.
        let Some(last_write) = attempt.last_write.lock().take() else {
            return attempt.unless_doubt_remains(&[], result).map(|output| (output, files));
        };
        if let Err(error) = &result {
            control.end(error.clone());
        }
        attempt.over.cancel();
        let writes = last_write
            .await
            .map_err(|cause| Error::new(Code::InDoubt, format!("a request failed inside toolcell: {cause}")))?;
        if writes.ended_dry_run {
            let note = Part::text("The dry run ended at the first write request, which was not sent.");
            return Ok((Output { content: vec![note], structured: None }, files));
        }
        let result = writes.doubt.or_else(|| control.ended()).map_or(result, Err);
        attempt.unless_doubt_remains(&writes.taken, result).map(|output| (output, files))
    }

    /// An attempt that was to send a lost request again, and did not get that far, leaves it in doubt.
    fn unless_doubt_remains(&self, taken: &[u32], result: Result<Output>) -> Result<Output> {
        let journal = self.journal.lock();
        let lost = journal.iter().find(|earlier| earlier.state == State::Sent && !taken.contains(&earlier.slot.n));
        match (lost, result) {
            (Some(_), Err(error)) if matches!(error.code, Code::InDoubt | Code::Unconfirmed) => Err(error),
            (Some(lost), result) => {
                Err(Error { retryable: result.is_err_and(|error| error.retryable), ..left_unanswered(lost) })
            }
            (None, result) => result,
        }
    }

    /// The slot of the next request, and what an earlier attempt left there.
    ///
    /// Once an operator has settled a difference, requests may come in another order than the journal has
    /// them. One that is anywhere in it is still not sent again, and none gets another server's response.
    fn slot_for(&self, request: &Write, fingerprint: Digest, taken: &[u32]) -> (Slot, Option<Request>) {
        let journal = self.journal.lock();
        let at = |n: u32| journal.iter().find(|earlier| earlier.slot.n == n);
        let fits = |n: &u32| at(*n).is_none_or(|earlier| earlier.state != State::Resolved || request.is_like(earlier));
        let n = (0..u32::MAX).filter(|n| !taken.contains(n)).find(fits).unwrap_or(u32::MAX);
        let earlier = match at(n) {
            Some(earlier) if earlier.fingerprint == fingerprint || earlier.state != State::Resolved => Some(earlier),
            settled => journal
                .iter()
                .find(|earlier| earlier.fingerprint == fingerprint && !taken.contains(&earlier.slot.n))
                .or(settled),
        };
        (earlier.map_or(Slot { owner: self.flight.owner(), n }, |earlier| earlier.slot), earlier.cloned())
    }

    /// Does `work` after all that came before it. The call does not end until it has.
    fn in_turn<T: Send + 'static, Work: Future<Output = (T, Writes)> + Send>(
        self: &Arc<Self>,
        work: impl FnOnce(Arc<Self>, Writes) -> Work + Send + 'static,
    ) -> oneshot::Receiver<T> {
        let (sender, reply) = oneshot::channel();
        let mut last_write = self.last_write.lock();
        let (attempt, before) = (self.clone(), last_write.take());
        *last_write = Some(tokio::spawn(trace::carried(Box::pin(async move {
            let writes = match before {
                Some(before) => before.await.unwrap_or_else(|crash| std::panic::resume_unwind(Box::new(crash))),
                None => Writes::default(),
            };
            let (result, writes) = work(attempt, writes).await;
            let _ = sender.send(result);
            writes
        }))));
        reply
    }

    fn store(&self) -> &Store {
        self.flight.store()
    }

    /// Turns a reason to end the call into the last thing that the guest hears.
    fn settle(&self, reply: Reply) -> Result<Response, RequestError> {
        reply.unwrap_or_else(|reason| {
            self.control.end(reason);
            Err(RequestError::Denied)
        })
    }

    fn refuse(&self, refusal: Refusal) -> Reply {
        match refusal {
            Refusal::Denied(denial) => self.flight.denials.push(denial).map(|()| Err(RequestError::Denied)),
            Refusal::Malformed(cause) => Ok(Err(RequestError::Failed(cause))),
            Refusal::Fatal(reason) => Err(reason),
        }
    }

    fn unanswered(&self, failure: SendError) -> Reply {
        match failure {
            SendError::Refused(refusal) => self.refuse(refusal),
            SendError::NotSent(cause) | SendError::Lost(cause) => Ok(Err(RequestError::Failed(cause))),
        }
    }

    async fn read(&self, request: Outgoing) -> Reply {
        self.control.ended().map_or(Ok(()), Err)?;
        let sent = self.flight.tool.granted.http.send(request, None).await;
        sent.map_or_else(|failure| self.unanswered(failure), |response| Ok(Ok(response)))
    }

    async fn write(&self, request: Write, writes: &mut Writes) -> Reply {
        self.control.ended().map_or(Ok(()), Err)?;
        let flight = &self.flight;
        if flight.entry.dry_run {
            self.note(request.method(), &request.target(), writes, None);
            writes.ended_dry_run = true;
            return Err(cancelled());
        }
        if flight.key.is_none() && writes.taken.is_empty() && self.journal.lock().is_empty() {
            let set_aside = self.store().take_over(flight.same_call(), flight.owner()).await?;
            *self.journal.lock() = set_aside;
        }
        let fingerprint = request.fingerprint();
        let (slot, earlier) = self.slot_for(&request, fingerprint, &writes.taken);
        match earlier.as_ref().map(|earlier| (earlier, earlier.state, earlier.fingerprint == fingerprint)) {
            None => {}
            Some((_, State::Sent, true)) if request.honours_key() => {}
            Some((earlier, State::Sent, _)) => return Err(left_unanswered(earlier)),
            Some((earlier, State::Resolved, _) | (earlier, _, true)) => return self.replay(earlier, writes).await,
            Some((earlier, ..)) => {
                self.store().apply(vec![journal::diverge(slot, true)]).await?;
                let (old, new) =
                    (describe(&earlier.method, &earlier.url), describe(request.method(), &request.target()));
                let message = format!("an earlier attempt sent {old}, and this one differs: it would send {new}");
                return Err(in_doubt(message, &earlier.call_id));
            }
        }

        // Looked at before asking, to spare a pointless question, and again after, since that takes time.
        self.refuse_twin(slot, fingerprint).await?;
        let pause = self.control.pause();
        // The cell stays suspended after a no, so that the guest cannot act on it.
        let confirmed = match &request {
            Write::Request(request) => flight.confirm_request(request, slot.n).await,
            Write::Statement(change) => flight.confirm_statement(change, slot.n).await,
        };
        confirmed.inspect_err(|reason| self.control.end(reason.clone()))?;
        drop(pause);
        self.refuse_twin(slot, fingerprint).await?;
        self.control.ended().or_else(|| flight.stop.is_cancelled().then(cancelled)).map_or(Ok(()), Err)?;
        self.send(request, slot, fingerprint, earlier.is_some(), writes).await
    }

    async fn refuse_twin(&self, slot: Slot, fingerprint: Digest) -> Result<()> {
        let twins = self.store().twins_in_doubt(&self.flight.entry.project, fingerprint).await?;
        twins.iter().find(|twin| twin.slot != slot).map_or(Ok(()), |twin| Err(left_unanswered(twin)))
    }

    /// Intent, on disk → the request → its response, in the journal → the guest.
    async fn send(
        &self,
        request: Write,
        slot: Slot,
        fingerprint: Digest,
        is_resend: bool,
        writes: &mut Writes,
    ) -> Reply {
        let (flight, store) = (&self.flight, self.store());
        let lock = match writes.lock.take() {
            Some(lock) => lock,
            None => store.lock_call(&flight.entry.call_id).await?,
        };
        let in_flight = flight.store_in_flight(writes.lock.insert(lock));
        let (method, url, honours_key) = (request.method().to_owned(), request.target(), request.honours_key());
        let effects = vec![Action::sent(&method, &url, None)];
        let intent =
            Entry { event: Event::Intent, outcome: Code::InDoubt.to_string(), effects, ..flight.entry.clone() };
        let along =
            vec![journal::intend(slot, &intent, fingerprint, &method, &url), Store::outdate_cache(&intent.project)];
        crash_point();
        in_flight.record(intent, Some(&flight.arguments), along, Durability::Machine).await?;
        crash_point();

        let key = Digest::of_parts(&[&slot.owner.0, &slot.n.to_le_bytes(), &fingerprint.0]).to_string();
        let deadline = self.control.deadline();
        let sent = match request {
            Write::Request(request) => {
                timeout_at(deadline, flight.tool.granted.http.send(*request, Some(&key[..32]))).await
            }
            // It keeps the deadline itself, and knows whether it has been rolled back.
            Write::Statement(change) => Ok(self.apply(change).await),
        };
        crash_point();
        let cause = match sent
            .unwrap_or_else(|_| Err(SendError::Lost("no response came before the call's time ran out".into())))
        {
            Ok(response) => {
                self.note(&method, &url, writes, Some(response.status));
                let room = flight.tool.granted.section.disk.0.saturating_sub(writes.bytes);
                let (response, fatal) = whole(response, deadline, room).await;
                writes.bytes += response.body.len() as u64;
                let answer = vec![journal::answer(slot, &response)?, Store::outdate_cache(&flight.entry.project)];
                if let Err(error) = store.apply(answer).await {
                    let message = format!("{} was answered, but {}", describe(&method, &url), error.message);
                    return Err(writes.doubt.insert(in_doubt(message, &flight.entry.call_id)).clone());
                }
                crash_point();
                writes.taken.push(slot.n);
                return fatal.map_or(Ok(Ok(for_guest(response))), Err);
            }
            Err(SendError::Lost(cause)) => cause,
            // The first sending is as doubtful as it was.
            Err(_) if is_resend => "no response came, and it could not be sent again".into(),
            Err(failure) => {
                store.apply(vec![journal::forget(slot)]).await?;
                return self.unanswered(failure);
            }
        };
        self.note(&method, &url, writes, None);
        let message = format!("{} was sent, but {cause}", describe(&method, &url));
        Err(writes.doubt.insert(Error { retryable: honours_key, ..in_doubt(message, &flight.entry.call_id) }).clone())
    }

    async fn replay(&self, earlier: &Request, writes: &mut Writes) -> Reply {
        let response = self.store().response_of(earlier.slot).await?.ok_or_else(|| left_unanswered(earlier))?;
        if earlier.state == State::Diverged {
            self.store().apply(vec![journal::diverge(earlier.slot, false)]).await?;
        }
        self.note(&earlier.method, &earlier.url, writes, Some(response.status));
        writes.taken.push(earlier.slot.n);
        Ok(Ok(for_guest(response)))
    }

    /// Lists the next write request among the call's effects, once however many attempts reach it.
    fn note(&self, method: &str, url: &str, writes: &Writes, status: Option<u16>) {
        let (requests, action) = (&mut self.flight.notes.lock().requests, Action::sent(method, url, status));
        match requests.get_mut(writes.taken.len()) {
            Some(known) => *known = action,
            None => requests.push(action),
        }
    }
}

impl Host for Attempt {
    fn notice(&self, notice: Notice) {
        if let Some(observer) = &self.flight.observer {
            observer.notice(&self.flight.entry.tool, notice);
        }
    }

    fn service(
        self: Arc<Self>,
        service: Service,
        operation: String,
        arguments: String,
    ) -> BoxFuture<'static, Result<String>> {
        match service {
            Service::Memory => {
                async move { self.flight.memory_request(&self.control, &operation, &arguments).await }.boxed()
            }
            Service::Sql => {
                let reply = self.in_turn(move |attempt, mut writes| async move {
                    (attempt.sql(&operation, &arguments, &mut writes).await, writes)
                });
                reply.map(|reply| reply.unwrap_or_else(|_| Err(cancelled()))).boxed()
            }
        }
    }

    fn request(self: Arc<Self>, request: http::Request<Bytes>) -> BoxFuture<'static, Result<Response, RequestError>> {
        let tool = &self.flight.tool;
        match tool.granted.http.prepare_for(request, tool.is_read_only(), self.flight.identity.as_ref()) {
            Err(refusal) => futures::future::ready(self.settle(self.refuse(refusal))).boxed(),
            Ok(request) if !request.is_write => {
                trace::carried(async move { self.settle(self.read(request).await) }.boxed()).boxed()
            }
            Ok(request) => {
                let reply = self.in_turn(move |attempt, mut writes| async move {
                    (attempt.settle(attempt.write(Write::Request(request.into()), &mut writes).await), writes)
                });
                reply.map(|reply| reply.unwrap_or(Err(RequestError::Denied))).boxed()
            }
        }
    }
}

/// The journal of the call's key. It fails while that holds a request which may not be sent again.
async fn earlier_requests(flight: &Flight) -> Result<Vec<Request>> {
    let journal = flight.store().requests_of(flight.owner()).await?;
    let may_resend = |request: &Request| {
        let granted = &flight.tool.granted;
        let mut lists =
            granted.bounds.iter().flat_map(|bound| &bound.http_idempotent).chain([&granted.section.http_idempotent]);
        request
            .url
            .parse()
            .is_ok_and(|url| lists.all(|rules| rules.iter().any(|rule| rule.matches(&request.method, &url))))
    };
    match journal.iter().find(|request| request.state == State::Sent && !may_resend(request)) {
        Some(request) => Err(left_unanswered(request)),
        None => Ok(journal),
    }
}

fn describe(method: &str, url: &str) -> String {
    format!("`{}`", clip(&format!("{method} {url}"), 300))
}

pub fn left_unanswered(request: &Request) -> Error {
    in_doubt(
        format!("{} was sent earlier, and no response came", describe(&request.method, &request.url)),
        &request.call_id,
    )
}

pub fn in_doubt(message: String, call_id: &str) -> Error {
    Error::new(Code::InDoubt, message).hint(format!(
        "find out at the destination whether it took effect, then run `toolcell calls resolve {call_id} --happened` or `--not-happened`"
    ))
}

/// Reads a response to its end for the journal. A status is an answer even if the body breaks off.
async fn whole(
    mut response: Response,
    deadline: tokio::time::Instant,
    room: u64,
) -> (journal::Response, Option<Error>) {
    let text = |value: &http::HeaderValue| value.as_bytes().iter().map(|byte| char::from(*byte)).collect();
    let headers = response.headers.iter().map(|(name, value)| (name.to_string(), text(value))).collect();
    let mut kept = journal::Response { status: response.status, headers, broken: None, body: vec![] };
    let mut fatal = None;
    while kept.broken.is_none() {
        let next = timeout_at(deadline, response.body.next()).await.map(|next| match next {
            Some(Ok(piece)) if (kept.body.len() + piece.len()) as u64 > room => {
                let error =
                    Error::new(Code::Limit, "the responses to the tool's write requests are larger than its `disk`");
                Some(Err(BodyError::Fatal(error.hint("the request took effect; raise `disk` in its section"))))
            }
            next => next,
        });
        match next {
            Ok(None) => break,
            Ok(Some(Ok(piece))) => kept.body.extend_from_slice(&piece),
            Ok(Some(Err(BodyError::Broken(cause)))) => kept.broken = Some(cause),
            Ok(Some(Err(BodyError::Fatal(reason)))) => {
                (kept.broken, kept.body, fatal) = (Some(reason.message.clone()), vec![], Some(reason))
            }
            Err(_) => kept.broken = Some("the call's time ran out".into()),
        }
    }
    (kept, fatal)
}

fn for_guest(kept: journal::Response) -> Response {
    // Header bytes are kept as Latin-1, which loses none.
    let bytes = |text: &str| text.chars().map(|c| c as u8).collect::<Vec<_>>();
    let headers =
        kept.headers.iter().filter_map(|(name, value)| Some((name.parse().ok()?, bytes(value).try_into().ok()?)));
    let body = (!kept.body.is_empty()).then(|| Ok(kept.body.into()));
    let pieces: Vec<_> = body.into_iter().chain(kept.broken.map(|cause| Err(BodyError::Broken(cause)))).collect();
    Response { status: kept.status, headers: headers.collect(), body: futures::stream::iter(pieces).boxed() }
}
