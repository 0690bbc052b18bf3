//! The one tracer: starts processes, stops them at system calls, and reads their memory and stacks.

#![allow(unsafe_code)]

pub mod calls;
mod detour;
mod error;
mod filter;
mod guard;
mod handler;
mod listing;
mod maps;
mod one_core;
mod path;
mod ring;
mod spawn;
pub mod stacks;
mod status;
mod stops;
mod task;
mod template;
mod threads;
mod timeline;
mod tracer;
mod zeroing;

pub use detour::Detour;
pub use error::{TraceError, cannot};
pub use filter::{Calls, Filter};
pub use guard::{NewNames, WriteGuard};
pub use handler::{Call, CallAction, Handler, TaskDriver};
pub use listing::{entry, list};
pub use maps::Mapping;
pub use one_core::OneCore;
pub use path::{KERNEL_FOLDERS, KnownFolders, OpenedPath, Resolved, is_kernels};
pub use ring::{RingEntry, RingLayout, RingMemory, RingPoster};
pub use spawn::{ChildFailure, Launch, Placement, Process, raise_descriptor_limit, step};
pub use status::StatLayout;
pub use stops::{LiveTasks, exit_of, interject, is_entering, native_call, next_report, outcome, request, set_call};
pub use task::{Activity, PAGE_BYTES, Task};
pub use template::Template;
pub use threads::Threads;
pub use timeline::{DATE_CALLS, RewrittenDeadline, Timeline, real_now};
pub use tracer::{GRACE, Tracer, ptrace_available};
pub use zeroing::{allocation, finish};
