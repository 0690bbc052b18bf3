//! The lines of a Python script at which a thread stands, read from its interpreter's memory.

use crate::log::OrLog;
use crate::ptrace::Task;
use py_spy::config::LockingStrategy;
use py_spy::{Config, PythonSpy};
use rustc_hash::FxHashMap;
use std::fs;

/// A stack that holds one of these functions is of an interpreter that has started.
pub(super) const EVALUATORS: [&str; 2] = ["_PyEval_EvalFrameDefault", "PyEval_EvalCode"];

#[derive(PartialEq, Eq, Hash)]
pub(super) struct ScriptLine {
    pub function: String,
    pub file: String,
    pub line: Option<u32>,
}

#[derive(Default)]
pub(super) struct Interpreters {
    processes: FxHashMap<Task, Task>,
    /// By process. One that cannot be read has none.
    readers: FxHashMap<Task, Option<PythonSpy>>,
}

impl Interpreters {
    pub fn forget(&mut self, task: Task) {
        self.processes.remove(&task);
        self.readers.remove(&task);
    }

    /// The innermost is first. Python knows a thread by its `pthread_t`, which is its `thread_pointer`.
    pub fn lines(&mut self, task: Task, thread_pointer: u64, is_evaluating: bool) -> Option<Vec<ScriptLine>> {
        let process = *self.processes.entry(task).or_insert_with(|| task.process().unwrap_or(task));
        if is_evaluating {
            self.readers.entry(process).or_insert_with(|| {
                // We have stopped the thread ourselves, and no second tracer could.
                let config =
                    Config { blocking: LockingStrategy::NonBlocking, collect_thread_names: false, ..Config::default() };
                PythonSpy::new(process.0.as_raw(), &config).or_log("find a Python interpreter")
            });
        }
        let threads = self.readers.get_mut(&process)?.as_mut()?.get_stack_traces().ok()?;
        let own = threads.into_iter().find(|thread| thread.thread_id == thread_pointer)?;
        let line = |frame: py_spy::Frame| ScriptLine {
            function: frame.name,
            file: whole_path(task, frame.filename),
            line: u32::try_from(frame.line).ok().filter(|line| *line > 0),
        };
        Some(own.frames.into_iter().take(super::MAX_FRAMES).map(line).collect())
    }
}

/// A name in angle brackets, such as `<string>`, is of no file.
fn whole_path(task: Task, file: String) -> String {
    let folder = (!file.starts_with(['/', '<'])).then(|| fs::read_link(task.proc("cwd")).ok()).flatten();
    folder.map(|folder| folder.join(&file).display().to_string()).unwrap_or(file)
}
