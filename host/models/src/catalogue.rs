//! Windows, limits and prices. `catalogue/refresh.py` writes the file, which is searched in place and never loaded.

use std::cmp::Ordering;

use crate::{Abilities, Api, Effort, ModelInfo, Price, Pricing, Tier};

const TABLE: &str = include_str!("../catalogue/models.tsv");

/// Where the catalogue comes from, with its licences.
pub const CATALOGUE_NOTICE: &str = include_str!("../catalogue/NOTICE");

/// One line: name, window, output limit, flags and price, between tabs.
#[derive(Clone, Copy)]
struct Row(&'static str);

impl Row {
    fn column(self, index: usize) -> &'static str {
        self.0.split('\t').nth(index).unwrap_or_default()
    }

    fn price(self) -> Option<Pricing> {
        let price = |text: &str| {
            let mut rates = text.split(',').map(|rate| rate.parse().ok());
            let mut next = || rates.next().flatten();
            Some(Price { input: next()?, output: next()?, cache_read: next(), cache_write: next() })
        };
        let tier = |text: &str| {
            let (above, rates) = text.split_once('>')?;
            Some(Tier { above: above.parse().ok()?, price: price(rates)? })
        };
        let mut parts = self.column(4).split(' ');
        Some(Pricing { base: price(parts.next()?)?, tiers: parts.map(tier).collect::<Option<_>>()? })
    }

    /// A lower-case letter for what the model has, a capital for what it lacks.
    fn apply_flags(self, abilities: &mut Abilities) {
        for flag in self.column(3).chars() {
            *match flag.to_ascii_lowercase() {
                'f' => &mut abilities.native_tools,
                's' => &mut abilities.native_schema,
                't' => &mut abilities.temperature,
                'e' => &mut abilities.effort,
                'i' => &mut abilities.images,
                'p' => &mut abilities.pdf,
                'a' => &mut abilities.adaptive_thinking,
                'n' => &mut abilities.levels[Effort::None as usize],
                'm' => &mut abilities.levels[Effort::Minimal as usize],
                'x' => &mut abilities.levels[Effort::Xhigh as usize],
                'z' => &mut abilities.levels[Effort::Max as usize],
                _ => continue,
            } = flag.is_ascii_lowercase();
        }
    }
}

/// Resellers spell `claude-sonnet-5-6` as `claude-sonnet-5.6`, and letter case varies.
fn key(name: &str) -> impl Iterator<Item = u8> {
    name.bytes().map(|byte| if byte == b'.' { b'-' } else { byte.to_ascii_lowercase() })
}

fn bisect(name: &str) -> Option<Row> {
    let mut rest = TABLE;
    while !rest.is_empty() {
        let start = rest[..rest.floor_char_boundary(rest.len() / 2)].rfind('\n').map_or(0, |end| end + 1);
        let (line, after) = rest[start..].split_once('\n')?;
        match key(name).cmp(key(Row(line).column(0))) {
            Ordering::Less => rest = &rest[..start],
            Ordering::Greater => rest = after,
            Ordering::Equal => return Some(Row(line)),
        }
    }
    None
}

/// A dated snapshot that is not listed counts as its model. No other name is guessed at.
fn find(provider: &str, id: &str) -> Option<Row> {
    let is_date = |date: &str| date.starts_with("-20") && date.bytes().filter(u8::is_ascii_digit).count() == 8;
    let undated = ["-20270101".len(), "-2027-01-01".len()].into_iter().filter_map(|length| {
        id.split_at_checked(id.len().checked_sub(length)?).filter(|(_, date)| is_date(date)).map(|(name, _)| name)
    });
    [id].into_iter().chain(undated).chain(id.strip_suffix("-latest")).find_map(|id| bisect(&format!("{provider}/{id}")))
}

/// The ids that are listed for a provider.
pub fn ids(provider: &str) -> impl Iterator<Item = &'static str> {
    TABLE.lines().filter_map(move |line| Row(line).column(0).strip_prefix(provider)?.strip_prefix('/'))
}

/// The providers that are listed, once each.
pub fn providers() -> Vec<&'static str> {
    let mut names: Vec<_> = TABLE.lines().filter_map(|line| Some(line.split_once('/')?.0)).collect();
    names.dedup();
    names
}

/// Whose model a name stands for, whoever serves it.
#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Claude,
    /// GPT-5 and later, and the o series.
    OpenaiReasoning,
    Openai,
}

impl Family {
    /// The family, and the maker's own name for the model.
    pub fn of(id: &str) -> Option<(Self, &str)> {
        let id = id.rsplit('/').next()?.trim_start_matches("databricks-");
        let digit_after = |prefix| id.strip_prefix(prefix)?.chars().next()?.to_digit(10);
        let family = match (digit_after("gpt-"), digit_after("o")) {
            (Some(5..), _) | (_, Some(_)) => Self::OpenaiReasoning,
            (Some(_), _) => Self::Openai,
            _ if id.starts_with("claude") => Self::Claude,
            _ if id.starts_with("codex-") => Self::OpenaiReasoning,
            _ if id.starts_with("chatgpt-") || id.starts_with("text-embedding-") => Self::Openai,
            _ => return None,
        };
        Some((family, id))
    }

    pub fn maker(self) -> &'static str {
        if self == Self::Claude { "anthropic" } else { "openai" }
    }
}

/// Fills in what is known. Limits and abilities follow a model to any server; a price holds only where it is `listed`.
pub fn describe(info: &mut ModelInfo, listed: Option<&str>) {
    let family = Family::of(info.id());
    let own = listed.and_then(|provider| find(provider, info.id()));
    let makers = family.and_then(|(family, id)| find(family.maker(), id));
    let family = family.map(|(family, _)| family);
    let abilities = &mut info.abilities;
    // What holds for the newest models, which the data sets describe last.
    match family {
        Some(Family::Claude) => {
            abilities.adaptive_thinking = true;
            abilities.temperature = makers.is_some_and(|row| !row.column(3).is_empty());
        }
        Some(Family::OpenaiReasoning) => abilities.temperature = false,
        Some(Family::Openai) => abilities.effort = false,
        None => {}
    }
    for row in [makers, own].into_iter().flatten() {
        row.apply_flags(abilities);
        info.window = row.column(1).parse().ok().or(info.window);
        info.max_output = row.column(2).parse().ok().or(info.max_output);
    }
    if info.api == Api::Anthropic {
        // The version of the API that we speak has none of these.
        abilities.temperature = false;
        abilities.levels[..Effort::Low as usize].fill(false);
    }
    info.price = own.and_then(Row::price);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_is_found_and_reads() {
        for line in TABLE.lines() {
            let row = bisect(Row(line).column(0)).unwrap();
            assert_eq!(row.0, line);
            assert_eq!(row.price().is_some(), !row.column(4).is_empty(), "{line}");
            assert!(row.price().is_none_or(|price| price.base.input > 0.0) || line.contains(":free"), "{line}");
        }
        assert!(bisect("").is_none() && bisect("zzz").is_none() && bisect("openai/gpt-é").is_none());
    }
}
