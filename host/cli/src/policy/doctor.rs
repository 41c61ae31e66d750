//! What `doctor` says about the ceilings.

use toolcell_core::Error;
use toolcell_core::ceiling::{ASK_THE_ADMINISTRATOR, Ceilings};
use toolcell_effects::files::real_path;
use toolcell_gate::{Gate, Project};

/// The ceilings in force, if there are any.
pub fn files(ceilings: &Ceilings) -> Option<String> {
    let mut files: Vec<_> = ceilings.iter().map(|ceiling| ceiling.file()).collect();
    files.dedup();
    (!files.is_empty()).then(|| files.join(", "))
}

/// What the ceilings take from each section, by the name of its check.
pub async fn sections(gate: &Gate) -> Vec<(String, Error)> {
    let taken = gate.taken_by_ceilings().await.into_iter();
    taken.map(|(section, what)| (format!("tools.{section}"), Error::config(what).hint(ASK_THE_ADMINISTRATOR))).collect()
}

/// What they take from the agent, and their own lines that cannot work as meant.
pub fn project(ceilings: &Ceilings, project: &Project) -> Vec<(String, Error)> {
    let budget = ceilings.bound_budget(&mut project.config.agent.budget.clone()).into_iter().map(|(key, ceiling)| {
        let message = format!("`{key}` is set by the ceiling {}", ceiling.place_of(&["agent", "budget", key]));
        ("agent.budget".into(), Error::config(message).hint(ASK_THE_ADMINISTRATOR))
    });
    let mut found: Vec<_> = budget.collect();
    for bound in ceilings.iter().flat_map(|ceiling| ceiling.bounds()) {
        for (key, write) in [("read", false), ("write", true)] {
            for path in bound.folders(write).into_iter().flatten().map(|folder| folder.fixed_part(project.root())) {
                if real_path(&path) != path {
                    let message =
                        format!("`{}` in {} goes through a link, so it opens nothing", path.display(), bound.name(key));
                    found.push(("ceiling".into(), Error::config(message).hint("have the ceiling name the real path")));
                }
            }
        }
    }
    found
}
