//! A suite file: many streams, each perhaps over a matrix of settings. docs/reference/suites.md gives the keys.

use super::Request;
use crate::files::without_links;
use crate::judge::JudgeKind;
use crate::judge::command::Commands;
use crate::model::Bound;
use crate::nix_build::Nix;
use crate::pool::BuiltIn;
use crate::record::blocklog::{BlockLog, LogOptions};
use crate::record::guest::FileSystem;
use crate::record::program::Program;
use crate::record::{PoolScript, Source};
use crate::spelling::{plain, suggestion};
use crate::text::toml_file::{self, Setting};
use crate::text::words::parse_duration;
use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::ValueEnum;
use globset::Glob;
use regex::{Captures, Regex};
use serde::de::DeserializeOwned;
use std::collections::{BTreeMap, BTreeSet};
use std::num::{NonZeroU16, NonZeroU32, ParseIntError};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;
use toml::Value;

/// More streams than this from one matrix is a mistake.
const MAX_COMBINATIONS: usize = 10_000;

const KEYS: &str = "name run dir setup ignore also share mark free-running blocklog base marks no-marks entries pool \
    fault backend recover check dump then crashes fail-calls shader shader-file cross-check allow timeout depth max-missing from-mark to-mark \
    tear sector model budget jobs fail-fast no-classes accept matrix fs kernel module mkfs mount-options fsck with";

/// One stream's settings. Each is taken out as it is obeyed.
#[derive(Clone, Default)]
struct Settings(BTreeMap<String, Setting>);

/// Paths in the file, and `$TEARLINE_ROOT`, start from the file's own folder.
pub fn read_suite(path: &Path, store: &Path) -> Result<Vec<Request>> {
    let mut streams = Vec::new();
    for setting in toml_file::read(path, &[])? {
        let Setting { name, place, value, tables, .. } = setting;
        ensure!(name == "stream", "{place}: unknown key {name:?}; every setting goes under a [[stream]]");
        let is_list = value.as_array().is_some_and(|items| items.len() == tables.len());
        ensure!(is_list, "{place}: a stream starts with [[stream]], in two pairs of brackets");
        streams.extend(tables);
    }
    ensure!(!streams.is_empty(), "{}: it has no [[stream]]", path.display());
    streams.sort_by_key(|(line, _)| *line);
    let root = std::path::absolute(path)?.parent().context("a suite is a file")?.canonicalize()?;
    let store = std::path::absolute(store)?;
    let suite = name_from_store(&root.join(path.file_name().unwrap_or_default()), &store);
    let mut requests = Vec::new();
    let mut names = BTreeSet::new();
    for (line, settings) in streams {
        let add = || -> Result<()> {
            for settings in Settings::new(settings)?.expand()? {
                let request = Request { suite: Some(suite.clone()), ..settings.request(&root, &store)? };
                ensure!(names.insert(request.name()), "another stream is also named {:?}", request.name());
                requests.push(request);
            }
            Ok(())
        };
        let file = path.display().to_string();
        add().map_err(|error| match format!("{error:#}").starts_with(&format!("{file}, line ")) {
            true => error,
            false => error.context(format!("{file}: the stream at line {line}")),
        })?;
    }
    Ok(requests)
}

/// The streams that one of `wanted` names, by name or by a glob. With none wanted, all.
pub fn select(mut requests: Vec<Request>, wanted: &[String]) -> Result<Vec<Request>> {
    let names: Vec<_> = requests.iter().map(Request::name).collect();
    let mut chosen = BTreeSet::new();
    for pattern in wanted {
        if names.contains(pattern) {
            chosen.insert(pattern);
            continue;
        }
        let glob = Glob::new(pattern)?.compile_matcher();
        let matched: Vec<_> = names.iter().filter(|name| glob.is_match(name)).collect();
        let nearest = suggestion(pattern, names.iter().map(String::as_str));
        ensure!(!matched.is_empty(), "the suite has no stream {pattern:?}{nearest}");
        chosen.extend(matched);
    }
    requests.retain(|request| wanted.is_empty() || chosen.contains(&request.name()));
    Ok(requests)
}

