//! What the ceilings leave of a config.
//!
//! The config's types are taken apart here without `..`, so that whoever adds a key has to decide how it is bounded.

use std::path::Path;
use std::sync::Arc;

use super::models::BudgetBound;
use super::{ASK_THE_ADMINISTRATOR, Bound, Ceiling, Ceilings, Origin, refusal};
use crate::config::agent::{AgentConfig, Budget, RateLimits};
use crate::config::memory::ANY_NAMESPACE;
use crate::config::{Approval, Config, Rate, Section};
use crate::manifest::Capabilities;
use crate::policy::{Policy, Verdict};
use crate::{Code, Digest, Error, Identity, Result};

/// The tables, of every ceiling, that apply to one section.
#[derive(Clone, Debug, Default)]
pub struct Bounds {
    of: Vec<Applied>,
    /// The limits that a ceiling decides, so that raising them in the section would not help.
    reached: Vec<(&'static str, Arc<Bound>)>,
}

#[derive(Clone, Debug)]
struct Applied {
    ceiling: Arc<Ceiling>,
    tables: Vec<Arc<Bound>>,
    /// What the ceiling may know the section as, by its source. Renaming it does not shake these off.
    aliases: Vec<String>,
}

/// What the config and the ceilings together say about a tool.
#[derive(Clone, Debug)]
pub struct Ruling {
    /// The strictest of the config's and the ceilings' verdicts.
    pub verdict: Verdict,
    /// The ceilings' bounds on answers that are given in advance.
    pub holds: Vec<Hold>,
}

/// A ceiling's `approve`: no question is answered in advance, unless it is about one of these effects.
#[derive(Clone, Debug)]
pub struct Hold {
    /// The key and its place, as messages name them.
    pub name: String,
    /// The effects that may still be approved in advance.
    pub except: Vec<Approval>,
}

fn lower<T: PartialOrd + Copy>(own: &mut T, most: Option<T>) -> bool {
    most.filter(|most| *most <= *own).inspect(|most| *own = *most).is_some()
}

/// As [`lower`], for a limit that need not be set.
fn cap<T: PartialOrd + Copy>(own: &mut Option<T>, most: Option<T>) -> bool {
    most.is_some_and(|limit| lower(own.get_or_insert(limit), most))
}

/// Keeps `own` only if every window of `most` stays within it.
fn cap_rate(own: &mut Option<Rate>, most: Option<Rate>) {
    let Some(most) = most else { return };
    let windows = |own: &Rate| most.per.0.as_nanos().div_ceil(own.per.0.as_nanos());
    *own = own.filter(|own| windows(own).saturating_mul(own.count.into()) <= most.count.into()).or(Some(most));
}

impl Ceilings {
    /// Lowers the limits of the section `name`, and gives the bounds that each of its calls, files and
    /// requests must be checked against. Fails with `denied` if the section may not be used at all.
    pub fn bound_section(&self, name: &str, section: &mut Section, origin: &Origin, project: &Path) -> Result<Bounds> {
        let mut bounds = Bounds::default();
        for ceiling in &*self.0 {
            ceiling.check_source(origin, project)?;
            let mut applied =
                Applied { ceiling: ceiling.clone(), tables: vec![ceiling.every.clone()], aliases: vec![] };
            if let Origin::Builtin(builtin) = origin {
                applied.aliases.push(builtin.clone());
            }
            for (glob, table) in &ceiling.tools {
                match (glob.matches(name), table.source.as_ref().map(|source| source.matches(origin, project))) {
                    (true, Some(false)) => {
                        return Err(refusal(format!(
                            "`{origin}` under the name `{name}` is {}",
                            table.outside("source")
                        )));
                    }
                    (true, _) => {}
                    (false, Some(true)) => applied.aliases.push(glob.as_str().into()),
                    (false, None) if matches!(origin, Origin::Builtin(builtin) if glob.matches(builtin)) => {}
                    (false, _) => continue,
                }
                applied.tables.push(table.clone());
            }
            applied.tables.iter().try_for_each(|table| bounds.lower(section, table))?;
            bounds.of.push(applied);
        }
        Ok(bounds)
    }

    /// Lowers an agent's limits. Its models are checked whenever one is chosen or called.
    pub fn bound_agent(&self, agent: &mut AgentConfig) {
        let AgentConfig {
            timeout,
            max_output_tokens,
            budget,
            rate_limit: RateLimits { model_calls, tool_calls },
            // Checked by `check_model`.
            model: _,
            fallback: _,
            // These shape a run inside its budget, and reach nothing.
            instructions: _,
            temperature: _,
            effort: _,
            model_timeout: _,
            cache: _,
            context: _,
            session: _,
            // Bounded as a remote server's section is, whenever it is reached.
            a2a: _,
            // The user's own log, which no tool can read or write.
            events: _,
            // The caller's own memories. What embeds them is checked as a model is.
            memory: _,
            // These choose among the tools, agents and models that are bounded already, or hold more back.
            description: _,
            planner: _,
            tools: _,
            policy: _,
            hooks: _,
            guardrails: _,
            kind: _,
            agents: _,
            shared_context: _,
            answer: _,
            until: _,
            max_rounds: _,
            keywords: _,
            default: _,
            max_handoffs: _,
            // Its tables are read through the gate, which checks each connection.
            data: _,
        } = agent;
        self.bound_budget(budget);
        for most in self.iter().map(|ceiling| &ceiling.agent) {
            cap(timeout, most.timeout);
            cap(max_output_tokens, most.max_output_tokens);
            cap_rate(model_calls, most.rate_limit.model_calls);
            cap_rate(tool_calls, most.rate_limit.tool_calls);
        }
    }

