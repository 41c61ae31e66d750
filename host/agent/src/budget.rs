//! What a run may still spend. Each check comes before the spending, and sets its amount aside, so that
//! agents that work at once cannot each spend the same rest.

use std::ops::AddAssign;

use toolcell_core::config::agent::Budget;
use toolcell_core::{Code, Error, Result};
use toolcell_models::{Client, ModelInfo, Usage};

use crate::Site;
use crate::driver::cancelled;
use crate::site::Ledger;

/// Stands in for an unknown output limit. A server may refuse a limit above its own, so none higher is sent.
const ASSUMED_MAX_OUTPUT: u64 = 8192;
/// What a Claude model is asked for when no limit is set.
const CLAUDE_MAX_OUTPUT: u64 = 32_000;
/// A request whose share of the budget is fewer tokens of output waits for others to end.
const MIN_SHARE: f64 = 1024.0;

/// Charges. Unlike a report, this holds estimates where a server reported no usage.
#[derive(Clone, Copy, Default)]
pub(crate) struct Used {
    pub model_calls: u64,
    pub tool_calls: u64,
    pub cycles: u64,
    pub usage: Usage,
    /// Of the models whose price is known.
    pub cost: f64,
}

impl AddAssign for Used {
    fn add_assign(&mut self, more: Self) {
        self.model_calls += more.model_calls;
        self.tool_calls += more.tool_calls;
        self.cycles += more.cycles;
        self.usage += more.usage;
        self.cost += more.cost;
    }
}

impl Used {
    fn release(&mut self, part: &Self) {
        self.model_calls -= part.model_calls;
        self.tool_calls -= part.tool_calls;
        self.cycles -= part.cycles;
        self.usage.input_tokens = self.usage.input_tokens.saturating_sub(part.usage.input_tokens);
        self.usage.output_tokens = self.usage.output_tokens.saturating_sub(part.usage.output_tokens);
        self.cost -= part.cost;
        if self.model_calls == 0 {
            (self.usage, self.cost) = Default::default();
        }
    }
}

/// One limit, and how much of it is gone.
struct Meter {
    name: &'static str,
    used: f64,
    limit: f64,
}

impl Meter {
    /// Such as "40 of 50".
    fn reading(&self) -> String {
        let Self { used, limit, .. } = self;
        match self.name {
            "cost" => format!("${used:.4} of ${limit}"),
            "time" => format!("{used:.1}s of {limit}s"),
            _ => format!("{used} of {limit}"),
        }
    }
}

/// The limits that `site` puts on itself and its children.
fn meters(site: &Site<'_>, used: Used) -> impl Iterator<Item = Meter> + use<> {
    let (budget, Usage { input_tokens, output_tokens, .. }) = (&site.lineage.config.budget, used.usage);
    let count = |name, used: u64, limit: Option<u64>| (name, used as f64, limit.map(|limit| limit as f64));
    let seconds = site.drive.clock.elapsed().saturating_sub(site.began).as_secs_f64();
    let all = [
        count("model_calls", used.model_calls, Some(budget.model_calls)),
        count("tool_calls", used.tool_calls, Some(budget.tool_calls)),
        count("cycles", used.cycles, budget.cycles),
        count("tokens", input_tokens.saturating_add(output_tokens), budget.tokens),
        count("input_tokens", input_tokens, budget.input_tokens),
        count("output_tokens", output_tokens, budget.output_tokens),
        ("cost", used.cost, Some(budget.cost.unwrap_or(Budget::DEFAULT_COST))),
        ("time", seconds, budget.time.map(|time| time.0.as_secs_f64())),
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

/// A request that is about to be made.
pub(crate) struct Want<'a> {
    pub client: &'a Client,
    pub input_tokens: u64,
    /// The output limit that it would have anyway.
    pub max_output_tokens: Option<u64>,
    /// It is a round of the loop, and not a judge's or a router's request.
    pub cycle: bool,
    /// It waits for all that is left, rather than take a share.
    pub whole: bool,
}

impl Want<'_> {
    fn models(&self) -> impl Iterator<Item = &ModelInfo> {
        self.client.models().iter().map(|model| model.info())
    }

    fn usual_output(&self) -> u64 {
        let assumed =
            |model: &ModelInfo| if model.id().contains("claude") { CLAUDE_MAX_OUTPUT } else { ASSUMED_MAX_OUTPUT };
        let own = self.models().map(|model| model.max_output.unwrap_or(assumed(model))).max();
        self.max_output_tokens.or(own).unwrap_or(ASSUMED_MAX_OUTPUT)
    }

    fn usage(&self, output_tokens: u64) -> Usage {
        Usage { input_tokens: self.input_tokens, output_tokens, ..Usage::default() }
    }

    /// The tokens of output that can be paid for after `used`, whichever model answers, or the limit in the way.
    fn room(&self, site: &Site<'_>, used: Used) -> Result<f64, Meter> {
        let (input, mut output) = (self.input_tokens as f64, f64::INFINITY);
        for meter in meters(site, used) {
            let left = meter.limit - meter.used;
            let affordable = |model: &ModelInfo| {
                let cost = |output_tokens| model.cost(&self.usage(output_tokens));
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
                "cost" => self.models().filter_map(affordable).fold(f64::INFINITY, f64::min),
                "input_tokens" if left < input => 0.0,
                "cycles" if left <= 0.0 && self.cycle => 0.0,
                "model_calls" | "time" if left <= 0.0 => 0.0,
                _ => f64::INFINITY,
            };
            // A provider may report a cost for a model that has no listed price.
            if room < 1.0 || (meter.name == "cost" && left < 0.0) {
                return Err(meter);
            }
            output = output.min(room);
        }
        Ok(output)
    }
}

