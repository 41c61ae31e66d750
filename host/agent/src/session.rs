//! A session's history, read from the journals of its runs.

use toolcell_core::Result;
use toolcell_core::config::agent::SessionLimits;
use toolcell_models::Message;
use toolcell_store::Store;
use toolcell_store::runs::Owner;

use crate::repair::repair;
use crate::state::State;
use crate::transcript::estimate;
use crate::{Earlier, Event, Record, run};

#[derive(Default)]
pub(crate) struct History {
    /// Where the messages come from. This is what a run stores.
    pub turns: Vec<Earlier>,
    pub messages: Vec<Message>,
    /// The root of each turn.
    pub agents: Vec<Option<String>>,
    /// What had to be repaired.
    pub problems: Vec<String>,
}

/// The newest turns that fit the limits. One that does not fit whole may still fit without its tool calls.
pub(crate) async fn recall(store: &Store, owner: &Owner, session: &str, limits: &SessionLimits) -> Result<History> {
    let (mut messages_left, mut tokens_left) = (limits.messages, limits.tokens);
    let (mut history, mut newest_first) = (History::default(), Vec::new());
    for run in store.turns(owner, session, u32::try_from(limits.messages).unwrap_or(u32::MAX)).await? {
        let records = run::skim(store, run.number).await?;
        let (mut turn, problems) = turn(&records)?;
        let tokens = |turn: &[Message]| turn.iter().map(estimate).sum::<u64>();
        let fits = |turn: &[Message]| turn.len() <= messages_left && tokens(turn) <= tokens_left;
        let brief = !fits(&turn);
        if brief {
            turn = shorten(turn);
            if !fits(&turn) {
                break;
            }
        }
        (messages_left, tokens_left) = (messages_left - turn.len(), tokens_left - tokens(&turn));
        let events = records.last().map_or(0, |last| last.seq + 1);
        history.turns.push(Earlier { run: run.number, events, brief });
        history.problems.extend(problems);
        if let Some(Record { event: Event::Started(start), .. }) = records.first() {
            history.agents.push(start.agent.clone());
        }
        newest_first.push(turn);
    }
    history.turns.reverse();
    history.messages = newest_first.into_iter().rev().flatten().collect();
    Ok(history)
}

/// The messages that [`recall`] gave, less those of runs that have been deleted since.
pub(crate) async fn restore(store: &Store, turns: &[Earlier]) -> Result<Vec<Message>> {
    let mut messages = Vec::new();
    for earlier in turns {
        let mut records = run::skim(store, earlier.run).await?;
        records.retain(|record| record.seq < earlier.events);
        let (turn, _) = turn(&records)?;
        messages.extend(if earlier.brief { shorten(turn) } else { turn });
    }
    Ok(messages)
}

/// The messages of a run's root. What its guard pruned is back, since the next model may have the room.
fn turn(records: &[Record]) -> Result<(Vec<Message>, Vec<String>)> {
    let mut state = State::default();
    let is_said = |event: &Event| !matches!(event, Event::Pruned(_) | Event::Brought { .. });
    let mut said = records.iter().filter(|record| record.frame.is_empty() && is_said(&record.event));
    said.try_for_each(|record| state.apply(record))?;
    let mut messages = state.into_turn();
    messages.iter_mut().for_each(Message::forget_reasoning);
    Ok(repair(messages))
}

/// The question, and the answer if there was one.
fn shorten(mut turn: Vec<Message>) -> Vec<Message> {
    let answer = turn.pop_if(|last| matches!(last, Message::Assistant(_)));
    turn.truncate(1);
    turn.extend(answer);
    turn
}
