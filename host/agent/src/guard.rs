//! Chooses what leaves a transcript that has outgrown the model's window.

use toolcell_models::Message;

use crate::Pruning;
use crate::result::REMOVED;
use crate::transcript::{BYTES_PER_TOKEN, STEPS_REMOVED, Transcript, estimate, media_bytes};

/// The least of a fresh result that is worth showing.
const MIN_RESULT_TOKENS: u64 = 64;
/// Covers the note that a cut result ends with.
const NOTE_TOKENS: u64 = 32;

/// Of images and documents in all results together. Providers refuse a request of more than about 32 MB.
const MAX_MEDIA_BYTES: usize = 24 << 20;

/// Once the results hold too much media, removes the oldest that have any, until half of the room is free.
pub(crate) fn shed_media(transcript: &Transcript) -> Option<Pruning> {
    let mut total = Some(transcript.media_bytes()).filter(|total| *total > MAX_MEDIA_BYTES)?;
    let mut pruning = Pruning { question: transcript.question(), ..Pruning::default() };
    for (position, bytes) in transcript.messages().iter().map(media_bytes).enumerate() {
        if bytes > 0 && total > MAX_MEDIA_BYTES / 2 {
            pruning.results.push((position, 0));
            total -= bytes;
        }
    }
    Some(pruning)
}

