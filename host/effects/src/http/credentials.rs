//! Which of a section's secrets go with a request, and putting them in.

use http::{HeaderName, HeaderValue};
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use toolcell_core::config::{Placement, SecretBinding, SecretSource};
use toolcell_core::http_rule::Target;
use toolcell_core::manifest::SecretNeed;
use toolcell_core::text::{clip, one_line, toml_string};
use toolcell_core::{Error, Identity, Result};
use url::Url;

use super::request::Asked;
use crate::secrets::{Scrubber, Secrets};

/// A value that was rotated out may still be valid, and stored at its destination.
const MAX_OLD_VALUES: usize = 16;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(super) struct Credentials {
    pub bindings: Vec<SecretBinding>,
    needs: Vec<SecretNeed>,
    pub secrets: Secrets,
    /// The values seen so far, oldest first, and their scrubber.
    seen: Mutex<(Vec<String>, Scrubber)>,
}

impl Credentials {
    pub fn new(bindings: &[SecretBinding], needs: &[SecretNeed], secrets: Secrets) -> Self {
        Self { bindings: bindings.into(), needs: needs.into(), secrets, seen: Mutex::default() }
    }

    /// The bindings that apply. Of two for one header or parameter, the first applies.
    pub fn choose(&self, target: &Target<'_>) -> Result<Vec<usize>> {
        let needs: Vec<&SecretNeed> = self.needs.iter().filter(|need| need.to.admits(target)).collect();
        let mut chosen: Vec<usize> = vec![];
        for (index, binding) in self.bindings.iter().enumerate() {
            let is_taken = chosen.iter().any(|&other| self.bindings[other].placement.is_same(&binding.placement));
            if !needs.is_empty() && !is_taken && binding.to.admits(target) {
                chosen.push(index);
            }
        }
        match needs.iter().find(|need| !need.optional) {
            Some(need) if chosen.is_empty() => Err(unbound(need, target.url())),
            _ => Ok(chosen),
        }
    }

    /// Takes out what the guest put where the secrets go, and what would let a response evade the scrubber.
    pub fn make_room(&self, chosen: &[usize], asked: &mut Asked) {
        for &index in chosen {
            match &self.bindings[index].placement {
                Placement::Header(name) => asked.remove_header(name),
                Placement::Query(name) => asked.remove_parameter(name),
            }
        }
        if !self.bindings.is_empty() {
            for name in ["accept-encoding", "accept-charset", "range", "if-range", "request-range", "x-ms-range"] {
                asked.remove_header(name);
            }
            asked.headers.push(("accept-encoding".into(), "identity".into()));
        }
    }

    /// Puts the chosen secrets in, and returns a scrubber for all of the section's.
    pub fn inject(
        &self,
        chosen: &[usize],
        caller: Option<&Identity>,
        url: &mut Url,
        headers: &mut http::HeaderMap,
    ) -> Result<Scrubber> {
        let (mut values, mut token) = (vec![], None);
        for (index, binding) in self.bindings.iter().enumerate() {
            let value = self.secrets.read_for(&binding.from, caller);
            if chosen.contains(&index) {
                place(binding, &value.clone()?, url, headers)?;
            }
            match binding.from {
                SecretSource::Caller => token = value.ok(),
                _ => values.extend(value),
            }
        }
        let shared = self.scrubber(values);
        // A caller's token is remembered by nothing that outlives their request.
        Ok(token.map_or(shared, |token| Scrubber::new(&[self.seen.lock().0.clone(), vec![token]].concat())))
    }

    fn scrubber(&self, current: Vec<String>) -> Scrubber {
        let (values, scrubber) = &mut *self.seen.lock();
        if current.iter().any(|value| !values.contains(value)) {
            values.retain(|value| !current.contains(value));
            values.drain(..values.len().saturating_sub(MAX_OLD_VALUES));
            values.extend(current);
            *scrubber = Scrubber::new(values);
        }
        scrubber.clone()
    }
}

fn place(binding: &SecretBinding, value: &str, url: &mut Url, headers: &mut http::HeaderMap) -> Result<()> {
    let text = format!("{}{value}", binding.prefix);
    match &binding.placement {
        Placement::Header(name) => {
            let (Ok(name), Ok(mut value)) = (HeaderName::try_from(name), HeaderValue::from_bytes(text.as_bytes()))
            else {
                return Err(Error::config(format!("the secret `{}` cannot go into the header `{name}`", binding.from)));
            };
            // Keeps it out of HTTP/2's compression table, where the guest's own headers could probe it.
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Placement::Query(name) => {
            let own = format!("{}={}", utf8_percent_encode(name, RESERVED), utf8_percent_encode(&text, RESERVED));
            let query = url.query().map_or(own.clone(), |others| format!("{others}&{own}"));
            url.set_query(Some(&query));
        }
    }
    Ok(())
}

/// Every field of `need` is the tool's own text.
fn unbound(need: &SecretNeed, url: &Url) -> Error {
    let quoted = |text: &str| toml_string(&clip(text, 200));
    let origin = url.origin().ascii_serialization();
    let to = if need.to.has_wildcard_host() { format!("{origin}/**") } else { need.to.to_string() };
    let (placement, usual_prefix) = match (&need.header, &need.query) {
        (Some(name), _) => (format!("header = {}", quoted(name)), None),
        (None, Some(name)) => (format!("query = {}", quoted(name)), None),
        (None, None) => ("header = \"Authorization\"".into(), Some("Bearer ")),
    };
    let prefix = need.prefix.as_deref().or(usual_prefix).map(|text| format!(", prefix = {}", quoted(text)));
    let (name, from) = (clip(&need.name, 200), quoted(&format!("env:{}", need.name)));
    Error::config(format!("the tool needs the secret `{}` for `{origin}`, and none is bound", one_line(&name))).hint(
        format!(
            "add `secrets = [{{ from = {from}, to = {}, {placement}{} }}]` to the tool's section",
            quoted(&to),
            prefix.unwrap_or_default()
        ),
    )
}
