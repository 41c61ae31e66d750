//! A running cell's deadline, and the means to suspend or end it from outside.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use toolcell_core::Error;

pub struct Control(Mutex<State>);

struct State {
    deadline: Instant,
    paused: bool,
    ended: Option<Error>,
    cell: Option<Waker>,
}

impl Default for Control {
    fn default() -> Self {
        Self(Mutex::new(State { deadline: Instant::now(), paused: false, ended: None, cell: None }))
    }
}

impl Control {
    /// Ends the call in a way that the guest cannot catch. The first reason given stands.
    pub fn end(&self, reason: Error) {
        self.change(|state| _ = state.ended.get_or_insert(reason));
    }

    pub fn ended(&self) -> Option<Error> {
        self.0.lock().ended.clone()
    }

    pub fn deadline(&self) -> Instant {
        self.0.lock().deadline
    }

    /// Suspends the cell and its clock while the guard lives. There is one at a time.
    pub fn pause(self: &Arc<Self>) -> Pause {
        self.change(|state| state.paused = true);
        Pause { control: self.clone(), since: Instant::now() }
    }

    /// Runs `work` until it is done or the call is ended. Only the cell's own task may use this.
    pub(crate) async fn unless_ended<T>(&self, work: impl Future<Output = T>) -> Result<T, Error> {
        let mut work = std::pin::pin!(work);
        std::future::poll_fn(|context| {
            std::task::ready!(self.poll_go(context))?;
            work.as_mut().poll(context).map(Ok)
        })
        .await
    }

    pub(crate) fn start(&self, timeout: Duration) {
        self.0.lock().deadline = Instant::now() + timeout;
    }

    /// The deadline if the cell may run now. The task is woken by every later change.
    pub(crate) fn poll_go(&self, context: &Context) -> Poll<Result<Instant, Error>> {
        let mut state = self.0.lock();
        state.cell = Some(context.waker().clone());
        match &state.ended {
            Some(reason) => Poll::Ready(Err(reason.clone())),
            None if state.paused => Poll::Pending,
            None => Poll::Ready(Ok(state.deadline)),
        }
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.0.lock();
        change(&mut state);
        state.cell.take().into_iter().for_each(Waker::wake);
    }
}

pub struct Pause {
    control: Arc<Control>,
    since: Instant,
}

impl Drop for Pause {
    fn drop(&mut self) {
        self.control.change(|state| (state.paused, state.deadline) = (false, state.deadline + self.since.elapsed()));
    }
}
