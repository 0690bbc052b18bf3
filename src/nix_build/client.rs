//! Asks the user's own Nix, with their settings and their store.

use super::derivation::Derivation;
use crate::record::exact::RootFiles;
use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

/// A cache is asked afresh, once, and not for long.
const CACHE_OPTIONS: [(&str, &str); 5] = [
    ("narinfo-cache-positive-ttl", "0"),
    ("narinfo-cache-negative-ttl", "0"),
    ("download-attempts", "1"),
    ("connect-timeout", "10"),
    ("stalled-download-timeout", "30"),
];

pub struct Nix {
    /// The folder below which the store's paths are. It is not `/` for a chroot store.
    root: PathBuf,
    pub caches: Vec<String>,
}

/// What a store knows of a path.
pub enum Known {
    Hash(String),
    Absent,
    Unreachable(String),
}

/// Gives the lines that it prints. An error is Nix's own words.
fn ask(command: &mut Command) -> Result<Vec<String>> {
    let program = command.get_program().display().to_string();
    let ended =
        command.stdin(Stdio::null()).output().with_context(|| format!("cannot run {program}, which comes with Nix"))?;
    let said = String::from_utf8_lossy(&ended.stderr);
    ensure!(ended.status.success(), "{program} says:\n{}", said.trim_end());
    Ok(String::from_utf8_lossy(&ended.stdout).lines().map(Into::into).collect())
}

fn nix(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new("nix");
    command.current_dir(folder).args(["--extra-experimental-features", "nix-command flakes"]).args(arguments);
    command
}

