//! Makes the folders in which a program starts: copies them, runs `--setup`, and dates their files.

use super::earlier::{SetUpKey, digest_of_copy, digest_of_tree};
use super::error::ProgramError;
use super::recorder::read_tree;
use super::settings::Program;
use crate::files::{without_links, write_tree};
use crate::model::{Digest, Exit, Image, Inode};
use crate::ptrace::{Timeline, TraceError};
use crate::sandbox::{
    Environment, Isolation, Job, SharedPaths, UNTRACED, inherited_environment, place_of_also, put_on_path, umask,
};
use crate::scheduler::{Dates, MtimeRebase, Times};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

/// A job whose folders are ready.
pub(super) struct SetUp {
    pub job: Job,
    pub environment: Environment,
    pub times: Times,
    pub dates: Dates,
    /// Of a set-up that kept to the job, and so did nothing but make these files.
    pub key: Option<SetUpKey>,
}

fn cannot(doing: &'static str) -> impl Fn(io::Error) -> TraceError {
    move |error| TraceError::System { doing, error }
}

impl Program {
    /// The `--also` folders, with none inside another.
    pub(super) fn also_folders(&self, isolation: Isolation) -> Result<Vec<PathBuf>, ProgramError> {
        let mut folders: Vec<_> = self.also.iter().map(|folder| without_links(&self.root.join(folder))).collect();
        folders.sort();
        folders.dedup_by(|later, earlier| later.starts_with(earlier));
        let refusal = |folder: &PathBuf| match () {
            _ if isolation == Isolation::Folder => Some("there are no namespaces here"),
            _ if !SharedPaths::can_record(folder) => {
                Some("it is the kernel's, or holds all of /tmp; name a folder further down")
            }
            _ if folder.exists() && !folder.is_dir() => Some("it is a file; name its folder"),
            _ => None,
        };
        match folders.iter().find_map(|folder| Some((folder.clone(), refusal(folder)?))) {
            Some((folder, why)) => Err(ProgramError::Also { folder, why }),
            None => Ok(folders),
        }
    }

    /// The set-up has the scheduler's date if it keeps to the job. If not it starts again with the real one, and the
    /// program then has that too. So has all that can write to shared files.
    pub(super) fn set_up(
        &self,
        isolation: Isolation,
        also: &[PathBuf],
        stopped: &dyn Fn() -> bool,
    ) -> Result<SetUp, ProgramError> {
        let mut is_rehearsal = !self.runs_freely(isolation) && self.share.is_empty();
        loop {
            let timeline = if is_rehearsal { Timeline::for_set_up() } else { Timeline::real() };
            let job = self.job(isolation, also, &timeline)?;
            let environment = self.environment(&job);
            let undated = cannot("keep the times of the folder's files");
            let mut rebase = MtimeRebase::begin(job.state_from_outside(), &timeline).map_err(&undated)?;
            let mut given = None;
            let (job, timeline) = match &self.setup {
                Some(setup) if is_rehearsal => {
                    let copied = digest_of_copy(&job.state_from_outside())?;
                    let Some((timeline, used)) = job.rehearse(setup, &environment, timeline, stopped)? else {
                        is_rehearsal = false;
                        continue;
                    };
                    given = Some(Digest::of(&(setup, &environment, isolation, &self.ignore, umask(), copied, used)));
                    (job, timeline)
                }
                Some(setup) => (run(job, setup, &environment, stopped)?, timeline),
                None => (job, timeline),
            };
            for folder in also {
                let image = self.copy_of(Some(folder).filter(|it| it.exists()), &timeline, true)?;
                let place = place_of_also(folder);
                put(&image, &job.state_from_outside().join(&place))?;
                let copied = given.map(|_| digest_of_copy(&job.state_from_outside().join(&place))).transpose()?;
                given = given.map(|given| Digest::of(&(given, folder.as_os_str(), copied)));
                rebase.add_copies(&place, &timeline).map_err(&undated)?;
            }
            let (times, dates) = match self.runs_freely(isolation) {
                true => rebase.end_in_real_time(),
                false => rebase.end(self.setup.as_deref(), &timeline),
            }
            .map_err(undated)?;
            let made = given.map(|_| digest_of_tree(&job.state_from_outside())).transpose()?;
            let orders: BTreeSet<_> = dates.values().filter_map(|(_, steady)| *steady).collect();
            let key = given.zip(made).map(|(given, made)| SetUpKey {
                given: Digest::of(&(given, orders)),
                made,
                times: times.clone(),
            });
            return Ok(SetUp { job, environment, times, dates, key });
        }
    }

    pub(super) fn runs_freely(&self, isolation: Isolation) -> bool {
        self.free_running || isolation == Isolation::Folder
    }

    fn job(&self, isolation: Isolation, also: &[PathBuf], timeline: &Timeline) -> Result<Job, ProgramError> {
        let working = self.copy_of(self.dir.as_ref(), timeline, false)?;
        if also.is_empty() {
            return Ok(Job::new(isolation, &working)?);
        }
        let mut job = Job::new(isolation, &self.copy_of(None, timeline, false)?)?;
        job.lay_out(&SharedPaths::new(Vec::new(), also.into()));
        put(&working, &job.folders().working_from_outside())?;
        Ok(job)
    }

    /// One that is not `in_place` is the user's own, as `cp` would make it.
    fn copy_of(&self, path: Option<&PathBuf>, timeline: &Timeline, in_place: bool) -> Result<Image, ProgramError> {
        let Some(path) = path else { return Ok(Image::new(Inode::devices(Vec::new()))) };
        let folder = fs::canonicalize(self.root.join(path)).and_then(|folder| fs::read_dir(&folder).map(|_| folder));
        let folder = folder.map_err(|error| ProgramError::Folder { path: path.clone(), error })?;
        let mut inodes = read_tree(&folder, &self.root.join(&self.store))?;
        for Inode { attributes, .. } in &mut inodes {
            attributes.modified = attributes.modified.map(|time| timeline.of_same_age(time));
            if !in_place || !nix::unistd::geteuid().is_root() {
                (attributes.owner, attributes.group) = (None, None);
                attributes.extended.retain(|name, _| name.starts_with(b"user."));
            }
        }
        Ok(Image::new(inodes.into()))
    }

    fn environment(&self, job: &Job) -> Environment {
        let ours = [
            ("TEARLINE_ROOT", self.root.clone().into()),
            ("PWD", job.folders().working().into()),
            // A pager would wait for a key, since the output is a terminal.
            ("PAGER", "cat".into()),
            ("GIT_PAGER", "cat".into()),
        ];
        let mut environment = inherited_environment();
        environment.extend(ours.map(|(name, value)| (name.into(), value)));
        put_on_path(&mut environment, &self.packages);
        environment
    }
}

fn run(mut job: Job, setup: &str, environment: &Environment, stopped: &dyn Fn() -> bool) -> Result<Job, ProgramError> {
    let ran = job.run(UNTRACED, setup, environment, Duration::MAX, stopped)?;
    if ran.exit == Exit::SUCCESS { Ok(job) } else { Err(ProgramError::Setup { exit: ran.exit, output: ran.output }) }
}

fn put(image: &Image, path: &Path) -> Result<(), TraceError> {
    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| write_tree(image, path));
    written.map_err(cannot("copy a folder to the scratch space"))
}
