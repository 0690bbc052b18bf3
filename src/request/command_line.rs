//! The shell command that makes a run again.

use super::Request;
use crate::judge::command::Commands;
use crate::record::Source;
use crate::text::words::quote;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

/// `start` is the subcommand with any options of its own. Only what decides the run and its verdicts is given.
pub fn command(start: &[String], request: &Request) -> String {
    let (Source::Program(program), Some(commands)) = (&request.source, request.judge.commands()) else {
        return String::new();
    };
    let mut words = start.to_vec();
    let mut option = |name: &str, value: Option<&OsStr>| match value {
        // It would be taken for an option.
        Some(value) if value.as_bytes().starts_with(b"-") => words.push(format!("--{name}={}", quote(value))),
        value => words.extend(value.map(|value| format!("--{name} {}", quote(value)))),
    };
    option("root", program.vm_root.as_deref().map(OsStr::new));
    option("dir", program.dir.as_deref().map(OsStr::new));
    let model = request.model;
    let usual = request.source.usual_model();
    let bound = request.limits.bound;
    let is_depth_implied = bound.depth == Some(0) && bound.max_missing.is_some();
    let lower = |name: String| name.to_lowercase();
    let ignored = program.ignore.iter().map(|glob| ("ignore", Some(glob.clone())));
    let timeout = Some(commands.timeout).filter(|timeout| *timeout != Commands::USUAL_TIMEOUT);
    let rest = [
        ("mark", program.mark.clone()),
        ("recover", commands.recover.clone()),
        ("check", commands.check.clone()),
        ("dump", commands.dump.clone()),
        ("then", commands.then.clone()),
        ("crashes", (commands.later_crashes > 0).then(|| (commands.later_crashes + 1).to_string())),
        ("timeout", timeout.map(|timeout| format!("{}ms", timeout.as_millis()))),
        ("model", (model.names != usual.names).then(|| lower(format!("{:?}", model.names)))),
        ("tear", (model.tear != usual.tear).then(|| lower(format!("{:?}", model.tear)))),
        ("sector", (model.sector_bytes != usual.sector_bytes).then(|| model.sector_bytes.to_string())),
        ("depth", bound.depth.filter(|_| !is_depth_implied).map(|depth| depth.to_string())),
        ("max-missing", bound.max_missing.map(|most| most.to_string())),
        ("from-mark", bound.from_mark.map(|mark| mark.to_string())),
        ("to-mark", bound.to_mark.map(|mark| mark.to_string())),
    ];
    for (name, value) in [("setup", program.setup.clone())].into_iter().chain(ignored).chain(rest) {
        option(name, value.as_deref().map(OsStr::new));
    }
    commands.allowed().for_each(|word| option("allow", Some(OsStr::new(&word))));
    commands.packages.iter().for_each(|path| option("with", Some(OsStr::new(path))));
    program.also.iter().for_each(|folder| option("also", Some(folder.as_os_str())));
    program.share.iter().for_each(|path| option("share", Some(path.as_os_str())));
    commands.variables.iter().flatten().for_each(|name| option("env", Some(OsStr::new(name))));
    if let Some(shader) = &commands.shader {
        option("shader", Some(OsStr::new(&shader.name)));
        option("shader-file", shader.file.as_deref().map(OsStr::new));
        words.extend(shader.cross_check.then(|| "--cross-check".into()));
    }
    words.extend(commands.fail_calls.then(|| "--fail-calls".into()));
    words.extend(program.in_vm.then(|| "--vm".into()));
    words.extend(program.no_marks.then(|| "--no-marks".into()));
    let arguments: Vec<_> = program.arguments.iter().map(quote).collect();
    format!("cd {} && tearline {} -- {}", quote(&program.root), words.join(" "), arguments.join(" "))
}
