//! Calls that wait, and what they see of time. Each program checks what Linux promises, and prints what it found.

use super::*;

const HEADERS: &str = r#"
#include <arpa/inet.h>
#include <assert.h>
#include <dirent.h>
#include <poll.h>
#include <semaphore.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <time.h>
long seconds(void) { static long start; struct timespec now; clock_gettime(CLOCK_MONOTONIC, &now);
    long passed = start ? now.tv_sec - start : 0; start = now.tv_sec; return passed; }
#define LAP printf("%ld ", seconds())
void nothing(int _) {}
"#;

/// It prints the same under a few searched schedules, which stall for a second at most.
#[track_caller]
fn assert_prints(declarations: &str, body: &str, expected: &str, searched: u64) {
    let (_folder, stage) = c(&format!("{HEADERS}{declarations}"), body);
    assert_eq!(printed(&stage), expected);
    for seed in 0..searched {
        let run = play(&stage, &Schedule::searching(seed));
        assert_eq!((run.passed(), run.stdout.text.as_str()), (true, expected), "seed {seed}: {}", run.stderr.text);
        assert_eq!(play(&stage, &Schedule::of(run.preemptions.clone())).trace, run.trace, "seed {seed}");
    }
}

#[test]
fn time_outs_pass_at_once_and_by_the_length_asked_for() {
    let body = r#"int p[2], s[2], e = epoll_create1(0); char byte; OK(pipe(p)); seconds();
        sleep(3600); LAP;
        assert(poll(&(struct pollfd){p[0], POLLIN}, 1, 20000) == 0); LAP;
        fd_set set; FD_ZERO(&set); FD_SET(p[0], &set); struct timeval limit = {30};
        assert(select(p[0] + 1, &set, 0, 0, &limit) == 0 && !FD_ISSET(p[0], &set) && !limit.tv_sec); LAP;
        struct epoll_event event; assert(epoll_wait(e, &event, 1, 40000) == 0); LAP;
        sem_t never; sem_init(&never, 0, 0); assert(sem_timedwait(&never, &(struct timespec){time(0) + 50}) && errno == ETIMEDOUT); LAP;
        OK(socketpair(AF_UNIX, SOCK_STREAM, 0, s)); OK(setsockopt(s[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){60}, 16));
        assert(read(s[0], &byte, 1) == -1 && errno == EAGAIN); LAP;
        for (long until = time(0) + 2; time(0) < until;); LAP;"#;
    assert_prints("", body, "3600 20 30 40 50 60 2 ", 0);
}

#[test]
fn timers_fire_by_the_clock_of_the_run() {
    let body = r#"signal(SIGALRM, nothing); seconds();
        alarm(10); pause(); LAP;
        setitimer(ITIMER_REAL, &(struct itimerval){{0}, {20}}, 0); struct timespec left;
        assert(nanosleep(&(struct timespec){100}, &left) && errno == EINTR && left.tv_sec / 2 == 40); LAP;
        timer_t timer; sigset_t set; siginfo_t info; sigemptyset(&set); sigaddset(&set, SIGUSR1); sigprocmask(SIG_BLOCK, &set, 0);
        OK(timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_signo = SIGUSR1, .sigev_value.sival_int = 7}, &timer));
        OK(timer_settime(timer, 0, &(struct itimerspec){{0}, {30}}, 0));
        assert(sigwaitinfo(&set, &info) == SIGUSR1 && info.si_value.sival_int == 7); LAP;
        int ticker = timerfd_create(CLOCK_MONOTONIC, 0); long ticks;
        OK(timerfd_settime(ticker, 0, &(struct itimerspec){{5}, {40}}, 0)); OK(read(ticker, &ticks, 8)); LAP;
        sleep(16); OK(read(ticker, &ticks, 8)); printf("%ld", ticks);"#;
    assert_prints("", body, "10 20 30 40 3", 0);
}