/// Brings the transcript down to `target` tokens, or as near as it can: old results go first, then the
/// history, then the run's oldest steps. The question and the latest reply always stay, and that
/// reply's results are cut only if they alone would pass `limit`.
pub(crate) fn prune(transcript: &Transcript, target: u64, limit: u64) -> Option<Pruning> {
    let (messages, question) = (transcript.messages(), transcript.question());
    let mut tokens = transcript.tokens().to_vec();
    let nothing = Pruning { question, ..Pruning::default() };
    let mut pruning = nothing.clone();
    let is_result = |position: &usize| matches!(messages[*position], Message::Tool(_));
    let is_reply = |position: &usize| matches!(messages[*position], Message::Assistant(_));
    let latest = (question..messages.len()).rfind(is_reply).unwrap_or(messages.len());

    let mut fresh: Vec<_> = (latest..messages.len()).filter(is_result).collect();
    let note = estimate(&Message::user(STEPS_REMOVED));
    let steps = tokens[question + 1..latest].iter().sum::<u64>();
    let needed = tokens[question] + steps.min(note) + tokens[latest..].iter().sum::<u64>();
    if needed > limit {
        let rest = needed - fresh.iter().map(|position| tokens[*position]).sum::<u64>();
        // A third of the room is left for what came before. Small results hand on what they do not need.
        let mut room = target.saturating_sub(rest) / 3 * 2;
        fresh.sort_by_key(|position| tokens[*position]);
        for (done, &position) in fresh.iter().enumerate() {
            let share = (room / (fresh.len() - done) as u64).max(MIN_RESULT_TOKENS + NOTE_TOKENS);
            if tokens[position] > share {
                pruning.results.push((position, ((share - NOTE_TOKENS) * BYTES_PER_TOKEN) as usize));
                tokens[position] = share;
            }
            room = room.saturating_sub(tokens[position]);
        }
    }

    let mut total: u64 = tokens.iter().sum();
    let stub = estimate(&Message::user(REMOVED));
    for position in (0..latest).filter(is_result) {
        if total > target && tokens[position] > stub {
            pruning.results.push((position, 0));
            total -= std::mem::replace(&mut tokens[position], stub) - stub;
        }
    }

    // Whole turns go, so that the transcript still starts with the user.
    let mid_turn = |position: usize| position > 0 && !matches!(messages[position], Message::User { .. });
    while pruning.history < question && (total > target || mid_turn(pruning.history)) {
        total -= tokens[pruning.history];
        pruning.history += 1;
    }

    // Whole steps go, so that no result loses its call. A note takes their place.
    if total > target && tokens[question + 1..latest].iter().sum::<u64>() > note {
        let before = total;
        total += note;
        for (position, size) in tokens.iter().enumerate().take(latest).skip(question + 1) {
            if total <= target && total < before && is_reply(&position) {
                break;
            }
            total -= size;
            pruning.steps += 1;
        }
    }
    (pruning != nothing).then_some(pruning)
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use toolcell_core::Part;
    use toolcell_models::{Block, ToolCall, Turn};

    use super::*;
    use crate::repair::repair;

    fn step(results: &[usize]) -> Vec<Message> {
        let calls = (0..results.len()).map(|n| Block::ToolCall(ToolCall::new(n.to_string(), "t_t", json!({}))));
        let reply = Message::Assistant(Turn { blocks: calls.collect(), origin: None });
        let result =
            |(n, bytes): (usize, &usize)| Message::tool(n.to_string(), vec![Part::text("x".repeat(*bytes))], false);
        [reply].into_iter().chain(results.iter().enumerate().map(result)).collect()
    }

    fn transcript(history: Vec<Message>, steps: Vec<Vec<Message>>) -> Transcript {
        let mut transcript = Transcript::new(history, Message::user("the question"));
        steps.into_iter().flatten().for_each(|message| transcript.push(message));
        transcript
    }

    #[test]
    fn the_oldest_results_go_first() {
        let history = vec![Message::user("before"), Message::assistant("yes")];
        let transcript = transcript(history, vec![step(&[4000]), step(&[4000]), step(&[4000])]);
        assert_eq!(
            prune(&transcript, 2200, 2500),
            Some(Pruning { question: 2, results: vec![(4, 0)], steps: 0, history: 0 })
        );
    }

    #[test]
    fn a_huge_fresh_result_is_cut_and_the_history_stays() {
        let history = vec![Message::user("before"), Message::assistant("yes")];
        let pruning = prune(&transcript(history, vec![step(&[100, 90_000])]), 1500, 2000).unwrap();
        assert!(
            matches!(pruning, Pruning { ref results, steps: 0, history: 0, .. } if results.len() == 1),
            "{pruning:?}"
        );
    }

    #[test]
    fn old_images_go_before_a_request_grows_too_large() {
        let image = Part::Image { data: "A".repeat(7 << 20), mime_type: "image/png".into() };
        let mut transcript = transcript(vec![], vec![step(&[10])]);
        for _ in 0..4 {
            assert_eq!(shed_media(&transcript), None);
            transcript.push(step(&[0]).remove(0));
            transcript.push(Message::tool("0", vec![image.clone()], false));
        }
        let pruning = shed_media(&transcript).unwrap();
        transcript.prune(&pruning);
        assert_eq!((pruning.results, transcript.media_bytes()), (vec![(4, 0), (6, 0), (8, 0)], 7 << 20));
    }

    #[test]
    fn any_transcript_ends_up_smaller_and_whole_with_its_question() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..500 {
            let mut steps = |most| -> Vec<_> {
                let count = random.usize(0..most);
                (0..count).map(|_| step(&[random.usize(0..9000), random.usize(0..90)][..random.usize(1..3)])).collect()
            };
            let turn = |steps| [vec![Message::user("q".repeat(500))], steps, vec![Message::assistant("a")]].concat();
            let history = steps(5).into_iter().flat_map(turn).collect();
            let mut transcript = transcript(history, steps(40));
            let (before, limit) = (transcript.total(), random.u64(400..6000));
            match prune(&transcript, limit * 3 / 4, limit) {
                Some(pruning) => transcript.prune(&pruning),
                None => assert!(before <= limit),
            }
            assert!(transcript.total() <= limit.min(before), "{} of {limit}", transcript.total());
            assert_eq!(transcript.messages()[transcript.question()], Message::user("the question"));
            assert!(matches!(transcript.messages()[0], Message::User { .. }));
            assert_eq!(repair(transcript.messages().to_vec()).1, Vec::<String>::new());
        }
    }
}
