//! What the explorer judges on an empty store.

use crate::judge::JudgeKind;
use crate::judge::command::Commands;
use crate::pool::{Backend, Fault};
use crate::record::program::Program;
use crate::record::{PoolScript, Source};
use crate::request::Request;
use std::path::Path;

/// A real program that is red, and a pool that is enumerated even with no GPU. Then bugs in the pool, and ever larger streams.
pub fn demo(store: &Path) -> Vec<Request> {
    let pool = |script: &str, fault| {
        let source = Source::Pool(PoolScript { script: script.into(), fault, is_built_in: true });
        Request::new(source, JudgeKind::pool(Backend::Auto))
    };
    let mut enumerated = pool("first-write", None);
    enumerated.options.classes = false;
    let streams = [
        sed(store),
        enumerated,
        pool("tiny", None),
        pool("tiny", Some(Fault::MissingBarrier)),
        pool("tiny", Some(Fault::OverwriteInPlace)),
        pool("first-write", Some(Fault::RootWithoutFua)),
        pool("to-rollback", None),
        pool("full", None),
    ];
    streams.map(|request| Request { is_demo: true, ..request }).into()
}

/// `sed -i` renames a file that it never syncs.
fn sed(store: &Path) -> Request {
    let program = Program {
        arguments: ["sed", "-i", "s/old/new/", "settings"].map(Into::into).into(),
        setup: Some("echo 'colour = old' > settings".into()),
        store: store.into(),
        ..Program::default()
    };
    let commands = Commands { dump: Some("cat settings".into()), ..Commands::new("/".into()) };
    Request { name: Some("sed-i".into()), ..Request::of_program(program, commands) }
}
