//! A program on a real file system as a source.

use super::assembly::assemble;
use super::file_system::FileSystem;
use super::guests::{Guests, most_guests};
use super::timing::Timing;
use crate::files::DateShift;
use crate::model::{Body, CrashModel, Digest, Inode, Tear};
use crate::record::program::{EarlierSetUp, Program};
use crate::record::source::Recordable;
use crate::record::{Demands, Recording, Take};
use crate::scheduler::{ProgramCommand, start_of};
use crate::search::Stop;
use crate::vm::VmError;
use anyhow::{Result, ensure};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{panic, process, thread};

/// All of the folder is read in each state, by an emulated processor.
const MOST_FOLDER_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug)]
pub struct GuestProgram {
    pub program: Program,
    pub file_system: FileSystem,
    /// For a mount, with all that is then read.
    pub timeout: Duration,
}

impl Recordable for GuestProgram {
    fn name(&self) -> String {
        let FileSystem { name, .. } = &self.file_system;
        let kind = name.rsplit(['/', '.']).next().unwrap_or_default();
        let unchecked = FileSystem { fsck: None, ..self.file_system.clone() };
        let options =
            (unchecked != FileSystem::named(kind)).then(|| format!("-{}", &Digest::of(&unchecked).short()[..4]));
        format!("{}-{kind}{}", self.program.name(), options.unwrap_or_default())
    }

    fn record(&self, model: CrashModel, _: Option<EarlierSetUp>, stop: &Stop) -> Result<Take> {
        stop.tell(Some("setting up".into()));
        let recording =
            self.program.set_up_files(&|| stop.requested()).map_err(Into::into).and_then(|(command, mut tree)| {
                store_times(&mut tree, start_of(&command.times));
                let setting = (&*self.program.root, self.timeout);
                record_in_guest(&self.file_system, setting, model, (&command, tree.into()), stop)
            });
        stop.tell(None);
        let recording = recording?;
        for run in recording.origin.guest_facts().iter().flat_map(|facts| &facts.runs) {
            self.program.ensure_marked(&run.stream)?;
        }
        Ok(recording.into())
    }

    fn repeats(&self) -> bool {
        false
    }

    fn has_its_files(&self) -> bool {
        self.program.has_its_files()
    }

    /// Another file system asks other things, and not more.
    fn demands(&self) -> Demands {
        let mut demands = self.program.demands();
        for (option, value) in self.file_system.options() {
            demands.required.insert(format!("{option} {value:?}"));
            demands.waived.extend((option != "--fsck").then(|| format!("{option} {value:?}")));
        }
        demands
    }

    fn usual_model(&self) -> CrashModel {
        Self::USUAL_MODEL
    }
}

impl GuestProgram {
    pub const USUAL_MODEL: CrashModel = CrashModel { sector_bytes: 4096, ..CrashModel::new(Tear::Pages) };
}

/// Gives real files the times that a stream has, whose program starts at this date.
pub(super) fn store_times(tree: &mut [Inode], start: Duration) {
    let shift = DateShift::of_start(start);
    tree.iter_mut().for_each(|inode| inode.attributes.modified = inode.attributes.modified.map(|it| shift.stored(it)));
}

/// Records a command under each timing, on a disk that holds `tree`.
pub fn record_in_guest(
    file_system: &FileSystem,
    setting: (&Path, Duration),
    model: CrashModel,
    (command, tree): (&ProgramCommand, Arc<[Inode]>),
    stop: &Stop,
) -> Result<Recording> {
    let sector = model.sector_bytes;
    ensure!([512, 1024, 2048, 4096].contains(&sector), "a guest's disk takes --sector 512, 1024, 2048 or 4096");
    let data = |inode: &Inode| match &inode.body {
        Body::File(contents) => contents.extents(0..contents.size()).map(|(_, data)| data.len() as u64).sum(),
        _ => 0,
    };
    let most = MOST_FOLDER_BYTES >> 20;
    ensure!(tree.iter().map(data).sum::<u64>() <= MOST_FOLDER_BYTES, "a guest takes a folder of at most {most} MiB");

    let token = Digest::of(&(process::id(), SystemTime::now()));
    let guests = &Guests::new(file_system, setting, sector, (token, start_of(&command.times)), stop)?;
    let stop = &stop.child(None);
    stop.tell(Some(format!("making {} in a guest", file_system.name)));
    let (disk, played) = thread::scope(|scope| {
        // A failure shows when the guest is needed.
        let spare: Vec<_> =
            (1..most_guests().min(Timing::ALL.len())).map(|_| scope.spawn(|| guests.warm_up(stop))).collect();
        let disk = guests.format(tree, stop).inspect_err(|_| stop.request())?;
        spare.into_iter().for_each(|guest| drop(guest.join()));
        stop.tell(Some(format!("recording on {} under {} timings", file_system.name, Timing::ALL.len())));
        let record = |timing| {
            let disk = disk.clone();
            scope.spawn(move || guests.record(&disk, timing, command, stop).inspect_err(|_| stop.request()))
        };
        let mut played = Timing::ALL.map(record).map(|it| it.join().unwrap_or_else(|it| panic::resume_unwind(it)));
        // The one that failed has stopped the others.
        played.sort_by_key(|it| it.is_ok() || matches!(it, Err(VmError::Stopped)));
        Ok::<_, VmError>((disk, played.into_iter().collect::<Result<Vec<_>, _>>()?))
    })?;
    assemble(&disk, played, (file_system, &guests.machine.kernel.release, token))
}
