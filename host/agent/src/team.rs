//! Agents that only direct their members.
//!
//! A team keeps no progress of its own. On a resume it takes the same steps again, and each member that
//! has ended gives its stored answer at once.

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use toolcell_core::config::agent::{Kind, Stage};
use toolcell_core::{Code, Error, Result};

use crate::child::{Child, Done};
use crate::driver::Driver;
use crate::offer::Offer;
use crate::{Entry, Event, Member, Sees, Signal, fence};

impl Entry {
    /// For a member that is asked just what its team was.
    pub(crate) fn same_question(schema: bool) -> Self {
        Self { sees: Sees::History, question: true, schema, ..Self::default() }
    }
}

impl<'a> Driver<'a> {
    pub(crate) fn members(&self) -> impl ExactSizeIterator<Item = &'a Member> + Clone + use<'a> {
        self.site.lineage.member.children.iter().map(|member| &**member)
    }

    /// The member that the journal names.
    pub(crate) fn member(&self, name: &str) -> Result<&'a Member> {
        self.members().find(|member| member.name() == name).ok_or_else(|| {
            Error::config(format!("the run went to `{name}`, which is no longer a member of `{}`", self.site.agent()))
                .hint("put it back in `agents`, or start a new run")
        })
    }

    /// For a member that comes after `earlier`. It sees their answers, or all they did if the context is shared.
    fn following(&self, earlier: &[Done], message: String, schema: bool) -> Entry {
        let first = Entry::same_question(schema);
        match earlier.last() {
            None => first,
            Some(last) if self.site.lineage.config.shared_context => {
                Entry { sees: Sees::Sibling(last.frame.clone()), question: false, message: Some(message), ..first }
            }
            Some(_) => Entry {
                answers: earlier.iter().map(|done| done.frame.clone()).collect(),
                message: Some(message),
                ..first
            },
        }
    }

    /// A sequence is a loop of one round.
    pub(crate) async fn run_in_order(&mut self) -> Result<()> {
        let (site, members) = (self.site, self.members());
        let (config, count) = (&site.lineage.config, members.len());
        let is_loop = config.kind == Kind::Loop;
        let chosen = |name: &String| config.agents.iter().rposition(|member| member == name);
        let answering = config.answer.as_ref().and_then(chosen);
        let (rounds, mut done) = (if is_loop { config.rounds() as usize } else { 1 }, Vec::<Done>::new());
        let mut ended = !is_loop;
        for (slot, member) in members.cycle().take(count * rounds).enumerate() {
            let gives_answer = answering.unwrap_or(count - 1) == slot % count;
            let message =
                format!("You are `{}`. Do your part of the task now, building on the work above.", member.name());
            let entry = self.following(&done[slot.saturating_sub(count)..], message, gives_answer);
            let mut child = self.child(member, slot, entry)?;
            child.answers = gives_answer && slot + 1 == count * rounds;
            child.offers.extend((is_loop && config.until.is_none()).then_some(Offer::FinishLoop));
            let result = site.enter(child).await?;
            let matches = config.until.as_ref().is_some_and(|until| until.0.is_match(&result.answer));
            let finishes = matches || result.signal.is_some();
            done.push(result);
            if finishes {
                ended = true;
                break;
            }
        }
        if !ended {
            let name = site.agent();
            site.warn(&format!("{name} rounds"), || {
                format!("the loop `{name}` was not done after its {rounds} rounds")
            })?;
        }
        // Under a schema, only one member was asked to fit it.
        let answering = answering.or(self.state.schema.as_ref().map(|_| count - 1));
        let slot = (0..done.len()).rfind(|slot| Some(slot % count) == answering).unwrap_or(done.len() - 1);
        self.answer_as(done.swap_remove(slot))
    }

    pub(crate) async fn run_at_once(&mut self) -> Result<()> {
        let site = self.site;
        let children = self.members().enumerate().map(|(slot, it)| self.child(it, slot, Entry::same_question(false)));
        let children = children.collect::<Result<Vec<_>>>()?;
        let lanes = children.iter().filter(|child| !child.state.left).count() as u64;
        let mut answers = vec![String::new(); children.len()];
        let mut running = FuturesUnordered::new();
        for (slot, child) in children.into_iter().enumerate() {
            running.push(async move { (slot, site.enter(Child { lanes, ..child }).await) });
        }
        // The others go on after one has stopped, so that a resume pays only for what is missing.
        let mut errors = Vec::new();
        while let Some((slot, result)) = running.next().await {
            match result {
                Ok(done) => answers[slot] = done.answer,
                Err(error) => errors.push((matches!(error.code, Code::Parked | Code::Cancelled), slot, error)),
            }
        }
        if let Some((.., error)) = errors.into_iter().min_by_key(|(only_waits, slot, _)| (*only_waits, *slot)) {
            return Err(error);
        }
        let mut text = answers.join("\n\n");
        site.guard(Stage::Output, vec![&mut text]).await?;
        site.release(&text).await?;
        self.answer(text, None)
    }

    pub(crate) async fn hand_off(&mut self) -> Result<()> {
        let (site, mut earlier) = (self.site, Vec::<Done>::new());
        let config = &site.lineage.config;
        let (mut member, mut message) = (self.member(config.agents.first().map_or("", String::as_str))?, String::new());
        loop {
            let mut child = self.child(member, earlier.len(), self.following(&earlier, message, true))?;
            child.answers = true;
            // The last one that may start has nobody to hand to, so it answers.
            if earlier.len() < config.handoffs() as usize {
                child.offers.extend(self.members().filter(|peer| peer.name() != member.name()).map(Offer::Transfer));
            }
            let done = site.enter(child).await?;
            let Some(Signal::Transfer { to, context }) = &done.signal else { return self.answer_as(done) };
            let note = context.as_ref().map(|context| fence("handoff", member.name(), context)).unwrap_or_default();
            message = format!("{note}You are `{to}`, and `{}` has handed this task to you.", member.name());
            member = self.member(to)?;
            earlier.push(done);
        }
    }

    pub(crate) fn answer_as(&mut self, done: Done) -> Result<()> {
        self.answer(done.answer, done.by)
    }

    /// Ends an agent that has no model to ask again.
    pub(crate) fn answer(&mut self, text: String, by: Option<String>) -> Result<()> {
        if let Some(Err(problem)) = self.state.schema.as_ref().map(|schema| schema.check(&text)) {
            let message = format!("the answer of `{}` does not fit the schema: {problem}", self.site.agent());
            let error = Error::new(Code::Model, message).hint("make it a member of a sequence that ends with a model");
            return Err(Error { kind: Some("schema_mismatch".into()), ..error });
        }
        self.record(Event::Answered { text, by })
    }
}
