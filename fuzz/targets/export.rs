//! Exports. The input is their sections, so that the checksum, the compression and the id can be made to fit.

use regex::bytes::Regex;
use std::fs;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use tearline::internals::{
    Direction, ImportOptions, ImportSummary, Recording, Report, Sections, Store, StoredStream, StreamEntry, import,
    summary,
};
use tearline::model::{Digest, Plan};
use tearline::search::Stop;

/// Parts alternate between a name and its section. With no lengths to keep right, bytes can be added and removed.
static BETWEEN: LazyLock<Regex> = LazyLock::new(|| Regex::new("\n--8<--\n").expect("a pattern"));
const LIMIT_MEBIBYTES: u32 = 2;

pub fn export(input: &[u8]) -> bool {
    // As it stands, it is the container that is tried.
    drop(Sections::unpack(input, LIMIT_MEBIBYTES));
    let parts: Vec<_> = BETWEEN.split(input).collect();
    let named = parts.chunks_exact(2).map(|pair| (String::from_utf8_lossy(pair[0]).into(), pair[1].to_vec()));
    let (mut sections, folder) = (Sections(named.collect()), tempfile::tempdir().expect("a temporary folder"));
    let arrived = match import_to(folder.path(), &sections) {
        Err(error) if format!("{error:#}").contains("its id is not") && mend_id(&mut sections).is_some() => {
            import_to(folder.path(), &sections)
        }
        other => other,
    };
    let Ok(ImportSummary { streams, runs }) = arrived else { return false };
    for run in runs {
        run.report();
        for step in (0..256).take_while(|step| run.view(*step).is_some()) {
            drop(run.location(step, 1));
        }
    }
    for stream in streams {
        let store = Arc::new(Store::read(&folder.path().join("store")).expect("the store opens"));
        let status = store.status(stream.status.entry.id).expect("the stream is stored");
        look(&StoredStream::new(store, Arc::new(status)).expect("the stream opens"));
    }
    true
}

fn import_to(folder: &Path, sections: &Sections) -> anyhow::Result<ImportSummary> {
    fs::write(folder.join("export"), sections.pack()?)?;
    let options = ImportOptions { name: None, allow_commands: false, limit_mebibytes: LIMIT_MEBIBYTES };
    import(&folder.join("store"), &[folder.join("export")], &options)
}

/// An import has come as far as the id, so the recording is sound and its plan is affordable.
fn mend_id(sections: &mut Sections) -> Option<()> {
    let mut heading: serde_json::Value = serde_json::from_slice(&sections.0["stream"]).ok()?;
    let recording: Recording = postcard::from_bytes(&sections.0["recording"]).ok()?;
    let plan = Plan::new(recording.stream, serde_json::from_value(heading.get("model")?.clone()).ok()?).ok()?;
    let keys: Vec<_> = (0..plan.segments.len()).map(|index| Digest::of(&index)).collect();
    let id = StreamEntry::id_of(&plan, &keys, serde_json::from_value(heading.get("bound")?.clone()).ok()?);
    (heading["id"], heading["keys"]) = (serde_json::json!(id), serde_json::json!(keys));
    sections.0.insert("stream".into(), serde_json::to_vec(&heading).ok()?).map(drop)
}

/// No command has consent, so none runs. A view may refuse, and may not panic.
fn look(opened: &StoredStream) {
    let (totals, stop) = (&opened.status.entry.totals, Stop::default());
    assert_eq!(&totals.green + &totals.red + totals.unjudged(), totals.states);
    Report::of(&opened.status);
    summary(&opened.status);
    let state = opened.status.first_red().unwrap_or(&totals.states - 1u32);
    opened.state(&state).expect("a state is shown");
    opened.rows(&state, 4).expect("states are listed");
    drop(opened.nearest_red(&state, Direction::Backward));
    drop(opened.files(&state));
    drop(opened.timeline(&state, None, &[]));
    drop(opened.shares(&state));
    drop(opened.what_if(&state, None, 0));
    drop(opened.notable_write(&state).and_then(|event| opened.write_bytes(&state, event, None)));
    drop(opened.explain(None, &stop));
    if opened.status.entry.commands.is_none() {
        drop(opened.rejudge(&state, &stop));
    }
}
