//! What an export's sections hold, and one export read and checked whole.

use super::container::{BOOKMARKS, RECORDING, STREAM};
use super::limits::ImportLimits;
use super::packing::{OUTPUTS, Sections, VERDICTS};
use super::test_result::{TEST, TestResult};
use super::{recordings, verdicts};
use crate::judge::command::Commands;
use crate::model::{Bound, Count, CrashModel, Diagram, Digest, Plan, Stream, Totals};
use crate::record::{Demands, Origin, Recording};
use crate::search::{Note, Outputs, Profile, WorkUnit};
use crate::store::{Bookmark, BookmarkPlace, Effort, Status, StreamEntry};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

const MAX_NAME_BYTES: usize = 4096;

/// The `stream` section. It has no counts, since they follow from the verdicts.
#[derive(Serialize, Deserialize)]
pub(super) struct Heading {
    id: Digest,
    name: String,
    model: CrashModel,
    bound: Bound,
    commands: Option<Commands>,
    profile: Profile,
    notes: Vec<Note>,
    versions: Vec<String>,
    /// Each segment's verdict key where it was judged.
    keys: Vec<Digest>,
    #[serde(default)]
    outside: BTreeSet<(Digest, Digest)>,
    demands: Option<Demands>,
}

/// A sound export.
pub(super) struct ExportedStream {
    /// Its totals are still blank.
    pub entry: StreamEntry,
    pub keys: Vec<Digest>,
    pub recording: Recording,
    pub plan: Plan,
    pub verdicts: Vec<(Diagram, Outputs)>,
    pub bookmarks: Vec<Bookmark>,
    /// What the user should know of it, a sentence each.
    pub warnings: Vec<String>,
    pub limits: ImportLimits,
}

impl Heading {
    /// The folder that the commands ran in means nothing elsewhere, and stays private.
    pub fn of(status: &Status) -> Self {
        let StreamEntry { id, name, model, bound, commands, profile, notes, versions, demands, .. } =
            status.entry.clone();
        let commands = commands.map(Commands::for_elsewhere);
        let keys = status.outlines.iter().map(|outline| outline.key).collect();
        Self { id, name, model, bound, commands, profile, notes, versions, keys, outside: status.outside(), demands }
    }

    fn check(&self, origin: &Origin) -> Result<()> {
        ensure!((1..=MAX_NAME_BYTES).contains(&self.name.len()), "its name is empty or too long");
        ensure!(self.profile.bits.len() <= u128::BITS as usize, "its judge has too many oracle bits");
        ensure!(self.profile.unit != WorkUnit::Block(0), "its judge takes no states");
        ensure!(self.commands.is_none() == matches!(origin, Origin::Pool(_)), "its judge does not fit its recording");
        if let Some(commands) = &self.commands {
            ensure!(
                commands.file_system.is_some() == origin.guest_facts().is_some(),
                "its judge does not fit its recording"
            );
            commands.validate().or_else(|error| if commands.are_closures { Ok(()) } else { Err(error) })?;
            ensure!(commands.timeout.as_secs() < 1 << 32, "its time-out is out of range");
        }
        Ok(())
    }
}

