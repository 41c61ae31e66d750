//! Globs over names, a ceiling's folders, and names on registries.

use toolcell_core::ceiling::{Folder, Pattern};
use toolcell_core::oci::{Reference, Scope};
use toolcell_core::policy::NameGlob;
use toolcell_fuzz::{fields, stays_linear};
use url::Url;

/// Two globs and a name.
pub fn globs(input: &[u8]) {
    let [first, second, name] = fields(input);
    let globs: Vec<NameGlob> = [&first, &second].iter().filter_map(|text| (*text).clone().try_into().ok()).collect();
    for inner in &globs {
        assert_eq!(inner.matches(&name), inner.matches(&name.to_ascii_uppercase()));
        for name in [name.clone(), inner.as_str().replace('*', &name)].iter().filter(|name| inner.matches(name)) {
            assert!(globs.iter().all(|outer| !outer.covers(inner) || outer.matches(name)), "{name}");
            let is_in = |section: String| name.to_ascii_lowercase().starts_with(&format!("{section}_"));
            assert!(inner.section().is_none_or(is_in), "{name} is outside the section of {}", inner.as_str());
        }
    }
    if let Ok(pattern) = Pattern::try_from(first) {
        let is_literal = !pattern.as_str().contains(['*', '?', '[', '{', '\\']);
        assert!(pattern.matches(&name) == (pattern.as_str() == name) || !is_literal, "{}", pattern.as_str());
    }
}

/// An entry of a ceiling's `read`, and a path.
pub fn folders(input: &[u8]) {
    let [entry, path] = fields(input);
    // An absolute entry would have its first name looked up on this machine.
    let Ok(folder) = Folder::try_from(entry.trim_start_matches('/').to_owned()) else { return };
    let real: String = path.split('/').filter(|name| !name.is_empty()).flat_map(|name| ["/", name]).collect();
    let Some(start) = folder.start_of(&real, "/project") else { return };
    assert!(real == start || real.starts_with(&format!("{start}/")), "{start} ends inside a name of {real}");
    assert!(std::path::Path::new(&real).starts_with(folder.fixed_part("/project".as_ref())), "{real}");
}

/// A scope and a reference.
pub fn references(input: &[u8]) {
    stays_linear(input, |input| fields::<2>(input).map(|text| (text.parse::<Scope>(), text.parse::<Reference>())));
    let [scope, reference] = fields(input);
    let Ok(reference) = reference.parse::<Reference>() else { return };
    assert_eq!(String::from(reference.clone()).parse().as_ref(), Ok(&reference));
    // What is fetched is the place that was checked.
    let path = format!("/v2/{}/manifests/{}", reference.repository, reference.tag.as_deref().unwrap_or("x"));
    let url = Url::parse(&format!("https://{}{path}", reference.registry)).unwrap();
    assert_eq!((url.path(), url.authority()), (&*path, &*reference.registry));
    let Ok(scope) = scope.parse::<Scope>() else { return };
    assert_eq!(format!("oci://{scope}").parse().as_ref(), Ok(&scope));
    let place = format!("{}/{}/", reference.registry, reference.repository);
    let is_inside = place.starts_with(&format!("{scope}/"));
    assert!(scope.contains(&reference) == is_inside || place.starts_with("docker.io/library/"), "{scope} {place}");
}
