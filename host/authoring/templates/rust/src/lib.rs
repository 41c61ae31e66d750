use toolcell_sdk::{Failure, Result, tool};

// List each tool here, and declare what they need, as in `read: ["data"]`.
toolcell_sdk::component! { tools: [greet] }

/// Greet someone by name.
#[tool(effect = "read")]
fn greet(
    /// Who to greet.
    name: &str,
) -> Result<String> {
    if name.trim().is_empty() {
        return Err(Failure::new("the name is empty").kind("empty_name"));
    }
    Ok(format!("Hello, {name}!"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn greets_by_name() {
        assert_eq!(greet("Ada").unwrap(), "Hello, Ada!");
    }
}