impl ExportedStream {
    pub fn read(mut sections: Sections, limits: ImportLimits) -> Result<Self> {
        if let Some(test) = sections.0.remove(TEST) {
            expand(limits.decode(TEST, &test)?, &mut sections, &limits)?;
        }
        let heading = sections.take(STREAM)?;
        limits.keep(heading.len() as u64 / 2)?;
        let heading: Heading = serde_json::from_slice(&heading).context("its stream section is malformed")?;
        let recording: Recording = limits.decode(RECORDING, &sections.take(RECORDING)?)?;
        heading.check(&recording.origin)?;
        recordings::check(&recording, &limits)?;

        let Heading { id, name, model, bound, commands, profile, notes, versions, keys, outside, demands } = heading;
        let plan = plan(recording.stream.clone(), model, &limits)?;
        let is_its_id = keys.len() == plan.segments.len() && id == StreamEntry::id_of(&plan, &keys, bound);
        ensure!(is_its_id, "its id is not that of its stream");
        ensure!(plan.segments.iter().any(|segment| bound.has(segment)), "its bound holds no state");
        let (diagrams, outputs) = (sections.take(VERDICTS)?, sections.take(OUTPUTS)?);
        let verdicts = verdicts::read(&diagrams, &outputs, &plan, profile.bits.len(), &limits)?;

        let bookmarks: Vec<(Count, String)> = limits.decode(BOOKMARKS, &sections.take(BOOKMARKS)?)?;
        ensure!(bookmarks.iter().all(|(state, _)| *state < plan.states), "a bookmark is on no state of its stream");
        ensure!(bookmarks.is_sorted_by(|one, next| one.0 < next.0), "its bookmarks repeat or are out of order");
        let bookmarks =
            bookmarks.into_iter().map(|(state, note)| Bookmark { place: BookmarkPlace::State(state), note });

        let unknown = |name| format!("Its section {name:?} is unknown to this tearline, and is left out.");
        let warnings = sections.0.keys().map(unknown).chain(recordings::links_out(&recording.stream)).collect();
        let entry = StreamEntry {
            acceptance: Default::default(),
            id,
            name,
            recording: Digest::of(&recording),
            model,
            is_program: recording.origin.is_program(),
            commands,
            demands,
            profile: Profile { lanes: 1, ..profile },
            notes,
            versions,
            bound,
            bound_covered: false,
            depth_complete: None,
            imported: true,
            outside,
            totals: Totals::default(),
            effort: Effort::default(),
        };
        Ok(Self { entry, keys, recording, plan, verdicts, bookmarks: bookmarks.collect(), warnings, limits })
    }
}

/// Adds the sections that a library's result stands for. Its closures have no hash, so what they said is their version.
fn expand(result: TestResult, sections: &mut Sections, limits: &ImportLimits) -> Result<()> {
    let TestResult { name, model, bound, bits, notes, stream } = result;
    let recording = Recording { stream, origin: Origin::Program, notes: Vec::new() };
    recordings::check(&recording, limits)?;
    let (plan, version) = (plan(recording.stream.clone(), model, limits)?, Digest::of(&sections.0.get(VERDICTS)));
    let keys: Vec<_> = plan.segments.iter().map(|segment| Digest::of(&(segment.identity, version))).collect();
    let (backend, adapter) = ("closure".into(), "a test's own process".into());
    let heading = Heading {
        id: StreamEntry::id_of(&plan, &keys, bound),
        name,
        model,
        bound,
        commands: Some(Commands { are_closures: true, ..Commands::new(Default::default()) }),
        profile: Profile { backend, adapter, version, bits, unit: WorkUnit::Class, lanes: 1 },
        notes: notes.into_iter().map(Into::into).collect(),
        versions: Vec::new(),
        keys,
        outside: BTreeSet::new(),
        demands: None,
    };
    let no_bookmarks = postcard::to_stdvec(&Vec::<()>::new())?;
    let added = [serde_json::to_vec(&heading)?, postcard::to_stdvec(&recording)?, no_bookmarks];
    sections.0.extend([STREAM, RECORDING, BOOKMARKS].map(String::from).into_iter().zip(added));
    Ok(())
}

/// The plan of a recording that a coordinator has published.
pub fn read_plan(bytes: &[u8], model: CrashModel, limit_mebibytes: u32) -> Result<(Plan, Origin)> {
    let limits = ImportLimits::new(limit_mebibytes);
    let recording: Recording = limits.decode(RECORDING, bytes)?;
    recordings::check(&recording, &limits)?;
    Ok((plan(recording.stream, model, &limits)?, recording.origin))
}

fn plan(stream: Stream, model: CrashModel, limits: &ImportLimits) -> Result<Plan> {
    ensure!(model.sector_bytes > 0, "its sectors have no size");
    Plan::metered(stream, model, |pending, states| {
        // Each segment keeps its pending operations and its first state, whose arithmetic is quadratic.
        limits.keep(1 + pending as u64 / 4 + states.bits() / 64)?;
        limits.pass(pending as u64 * 8 + (states.bits() / 64).pow(2))
    })
}
