//! Looks for a stream's findings on a real file system.
//!
//! The program runs again in a guest. Each red tree that the kernel leaves is looked for among the states of that run's
//! own calls. Those are numbered as the stream's are, so such a state belongs to one of its findings.

use crate::files::write_tree;
use crate::inspect::breakage::blames_a_sequel;
use crate::judge::command::Commands;
use crate::judge::guest::{GuestJudge, LeftTree};
use crate::model::{Bound, Count, Plan, PreparedSegment, Totals};
use crate::record::guest::{FileSystem, GuestFacts, GuestProgram, record_in_guest};
use crate::scheduler::{self, ProgramCommand};
use crate::search::{Driver, JudgeOptions, Stop, locate};
use crate::store::{Sighting, StoredRun, StoredStream};
use anyhow::{Context, Result, bail, ensure};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

/// One tree can be many states, and those can belong to several findings.
const STATES_IN_A_SEGMENT: usize = 16;

pub struct KernelSearch<'a> {
    pub file_system: FileSystem,
    /// The folder to which the disk behind each finding is written.
    pub images: Option<&'a Path>,
    pub budget: Duration,
    pub jobs: usize,
}

impl StoredStream {
    /// Keeps what it finds in the store, for [`Self::findings`]. Gives what else the user should know, a sentence each.
    pub fn look_on(&self, search: KernelSearch, stop: &Stop) -> Result<Vec<String>> {
        let KernelSearch { file_system, images, budget, jobs } = search;
        let name = file_system.name.clone();
        let (commands, command) = self.for_guest(file_system.clone())?;
        let model = GuestProgram::USUAL_MODEL;
        let setting = (&*commands.root, commands.timeout);
        let recording = record_in_guest(&file_system, setting, model, (&command, self.plan.stream.base.clone()), stop)?;
        let facts = recording.origin.guest_facts().context("the guest gave no run")?;
        let plan = Arc::new(Plan::new(recording.stream, model)?);
        let options = JudgeOptions { jobs, ..JudgeOptions::default() };
        let judge = GuestJudge::new(&commands, (&plan, facts), self.plan.model, options, stop)?;
        let (judge, ready) = judge.vet(Default::default(), stop)?;
        stop.tell(Some(format!("judging what {name} leaves")));
        let searched = Driver::default().judge(&ready.judge, &plan, &stop.child(Instant::now().checked_add(budget)))?;

        let mut timings: BTreeSet<_> = facts.runs.iter().map(|run| run.timing as usize).collect();
        for (segment, diagram) in plan.segments.iter().zip(&searched.diagrams) {
            if Totals::of(diagram).unjudged() != Count::ZERO {
                let image = PreparedSegment::new(plan.clone(), segment.index).start;
                timings.remove(&(facts.runs[GuestFacts::disk_of(&image).0].timing as usize));
            }
        }
        let (mut seen, mut strays, mut differs) = (BTreeMap::new(), 0, false);
        let mut owners = BTreeMap::new();
        for left in judge.left_trees() {
            if !is_numbered_alike(&self.plan, &left.plan) {
                differs = true;
                timings.remove(&(left.timing as usize));
            } else if left.is_red {
                let ids = self.findings_with(&left, &mut owners, stop)?;
                strays += usize::from(ids.is_empty());
                ids.into_iter().for_each(|id| _ = seen.entry(id).or_insert(left.clone()));
            }
        }
        ensure!(!stop.requested(), "stopped");

        let mut sightings = Vec::new();
        for finding in self.findings(None, stop)?.findings.iter().filter(|it| !blames_a_sequel(&it.oracle_bits)) {
            let left = seen.get(&finding.id);
            let path = images.map(|folder| folder.join(format!("{}-{}.img", finding.id, name.replace('/', "-"))));
            let image = left.zip(path).map(|(left, path)| write_disk(&plan, &left.state, path)).transpose()?;
            let sighting = Sighting {
                file_system: name.clone(),
                kernel: facts.kernel.clone(),
                timings: timings.len(),
                timing: left.map(|left| left.timing.to_string()),
                image: image.map(|path| path.display().to_string()),
            };
            sightings.push((finding.id.clone(), sighting));
        }
        self.store.add_sightings(self.status.entry.id, sightings)?;

        let unjudged = searched.totals.by_reason.keys().next().map_or("--budget gives more time", String::as_str);
        let see = format!("`tearline run --fs {name}` shows what it leaves");
        let notes = [
            (
                differs,
                format!(
                    "The program made other calls on {name} than in this stream, so its states have no finding; {see}."
                ),
            ),
            (strays > 0, format!("{name} also leaves red states that belong to none of these findings; {see}.")),
            (!searched.is_covered, format!("Not every state of {name} was judged: {unjudged}.")),
        ];
        Ok(notes.into_iter().filter_map(|(holds, note)| holds.then_some(note)).collect())
    }

