//! What each caller, and all of them together, may have going on. Nothing here waits: what is over is refused.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use toolcell_core::Call;
use toolcell_core::config::Rate;
use toolcell_core::config::server::Limits;
use toolcell_store::redis::Redis;

use super::{ApiError, ApiResult, Caller};

/// Allows a rate's whole count at once, and gives it back evenly over the rate's time.
#[derive(Default)]
pub struct Bucket {
    /// When it is full again.
    full: Option<Instant>,
}

impl Bucket {
    /// Takes one, or says how long it is until there is one.
    pub fn take(&mut self, rate: Rate, now: Instant) -> Result<(), Duration> {
        let full = self.full.map_or(now, |full| full.max(now)) + rate.per.0 / rate.count;
        match (full - now).saturating_sub(rate.per.0) {
            Duration::ZERO => {
                self.full = Some(full);
                Ok(())
            }
            wait => Err(wait),
        }
    }
}

/// How much of something is in use.
#[derive(Clone, Default)]
pub struct Gauge(Arc<AtomicU64>);

/// Some of a [`Gauge`], given back when it is dropped.
pub struct Permit {
    gauge: Gauge,
    amount: u64,
    /// The body that the work keeps in memory, even if its request has ended.
    _body: Option<Arc<Weight>>,
}

/// A body's bytes, in its caller's gauge and in everybody's.
pub type Weight = [Permit; 2];

impl Gauge {
    pub fn take(&self, limit: u32) -> Option<Permit> {
        let mut permit = self.empty();
        permit.grow(1, limit.into()).then_some(permit)
    }

    pub fn empty(&self) -> Permit {
        Permit { gauge: self.clone(), amount: 0, _body: None }
    }

    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

impl Permit {
    /// Whether there was that much more within the limit.
    pub(super) fn grow(&mut self, amount: u64, limit: u64) -> bool {
        let within = |used: u64| used.checked_add(amount).filter(|used| *used <= limit);
        let grew = self.gauge.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, within).is_ok();
        self.amount += if grew { amount } else { 0 };
        grew
    }

    /// For what is in use already, and so cannot be refused.
    pub(super) fn beside(&self, amount: u64) -> Self {
        let mut permit = self.gauge.empty();
        permit.grow(amount, u64::MAX);
        permit
    }

    fn with_body_of(mut self, caller: &Caller) -> Self {
        self._body = caller.weight.upgrade();
        self
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.gauge.0.fetch_sub(self.amount, Ordering::Relaxed);
    }
}

#[derive(Default)]
struct Share {
    rate: Bucket,
    requests: Gauge,
    bytes: Gauge,
    calls: Gauge,
    runs: Gauge,
}

impl Share {
    fn is_idle(&self, now: Instant) -> bool {
        let gauges = [&self.requests, &self.bytes, &self.calls, &self.runs];
        gauges.iter().all(|gauge| Arc::strong_count(&gauge.0) == 1) && self.rate.full.is_none_or(|full| full <= now)
    }
}

/// What is in use. It outlasts a reload, which changes only the limits.
#[derive(Default)]
pub struct Usage {
    shares: Mutex<HashMap<String, Share>>,
    pub connections: Gauge,
    /// Of the bodies of requests that have not been answered, or whose work goes on.
    pub bytes: Gauge,
    pub runs: Gauge,
}

impl Usage {
    fn with_share<T>(&self, caller: &Caller, then: impl FnOnce(&mut Share) -> T) -> T {
        let mut shares = self.shares.lock();
        match shares.get_mut(caller.id()) {
            Some(share) => then(share),
            None => then(shares.entry(caller.id().into()).or_default()),
        }
    }

    /// A place for a request, and an empty permit for the bytes of its body. With Redis, all replicas count the rate there.
    pub async fn request(
        &self,
        caller: &Caller,
        limits: &Limits,
        redis: Option<&Redis>,
    ) -> ApiResult<(Permit, Permit)> {
        let rate = limits.rate.or((caller.id() != Call::LOCAL).then_some(Limits::USUAL_RATE));
        let too_many = |rate: Rate, wait| ApiError {
            wait,
            ..ApiError::too_many(format!("a caller's requests are limited to {rate}"), "rate")
        };
        let permits = self.with_share(caller, |share| {
            let place = within(&share.requests, limits.requests.get(), "requests")?;
            if let Some(rate) = rate.filter(|_| redis.is_none()) {
                share.rate.take(rate, Instant::now()).map_err(|wait| too_many(rate, wait))?;
            }
            ApiResult::Ok((place, share.bytes.empty()))
        })?;
        if let Some((rate, redis)) = rate.zip(redis)
            && let Some(wait) = Box::pin(redis.take_request(caller.id(), rate)).await?
        {
            return Err(too_many(rate, wait));
        }
        Ok(permits)
    }

    pub fn call(&self, caller: &Caller, limits: &Limits) -> ApiResult<Permit> {
        self.with_share(caller, |share| within(&share.calls, limits.calls.get(), "calls"))
            .map(|place| place.with_body_of(caller))
    }

    pub fn run(&self, caller: &Caller, limits: &Limits) -> ApiResult<[Permit; 2]> {
        let own = self.with_share(caller, |share| within(&share.runs, limits.runs.get(), "runs"))?;
        let full =
            || ApiError::unavailable(format!("the server has its `total_runs`, {}, going on", limits.total_runs));
        Ok([own.with_body_of(caller), self.runs.take(limits.total_runs.get()).ok_or_else(full)?])
    }

    /// Forgets the callers who have nothing going on, since an issuer can name any number of them.
    pub fn sweep(&self) {
        let now = Instant::now();
        self.shares.lock().retain(|_, share| !share.is_idle(now));
    }
}

fn within(gauge: &Gauge, limit: u32, key: &str) -> ApiResult<Permit> {
    gauge.take(limit).ok_or_else(|| ApiError::too_many(format!("a caller's {key} are limited to {limit} at once"), key))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_gives_its_count_at_once_and_then_its_rate() {
        let (rate, start, mut bucket) = ("3/min".parse().unwrap(), Instant::now(), Bucket::default());
        let mut take = |seconds| bucket.take(rate, start + Duration::from_secs(seconds)).map_err(|wait| wait.as_secs());
        assert_eq!([0, 0, 0, 0, 5, 20, 20].map(&mut take), [Ok(()), Ok(()), Ok(()), Err(20), Err(15), Ok(()), Err(20)]);
        assert_eq!([999; 4].map(take), [Ok(()), Ok(()), Ok(()), Err(20)]);
    }
}
