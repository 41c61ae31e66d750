//! What a run may still spend. Each check comes before the spending.

use toolcell_core::config::agent::Budget;
use toolcell_core::{Code, Error, Result};
use toolcell_models::{ModelInfo, Spend, Usage};

use crate::state::State;

/// Stands in for an unknown output limit. A server may refuse a limit above its own, so none higher is sent.
const ASSUMED_MAX_OUTPUT: u64 = 8192;
/// What a Claude model is asked for when no limit is set.
const CLAUDE_MAX_OUTPUT: u64 = 32_000;

/// The charges so far. Unlike a report, this holds estimates where a server reported no usage.
#[derive(Default)]
pub(crate) struct Used {
    usage: Usage,
    /// Of the models whose price is known.
    cost: f64,
}

impl Used {
    pub fn add(&mut self, spend: Spend) {
        self.usage += spend.usage;
        self.cost += spend.cost.unwrap_or_default();
    }
}

/// One limit, and how much of it is gone.
pub(crate) struct Meter {
    pub name: &'static str,
    pub used: f64,
    pub limit: f64,
}

impl Meter {
    fn left(&self) -> f64 {
        self.limit - self.used
    }

    /// Such as "40 of 50".
    pub fn reading(&self) -> String {
        let Self { used, limit, .. } = self;
        match self.name {
            "cost" => format!("${used:.4} of ${limit}"),
            "time" => format!("{used:.1}s of {limit}s"),
            _ => format!("{used} of {limit}"),
        }
    }
}

/// The limits that are in force.
pub(crate) fn meters(budget: &Budget, state: &State) -> impl Iterator<Item = Meter> + use<> {
    let (report, Usage { input_tokens, output_tokens, .. }) = (&state.report, state.used.usage);
    let count = |name, used: u64, limit: Option<u64>| (name, used as f64, limit.map(|limit| limit as f64));
    let all = [
        count("model_calls", report.model_calls, Some(budget.model_calls)),
        count("tool_calls", report.tool_calls, Some(budget.tool_calls)),
        count("cycles", report.cycles, budget.cycles),
        count("tokens", input_tokens.saturating_add(output_tokens), budget.tokens),
        count("input_tokens", input_tokens, budget.input_tokens),
        count("output_tokens", output_tokens, budget.output_tokens),
        ("cost", state.used.cost, Some(budget.cost.unwrap_or(Budget::DEFAULT_COST))),
        ("time", report.duration_ms as f64 / 1000.0, budget.time.map(|time| time.0.as_secs_f64())),
    ];
    all.into_iter().filter_map(|(name, used, limit)| Some(Meter { name, used, limit: limit? }))
}

/// A cost budget that the user set must not count an unknown price as zero.
pub fn check_prices<'a>(budget: &Budget, mut models: impl Iterator<Item = &'a ModelInfo>) -> Result<()> {
    let Some(model) = models.find(|model| budget.cost.is_some() && model.price.is_none()) else { return Ok(()) };
    let (provider, id) = (model.provider(), toolcell_core::text::toml_string(model.id()));
    Err(Error::config(format!("`agent.budget.cost` cannot be kept, since the price of `{}` is unknown", model.name))
        .hint(format!(
            "under `[providers.{provider}.models.{id}]`, set `price = {{ input = 0, output = 0 }}` to its dollars per million tokens"
        )))
}

/// Checks that the next request can be paid for, whichever of `models` answers it. Gives the output
/// limit that keeps the reply within the budget too, if that is below the usual one.
pub(crate) fn allow_request<'a>(
    budget: &Budget,
    state: &State,
    models: impl Iterator<Item = &'a ModelInfo> + Clone,
) -> Result<Option<u64>> {
    let input_tokens = state.estimate();
    let input = input_tokens as f64;
    let mut output = f64::INFINITY;
    for meter in meters(budget, state) {
        let left = meter.left();
        let affordable = |model: &ModelInfo| {
            let cost = |output_tokens| model.cost(&Usage { input_tokens, output_tokens, ..Usage::default() });
            let (base, each) = cost(0).zip(cost(1_000_000)).map(|(none, many)| (none, (many - none) / 1e6))?;
            Some(if base > left {
                0.0
            } else if each > 0.0 {
                (left - base) / each
            } else {
                f64::INFINITY
            })
        };
        let room = match meter.name {
            "tokens" => left - input,
            "output_tokens" => left,
            "cost" => models.clone().filter_map(affordable).fold(f64::INFINITY, f64::min),
            "input_tokens" if left < input => 0.0,
            "model_calls" | "cycles" | "time" if left <= 0.0 => 0.0,
            _ => f64::INFINITY,
        };
        // A provider may report a cost for a model that has no listed price.
        if room < 1.0 || (meter.name == "cost" && left < 0.0) {
            let next = matches!(meter.name, "tokens" | "input_tokens" | "cost");
            let next = next.then(|| format!(", and the next request has about {input_tokens} tokens"));
            return Err(spent(meter.name, &format!("{} used{}", meter.reading(), next.unwrap_or_default())));
        }
        output = output.min(room);
    }
    let assumed =
        |model: &ModelInfo| if model.id().contains("claude") { CLAUDE_MAX_OUTPUT } else { ASSUMED_MAX_OUTPUT };
    let own = models.map(|model| model.max_output.unwrap_or(assumed(model))).max();
    let usual = state.setup.settings.max_output_tokens.or(own).unwrap_or(ASSUMED_MAX_OUTPUT);
    Ok((output < usual as f64).then_some(output as u64))
}

/// The error for a limit that stops the run.
pub(crate) fn spent(name: &str, detail: &str) -> Error {
    let mut error = Error::new(Code::Budget, format!("the run reached its `{name}` budget: {detail}"));
    error.kind = Some(name.into());
    error.hint(format!("raise `{name}` under `[agent.budget]`"))
}