/// It stays the same when a project moves together with its store.
fn name_from_store(file: &Path, store: &Path) -> String {
    let store = without_links(store);
    store.ancestors().find_map(|above| file.strip_prefix(above).ok()).unwrap_or(file).display().to_string()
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
    fn new(given: Vec<Setting>) -> Result<Self> {
        let mut settings = Self::default();
        for setting in given {
            setting.choose("key", KEYS.split(' '), |key| key)?;
            settings.0.insert(setting.name.clone(), setting);
        }
        Ok(settings)
    }

    /// One for each combination of the matrix, with `{key}` replaced, and with a name of its own.
    fn expand(mut self) -> Result<Vec<Self>> {
        let matrix = self.take::<BTreeMap<String, Vec<Value>>>("matrix").context("matrix: each key takes a list")?;
        let pattern = Regex::new(r"(\$?)\{([^{}]+)\}")?;
        let named_in = |setting: &Setting| -> Vec<String> {
            let text = setting.value.to_string();
            pattern.captures_iter(&text).filter(|found| found[1].is_empty()).map(|found| found[2].into()).collect()
        };
        let keys: Vec<_> = matrix.iter().flatten().map(|(key, _)| key).collect();
        for word in self.0.values().flat_map(named_in).filter(|word| !keys.contains(&word)) {
            if let Some(key) = keys.iter().find(|key| plain(key) == plain(&word)) {
                bail!("matrix: {{{word}}} would stay as it is; write {{{key}}}, or give the key another name");
            }
        }
        let mut combinations = vec![BTreeMap::new()];
        for (key, values) in matrix.iter().flatten() {
            let placeholder = format!("{{{key}}}");
            let uses_it = |setting: &Setting| named_in(setting).contains(key);
            ensure!(!values.is_empty(), "matrix: {key} has no value");
            let count = combinations.len() * values.len();
            ensure!(count <= MAX_COMBINATIONS, "matrix: more than {MAX_COMBINATIONS} streams");
            ensure!(
                self.0.values().any(|it| it.name != "name" && uses_it(it)),
                "matrix: no setting uses {placeholder}"
            );
            if let Some(Setting { value: Value::String(name), .. }) = self.0.get_mut("name").filter(|it| !uses_it(it)) {
                *name += &format!("-{placeholder}");
            }
            let with = |chosen: BTreeMap<_, _>| {
                values.iter().map(move |it| chosen.clone().into_iter().chain([(key, it)]).collect())
            };
            combinations = combinations.into_iter().flat_map(with).collect();
        }
        let fill = |chosen| {
            let mut filled = self.clone();
            filled.0.values_mut().for_each(|it| it.value = substitute(&it.value, &pattern, chosen));
            filled
        };
        Ok(combinations.iter().map(fill).collect())
    }

    fn request(mut self, root: &Path, store: &Path) -> Result<Request> {
        let name = self.take::<String>("name")?.filter(|name| !name.trim().is_empty()).context("it needs a name")?;
        let mut request = match (self.0.remove("run"), self.take::<PathBuf>("blocklog")?, self.take("pool")?) {
            (Some(run), None, None) => {
                let (fail_calls, file_system) = (self.flag("fail-calls")?, self.file_system()?);
                let packages = Nix::runnable(root, &self.list("with")?)?;
                let commands =
                    self.commands(Commands { fail_calls, file_system, packages, ..Commands::new(root.into()) })?;
                let mut request = Request::of_program(self.program(&run, store)?, commands);
                request.model.names = self.choice("model")?.unwrap_or(request.model.names);
                request
            }
            (None, Some(log), None) => Request::new(
                self.block_log(&log, root)?,
                JudgeKind::Commands(self.commands(Commands::new(root.into()))?),
            ),
            (None, None, Some(script)) => {
                Request::new(self.pool(script, root)?, JudgeKind::pool(self.choice("backend")?.unwrap_or_default()))
            }
            _ => bail!("give exactly one of run, blocklog and pool"),
        };
        let near = Bound::near(self.number("depth")?, self.number("max-missing")?);
        request.set_bound(Bound { from_mark: self.number("from-mark")?, to_mark: self.number("to-mark")?, ..near });
        let Request { model, limits, options, .. } = &mut request;
        model.tear = self.choice("tear")?.unwrap_or(model.tear);
        model.sector_bytes = self.number("sector")?.map_or(model.sector_bytes, NonZeroU32::get);
        limits.budget = self.duration("budget")?.or(limits.budget);
        limits.fail_fast = self.flag("fail-fast")?;
        options.jobs = self.number("jobs")?.map_or(options.jobs, |jobs: NonZeroU16| jobs.get().into());
        options.classes = !self.flag("no-classes")?;
        let accept = self.accepted()?;
        ensure!(
            accept.is_empty() || !limits.fail_fast,
            "fail-fast would stop at an accepted finding, so drop it or accept"
        );
        let goes_further = request.judge.commands().is_some_and(Commands::has_sequels);
        ensure!(
            accept.is_empty() || !goes_further,
            "crashes, then and fail-calls skip red states, so they cannot go with accept"
        );
        // A setting that this kind of stream did not take would otherwise pass for one that was obeyed.
        match self.0.keys().next() {
            Some(key) => bail!("{key} does not apply to this kind of stream"),
            None => Ok(Request { name: Some(name), accept, ..request }),
        }
    }

    fn accepted(&mut self) -> Result<BTreeMap<String, String>> {
        let form = "write accept.ID = \"the reason\", with the id that `tearline explain` gives a finding";
        let given = self.take::<BTreeMap<String, String>>("accept").with_context(|| format!("accept: {form}"))?;
        let is_id = Regex::new("^[0-9a-f]{8}(-[0-9]+)?$")?;
        let tidy = |(id, reason): (String, String)| {
            let id = id.trim().to_lowercase();
            ensure!(is_id.is_match(&id), "accept: {id:?} is no id; {form}");
            ensure!(!reason.trim().is_empty(), "accept: {id} needs a reason");
            Ok((id, reason.trim().into()))
        };
        given.into_iter().flatten().map(tidy).collect()
    }

    fn program(&mut self, run: &Setting, store: &Path) -> Result<Program> {
        let shell = if run.value.is_str() { vec!["sh".into(), "-c".into()] } else { Vec::new() };
        Ok(Program {
            arguments: shell.into_iter().chain(run.texts()?).map(Into::into).collect(),
            dir: self.take("dir")?,
            setup: self.take("setup")?,
            ignore: self.list("ignore")?,
            mark: self.take("mark")?,
            no_marks: self.flag("no-marks")?,
            also: self.list("also")?,
            free_running: self.flag("free-running")?,
            store: store.into(),
            ..Program::default()
        })
    }

    fn block_log(&mut self, log: &Path, root: &Path) -> Result<Source> {
        let base = root.join(self.take::<PathBuf>("base")?.context("blocklog needs base")?);
        let options = LogOptions {
            marks: self.take::<PathBuf>("marks")?.map(|marks| root.join(marks)),
            no_marks: self.flag("no-marks")?,
            entries: self.parsed("entries", str::parse)?,
        };
        Ok(Source::BlockLog(BlockLog { log: root.join(log), base, options }))
    }

    fn pool(&mut self, script: PathBuf, root: &Path) -> Result<Source> {
        let is_built_in = script.to_str().and_then(BuiltIn::named).is_some();
        ensure!(
            !is_built_in || !root.join(&script).is_file(),
            "{0} is both a file and a built-in script; give the file as ./{0}, or rename it",
            script.display()
        );
        let script = if is_built_in { script } else { root.join(script) };
        Ok(Source::Pool(PoolScript::new(script, self.choice("fault")?)))
    }

    fn file_system(&mut self) -> Result<Option<FileSystem>> {
        let Some(name) = self.take::<String>("fs")? else { return Ok(None) };
        Ok(Some(FileSystem {
            kernel: self.take("kernel")?,
            modules: self.list("module")?,
            mkfs: self.take("mkfs")?,
            mount_options: self.take("mount-options")?,
            fsck: self.take("fsck")?,
            ..FileSystem::named(&name)
        }))
    }

    /// `rest` has what only some sources take.
    fn commands(&mut self, rest: Commands) -> Result<Commands> {
        let commands = Commands {
            recover: self.take("recover")?,
            check: self.take("check")?,
            dump: self.take("dump")?,
            then: self.take("then")?,
            later_crashes: self.number("crashes")?.map_or(0, |crashes: NonZeroU32| crashes.get() - 1),
            share: self.list("share")?,
            timeout: self.duration("timeout")?.unwrap_or(Commands::USUAL_TIMEOUT),
            ..rest
        };
        let shader = self.take::<PathBuf>("shader")?;
        let file = self.take("shader-file")?;
        let commands =
            commands.with_shader(shader.as_deref(), file, self.flag("cross-check")?, &self.list("allow")?)?;
        commands.validate()?;
        Ok(commands)
    }

    fn take<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>> {
        self.0.remove(key).map(|setting| setting.get()).transpose()
    }

    fn flag(&mut self, key: &str) -> Result<bool> {
        self.0.remove(key).map_or(Ok(false), |setting| setting.flag())
    }

    fn list<T: From<String>>(&mut self, key: &str) -> Result<Vec<T>> {
        let texts = self.0.remove(key).map(|setting| setting.texts()).transpose()?;
        Ok(texts.into_iter().flatten().map(T::from).collect())
    }

    fn number<T: FromStr<Err = ParseIntError>>(&mut self, key: &str) -> Result<Option<T>> {
        self.parsed(key, |text| text.trim().parse().map_err(|error| format!("it takes a whole number ({error})")))
    }

    fn duration(&mut self, key: &str) -> Result<Option<Duration>> {
        self.parsed(key, parse_duration)
    }

    fn choice<T: ValueEnum>(&mut self, key: &str) -> Result<Option<T>> {
        self.parsed(key, |text| {
            T::from_str(&plain(text.trim()), true).map_err(|_| {
                let values: Vec<_> = T::value_variants().iter().filter_map(T::to_possible_value).collect();
                let names: Vec<_> = values.iter().map(|it| it.get_name()).collect();
                format!("it is one of {}, and not {text:?}{}", names.join(", "), suggestion(text, names.clone()))
            })
        })
    }

    /// Reads a value as the command line would.
    fn parsed<T>(&mut self, key: &str, parse: impl Fn(&str) -> Result<T, String>) -> Result<Option<T>> {
        let Some(setting) = self.0.remove(key) else { return Ok(None) };
        let text = setting.value.as_str().map_or(setting.value.to_string(), Into::into);
        parse(&text).map(Some).map_err(|problem| setting.fail(anyhow!("{key}: {problem}")))
    }
}
