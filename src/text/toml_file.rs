//! Reads a suite, a theme or the configuration as settings, each of which knows its line.

use crate::spelling::{self, plain};
use anyhow::{Context, Error, Result, anyhow, ensure};
use serde::de::{Deserialize, DeserializeOwned, IntoDeserializer};
use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use toml::de::{DeTable, DeValue};
use toml::{Spanned, Value};

/// Names are in lower case, with `-` for `_`.
#[derive(Clone)]
pub struct Setting {
    /// Empty at the top of the file.
    pub section: String,
    pub name: String,
    pub value: Value,
    /// The file and the line.
    pub place: String,
    /// The settings of each table, if its value is a list of them, with the line at which the table starts.
    pub tables: Vec<(usize, Vec<Setting>)>,
}

pub fn read(path: &Path, sections: &[&str]) -> Result<Vec<Setting>> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    parse(&encoding_rs::UTF_8.decode(&bytes).0, &path.to_string_lossy(), sections)
}

/// The settings come in the file's order. With no `sections`, a table is a value like any other.
pub fn parse(text: &str, file: &str, sections: &[&str]) -> Result<Vec<Setting>> {
    // Commands keep no carriage return from a file saved on Windows.
    let text = text.replace("\r\n", "\n");
    let document = Document { file, line_ends: text.match_indices('\n').map(|(at, _)| at).collect() };
    let table = DeTable::parse(&text).map_err(|error| document.error(&error))?;
    document.settings("", table.get_ref(), sections)
}

struct Document<'a> {
    file: &'a str,
    line_ends: Vec<usize>,
}

impl Document<'_> {
    fn line(&self, offset: usize) -> usize {
        self.line_ends.partition_point(|end| *end < offset) + 1
    }

    fn place(&self, offset: usize) -> String {
        format!("{}, line {}", self.file, self.line(offset))
    }

    fn error(&self, error: &toml::de::Error) -> Error {
        anyhow!("{}: {}", self.place(error.span().map_or(0, |span| span.start)), error.message())
    }

    fn settings(&self, section: &str, table: &DeTable, sections: &[&str]) -> Result<Vec<Setting>> {
        let mut entries: Vec<_> = table.iter().collect();
        entries.sort_by_key(|(key, _)| key.span().start);
        let mut settings = Vec::new();
        let mut names = BTreeSet::new();
        for (key, value) in entries {
            let name = plain(key.get_ref());
            let place = self.place(key.span().start);
            ensure!(names.insert(name.clone()), "{place}: {name} is given twice");
            match value.get_ref().as_table().filter(|_| !sections.is_empty()) {
                Some(inner) if sections.contains(&name.as_str()) => {
                    settings.extend(self.settings(&name, inner, &[])?)
                }
                Some(_) => return Err(unknown("section", &name, sections.iter().copied()).context(place)),
                None => {
                    let tables = self.tables(value)?;
                    let value = self.value(value)?;
                    settings.push(Setting { section: section.into(), name, value, place, tables });
                }
            }
        }
        Ok(settings)
    }

    /// A fraction stays as it was typed, since version 1.10 is not 1.1.
    fn value(&self, value: &Spanned<DeValue>) -> Result<Value> {
        Ok(match value.get_ref() {
            DeValue::Float(number) => number.as_str().into(),
            DeValue::Array(items) => items.iter().map(|item| self.value(item)).collect::<Result<Vec<_>>>()?.into(),
            DeValue::Table(table) => {
                let entries = table.iter().map(|(key, value)| Ok((key.get_ref().to_string(), self.value(value)?)));
                Value::Table(entries.collect::<Result<_>>()?)
            }
            _ => Value::deserialize(value.clone().into_deserializer()).map_err(|error| self.error(&error))?,
        })
    }

    fn tables(&self, value: &Spanned<DeValue>) -> Result<Vec<(usize, Vec<Setting>)>> {
        let items = value.get_ref().as_array().into_iter().flatten();
        let tables = items.filter_map(|item| Some((self.line(item.span().start), item.get_ref().as_table()?)));
        tables.map(|(line, table)| Ok((line, self.settings("", table, &[])?))).collect()
    }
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

    pub fn get<T: DeserializeOwned>(&self) -> Result<T> {
        self.value.clone().try_into().map_err(|error| self.fail(anyhow!("{}: {}", self.name, error.message())))
    }

    pub fn text(&self) -> Result<&str> {
        self.value.as_str().ok_or_else(|| self.fail(anyhow!("{} takes text in quotes", self.name)))
    }

    pub fn texts(&self) -> Result<Vec<String>> {
        let texts = self.text().map(|text| vec![text.into()]).or_else(|_| self.get());
        texts.map_err(|_| self.fail(anyhow!("{} takes text in quotes, or a list of such", self.name)))
    }

    pub fn flag(&self) -> Result<bool> {
        self.value.as_bool().ok_or_else(|| self.fail(anyhow!("{} takes true or false", self.name)))
    }
}