    /// The stream's judge of one crash, and its program.
    fn for_guest(&self, file_system: FileSystem) -> Result<(Commands, ProgramCommand)> {
        let entry = &self.status.entry;
        let run = self.store.run_under(entry)?.filter(|_| self.lineage.is_none());
        let (Some(run), Some(facts), Some(commands)) =
            (run, self.origin.program_facts(), self.judge_kind()?.commands().cloned())
        else {
            bail!(
                "--on runs a program again, and {} has no such run: it takes `tearline run`, without --free-running or --fs",
                entry.name
            );
        };
        let run = StoredRun::new(self.store.clone(), run)?;
        ensure!(
            run.may_run(),
            "its program is imported, and runs only after `tearline allow {}`",
            run.entry.id.short()
        );
        let mut command = run.run.command;
        ensure!(
            facts.also.is_empty() && command.ignore.is_empty(),
            "--on cannot go with a stream that has --also or --ignore"
        );
        scheduler::restore(&mut command.environment, &run.entry.withheld);
        let commands = Commands {
            file_system: Some(file_system),
            later_crashes: 0,
            later_bound: Bound::default(),
            fail_calls: false,
            then: None,
            shader: None,
            ..commands
        };
        commands.validate()?;
        Ok((commands, command))
    }

    /// The ids of the findings that have this tree among their states. `owners` remembers them by state.
    fn findings_with(
        &self,
        left: &LeftTree,
        owners: &mut BTreeMap<Count, Vec<String>>,
        stop: &Stop,
    ) -> Result<Vec<String>> {
        let mut ids = Vec::new();
        for state in locate(&left.plan, &left.tree.image, left.marks, STATES_IN_A_SEGMENT, stop) {
            if !owners.contains_key(&state) {
                let findings = self.findings(Some(&state), stop)?.findings;
                owners.insert(state.clone(), findings.into_iter().map(|finding| finding.id).collect());
            }
            ids.extend(owners[&state].clone());
        }
        Ok(ids)
    }
}

/// Names and data may differ between two runs, as those of a temporary file do.
fn is_numbered_alike(one: &Plan, other: &Plan) -> bool {
    one.segments.len() == other.segments.len()
        && one.segments.iter().zip(&other.segments).all(|(ours, theirs)| {
            (ours.cut, &ours.pending, ours.marks) == (theirs.cut, &theirs.pending, theirs.marks)
                && one.digits(ours).radices == other.digits(theirs).radices
        })
}

/// The file is sparse.
fn write_disk(plan: &Arc<Plan>, state: &Count, path: PathBuf) -> Result<PathBuf> {
    let segment = plan.locate(state).context("the guest has no such state")?;
    let prepared = PreparedSegment::new(plan.clone(), segment.index);
    let image = prepared.image(&prepared.radices.mask(&(state - &segment.first)));
    let write = || {
        let folder = path.with_file_name("");
        let scratch = fs::create_dir_all(&folder).and_then(|()| tempfile::tempdir_in(&folder))?;
        let top = scratch.path().join("state");
        write_tree(&image, &top)?;
        fs::read_dir(top)?.try_for_each(|disk| fs::rename(disk?.path(), &path))?;
        fs::File::open(&path)?.set_modified(SystemTime::now())
    };
    write().with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}
