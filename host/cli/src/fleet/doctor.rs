//! What `doctor` says about the servers in `[store]`.

use toolcell_core::text::one_line;
use toolcell_core::{Error, Result};
use toolcell_gate::Project;

use crate::context::Context;

/// The checks, and the warnings.
pub async fn check(
    context: &Context,
    project: &Project,
) -> (Vec<(&'static str, Result<String>)>, Vec<(String, Error)>) {
    let (mut checks, mut warnings, mut project) = (vec![], vec![], project.clone());
    let has_redis = project.config.store.redis.is_some();
    if !project.shares_its_store() && !has_redis {
        return (checks, warnings);
    }
    let store = match context.attach(&mut project).await {
        Ok(store) => store,
        Err(error) => {
            let is_redis = !project.shares_its_store() || error.message.to_lowercase().contains("redis");
            return (vec![(if is_redis { "Redis" } else { "PostgreSQL" }, Err(error))], warnings);
        }
    };
    if store.is_shared() {
        checks.push(("PostgreSQL", Ok(format!("as the project {}", one_line(project.id())))));
    }
    if project.config.memory.embedding.is_some() {
        match store.pgvector().await {
            Ok(None) => {}
            Ok(Some(Ok(pgvector))) => checks.push(("recall", Ok(format!("by pgvector {}", pgvector.version)))),
            Ok(Some(Err(why))) => {
                let warning = Error::config(format!("by toolcell's own index, not pgvector: {why}"))
                    .hint("install pgvector 0.8 or later, have a superuser run `CREATE EXTENSION vector`, and restart toolcell");
                warnings.push(("recall".into(), warning));
            }
            Err(error) => checks.push(("recall", Err(error))),
        }
    }
    if let Some(redis) = store.redis() {
        let found = redis.check().await.map(|()| format!("{}, with the prefix {}", redis.server(), redis.prefix()));
        if found.is_ok() && redis.evicts_anything().await {
            let warning = Error::config("when it is full, it drops sessions and memories too")
                .hint("set its `maxmemory-policy` to `noeviction`");
            warnings.push(("Redis".into(), warning));
        }
        checks.push(("Redis", found));
    }
    (checks, warnings)
}
