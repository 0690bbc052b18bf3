//! What the integration tests, the benchmarks and the fuzzers reach into. It is no part of the interface.

pub use crate::app::{Session, demo};
pub use crate::cluster::{Host, Server, ServerAccess, serve, wire};
pub use crate::export::{ImportOptions, ImportSummary, Sections, import};
pub use crate::files::write_tree;
pub use crate::gpu::{Adapter, Gpu, Gpus, MultiGpuJudge, Tuning, adapters};
pub use crate::inspect::{
    ByteRow, ColourCounts, Direction, FileDifference, FileShape, Moment, Shares, SiteView, StateMap, StateView,
};
pub use crate::judge::JudgeKind;
pub use crate::judge::command::{CommandJudge, Commands, FileUse, ObservedJob, ReadSet, SequelJudge};
pub use crate::judge::guest::{GuestJudge, LeftTree};
pub use crate::judge::shader::{Shader, ShaderJudge};
pub use crate::nix_build::{Derivation, builder_of};
pub use crate::pipeline::{Executor, PendingJob, Piece, PieceError, PieceResult, Pipeline, SLICE, StreamJob};
pub use crate::pool::gpu::{InjectedFault, PoolGpuJudge, Sets, judge_source, layouts};
pub use crate::pool::reference::{ReferenceJudge, judge_state};
pub use crate::pool::{
    BITS, BUILT_IN, Backend, Bit, BuiltIn, CrossCheck, Fault, MAX_SLOTS, Promises, Script, ScriptStep, format,
};
pub use crate::ptrace::stacks::GoTable;
pub use crate::ptrace::{OneCore, TraceError, ptrace_available};
pub use crate::record::blocklog::{LogOptions, read_block_log};
pub use crate::record::guest::FileSystem;
pub use crate::record::program::{PreparedProgram, Program, RecordedRun, record_program, stacks};
pub use crate::record::{EventKind, Origin, PoolScript, Recording, Source, record_script};
pub use crate::report::{Report, summary};
pub use crate::request::{Request, read_suite};
pub use crate::sandbox::{
    CommandResult, Environment, Isolation, Job, SandboxPool, SharedPaths, in_place_of_shell, namespaces_available,
};
pub use crate::scheduler::{Ending, Input, Run, RunOptions, Schedule, StandIns};
pub use crate::store::{
    BookmarkPlace, SegmentOutline, Store, StoredStream, StreamEntry, WorkerStats, bytes_in, find, gate, list,
};
pub use crate::tui::{Context, Explorer, Key, Preferences, Queue, Screen, Sign, Theme, UserAction, bindings, explore};
pub use crate::vm::tools::{BUSYBOX, MKFS_EROFS};
pub use crate::vm::{Kernel, cache, use_agent};
