//! io_uring and AIO, through liburing and libaio.

use super::{assert_story, compile, end, failure, record, story, text};
use crate::harness::Project;
use tearline::internals::{Program, Recording};

const HELPERS: &str = r#"
#include <assert.h>
#include <libaio.h>
#include <liburing.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
struct io_uring ring;
struct io_uring_sqe *last;
#define ADD(flag, what, ...) (last = io_uring_get_sqe(&ring), io_uring_prep_##what(last, ##__VA_ARGS__), last->flags |= flag)
#define SUBMIT() assert(io_uring_submit(&ring) > 0)
#define START() (setlinebuf(stdout), assert(!io_uring_queue_init(16, &ring, 0)), OK(open("f", O_RDWR)))
int next(void) {
    struct io_uring_cqe *done;
    assert(!io_uring_wait_cqe(&ring, &done));
    int result = done->res;
    io_uring_cqe_seen(&ring, done);
    return result;
}
void await(int count) { SUBMIT(); while (count--) assert(next() >= 0); }
void *reap(void *count) { for (long left = (long)count; left--;) assert(next() >= 0); }
"#;

fn program(body: &str) -> (tempfile::TempDir, Program) {
    compile("printf old > f", &["-luring", "-laio"], HELPERS, body)
}

/// The program must give the same events when it runs freely.
fn recorded(body: &str) -> Recording {
    let (_folder, program) = program(body);
    let (scheduled, free) = (record(&program), record(&Program { free_running: true, ..program }));
    assert_eq!(story(&free.stream), story(&scheduled.stream));
    scheduled
}

