//! What the integration tests, the benchmarks and the fuzzers reach into. It is no part of the interface.

pub use crate::app::{
    Backend, Direction, Opened, PoolJudges, Report, Request, Session, SiteView, Standing, StateView, Subject, demo,
    find, gate, list, read_suite,
    sharing::{Arrived, ImportOptions, Sections, import},
    views::{ByteRow, EventKind, FileDifference, FileShape, Moment, Shares, Split, StateMap},
    words,
};
pub use crate::cluster::{Access, Host, Server, serve, wire};
pub use crate::explain::{Diagnosis, Fix, Kind, diagnose};
pub use crate::files::write_tree;
pub use crate::judge::{
    CrossCheck, FLAKY, Grain, Judge, JudgeError, Profile, Ruling, SegmentJudge, Stop,
    classes::{Asked, Atlas, Memory, Resolver},
    command::{CommandJudge, Commands, ObservedJob, Sight, Use},
    gpu::{Adapter, Cards, Fleet, Gpu, GpuJudge, Sets, Slip, Tuning, adapters, judge_source, layout},
    reference::{Reference, judge_state},
    shader::{Shader, ShaderJudge},
};
pub use crate::pipeline::{Executor, Failure, Findings, Frontier, PendingJob, Piece, Pipeline, SLICE, StreamJob};
pub use crate::pool::{BITS, BUILT_IN, Bit, BuiltIn, Fault, MAX_SLOTS, Promises, Script, Step, format};
pub use crate::ptrace::{TraceError, ptrace_available};
pub use crate::record::{
    Origin, Recording,
    blocklog::{Reading, read_block_log},
    program::{Played, Program, Stage, record_program, stacks},
    record_script,
};
pub use crate::sandbox::{Bench, Environment, Isolation, Job, Ran, Sandbox, namespaces_available};
pub use crate::scheduler::{Ending, Input, Options, Run, Schedule, StandIns};
pub use crate::store::{Entry, Outline, Place, Store, Worker, bytes_in};
pub use crate::tui::{Action, Context, Explorer, Key, Lane, Preferences, Screen, Sign, Theme, bindings, explore};
