//! Words as people type them: in any case, with `_` for `-`, and with slips.

pub fn plain(name: &str) -> String {
    name.to_lowercase().replace('_', "-")
}

/// The end of a message about a word that is not known. It is empty if no word is.
pub fn suggestion<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let distance = |known: &&str| (strsim::damerau_levenshtein(&plain(name), &plain(known)), known.to_string());
    known.into_iter().min_by_key(distance).map(|nearest| format!("; the nearest is {nearest:?}")).unwrap_or_default()
}

pub fn unknown<'a>(kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    format!("unknown {kind} {name:?}{}", suggestion(name, known))
}