#[test]
fn a_large_write_is_whole_through_pipes_and_sockets() {
    let body = r#"static char out[3 << 20], in[1 << 16]; int ends[3][2]; struct sockaddr_in at = {AF_INET}; int length = sizeof at;
        OK(pipe(ends[0])); OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends[1]));
        int listener = socket(AF_INET, SOCK_STREAM, 0); at.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        OK(bind(listener, &at, length)); OK(listen(listener, 1)); OK(getsockname(listener, &at, &length));
        OK(connect(ends[2][1] = socket(AF_INET, SOCK_STREAM, 0), &at, length)); ends[2][0] = OK(accept(listener, 0, 0));
        for (int i = 0; i < sizeof out; i++) out[i] = i % 251;
        for (int way = 0; way < 3; way++) {
            long size = way < 2 ? 300000 : 30000, total = 0, got;
            if (!fork()) _exit(writev(ends[way][1], (struct iovec[]){{out, 9}, {out + 9, size - 9}}, 2) != size);
            close(ends[way][1]);
            while (got = OK(read(ends[way][0], in, sizeof in))) { assert(!memcmp(in, out + total, got)); total += got; }
            int status; wait(&status); printf("%ld %d ", total, status);
        }"#;
    assert_prints("", body, "300000 0 300000 0 30000 0 ", 6);
}

#[test]
fn processes_wait_for_locks_children_fifos_and_shared_memory() {
    let body = r#"struct sigaction once = {.sa_handler = nothing}; sigaction(SIGCHLD, &once, 0);
        sem_t *shared = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0); sem_init(shared, 1, 0);
        int held = creat("lock", 0644), event = eventfd(0, 0), status; long count; char word[5] = "";
        OK(flock(held, LOCK_EX)); OK(mkfifo("fifo", 0644));
        if (!fork()) { sem_post(shared); OK(flock(open("lock", O_RDONLY), LOCK_EX)); OK(write(open("fifo", O_WRONLY), "fifo", 4));
                       OK(read(event, &count, 8)); _exit(count); }
        OK(sem_wait(shared)); OK(flock(held, LOCK_UN)); OK(read(OK(open("fifo", O_RDONLY)), word, 4));
        eventfd_write(event, 5); OK(wait(&status)); printf("%s %d ", word, WEXITSTATUS(status));
        pid_t child; posix_spawnp(&child, "sleep", 0, 0, (char *[]){"sleep", "9999", 0}, environ);
        kill(child, SIGKILL); while (wait(&status) < 0); printf("%d", WTERMSIG(status));"#;
    assert_prints("", body, "fifo 5 9", 9);
}

#[test]
fn threads_outlive_the_first_and_may_start_another_program() {
    let threads = r#"pthread_t first; pthread_mutex_t mutex;
        void *idle(void *_) { pause(); }
        void *heir(void *_) { pthread_mutex_lock(&mutex); pthread_join(first, 0); execlp("echo", "echo", "heir", NULL); }"#;
    let body = r#"pthread_mutexattr_t kind; pthread_mutexattr_init(&kind); pthread_mutexattr_setprotocol(&kind, PTHREAD_PRIO_INHERIT);
        pthread_mutex_init(&mutex, &kind); pthread_mutex_lock(&mutex); first = pthread_self(); pthread_t thread;
        pthread_create(&thread, 0, idle, 0); pthread_create(&thread, 0, heir, 0); sleep(1);
        pthread_mutex_unlock(&mutex); pthread_exit(0);"#;
    assert_prints(threads, body, "heir\n", 6);
}

#[test]
fn names_come_sorted_even_while_they_are_removed_and_times_follow_changes() {
    let body = r#"char name[200], last[200] = ""; int seen = 0; struct dirent *entry; struct stat before, after;
        for (int i = 0; i < 300; i++) { sprintf(name, "%0150d", i * 7 % 300); close(creat(name, 0644)); }
        for (DIR *all = opendir("."); entry = readdir(all); seen += !unlink(last)) {
            assert(strcmp(last, entry->d_name) < 0); OK(stat(strcpy(last, entry->d_name), &before));
            assert(last[0] == '.' || before.st_ino == entry->d_ino);
        }
        int file = creat("a", 0644); fstat(file, &before); sleep(5); write(file, "x", 1); stat("a", &after);
        printf("%d %ld %ld %ld", seen, after.st_mtime - before.st_mtime, time(0) - after.st_mtime, sysconf(_SC_NPROCESSORS_ONLN));"#;
    assert_prints("", body, "300 5 0 4", 0);
}

#[test]
fn a_pool_of_python_processes_finishes() {
    let script = "import multiprocessing\nwith multiprocessing.Pool(3) as pool: print(sum(pool.map(abs, range(9))))";
    let stage = stage(&program("", &["/usr/bin/python3", "-IBS", "-c", script]));
    let run = play_with(&stage, &Schedule::default(), &RunOptions { max_steps: Some(50_000), ..bare() }).run;
    assert_eq!(run.stdout.text, "36\n");
    assert!(run.passed());
}