/// Whether a crash can lose what the program wrote to `f` before it said "saved".
fn can_lose(body: &str) -> bool {
    let (folder, _) = program(&format!(r#"{body}; puts("saved");"#));
    let project = Project(folder);
    let check = "cat f; ! grep -q saved $TEARLINE_MARKS || grep -q new f";
    let [scheduled, free] = ["", "--free-running"].map(|flag| {
        let ended = project.run(&format!("run {flag} --setup 'printf old > f' --check '{check}' -- ./a.out"));
        assert!(ended.status < 2, "{body}: {ended:?}");
        ended.status == 1
    });
    assert_eq!(scheduled, free, "{body}");
    scheduled
}

#[test]
fn a_ring_records_writes_syncs_and_names() {
    let recording = recorded(
        r#"int f = START(); char back[4] = ""; struct iovec parts[] = {{"ab", 2}, {"c", 1}};
        ADD(0, write, f, "new", 3, 0); await(1);
        ADD(0, writev, f, parts, 2, 3); await(1);
        ADD(0, fsync, f, IORING_FSYNC_DATASYNC); await(1);
        ADD(0, read, f, back, 3, 2); await(1); assert(!strcmp(back, "wab"));
        ADD(0, mkdirat, AT_FDCWD, "d", 0755); ADD(0, linkat, AT_FDCWD, "f", AT_FDCWD, "d/g", 0);
        ADD(0, symlinkat, "f", AT_FDCWD, "s"); ADD(0, renameat, AT_FDCWD, "s", AT_FDCWD, "t", 0);
        ADD(0, unlinkat, AT_FDCWD, "f", 0); await(5);
        ADD(0, openat, AT_FDCWD, "h", O_CREAT | O_WRONLY, 0644); SUBMIT(); int h = next();
        ADD(IOSQE_IO_LINK, fallocate, h, 0, 0, 9); ADD(0, close, h); await(2); FAILS(close(h));
        ADD(0, write, 1, "done\n", 5, 0); await(1);"#,
    );
    let expected = "write f 0+3; write f 3+3; datasync f; mkdir d; link f -> d/g; symlink s; rename s -> t; unlink f; \
                    create h; extend h to 9; mark done";
    assert_story(&recording, expected);
    assert_eq!(text(&end(&recording.stream), "d/g"), "newabc");
}

#[test]
fn a_sync_covers_only_what_had_completed_when_it_was_submitted() {
    let (write, sync) = (r#"write, f, "new", 3, 0"#, "fsync, f, 0");
    for (requests, is_lost) in [
        (format!("ADD(0, {write}); await(1); ADD(0, {sync}); await(1)"), false),
        (format!("ADD(IOSQE_IO_LINK, {write}); ADD(0, {sync}); await(2)"), false),
        (format!("ADD(0, {write}); ADD(IOSQE_IO_DRAIN, {sync}); await(2)"), false),
        (format!("ADD(0, {write}); ADD(IOSQE_IO_DRAIN, nop); ADD(0, {sync}); await(3)"), false),
        (format!(r#"ADD(0, write, f, "x", 1, 8192); ADD(IOSQE_IO_LINK, {write}); ADD(0, {sync}); await(3)"#), false),
        (format!("ADD(0, {write}); last->rw_flags = RWF_DSYNC; await(1)"), false),
        (format!("ADD(0, {write}); await(1); fsync(f)"), false),
        (format!("ADD(0, {write}); await(1)"), true),
        (format!("ADD(0, {write}); ADD(0, {sync}); await(2)"), true),
        (format!("ADD(0, {write}); SUBMIT(); ADD(0, {sync}); await(2)"), true),
        (format!("ADD(0, {write}); SUBMIT(); fsync(f); next()"), true),
        (format!("ADD(0, nop); ADD(0, {write}); await(1); ADD(0, {sync}); await(2)"), true),
        (format!("ADD(0, {write}); ADD(IOSQE_IO_LINK, nop); ADD(0, {sync}); await(3)"), true),
        (format!("ADD(0, {write}); await(1); ADD(0, {sync}); last->off = 8192; last->len = 1; await(1)"), true),
        // These say "saved" with no wait for the sync.
        (format!("ADD(IOSQE_IO_LINK, {write}); ADD(0, {sync}); await(1)"), true),
        (format!("ADD(0, {write}); last->rw_flags = RWF_DSYNC; SUBMIT()"), true),
    ] {
        assert_eq!(can_lose(&format!("int f = START(); {requests}")), is_lost, "{requests}");
    }
}

#[test]
fn a_sync_is_not_over_because_the_program_did_or_heard_something_else() {
    for instead in [
        "SUBMIT(); char c; read(open(\"/etc/passwd\", O_RDONLY), &c, 1)",
        "SUBMIT(); poll(0, 0, 0); poll(0, 0, 1); usleep(1)",
        "SUBMIT(); struct pollfd it = {ring.ring_fd, POLLIN}; poll(&it, 1, 0)",
        "SUBMIT(); struct io_uring_cqe *done; struct __kernel_timespec t = {}; io_uring_wait_cqe_timeout(&ring, &done, &t)",
        "char c; ADD(0, read, f, &c, 1, 0); await(1)",
        "ADD(0, nop); SUBMIT(); struct pollfd it = {ring.ring_fd, POLLIN}; poll(&it, 1, -1); next()",
        "SUBMIT(); struct io_uring first = ring; START(); ADD(0, nop); await(1)",
    ] {
        assert!(
            can_lose(&format!(r#"int f = START(); write(f, "new", 3); ADD(0, fsync, f, 0); {instead}"#)),
            "{instead}"
        );
    }
    let both = r#"int f = START(); ADD(0, write, f, "new", 3, 0); ADD(0, write, f, "x", 1, 8192); await(1); fsync(f)"#;
    assert!(can_lose(both));
}

#[test]
fn a_failure_cancels_what_is_linked_to_it() {
    let recording = recorded(
        r#"int f = START(); char back[9];
        ADD(IOSQE_IO_LINK, read, f, back, 9, 0); ADD(IOSQE_IO_LINK, write, f, "a", 1, 0); ADD(0, fsync, f, 0);
        ADD(IOSQE_IO_HARDLINK, unlinkat, AT_FDCWD, "none", 0); ADD(IOSQE_CQE_SKIP_SUCCESS, write, f, "b", 1, 1);
        ADD(0, nop); last->user_data = 7; assert(io_uring_submit_and_wait(&ring, 5) == 6);
        assert(io_uring_cq_ready(&ring) == 5);
        struct io_uring_cqe *done; assert(!io_uring_peek_cqe(&ring, &done) && done->user_data == 7 && !next());
        int chain[] = {3, -ECANCELED, -ECANCELED}, at = 0, others = 0;
        for (int left = 4; left--;) { int got = next(); if (got == -ENOENT) others++; else assert(got == chain[at++]); }
        assert(others == 1);"#,
    );
    assert_story(&recording, "write f 1+1");
}

#[test]
fn registered_files_and_buffers_are_followed() {
    let recording = recorded(
        r#"int f = START(), files[] = {-1, f}; char buffer[] = "new"; struct iovec whole = {buffer, 3};
        assert(!io_uring_register_files(&ring, files, 2) && !io_uring_register_buffers(&ring, &whole, 1)); close(f);
        ADD(IOSQE_FIXED_FILE | IOSQE_IO_LINK, write_fixed, 1, buffer, 3, 0, 0); ADD(IOSQE_FIXED_FILE, fsync, 1, 0);
        await(2);
        ADD(IOSQE_IO_LINK, openat_direct, AT_FDCWD, "g", O_CREAT | O_WRONLY, 0644, 0);
        ADD(IOSQE_FIXED_FILE | IOSQE_IO_LINK, write, 0, "x", 1, 0); ADD(0, close_direct, 0); await(3);"#,
    );
    assert_story(&recording, "write f 0+3; sync f; create g; write g 0+1");
}

#[test]
fn a_program_gets_its_results_however_it_waits() {
    let waits = [
        "SUBMIT(); struct pollfd it = {ring.ring_fd, POLLIN}; assert(poll(&it, 1, -1) == 1); next()",
        "int bell = eventfd(0, 0); long n; io_uring_register_eventfd(&ring, bell); SUBMIT(); read(bell, &n, 8); next()",
        "SUBMIT(); while (!io_uring_cq_ready(&ring)); next()",
        "SUBMIT(); while (!io_uring_cq_ready(&ring)) usleep(100); next()",
        "int all = epoll_create1(0); struct epoll_event it = {EPOLLIN}; epoll_ctl(all, EPOLL_CTL_ADD, ring.ring_fd, &it);
         SUBMIT(); assert(epoll_wait(all, &it, 1, 50) == 1); next()",
        "fd_set set = {}; FD_SET(ring.ring_fd, &set); struct timeval t = {0, 50000};
         SUBMIT(); assert(select(ring.ring_fd + 1, &set, 0, 0, &t) == 1); next()",
        "pthread_t t; pthread_create(&t, 0, reap, (void *)1); usleep(1000); SUBMIT(); pthread_join(t, 0)",
        // Beside them are requests that are left to the kernel.
        "struct __kernel_timespec t = {0, 2000000}; ADD(0, timeout, &t, 0, 0); SUBMIT(); assert(next() + next() == -ETIME)",
        "int p[2]; char c; pipe(p); ADD(0, read, p[0], &c, 1, 0); await(1); write(p[1], \"x\", 1); assert(next() == 1)",
        "await(1); struct io_uring_cqe *done; struct __kernel_timespec t = {0, 2000000};
         assert(io_uring_wait_cqe_timeout(&ring, &done, &t) == -ETIME)",
    ];
    for wait in waits {
        let body = format!(r#"int f = START(); write(f, "new", 3); ADD(0, fsync, f, 0); {wait}; puts("saved");"#);
        assert_story(&recorded(&body), "write f 0+3; sync f; mark saved");
    }
}

#[test]
fn what_cannot_be_followed_is_an_error() {
    for (body, cause) in [
        ("io_uring_queue_init(4, &ring, IORING_SETUP_SQPOLL); creat(\"g\", 0644);", "a polled io_uring"),
        (
            "int f = START(), p[2]; pipe(p); ADD(IOSQE_IO_LINK, poll_add, p[0], POLLIN); ADD(0, fsync, f, 0); await(2);",
            "links a change of a file",
        ),
    ] {
        let (_folder, program) = program(body);
        for free_running in [false, true] {
            let message = failure(&Program { free_running, ..program.clone() });
            assert!(message.contains(cause), "{message}");
        }
    }
}

#[test]
fn aio_has_the_same_rule() {
    let start = r#"int f = OK(open("f", O_RDWR)); io_context_t c = 0; assert(!io_setup(4, &c)); setlinebuf(stdout);
        struct iocb w, s, *both[] = {&w, &s}; struct io_event e[2];
        io_prep_pwrite(&w, f, "new", 3, 0); io_prep_fdsync(&s, f)"#;
    let written =
        "assert(io_submit(c, 1, both) == 1 && io_getevents(c, 1, 2, e, 0) == 1 && e->res == 3 && e->obj == &w)";
    for (requests, is_lost) in [
        (format!("{written}; io_submit(c, 1, both + 1); io_getevents(c, 1, 2, e, 0); assert(!io_destroy(c))"), false),
        (format!("{written}; io_submit(c, 1, both + 1)"), true),
        (format!("{written}; struct timespec t = {{0, 9000000}}; assert(!io_getevents(c, 1, 2, e, &t))"), true),
        ("assert(io_submit(c, 2, both) == 2 && io_getevents(c, 2, 2, e, 0) == 2)".into(), true),
    ] {
        assert_eq!(can_lose(&format!("{start}; {requests}")), is_lost, "{requests}");
    }
}

#[test]
fn a_sync_that_is_forgotten_only_on_the_ring_is_found() {
    assert!(can_lose(
        r#"int f = OK(open("f", O_RDWR));
        if (io_uring_queue_init(4, &ring, 0)) { write(f, "new", 3); fsync(f); }
        else { ADD(0, write, f, "new", 3, 0); await(1); }"#
    ));
}

#[test]
fn qemu_io_is_recorded_through_its_rings() {
    for engine in ["io_uring", "native"] {
        let project = Project::new();
        let write = format!("qemu-io -f raw -n -i {engine} -c 'write -P 65 0 4k' -c flush disk");
        let judge =
            "--setup 'truncate -s 8k disk' --check 'cksum disk; ! grep -q exit $TEARLINE_MARKS || grep -q A disk'";
        let report = project.json(&format!("run --name q --no-marks {judge} -- {write}"), 0);
        assert_ne!(report["states"], "1");
        // Its thread pool would have written from another thread.
        let write = &project.json("show q 0", 0)["mask"][0];
        assert_eq!((&write["purpose"], &write["thread"]), (&"write disk 0+4096".into(), &1.into()));
    }
}
