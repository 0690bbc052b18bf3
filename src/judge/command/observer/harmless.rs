//! The calls that do not stop, as they can learn nothing of a state. A call that is neither here nor
//! understood by the observer is a doubt.

use libc::*;

#[rustfmt::skip]
pub(super) const HARMLESS: &[c_long] = &[
    // Memory. A file's bytes were asked for when it was mapped.
    SYS_brk, SYS_munmap, SYS_mprotect, SYS_madvise, SYS_msync, SYS_mlock, SYS_mlock2, SYS_munlock, SYS_mlockall,
    SYS_munlockall, SYS_mbind, SYS_get_mempolicy, SYS_set_mempolicy, SYS_membarrier, SYS_memfd_create, SYS_mseal,
    SYS_pkey_alloc, SYS_pkey_free, SYS_pkey_mprotect, SYS_shmat, SYS_shmdt, SYS_shmctl,
    // Descriptors, locks and syncs.
    SYS_close, SYS_close_range, SYS_dup, SYS_dup2, SYS_dup3, SYS_fcntl, SYS_flock, SYS_pipe, SYS_pipe2, SYS_tee,
    SYS_vmsplice, SYS_fsync, SYS_fdatasync, SYS_sync, SYS_syncfs, SYS_sync_file_range, SYS_fadvise64, SYS_readahead,
    // What follows from the names that led to an inode, or was asked when it was opened.
    SYS_fgetxattr, SYS_flistxattr, SYS_getcwd, SYS_umask,
    // Waiting.
    SYS_futex_waitv, SYS_poll, SYS_ppoll, SYS_select, SYS_pselect6, SYS_epoll_create, SYS_epoll_create1,
    SYS_epoll_ctl, SYS_epoll_wait, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_eventfd, SYS_eventfd2, SYS_pause,
    SYS_inotify_init, SYS_inotify_init1, SYS_inotify_rm_watch, SYS_semop, SYS_semtimedop, SYS_semctl,
    SYS_restart_syscall,
    // Sockets, apart from making one and choosing a peer.
    SYS_socketpair, SYS_listen, SYS_accept, SYS_accept4, SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg,
    SYS_shutdown, SYS_getsockname, SYS_getpeername, SYS_getsockopt, SYS_setsockopt,
    // Signals.
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_rt_sigpending, SYS_rt_sigtimedwait, SYS_rt_sigsuspend,
    SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo, SYS_sigaltstack, SYS_signalfd, SYS_signalfd4, SYS_tkill,
    SYS_tgkill, SYS_pidfd_open, SYS_pidfd_send_signal,
    // Time, but for the date.
    SYS_times, SYS_clock_getres, SYS_nanosleep, SYS_alarm, SYS_getitimer, SYS_setitimer, SYS_timer_create,
    SYS_timer_gettime, SYS_timer_delete, SYS_timer_getoverrun, SYS_timerfd_create, SYS_timerfd_gettime,
    // Processes.
    SYS_fork, SYS_vfork, SYS_exit, SYS_exit_group, SYS_wait4, SYS_waitid, SYS_getpid, SYS_getppid, SYS_gettid,
    SYS_getpgid, SYS_getpgrp, SYS_getsid, SYS_prctl, SYS_arch_prctl, SYS_personality,
    SYS_set_tid_address, SYS_set_robust_list, SYS_get_robust_list, SYS_rseq, SYS_getrlimit, SYS_setrlimit,
    SYS_prlimit64, SYS_getrusage, SYS_getpriority, SYS_setpriority, SYS_ioprio_get, SYS_ioprio_set, SYS_getcpu,
    SYS_sched_yield, SYS_sched_getparam, SYS_sched_setparam,
    SYS_sched_getscheduler, SYS_sched_setscheduler, SYS_sched_getattr, SYS_sched_setattr, SYS_sched_get_priority_max,
    SYS_sched_get_priority_min, SYS_sched_rr_get_interval,
    // Identity, and the machine.
    SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getresuid, SYS_getresgid, SYS_getgroups, SYS_setuid,
    SYS_setgid, SYS_setreuid, SYS_setregid, SYS_setresuid, SYS_setresgid, SYS_setfsuid, SYS_setfsgid, SYS_setgroups,
    SYS_capget, SYS_capset, SYS_uname, SYS_sysinfo, SYS_getrandom, SYS_keyctl,
];
