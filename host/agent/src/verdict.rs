//! Reading a judge's reply. Whatever is not a plain pass is no pass.

use serde_json::Value;

/// Whether a model that was asked for PASS or FAIL said PASS, with its reason. `None` if that is not clear.
pub fn read_verdict(reply: &str) -> Option<(bool, String)> {
    let word =
        |word: &str| ["FAIL", "PASS"].iter().position(|known| word.eq_ignore_ascii_case(known)).map(|at| at == 1);
    let reply = reply.trim().trim_start_matches("```json").trim_matches('`').trim();
    if let Ok(data @ Value::Object(_)) = serde_json::from_str(reply) {
        let pass = data["pass"].as_bool().or_else(|| word(data["verdict"].as_str()?))?;
        return Some((pass, data["reason"].as_str().unwrap_or_default().into()));
    }
    let is_mark = |c: char| !c.is_alphanumeric();
    let reply = reply.trim_start_matches(is_mark);
    let reply = reply.strip_prefix("Verdict:").unwrap_or(reply).trim_start_matches(is_mark);
    let (first, rest) = reply.split_at(reply.find(is_mark).unwrap_or(reply.len()));
    // "Pass or fail, it is hard to say" is no verdict, and neither is a pass that is taken back.
    let next = rest.trim_start_matches([' ', '*', '"', '`', ']']);
    let is_alone = next.starts_with("because") || next.chars().next().is_none_or(|it| "\r\n.!:,-–—(".contains(it));
    let pass = word(first).filter(|pass| !pass || (is_alone && !rest.split(is_mark).any(|it| it == "FAIL")))?;
    Some((pass, rest.trim_start_matches(|c: char| c.is_whitespace() || "*.!:,-–—".contains(c)).trim().into()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_plain_pass_passes() {
        for (reply, pass) in [
            ("PASS\nIt is right.", Some(true)),
            ("**Pass** - right", Some(true)),
            ("\"PASS\" because it is polite", Some(true)),
            ("```json\n{\"verdict\": \"pass\"}\n```", Some(true)),
            ("FAIL: it would PASS if it were shorter", Some(false)),
            ("{\"pass\": false}", Some(false)),
            ("Pass or fail is hard to say", None),
            ("Pass? No, it is rude", None),
            ("PASS, or rather FAIL", None),
            ("PASS/FAIL", None),
            ("It does not PASS", None),
            ("Passable", None),
            ("", None),
        ] {
            assert_eq!(super::read_verdict(reply).map(|(pass, _)| pass), pass, "{reply}");
        }
    }
}
