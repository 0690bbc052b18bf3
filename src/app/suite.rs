//! A suite file: many streams, each perhaps over a matrix of settings. docs/reference/suites.md gives the keys.

use super::{Backend, Request, Subject, words::parse_duration};
use crate::{
    judge::command::Commands,
    model::{Bound, NameModel, Tear},
    pool::Fault,
    record::{
        blocklog::{Entries, Reading},
        program::Program,
    },
    spelling::{plain, suggestion, unknown},
};
use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use regex::{Captures, Regex};
use serde::Deserialize;
use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    num::{NonZeroU16, NonZeroU32},
    path::{Path, PathBuf},
    time::Duration,
};
use toml::{Spanned, Table, Value};

/// More streams than this from one matrix is a mistake.
const MAX_COMBINATIONS: usize = 10_000;

/// A table whose keys know where they are in the file.
type PlacedTable = BTreeMap<Spanned<String>, Value>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Settings {
    name: String,
    run: Option<Words>,
    dir: Option<PathBuf>,
    setup: Option<String>,
    ignore: Option<Words>,
    also: Option<Words>,
    share: Option<Words>,
    mark: Option<String>,
    free_running: Option<bool>,
    blocklog: Option<PathBuf>,
    base: Option<PathBuf>,
    marks: Option<PathBuf>,
    no_marks: Option<bool>,
    entries: Option<EntryCount>,
    pool: Option<PathBuf>,
    fault: Option<Choice<Fault>>,
    backend: Option<Choice<Backend>>,
    recover: Option<String>,
    check: Option<String>,
    dump: Option<String>,
    shader: Option<PathBuf>,
    shader_file: Option<String>,
    cross_check: Option<bool>,
    allow: Option<Words>,
    timeout: Option<Time>,
    max_missing: Option<u32>,
    from_mark: Option<usize>,
    to_mark: Option<usize>,
    tear: Option<Choice<Tear>>,
    sector: Option<NonZeroU32>,
    model: Option<Choice<NameModel>>,
    budget: Option<Time>,
    jobs: Option<NonZeroU16>,
    fail_fast: bool,
    no_classes: bool,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
enum Words {
    One(String),
    Many(Vec<String>),
}

#[derive(Deserialize)]
#[serde(try_from = "String", bound = "T: ValueEnum")]
struct Choice<T>(T);

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Time(Duration);

#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct EntryCount(Entries);

/// Paths in the file, and `$TEARLINE_ROOT`, start from the file's own folder.
pub fn read_suite(path: &Path, store: &Path) -> Result<Vec<Request>> {
    let bytes = fs::read(path).with_context(|| format!("cannot read suite {}", path.display()))?;
    let root = std::path::absolute(path)?.parent().context("a suite is a file")?.canonicalize()?;
    let requests = parse(&encoding_rs::UTF_8.decode(&bytes).0, &root, &std::path::absolute(store)?);
    requests.with_context(|| path.display().to_string())
}

fn parse(text: &str, root: &Path, store: &Path) -> Result<Vec<Request>> {
    // Commands keep no carriage return from a file saved on Windows.
    let text = text.replace("\r\n", "\n");
    let line_at = |offset: usize| text[..offset].matches('\n').count() + 1;
    for key in toml::from_str::<PlacedTable>(&text)?.keys() {
        let (line, key) = (line_at(key.span().start), key.get_ref());
        ensure!(plain(key) == "stream", "line {line}: unknown key {key:?}; every setting goes under a [[stream]]");
    }
    let file: BTreeMap<String, Vec<Spanned<PlacedTable>>> = toml::from_str(&text)?;
    let mut streams: Vec<_> = file.into_values().flatten().collect();
    ensure!(!streams.is_empty(), "it has no [[stream]]");
    streams.sort_by_key(|stream| stream.span().start);
    let (mut requests, mut names) = (Vec::new(), BTreeSet::new());
    for stream in streams {
        let line = line_at(stream.span().start);
        let add = || {
            let (mut table, mut lines) = (Table::new(), BTreeMap::new());
            for (key, value) in stream.into_inner() {
                let (line, key) = (line_at(key.span().start), plain(key.get_ref()));
                ensure!(table.insert(key.clone(), value).is_none(), "line {line}: {key} is given twice");
                lines.insert(key, line);
            }
            for table in expand(table)? {
                // One at a time, so that a mistake has the line of its key.
                for (key, value) in &table {
                    check(key, value).with_context(|| format!("line {}", lines[key]))?;
                }
                let request = table.try_into::<Settings>()?.request(root, store)?;
                ensure!(names.insert(request.name()), "another stream is also named {:?}", request.name());
                requests.push(request);
            }
            Ok(())
        };
        add().with_context(|| format!("the stream at line {line}"))?;
    }
    Ok(requests)
}

fn check(key: &str, value: &Value) -> Result<()> {
    let Err(error) = Table::from_iter([(key.into(), value.clone())]).try_into::<Settings>() else { return Ok(()) };
    // serde gives the names of the fields only in this message, each between backquotes.
    match error.message().strip_prefix(&format!("unknown field `{key}`")) {
        Some(known) => bail!(unknown("key", key, known.split('`').skip(1).step_by(2).chain(["matrix"]))),
        None => bail!("{key}: {}", error.message()),
    }
}

/// A table for each combination of the matrix, with `{key}` replaced, and with a name of its own.
fn expand(mut table: Table) -> Result<Vec<Table>> {
    let matrix = table.remove("matrix").map(Value::try_into::<BTreeMap<String, Vec<Value>>>);
    let matrix = matrix.transpose().context("matrix: each key takes a list")?.unwrap_or_default();
    let mut combinations = vec![BTreeMap::new()];
    for (key, values) in &matrix {
        let placeholder = format!("{{{key}}}");
        ensure!(!values.is_empty(), "matrix: {key} has no value");
        ensure!(combinations.len() * values.len() <= MAX_COMBINATIONS, "matrix: more than {MAX_COMBINATIONS} streams");
        let used = table.iter().any(|(name, value)| name != "name" && value.to_string().contains(&placeholder));
        ensure!(used, "matrix: no setting uses {placeholder}");
        if let Some(Value::String(name)) = table.get_mut("name").filter(|name| !name.to_string().contains(&placeholder))
        {
            *name += &format!("-{placeholder}");
        }
        let with = |chosen: BTreeMap<_, _>| {
            values.iter().map(move |it| chosen.clone().into_iter().chain([(key, it)]).collect())
        };
        combinations = combinations.into_iter().flat_map(with).collect();
    }
    let placeholder = Regex::new(r"(\$?)\{([^{}]+)\}")?;
    let fill = |chosen: &BTreeMap<&String, &Value>| {
        table.iter().map(|(key, value)| (key.clone(), substitute(value, &placeholder, chosen))).collect()
    };
    Ok(combinations.iter().map(fill).collect())
}

/// The shell's `${key}` is left alone.
fn substitute(value: &Value, placeholder: &Regex, chosen: &BTreeMap<&String, &Value>) -> Value {
    let replacement = |found: &Captures| match chosen.get(&found[2].to_owned()).filter(|_| found[1].is_empty()) {
        Some(Value::String(text)) => text.clone(),
        Some(other) => other.to_string(),
        None => found[0].into(),
    };
    match value {
        Value::String(text) => placeholder.replace_all(text, replacement).into_owned().into(),
        Value::Array(items) => {
            items.iter().map(|item| substitute(item, placeholder, chosen)).collect::<Vec<_>>().into()
        }
        other => other.clone(),
    }
}

impl Settings {
    fn request(mut self, root: &Path, store: &Path) -> Result<Request> {
        ensure!(!self.name.trim().is_empty(), "it needs a name");
        let names = self.model.take_if(|_| self.run.is_some());
        let subject = match (self.run.take(), self.blocklog.take(), self.pool.take()) {
            (Some(run), None, None) => {
                let arguments = match run {
                    Words::One(line) => vec!["sh".into(), "-c".into(), line.into()],
                    Words::Many(words) => words.into_iter().map(Into::into).collect(),
                };
                let (dir, setup, mark) = (self.dir.take(), self.setup.take(), self.mark.take());
                let (ignore, root, store) = (list(self.ignore.take()), root.to_owned(), store.into());
                let free_running = self.free_running.take().unwrap_or(false);
                let (no_marks, commands) = (self.no_marks.take().unwrap_or(false), self.commands(&root)?);
                let (also, share) = (paths(self.also.take()), commands.share.clone());
                Subject::Program {
                    commands,
                    program: Program {
                        arguments,
                        dir,
                        setup,
                        ignore,
                        mark,
                        no_marks,
                        also,
                        share,
                        free_running,
                        root,
                        store,
                    },
                }
            }
            (None, Some(log), None) => Subject::BlockLog {
                log: root.join(log),
                base: root.join(self.base.take().context("blocklog needs base")?),
                reading: Reading {
                    marks: self.marks.take().map(|marks| root.join(marks)),
                    no_marks: self.no_marks.take().unwrap_or(false),
                    entries: self.entries.take().map(|it| it.0),
                },
                commands: self.commands(root)?,
            },
            (None, None, Some(script)) => Subject::Pool {
                script: match script.to_str().and_then(crate::pool::BuiltIn::named) {
                    Some(_) if root.join(&script).is_file() => {
                        bail!(
                            "{0} is both a file and a built-in script; give the file as ./{0}, or rename it",
                            script.display()
                        )
                    }
                    Some(_) => script,
                    None => root.join(script),
                },
                fault: self.fault.take().map(|it| it.0),
                backend: self.backend.take().map(|it| it.0).unwrap_or_default(),
            },
            _ => bail!("give exactly one of run, blocklog and pool"),
        };
        self.refuse_leftovers()?;
        let mut request = Request::new(subject);
        request.model.tear = self.tear.map_or(request.model.tear, |it| it.0);
        request.model.names = names.map_or(request.model.names, |it| it.0);
        request.model.sector_bytes = self.sector.map_or(request.model.sector_bytes, u32::from);
        request.limits.budget = self.budget.map(|it| it.0).or(request.limits.budget);
        request.limits.fail_fast = self.fail_fast;
        request.limits.bound =
            Bound { max_missing: self.max_missing, from_mark: self.from_mark, to_mark: self.to_mark };
        request.jobs = self.jobs.map_or(request.jobs, |jobs| jobs.get().into());
        Ok(Request { name: Some(self.name), classes: !self.no_classes, ..request })
    }

    fn commands(&mut self, root: &Path) -> Result<Commands> {
        let allow = list(self.allow.take());
        let commands = Commands {
            recover: self.recover.take(),
            check: self.check.take(),
            dump: self.dump.take(),
            share: paths(self.share.take()),
            timeout: self.timeout.take().map_or(Commands::USUAL_TIMEOUT, |it| it.0),
            ..Commands::new(root.into())
        };
        let (shader, cross_check) = (self.shader.take(), self.cross_check.take().unwrap_or(false));
        let commands = commands.with_shader(shader.as_deref(), self.shader_file.take(), cross_check, &allow)?;
        commands.validate()?;
        Ok(commands)
    }

    /// A setting that this kind of stream did not take would otherwise pass for one that was obeyed.
    fn refuse_leftovers(&self) -> Result<()> {
        macro_rules! first_set {
            ($($key:ident)*) => { [$(self.$key.as_ref().map(|_| stringify!($key))),*].into_iter().flatten().next() };
        }
        match first_set!(dir setup ignore also share mark free_running model base marks no_marks entries fault backend recover check dump allow
            timeout shader shader_file cross_check)
        {
            Some(key) => bail!("{} does not apply to this kind of stream", key.replace('_', "-")),
            None => Ok(()),
        }
    }
}

fn paths(words: Option<Words>) -> Vec<PathBuf> {
    list(words).into_iter().map(PathBuf::from).collect()
}

fn list(words: Option<Words>) -> Vec<String> {
    match words {
        Some(Words::One(word)) => vec![word],
        Some(Words::Many(words)) => words,
        None => Vec::new(),
    }
}

impl<T: ValueEnum> TryFrom<String> for Choice<T> {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        T::from_str(&plain(text.trim()), true).map(Self).map_err(|_| {
            let values: Vec<_> = T::value_variants().iter().filter_map(T::to_possible_value).collect();
            let names: Vec<_> = values.iter().map(|it| it.get_name()).collect();
            format!("it is one of {}, and not {text:?}{}", names.join(", "), suggestion(&text, names.clone()))
        })
    }
}

impl TryFrom<Value> for EntryCount {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        value.as_str().map_or(value.to_string(), Into::into).parse().map(Self)
    }
}

impl TryFrom<String> for Time {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        parse_duration(&text).map(Self)
    }
}
