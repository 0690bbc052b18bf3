//! What the explorer judges on an empty store.

use crate::judge::JudgeKind;
use crate::pool::{Backend, Fault};
use crate::record::{PoolScript, Source};
use crate::request::Request;

/// What the explorer judges on an empty store: something red at once, then ever larger streams.
pub fn demo() -> Vec<Request> {
    let streams = [
        ("tiny", None),
        ("tiny", Some(Fault::MissingBarrier)),
        ("tiny", Some(Fault::OverwriteInPlace)),
        ("first-write", None),
        ("first-write", Some(Fault::RootWithoutFua)),
        ("to-rollback", None),
        ("full", None),
    ];
    let request = |(script, fault): (&str, _)| {
        let source = Source::Pool(PoolScript { script: script.into(), fault, is_built_in: true });
        Request { is_demo: true, ..Request::new(source, JudgeKind::pool(Backend::Auto)) }
    };
    streams.map(request).into()
}