    /// Lowers a budget, and gives each limit that a ceiling now decides, with that ceiling.
    pub fn bound_budget(&self, budget: &mut Budget) -> Vec<(&'static str, &Ceiling)> {
        let Budget {
            model_calls,
            tool_calls,
            cycles,
            tokens,
            input_tokens,
            output_tokens,
            cost,
            time,
            warn_at: _,
            stated: _,
        } = budget;
        let mut reached = vec![];
        for ceiling in self.iter() {
            let most: &BudgetBound = &ceiling.agent.budget;
            let lowered = [
                ("model_calls", lower(model_calls, most.model_calls)),
                ("tool_calls", lower(tool_calls, most.tool_calls)),
                ("cycles", cap(cycles, most.cycles)),
                ("tokens", cap(tokens, most.tokens)),
                ("input_tokens", cap(input_tokens, most.input_tokens)),
                ("output_tokens", cap(output_tokens, most.output_tokens)),
                ("cost", most.cost.is_some() && lower(cost.get_or_insert(Budget::DEFAULT_COST), most.cost)),
                ("time", cap(time, most.time)),
            ];
            reached.extend(lowered.into_iter().filter(|(_, is)| *is).map(|(key, _)| (key, ceiling)));
        }
        reached
    }

    /// Names the ceiling in an error that ended a run of `agent`, if the limit was the ceiling's.
    #[must_use]
    pub fn advise_run(&self, agent: &AgentConfig, error: Error) -> Error {
        let Some(hint) = error.hint.as_deref().filter(|hint| hint.contains("raise ")) else { return error };
        let budget = self.bound_budget(&mut agent.budget.clone());
        let budget =
            budget.into_iter().rfind(|(key, _)| error.code == Code::Budget && error.kind.as_deref() == Some(key));
        let other = self.iter().find_map(|ceiling| {
            let most = &ceiling.agent;
            let limits = [
                ("timeout", cap(&mut { agent.timeout }, most.timeout)),
                ("max_output_tokens", cap(&mut { agent.max_output_tokens }, most.max_output_tokens)),
            ];
            let (key, _) = limits.into_iter().find(|(key, is)| *is && hint.contains(&format!("`agent.{key}`")))?;
            Some((key, ceiling.place_of(&["agent", key])))
        });
        match budget.map(|(key, ceiling)| (key, ceiling.place_of(&["agent", "budget", key]))).or(other) {
            Some((key, place)) => {
                error.hint(format!("this is `{key}` of the ceiling {place}: {ASK_THE_ADMINISTRATOR}"))
            }
            None => error,
        }
    }
}

/// Stops compiling when the config gains a table.
const _: fn(&Config) = |config| {
    let Config {
        // By `Bounds::rule`, `bound_section`, `bound_agent` and `check_model`.
        policy: _,
        tools: _,
        agent: _,
        agents: _,
        providers: _,
        // Whatever these reach passes `check_database`, `check_model`, `check_destination` or `check_secret`.
        connections: _,
        memory: _,
        marketplaces: _,
        // It says who calls, and every caller is under the ceilings.
        server: _,
        // They count besides `required_publishers`, and never in their place.
        publishers: _,
        lock: _,
        // It deletes payloads, never records.
        retention: _,
        // Checked when it is opened, by `check_database`.
        store: _,
        // Checked at each use, by `check_destination` and `check_secret`.
        engine: _,
        text: _,
        file: _,
    } = config;
};

impl Bounds {
    fn lower(&mut self, section: &mut Section, table: &Arc<Bound>) -> Result<()> {
        let Section {
            effect,
            timeout,
            memory,
            disk,
            output,
            requests,
            retries,
            cache,
            memories,
            read,
            write,
            http,
            // It was checked as an `Origin`.
            source,
            // The gate counts against each table's rate too, and heeds each `Hold`.
            rate_limit: _,
            approve: _,
            read_tools: _,
            // Each file and each request is checked against the tables too, as for `read`, `write` and `http`.
            hide: _,
            http_reads: _,
            http_idempotent: _,
            private_hosts: _,
            secrets: _,
            proxy_with_wildcard_hosts: _,
            files_with_wildcard_hosts: _,
            // Plain text from the config, which reaches nothing.
            env: _,
            // The gate checks the connection of each statement against the tables.
            sql_read: _,
            sql_write: _,
            queries: _,
            functions: _,
        } = section;
        let has_files = !read.is_empty() || !write.is_empty();
        if table.files_with_wildcard_hosts == Some(false)
            && has_files
            && http.iter().any(|it| it.url.has_wildcard_host())
        {
            return Err(refusal(format!(
                "files together with a wildcard host are {}",
                table.outside("files_with_wildcard_hosts")
            )));
        }
        // Lowering a remote tool would hold nothing back, and would spare its question.
        if table.effect.is_some() && source.is_remote() {
            return Err(refusal(format!("a remote server cannot be held to {}", table.name("effect"))));
        }
        *effect = table.effect.or(*effect);
        if let Some(most) = table.memories.as_ref().filter(|most| !Capabilities::declares(most, ANY_NAMESPACE)) {
            let rest = most.iter().filter(|name| !memories.contains(name) && Capabilities::declares(memories, name));
            *memories = memories.iter().filter(|name| most.contains(name)).chain(rest).cloned().collect();
        }
        lower(retries, table.retries);
        cache.iter_mut().for_each(|cache| _ = lower(cache, table.cache));
        let lowered = [
            ("timeout", lower(timeout, table.timeout)),
            ("memory", lower(memory, table.memory)),
            ("disk", lower(disk, table.disk)),
            ("output", lower(output, table.output)),
            ("requests", lower(requests, table.requests)),
        ];
        self.reached.extend(lowered.into_iter().filter(|(_, is)| *is).map(|(key, _)| (key, table.clone())));
        Ok(())
    }

