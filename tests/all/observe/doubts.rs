//! When in doubt, everything was read.

use super::{assert_asks, bench, compile, sights};
use crate::harness::Ended;
use nix::unistd::{Gid, Uid, geteuid, setgid, setuid};
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::process::Command;
use std::{env, thread};
use tearline::internals::{Isolation, SandboxPool, SharedPaths};
use tearline::model::Query;
use tempfile::tempdir;

/// Each case is some C statements, and words of the doubt that they raise.
fn assert_doubts(bench: &SandboxPool, cases: &[(&str, &str)]) {
    let program = compile(cases.iter().map(|(body, _)| *body));
    for ((body, words), sight) in cases.iter().zip(sights(bench, &program, cases.len())) {
        assert!(sight.doubt.as_ref().is_some_and(|doubt| doubt.contains(words)), "{body}: {:?}", sight.doubt);
        assert_eq!(sight.queries.last().map(|(query, _)| query), Some(&Query::Everything));
    }
}

fn unix(path: &str) -> String {
    format!("struct sockaddr_un u = {{AF_UNIX, \"{path}\"}}; int k = socket(AF_UNIX, SOCK_STREAM, 0);")
}

#[test]
fn a_call_that_cannot_be_followed_is_named() {
    let pass = "socketpair(AF_UNIX, SOCK_STREAM, 0, p);
        struct msghdr m = {.msg_iov = v, .msg_iovlen = 1, .msg_control = b, .msg_controllen = CMSG_SPACE(4)};
        *CMSG_FIRSTHDR(&m) = (struct cmsghdr){CMSG_LEN(4), SOL_SOCKET, SCM_RIGHTS};
        *(int *)CMSG_DATA(CMSG_FIRSTHDR(&m)) = F; assert(sendmsg(p[0], &m, 0) == 3)";
    let cases = [
        ("syscall(999)", "system call 999"),
        ("syscall(0x40000000 | SYS_getpid)", "32-bit"),
        ("unshare(0)", "unshare"),
        ("chroot(\"none\")", "chroot"),
        ("syscall(SYS_mount, \"\", \"none\", \"\", 0, 0)", "mount"),
        ("if (syscall(SYS_clone, CLONE_UNTRACED | SIGCHLD, 0, 0, 0, 0) == 0) _exit(0); wait(0)", "clone"),
        ("ioctl(F, FIGETBSZ, b)", "ioctl 0x2"),
        ("mincore(mmap(0, 9, PROT_READ, MAP_SHARED, F, 0), 9, b)", "mincore"),
        (pass, "sendmsg with a descriptor"),
    ];
    assert_doubts(&bench(), &cases);
}

#[test]
fn reaching_a_process_outside_the_job_is_a_doubt() {
    let folder = tempdir().unwrap();
    let (socket, fifo) = (folder.path().join("socket"), folder.path().join("fifo"));
    let _listener = UnixListener::bind(&socket).unwrap();
    nix::unistd::mkfifo(&fifo, nix::sys::stat::Mode::S_IRWXU).unwrap();
    let connect = unix(socket.to_str().unwrap()) + "assert(connect(k, &u, sizeof u) == 0)";
    let shared = SharedPaths::new(vec![folder.path().into()], Vec::new());
    assert_doubts(
        &bench().within(shared),
        &[(&connect, "socket, outside the job"), (&format!("open({fifo:?}, O_RDWR)"), "FIFO")],
    );

    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let connect = format!(
        "struct sockaddr_in i = {{AF_INET, htons({port}), {{htonl(INADDR_LOOPBACK)}}}};
        assert(connect(socket(AF_INET, SOCK_STREAM, 0), &i, sizeof i) == 0)"
    );
    assert_doubts(&SandboxPool::new(Isolation::Folder), &[(&connect, &format!("port {port}"))]);
}

#[test]
fn the_jobs_own_socket_is_no_doubt() {
    let own =
        "bind(k, &u, sizeof u); listen(k, 1); assert(connect(socket(AF_UNIX, SOCK_STREAM, 0), &u, sizeof u) == 0)";
    assert_asks(&[(&(unix("d/s") + own), "/d, d/s")]);
}

/// Root can inspect any process, so as root the test runs in a copy of this binary that becomes another user.
#[test]
fn a_look_through_a_descriptor_of_an_undumpable_process_is_a_doubt() {
    if env::var_os("GIVE_UP_ROOT").is_some() {
        setgid(Gid::from_raw(65_534)).and_then(|()| setuid(Uid::from_raw(65_534))).unwrap();
        nix::sys::prctl::set_dumpable(true).unwrap();
    } else if geteuid().is_root() {
        let mut copy = Command::new(env::current_exe().unwrap());
        copy.args(["--exact", thread::current().name().unwrap()]).env("GIVE_UP_ROOT", "1").env_remove("TMPDIR");
        let ended = Ended::of(&mut copy);
        return assert!(ended.status == 0 && ended.stdout.contains("1 passed"), "{ended:?}");
    }
    let look = "int d = open(\"d\", 0); prctl(PR_SET_DUMPABLE, 0); assert(!fstatat(d, \"x\", &s, 0))";
    assert_doubts(&bench(), &[(look, "could not be inspected")]);
}