/// An amount that is set aside. Drop it once the real charge is recorded.
pub(crate) struct Permit<'a> {
    site: &'a Site<'a>,
    amount: Used,
    /// The output limit that keeps the reply within the budget, if that is below the usual one.
    pub cap: Option<u64>,
    /// That limit is a share, and the budget has more.
    pub shared: bool,
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut ledger = self.site.drive.ledger.lock();
        for site in self.site.budgeted() {
            ledger.reserved.get_mut(&site.frame).into_iter().for_each(|reserved| reserved.release(&self.amount));
        }
        self.site.drive.released.notify_waiters();
    }
}

impl<'a> Site<'a> {
    /// Those whose budgets this agent spends from.
    fn budgeted(&self) -> impl Iterator<Item = &Self> {
        self.upward().filter(|site| site.parent.is_none() || site.lineage.member.config.has_budget())
    }

    fn set_aside(&'a self, ledger: &mut Ledger, amount: Used) -> Permit<'a> {
        self.budgeted().for_each(|site| *ledger.reserved.entry(site.frame.clone()).or_default() += amount);
        Permit { site: self, amount, cap: None, shared: false }
    }

    /// Fails if the request cannot be paid for, and waits if that depends on requests that are under way.
    pub(crate) async fn allow_request(&'a self, want: Want<'_>) -> Result<Permit<'a>> {
        for site in self.budgeted() {
            check_prices(&site.lineage.config.budget, want.models())?;
        }
        loop {
            let released = self.drive.released.notified();
            if let Some(permit) = self.try_request(&want)? {
                return self.warn_of_limits().map(|()| permit);
            }
            self.halt.run_until_cancelled(released).await.ok_or_else(cancelled)?;
        }
    }

    fn try_request(&'a self, want: &Want<'_>) -> Result<Option<Permit<'a>>> {
        let mut ledger = self.drive.ledger.lock();
        let usual = want.usual_output() as f64;
        let (mut output, mut alone) = (usual, usual);
        for site in self.budgeted() {
            let mut used = ledger.totals.used(&site.frame);
            let all = want.room(site, used).map_err(|meter| {
                let next = matches!(meter.name, "tokens" | "input_tokens" | "cost");
                let next = next.then(|| format!(", and the next request has about {} tokens", want.input_tokens));
                spent(site, meter.name, &format!("{} used{}", meter.reading(), next.unwrap_or_default()))
            })?;
            let reserved = ledger.reserved.get(&site.frame).copied().unwrap_or_default();
            used += reserved;
            let free = if reserved.model_calls == 0 { all } else { want.room(site, used).unwrap_or(0.0) };
            let least = all.min(usual).min(if want.whole { usual } else { MIN_SHARE });
            if free < least {
                return Ok(None);
            }
            let waiting = (self.lanes / site.lanes).saturating_sub(reserved.model_calls).max(1);
            (output, alone) = (output.min(least.max(free / waiting as f64)), alone.min(all));
        }
        let usage = want.usage(output as u64);
        let cost = want.models().filter_map(|model| model.cost(&usage)).fold(0.0, f64::max);
        let amount = Used { model_calls: 1, cycles: want.cycle.into(), usage, cost, ..Used::default() };
        let mut permit = self.set_aside(&mut ledger, amount);
        permit.cap = (output < usual).then_some(output as u64);
        permit.shared = !want.whole && output < alone;
        Ok(Some(permit))
    }

    pub(crate) fn allow_call(&'a self) -> Result<Permit<'a>> {
        let mut ledger = self.drive.ledger.lock();
        for site in self.budgeted() {
            let running = ledger.reserved.get(&site.frame).map_or(0, |reserved| reserved.tool_calls);
            let (used, limit) =
                (ledger.totals.used(&site.frame).tool_calls + running, site.lineage.config.budget.tool_calls);
            if used >= limit {
                return Err(spent(site, "tool_calls", &format!("{used} of {limit} used")));
            }
        }
        Ok(self.set_aside(&mut ledger, Used { tool_calls: 1, ..Used::default() }))
    }

    fn warn_of_limits(&self) -> Result<()> {
        for site in self.budgeted() {
            let (used, share) = (self.drive.ledger.lock().totals.used(&site.frame), site.lineage.config.budget.warn_at);
            for meter in meters(site, used).filter(|meter| meter.used > 0.0 && meter.used >= meter.limit * share) {
                let topic = site.parent.map_or(meter.name.into(), |_| format!("{} {}", site.agent(), meter.name));
                self.warn(&topic, || {
                    format!("{} has used {} in its `{}` budget", who(site), meter.reading(), meter.name)
                })?;
            }
        }
        Ok(())
    }
}

fn who(site: &Site<'_>) -> String {
    site.parent.map_or("the run".into(), |_| format!("the agent `{}`", site.agent()))
}

/// The error for a limit of `site` that stops the run.
pub(crate) fn spent(site: &Site<'_>, name: &str, detail: &str) -> Error {
    let mut error = Error::new(Code::Budget, format!("{} reached its `{name}` budget: {detail}", who(site)));
    error.kind = Some(name.into());
    let table = site.lineage.member.name.as_ref().map_or("agent".into(), |name| format!("agents.{name}"));
    error.hint(format!("raise `{name}` under `[{table}.budget]`"))
}
