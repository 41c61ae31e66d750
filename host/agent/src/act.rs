//! Act: runs a reply's calls. Neighbouring reads run together, as do neighbouring agents; any other call
//! runs alone, in its place. The steps of a plan run as soon as those that they depend on have ended.

use std::collections::VecDeque;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use toolcell_core::{Effect, Error, Result};
use toolcell_models::ToolCall;

use crate::call::{Job, Target};
use crate::child::Child;
use crate::driver::Driver;
use crate::offer::Offer;
use crate::planner::steps;
use crate::state::Step;
use crate::{Entry, Event, Sees};

/// Leaves cells for other runs in the same process.
const MAX_AT_ONCE: usize = 16;

#[derive(PartialEq)]
enum Company {
    Reads,
    Agents,
    Alone,
}

impl<'a> Driver<'a> {
    /// Runs the next call that has no result, with those that may run beside it.
    pub(crate) async fn act(&mut self) -> Result<()> {
        let site = self.site;
        // The reply must be stored before its keys are used, and a read before a write can outdate it.
        site.flush().await?;
        let mut waiting = self.next_calls();
        let lanes = waiting.len().min(MAX_AT_ONCE) as u64;
        let (mut running, mut calls, mut stop) = (FuturesUnordered::new(), 0, None::<Error>);
        loop {
            while calls < MAX_AT_ONCE
                && stop.is_none()
                && !site.halt.is_cancelled()
                && let Some(step) = &self.state.step
                && let Some(ready) = waiting.iter().position(|index| steps::is_ready(step, *index))
                && let Some(index) = waiting.remove(ready)
            {
                match site.allow_call().and_then(|permit| Ok((permit, self.job(step, index, lanes)?))) {
                    Ok((permit, job)) => {
                        running.push(job.run(site).map(|end| (Some(permit), end.map(Some))).boxed());
                        calls += 1;
                    }
                    Err(error) => stop = Some(error),
                }
            }
            let Some((permit, end)) = running.next().await else { return stop.map_or(Ok(()), Err) };
            let recorded = end.and_then(|end| end.map_or(Ok(()), |end| self.record(Event::ToolFinished(end))));
            stop = stop.or(recorded.err());
            calls -= usize::from(permit.is_some());
            // The last result shares the batch of the next request. A child may be writing just now, so
            // this flush waits its turn among the calls, which go on meanwhile.
            if permit.is_some() && calls > 0 {
                running.push(site.flush().map(|flushed| (None, flushed.map(|()| None))).boxed());
            }
        }
    }

    fn offer(&self, name: &str) -> Option<Offer<'a>> {
        self.offers.iter().find(|offer| offer.name() == name).copied()
    }

    fn company(&self, call: &ToolCall) -> Company {
        let is_read =
            || self.state.setup.tools.iter().any(|tool| tool.name == call.name && tool.effect == Effect::Read);
        match self.offer(&call.name) {
            Some(Offer::Agent(_)) => Company::Agents,
            None if is_read() => Company::Reads,
            _ => Company::Alone,
        }
    }

    fn next_calls(&self) -> VecDeque<usize> {
        let Some(step) = &self.state.step else { return VecDeque::new() };
        let mut open = step.turn.tool_calls().enumerate().filter(|(index, _)| step.results[*index].is_none());
        let Some((first, call)) = open.next() else { return VecDeque::new() };
        let company = self.company(call);
        let joins = |call| !step.links.is_empty() || (company != Company::Alone && self.company(call) == company);
        [first].into_iter().chain(open.take_while(|(_, call)| joins(*call)).map(|(index, _)| index)).collect()
    }

    fn job(&self, step: &Step, index: usize, lanes: u64) -> Result<Job<'a>> {
        let unknown = || Error::storage("read the run", "a step in its journal has no call");
        let call = step.turn.tool_calls().nth(index).ok_or_else(unknown)?;
        let (site, round) = (self.site, self.state.rounds);
        let target = match self.offer(&call.name) {
            Some(Offer::Agent(member)) => {
                let sees = if site.lineage.config.shared_context { Sees::Parent } else { Sees::Nothing };
                let child = self.child(member, format_args!("{round}.{index}"), Entry { sees, ..Entry::default() })?;
                Target::Agent(Box::new(Child { lanes, ..child }))
            }
            Some(offer) => Target::Signal { offer, taken: self.state.signal.is_some() },
            // The reply's place is unique in the whole tree. Reads have no key.
            None => Target::Tool {
                key: (self.company(call) != Company::Reads)
                    .then(|| format!("{}:{}:{index}", site.drive.key_prefix, step.seq)),
            },
        };
        let arguments = steps::arguments(step, index, call, &self.state.setup.tools);
        let (cleared, waited) = (step.cleared.get(&index).cloned(), steps::has_inputs(step, index));
        Ok(Job { index, round, call: call.clone(), arguments, cleared, waited, target })
    }
}