    /// Every table that applies.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Bound>> {
        self.of.iter().flat_map(|applied| &applied.tables)
    }

    /// Changes with whatever bounds what the section's tools can learn. `None` if nothing does.
    pub fn sight(&self) -> Option<Digest> {
        let mut all: Vec<&[u8]> = self.iter().filter_map(|table| Some(&table.sight.as_ref()?.0[..])).collect();
        all.sort_unstable();
        all.dedup();
        (!all.is_empty()).then(|| Digest::of_parts(&all))
    }

    /// Whether a ceiling has rules for single users or groups.
    pub fn is_personal(&self) -> bool {
        self.of.iter().any(|applied| applied.ceiling.policy.is_personal())
    }

    /// Decides for a tool that goes by `names`, each of the form `section_function`, under the config's `policy`.
    pub fn rule(&self, policy: &Policy, names: &[&str], caller: Option<&Identity>) -> Ruling {
        let mut ruling = Ruling { verdict: policy.decide_for(names, caller), holds: vec![] };
        for Applied { ceiling, tables, aliases } in &self.of {
            let functions = names.iter().filter_map(|name| Some(name.split_once('_')?.1));
            let aliases: Vec<_> =
                functions.flat_map(|it| aliases.iter().map(move |alias| format!("{alias}_{it}"))).collect();
            let names: Vec<_> = names.iter().copied().chain(aliases.iter().map(String::as_str)).collect();
            let mut verdict = ceiling.policy.decide_for(&names, caller);
            if !matches!(verdict, Verdict::Approved(_)) {
                let hold =
                    |table: &Arc<Bound>| Some(Hold { except: table.approve.clone()?, name: table.name("approve") });
                let mut holds: Vec<_> = tables.iter().filter_map(hold).collect();
                if holds.is_empty() && ceiling.policy.has_approve {
                    let name = format!("`policy.approve` of the ceiling {}", ceiling.place_of(&["policy", "approve"]));
                    holds.push(Hold { name, except: vec![] });
                }
                ruling.holds.extend(holds);
            }
            // On a tie the ceiling is named, since changing the config would not help.
            if verdict.strictness() >= ruling.verdict.strictness().max(1) {
                let rule = verdict.source_mut();
                rule.ceiling = Some(ceiling.place_of(&rule.keys()));
                ruling.verdict = verdict;
            }
        }
        ruling
    }

    /// The limits that a ceiling decides, each with the table that has the last word.
    pub fn reached(&self) -> impl Iterator<Item = (&'static str, &Bound)> {
        let is_last = |index: usize, key: &str| !self.reached[index + 1..].iter().any(|(later, _)| *later == key);
        self.reached
            .iter()
            .enumerate()
            .filter(move |(index, (key, _))| is_last(*index, key))
            .map(|(_, (key, it))| (*key, &**it))
    }

    /// Takes back the advice to raise a limit, if it is a ceiling's.
    #[must_use]
    pub fn advise(&self, error: Error) -> Error {
        let hint =
            error.hint.as_deref().filter(|_| matches!(error.code, Code::Limit | Code::Timeout)).unwrap_or_default();
        let advice = self.reached().find_map(|(key, table)| {
            let (before, _) = hint.split_once(&format!("raise `{key}`"))?;
            let before = before.strip_suffix(", or ").map_or(before.into(), |first| format!("{first}; "));
            Some(format!("{before}this is {}, which no config raises", table.name(key)))
        });
        Error { hint: advice.or(error.hint), ..error }
    }
}
