//! Reads a theme or configuration file as a list of settings, each of which knows its line.

use crate::spelling::{self, plain};
use anyhow::{Context, Error, Result, anyhow};
use std::{fs, path::Path};
use toml::de::{DeTable, DeValue};

/// Names are in lower case, with `-` for `_`.
pub struct Setting {
    /// Empty at the top of the file.
    pub section: String,
    pub name: String,
    value: Value,
    place: String,
}

enum Value {
    Text(String),
    Texts(Vec<String>),
    Flag(bool),
    Other,
}

pub fn read(path: &Path, sections: &[&str]) -> Result<Vec<Setting>> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    parse(&encoding_rs::UTF_8.decode(&bytes).0, &path.to_string_lossy(), sections)
}

/// The settings come in the file's order.
pub fn parse(text: &str, file: &str, sections: &[&str]) -> Result<Vec<Setting>> {
    let place = |at: usize| format!("{file}, line {}", text.bytes().take(at).filter(|byte| *byte == b'\n').count() + 1);
    let table = DeTable::parse(text)
        .map_err(|error| anyhow!("{}: {}", place(error.span().map_or(0, |span| span.start)), error.message()))?;
    let mut found = Vec::new();
    for (key, value) in table.get_ref() {
        let Some(inner) = value.get_ref().as_table() else {
            found.push((String::new(), key, value));
            continue;
        };
        let section = plain(key.get_ref());
        if !sections.contains(&section.as_str()) {
            return Err(unknown("section", &section, sections.iter().copied()).context(place(key.span().start)));
        }
        found.extend(inner.iter().map(|(key, value)| (section.clone(), key, value)));
    }
    found.sort_by_key(|(_, key, _)| key.span().start);
    let settings = found.into_iter().map(|(section, key, value)| {
        let value = match value.get_ref() {
            DeValue::String(text) => Value::Text(text.to_string()),
            DeValue::Boolean(flag) => Value::Flag(*flag),
            DeValue::Array(items) => {
                let texts = items.iter().map(|item| item.get_ref().as_str().map(str::to_owned));
                texts.collect::<Option<_>>().map_or(Value::Other, Value::Texts)
            }
            _ => Value::Other,
        };
        Setting { section, name: plain(key.get_ref()), value, place: place(key.span().start) }
    });
    Ok(settings.collect())
}

pub fn unknown<'a>(kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    Error::msg(spelling::unknown(kind, name, known))
}

impl Setting {
    pub fn fail(&self, error: Error) -> Error {
        error.context(self.place.clone())
    }

    /// The one of `known` that this setting names.
    pub fn choose<T>(
        &self,
        kind: &str,
        known: impl IntoIterator<Item = T>,
        name: impl Fn(&T) -> &'static str,
    ) -> Result<T> {
        let mut known: Vec<_> = known.into_iter().collect();
        match known.iter().position(|it| name(it) == self.name) {
            Some(at) => Ok(known.swap_remove(at)),
            None => Err(self.fail(unknown(kind, &self.name, known.iter().map(name)))),
        }
    }

    pub fn text(&self) -> Result<&str> {
        match &self.value {
            Value::Text(text) => Ok(text),
            _ => Err(self.fail(anyhow!("{} takes text in quotes", self.name))),
        }
    }

    pub fn texts(&self) -> Result<&[String]> {
        match &self.value {
            Value::Text(text) => Ok(std::slice::from_ref(text)),
            Value::Texts(texts) => Ok(texts),
            _ => Err(self.fail(anyhow!("{} takes text in quotes, or a list of such", self.name))),
        }
    }

    pub fn flag(&self) -> Result<bool> {
        match self.value {
            Value::Flag(flag) => Ok(flag),
            _ => Err(self.fail(anyhow!("{} takes true or false", self.name))),
        }
    }
}
