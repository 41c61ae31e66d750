//! What the ceilings say about a model: whether it may be called, and the least that it costs.

use hyper_util::client::proxy::matcher::Matcher;
use toolcell_core::Result;
use toolcell_core::ceiling::Ceilings;

use crate::endpoint::Endpoint;
use crate::{Price, Pricing};

impl Endpoint {
    /// Fails with `denied` for a model beyond a ceiling, and with `config` while a ceiling cannot be read.
    pub fn permit(&self, model: &str) -> Result<()> {
        let ceilings = Ceilings::current()?;
        // Without an address nothing is sent.
        let Some(url) = self.base_url.as_ref().ok().filter(|_| ceilings.iter().next().is_some()) else { return Ok(()) };
        let proxy = self.env.proxy(url.scheme()).filter(|_| !self.is_loopback()).filter(|proxy| {
            let matcher = Matcher::builder().all(proxy.url).no(proxy.exceptions).build_strict();
            matcher.ok().zip(url.as_str().parse().ok()).is_none_or(|(matcher, uri)| matcher.intercept(&uri).is_some())
        });
        ceilings.check_model(&self.name, model, url, proxy.map(|proxy| proxy.url))
    }
}

/// Under a ceiling on cost, a config cannot make a model cheaper than the ceiling, or else the `listed` price, says.
pub fn price(
    provider: &str,
    id: &str,
    own: Option<Pricing>,
    listed: impl FnOnce() -> Option<Pricing>,
) -> Option<Pricing> {
    let Some(ceilings) = Ceilings::current().ok().filter(Ceilings::bounds_cost) else { return own };
    let given: Vec<Pricing> = ceilings.prices(provider, id).map(Into::into).collect();
    let floors = if given.is_empty() { listed().into_iter().collect() } else { given };
    let rates = |price: &Price| {
        [price.input, price.output, price.cache_read.unwrap_or(price.input), price.cache_write.unwrap_or(price.input)]
    };
    floors.into_iter().fold(own, |own, floor| {
        let is_enough = |own: &Pricing| {
            let mut prices = floor.tiers.iter().map(|tier| &tier.price).chain([&floor.base]);
            prices.all(|least| rates(&own.base).iter().zip(rates(least)).all(|(own, least)| *own >= least))
        };
        own.filter(is_enough).or(Some(floor))
    })
}
