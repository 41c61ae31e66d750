//! The questions that a parked run waits for, for protocols that pass them on.

use toolcell_agent::Report;
use toolcell_core::Answer;
use toolcell_core::text::clip;
use toolcell_store::approvals::Approval;

use crate::http::{ApiError, ApiResult, App, Caller, Following};

/// Those that nobody has answered yet. `report` must be the caller's own.
pub async fn waiting(app: &App, report: &Report) -> ApiResult<Vec<Approval>> {
    let (gate, mut waiting) = (app.gate(), vec![]);
    for id in &report.approvals {
        waiting.extend(gate.store().waiting_question(gate.project().id(), id).await?);
    }
    Ok(waiting)
}

/// Answers some of a run's questions. If none is left, the run goes on, and is followed from there.
pub async fn answer(
    app: &App,
    caller: &Caller,
    report: &Report,
    answers: &[(String, bool)],
) -> ApiResult<Option<Following>> {
    let open = waiting(app, report).await?;
    if let Some((id, _)) = answers.iter().find(|(id, _)| open.iter().all(|approval| approval.id != *id)) {
        let message = format!("the run waits for no question `{}`", clip(id, 100));
        return Err(ApiError::bad(message, "it may have been answered already; get the run again"));
    }
    let mut before = app.follow_run(caller, &report.run_id, Default::default()).await?;
    while before.next().await.is_some() {}
    for (id, yes) in answers {
        app.answer(caller, id, if *yes { Answer::Once } else { Answer::No }).await?;
    }
    Ok(match open.iter().all(|approval| answers.iter().any(|(id, _)| *id == approval.id)) {
        false => None,
        true if open.is_empty() => Some(app.resume_run(caller, &report.run_id, false).await?),
        // The last answer has resumed it.
        true => Some(app.follow_run(caller, &report.run_id, before.cursor()).await?),
    })
}
