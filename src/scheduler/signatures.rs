//! The names of system calls, and the arguments of each that say something. The other registers may hold anything.
//!
//! | letter | argument |
//! |---|---|
//! | `f` | a descriptor |
//! | `d` | a descriptor that a path starts from, or `AT_FDCWD` |
//! | `p` | a path |
//! | `b`, `v` | bytes that the call takes: a buffer, or vectors. The next argument is their number |
//! | `o` | a buffer that the call fills |
//! | `i`, `x` | a number, shown in decimal or hexadecimal |
//! | `-` | one to pass over |

use libc::c_long;

macro_rules! signatures {
    ($($constant:ident $letters:literal)*) => {
        fn look_up(number: c_long) -> Option<(&'static str, &'static str)> {
            match number {
                $(libc::$constant => Some((stringify!($constant), $letters)),)*
                _ => None,
            }
        }
    };
}

signatures! {
    SYS_read "foi" SYS_write "fbi" SYS_open "p" SYS_close "f" SYS_stat "p" SYS_fstat "f" SYS_lstat "p" SYS_poll "xii"
    SYS_lseek "fii" SYS_mmap "xiiii" SYS_mprotect "xii" SYS_munmap "xi" SYS_ioctl "fx" SYS_pread64 "foii"
    SYS_pwrite64 "fbii" SYS_readv "f" SYS_writev "fv" SYS_access "pi" SYS_pipe "" SYS_select "i" SYS_sched_yield ""
    SYS_mremap "xii" SYS_msync "xii" SYS_dup "f" SYS_dup2 "fi" SYS_pause "" SYS_nanosleep "" SYS_getitimer "i"
    SYS_alarm "i" SYS_setitimer "i" SYS_getpid "" SYS_sendfile "ff" SYS_socket "iii" SYS_connect "f" SYS_accept "f"
    SYS_sendto "fbi" SYS_recvfrom "foi" SYS_sendmsg "f" SYS_recvmsg "f" SYS_shutdown "fi" SYS_bind "f" SYS_listen "fi"
    SYS_getsockname "f" SYS_getpeername "f" SYS_socketpair "iii" SYS_setsockopt "fii" SYS_getsockopt "fii"
    SYS_clone "x" SYS_fork "" SYS_vfork "" SYS_execve "p" SYS_exit "i" SYS_wait4 "i" SYS_kill "ii" SYS_uname ""
    SYS_semop "i" SYS_msgsnd "i" SYS_msgrcv "i" SYS_fcntl "fi" SYS_flock "fi" SYS_fsync "f" SYS_fdatasync "f"
    SYS_truncate "pi" SYS_ftruncate "fi" SYS_getcwd "" SYS_chdir "p" SYS_fchdir "f" SYS_rename "pp" SYS_mkdir "p"
    SYS_rmdir "p" SYS_creat "p" SYS_link "pp" SYS_unlink "p" SYS_symlink "pp" SYS_readlink "p" SYS_chmod "pi"
    SYS_fchmod "fi" SYS_chown "p" SYS_fchown "f" SYS_umask "i" SYS_gettimeofday "" SYS_getrlimit "i" SYS_getrusage "i"
    SYS_sysinfo "" SYS_times "" SYS_getuid "" SYS_getgid "" SYS_geteuid "" SYS_getegid "" SYS_setpgid "ii"
    SYS_getppid "" SYS_getpgrp "" SYS_setsid "" SYS_getgroups "" SYS_rt_sigtimedwait "" SYS_rt_sigsuspend ""
    SYS_mknod "p" SYS_statfs "p" SYS_fstatfs "f" SYS_prctl "i" SYS_sync "" SYS_gettid "" SYS_getxattr "pp"
    SYS_lgetxattr "pp" SYS_fgetxattr "fp" SYS_tkill "ii" SYS_time "" SYS_futex "xi" SYS_sched_setaffinity ""
    SYS_sched_getaffinity "" SYS_getdents64 "f" SYS_semtimedop "i" SYS_fadvise64 "f" SYS_timer_create "i"
    SYS_timer_settime "i" SYS_timer_gettime "i" SYS_timer_delete "i" SYS_clock_gettime "i" SYS_clock_getres "i"
    SYS_clock_nanosleep "i" SYS_exit_group "i" SYS_epoll_wait "f" SYS_epoll_ctl "fif" SYS_tgkill "iii" SYS_waitid ""
    SYS_inotify_add_watch "fp" SYS_openat "-p" SYS_mkdirat "-p" SYS_mknodat "-p" SYS_fchownat "-p" SYS_newfstatat "dp"
    SYS_unlinkat "-p" SYS_renameat "-p-p" SYS_linkat "-p-p" SYS_symlinkat "p-p" SYS_readlinkat "-p" SYS_fchmodat "-pi"
    SYS_faccessat "-p" SYS_pselect6 "i" SYS_ppoll "xi" SYS_splice "f-f" SYS_tee "ff" SYS_sync_file_range "fii"
    SYS_utimensat "dp" SYS_epoll_pwait "f" SYS_timerfd_create "i" SYS_fallocate "fiii" SYS_timerfd_settime "f"
    SYS_timerfd_gettime "f" SYS_accept4 "f" SYS_signalfd4 "" SYS_eventfd2 "i" SYS_epoll_create1 "" SYS_dup3 "fi"
    SYS_pipe2 "" SYS_preadv "f" SYS_pwritev "fv-i" SYS_recvmmsg "f" SYS_prlimit64 "ii" SYS_syncfs "f" SYS_sendmmsg "f"
    SYS_getcpu "" SYS_renameat2 "-p-p" SYS_getrandom "-i" SYS_memfd_create "p" SYS_execveat "dp" SYS_membarrier "i"
    SYS_copy_file_range "f-f" SYS_preadv2 "f" SYS_pwritev2 "fv-i" SYS_statx "dp" SYS_rseq "" SYS_pidfd_open "i"
    SYS_clone3 "" SYS_close_range "ii" SYS_openat2 "-p" SYS_faccessat2 "-p" SYS_epoll_pwait2 "f"
}

pub(super) fn name(number: c_long) -> String {
    look_up(number).map_or_else(|| format!("system call {number}"), |(constant, _)| constant["SYS_".len()..].into())
}

pub(super) fn letters(number: c_long) -> &'static str {
    look_up(number).map_or("", |(_, letters)| letters)
}
