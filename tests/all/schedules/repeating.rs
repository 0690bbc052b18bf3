//! One schedule, one trace. The replays run on more threads than there are processors, so each is the others' load.

use super::*;
use crate::harness::Project;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs, thread};
use tearline::model::Digest;

const REPLAYS: usize = 100;
const AT_ONCE: usize = 5;

/// Gives the run, which has at least so many threads.
#[track_caller]
fn assert_repeats(stage: &PreparedProgram, threads: usize) -> Run {
    let mut searched = (0..30).map(|seed| play_with(stage, &Schedule::searching(seed), &bare()));
    let first = searched.find(|played| played.run.preemptions.len() > 2).expect("a schedule with preemptions");
    assert!(first.run.passed() && first.run.threads.len() >= threads, "{} {}", first.run.ending, first.run.stderr.text);
    let summary = |RecordedRun { recording, run }: &RecordedRun| {
        (run.id, run.trace, run.stdout.digest, run.stderr.digest, Digest::of(&recording.stream.events))
    };
    let replay = || {
        let again = play_with(stage, &Schedule::of(first.run.preemptions.clone()), &bare());
        let steps = first.run.first_difference(&again.run).map(|at| (first.run.steps.get(at), again.run.steps.get(at)));
        assert!(summary(&again) == summary(&first), "{steps:#?}");
    };
    thread::scope(|scope| (0..AT_ONCE).for_each(|_| _ = scope.spawn(|| (0..REPLAYS / AT_ONCE).for_each(|_| replay()))));
    first.run
}

#[test]
fn c_with_pthreads_repeats() {
    let workers = r#"#include <time.h>
        pthread_mutex_t mutex; pthread_cond_t done; int file, left = 3;
        void *work(void *_) {
            for (int i = 0; i < 3; i++) {
                struct timespec now; clock_gettime(CLOCK_REALTIME, &now); unsigned dice; getentropy(&dice, 4);
                usleep(dice % 300); dprintf(file, "%d %ld %p %p\n", gettid(), now.tv_nsec, &now, malloc(1)); fsync(file);
            }
            pthread_mutex_lock(&mutex); left--; pthread_cond_broadcast(&done); pthread_mutex_unlock(&mutex);
        }"#;
    let body = r#"file = OK(creat("log", 0644)); pthread_t thread;
        for (int i = 0; i < 3; i++) pthread_create(&thread, 0, work, 0);
        pthread_mutex_lock(&mutex); while (left) pthread_cond_wait(&done, &mutex);"#;
    assert_repeats(&c(workers, body).1, 4);
}

#[test]
fn threaded_python_with_sqlite_repeats() {
    let script = "import _sqlite3, _thread, os, time
def work(done):
    db = _sqlite3.connect('db', isolation_level=None)
    db.execute('insert into t values (random(), ?, ?)', (time.time(), hash(str(os.getpid()))))
    done.release()
locks = [_thread.allocate_lock() for _ in range(2)]
for lock in locks: lock.acquire(); _thread.start_new_thread(work, (lock,))
for lock in locks: lock.acquire()
print(len(_sqlite3.connect('db').execute('select * from t').fetchall()))";
    let python = program("sqlite3 db 'create table t(a, b, c)'", &["/usr/bin/python3", "-IBS", "-c", script]);
    assert_eq!(assert_repeats(&stage(&python), 3).stdout.text, "2\n");
}

#[test]
fn a_shell_pipeline_repeats() {
    let script = "seq 20000 | tee all | tail -n 1 & date +%N > $$; wait; ls -Ui --full-time | cksum";
    let mut stage = stage(&program("", &["sh", "-c", script]));
    stage.command.environment.insert("LC_ALL".into(), "C".into());
    assert!(assert_repeats(&stage, 7).stdout.text.starts_with("20000\n"));
}

/// The program is this very test, in a copy of the binary that has the variable set.
#[test]
fn rust_with_tokio_repeats() {
    if env::var_os("BE_THE_PROGRAM").is_some() {
        return tokio::runtime::Runtime::new().unwrap().block_on(async {
            let order = Arc::new(tokio::sync::Mutex::new(std::collections::HashSet::new()));
            let task = |number: u64| {
                let order = order.clone();
                tokio::spawn(async move {
                    tokio::time::sleep(Duration::from_millis(number % 2)).await;
                    order.lock().await.insert(number);
                    let text = format!("{:?} {:?}", order.lock().await, thread::current().id());
                    tokio::task::spawn_blocking(move || fs::write("order", text)).await.unwrap().unwrap();
                })
            };
            for task in [0, 1, 2].map(task) {
                task.await.unwrap();
            }
        });
    }
    let (binary, test) = (env::current_exe().unwrap(), thread::current());
    let mut stage = stage(&program("", &[binary.to_str().unwrap(), "--exact", test.name().unwrap()]));
    stage.command.environment.insert("BE_THE_PROGRAM".into(), "1".into());
    assert!(assert_repeats(&stage, 6).stdout.text.contains("1 passed"));
}

#[test]
fn an_unchanged_program_is_judged_only_once() {
    let project = Project::new();
    let sqlite = r#"run --setup 'sqlite3 db "create table t(v)"' --dump 'sqlite3 db .dump' --tear none --allow lost
        -- sqlite3 db 'insert into t values (random())'"#;
    let sed = "run --setup 'echo old > a' --check 'grep -q . a' -- sed -i s/old/new/ a";
    for (line, status) in [(sqlite, 0), (sed, 1)] {
        let (first, second) = (project.json(line, status), project.json(line, status));
        assert_eq!(first["stream"], second["stream"]);
        assert_eq!((&first["reused"], &second["reused"]), (&"0".into(), &second["states"]));
    }
    let free = || project.json(&sed.replace("run ", "run --free-running "), 1)["stream"].clone();
    assert_ne!(free(), free());
}