impl Nix {
    /// The one whose store has this path.
    fn holding(path: &str) -> Result<Self> {
        let settings: Value =
            serde_json::from_str(&ask(&mut nix(Path::new("."), &["show-config", "--json"]))?.concat())?;
        let store = settings["store"]["value"].as_str().unwrap_or_default();
        let named = store.split(['?', '&']).find_map(|part| part.strip_prefix("root=")).or(store.split('?').next());
        // Later versions make this one for a user who has no /nix.
        let private = env::home_dir().unwrap_or_default().join(".local/share/nix/root");
        let roots = named.map(PathBuf::from).filter(|root| root.is_absolute()).into_iter().chain(["/".into(), private]);
        let caches = settings["substituters"]["value"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let caches: Vec<_> = caches.map(String::from).collect();
        let mut all = roots.filter_map(|root| Some(Self { root: root.canonicalize().ok()?, caches: caches.clone() }));
        all.find(|nix| nix.real(path).symlink_metadata().is_ok())
            .ok_or_else(|| anyhow!("the Nix store {store} does not have {path} on this machine"))
    }

    /// Evaluates an installable, or an attribute of a file.
    pub fn evaluate(file: Option<&Path>, installable: &OsStr) -> Result<(Self, Derivation)> {
        let mut command = nix(Path::new("."), &["path-info", "--derivation"]);
        command.args(file.into_iter().flat_map(|file| [OsStr::new("--file"), file.as_os_str()]));
        // Versions differ in what they take a `.drv` path for. The last of what a path needs is itself.
        let is_derivation = file.is_none() && Path::new(installable).extension() == Some("drv".as_ref());
        let paths = match is_derivation {
            true => ask(Command::new("nix-store").args(["--query", "--requisites"]).arg(installable))
                .map(|mut all| Vec::from_iter(all.pop())),
            false => ask(command.arg("--").arg(installable)),
        }?;
        let [path] = &paths[..] else { return Err(anyhow!("that names {} derivations, and not one", paths.len())) };
        let nix = Self::holding(path)?;
        let derivation = nix.derivation(path)?;
        Ok((nix, derivation))
    }

    /// Has Nix build or fetch an installable, which is found from `folder`. Gives its paths in the store.
    pub fn package(folder: &Path, installable: &OsStr) -> Result<(Self, Vec<String>)> {
        ask(nix(folder, &["build", "--no-link", "--"]).arg(installable))?;
        let paths = ask(nix(folder, &["path-info", "--"]).arg(installable))?;
        Ok((Self::holding(paths.first().context("Nix gives no path for it")?)?, paths))
    }

    /// The paths of packages that programs on this machine are to run.
    pub fn runnable(folder: &Path, installables: &[String]) -> Result<Vec<String>> {
        let paths = |installable: &String| {
            let (nix, paths) = Self::package(folder, installable.as_ref())?;
            ensure!(
                nix.root == Path::new("/"),
                "its programs run only in a store that is at its own path, and not below {}",
                nix.root.display()
            );
            ensure!(paths.iter().any(|path| Path::new(path).join("bin").is_dir()), "it has no folder bin");
            Ok(paths)
        };
        let each = installables.iter().map(|it| paths(it).with_context(|| format!("cannot use --with {it}")));
        Ok(each.collect::<Result<Vec<_>>>()?.concat())
    }

    /// Where a path of the store is on this machine.
    pub fn real(&self, path: &str) -> PathBuf {
        self.root.join(path.trim_start_matches('/'))
    }

    fn derivation(&self, path: &str) -> Result<Derivation> {
        Derivation::parse(path, &fs::read(self.real(path)).with_context(|| format!("cannot read {path}"))?)
    }

    /// Has Nix build or fetch a derivation's inputs, and gives their files.
    pub fn realise_inputs(&self, derivation: &Derivation) -> Result<RootFiles> {
        let wanted = derivation.derivations.iter().map(|(path, outputs)| format!("{path}!{}", outputs.join(",")));
        ask(Command::new("nix-store").arg("--realise").args(wanted))?;
        self.files_of(&self.inputs_of(derivation)?)
    }

    pub(super) fn inputs_of(&self, derivation: &Derivation) -> Result<Vec<String>> {
        let mut paths = derivation.sources.clone();
        for (path, wanted) in &derivation.derivations {
            let outputs = self.derivation(path)?.outputs.into_iter().filter(|(name, _)| wanted.contains(name));
            paths.extend(outputs.map(|(_, path)| path));
        }
        ensure!(paths.iter().all(|path| !path.is_empty()), "an input of {} is content-addressed", derivation.name());
        Ok(paths)
    }

    /// Some paths, and all that they refer to.
    pub(super) fn closure(&self, paths: &[String]) -> Result<Vec<String>> {
        ask(Command::new("nix-store").args(["--query", "--requisites"]).args(paths))
    }

    /// The bytes of their archives.
    pub(super) fn size_of(&self, paths: &[String]) -> Result<u64> {
        let sizes = ask(Command::new("nix-store").args(["--query", "--size"]).args(paths))?;
        Ok(sizes.iter().map(|size| size.parse::<u64>()).sum::<Result<_, _>>()?)
    }

    /// Those of the closure of some paths.
    pub fn files_of(&self, paths: &[String]) -> Result<RootFiles> {
        Ok(RootFiles::of_parts(&self.root, self.closure(paths)?.iter().map(|path| self.real(path))))
    }

    /// Of the `debug` outputs that the store has, of a derivation and of all that it is made from.
    pub fn debug_folders(&self, derivation: &Derivation) -> Result<Vec<OsString>> {
        let all = self.closure(std::slice::from_ref(&derivation.path))?;
        let derivations =
            all.iter().filter(|path| path.ends_with(".drv")).filter_map(|path| self.derivation(path).ok());
        let folders = derivations.filter_map(|it| Some(self.real(it.outputs.get("debug")?).join("lib/debug")));
        Ok(folders.filter(|folder| folder.is_dir()).map(Into::into).collect())
    }

    /// Asks the user's store, or a binary cache, of which it fetches no archive.
    pub fn hash_of(&self, path: &str, cache: Option<&str>) -> Known {
        let mut command = Command::new("nix-store");
        command.args(cache.into_iter().flat_map(|url| ["--store", url]));
        command.args(CACHE_OPTIONS.into_iter().flat_map(|(name, value)| ["--option", name, value]));
        match ask(command.args(["--query", "--hash", path])) {
            Ok(lines) => Known::Hash(lines.concat()),
            Err(error) if error.to_string().contains("is not valid") => Known::Absent,
            Err(error) => Known::Unreachable(format!("{error:#}").lines().last().unwrap_or_default().trim().into()),
        }
    }
}
