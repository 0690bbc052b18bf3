//! Each kind of call asks what it can learn, and no more.

use super::assert_asks;

#[test]
fn a_read_asks_for_its_range_and_whether_the_file_reaches_it() {
    assert_asks(&[
        ("", ""),
        ("int f = F; read(f, b, 4); read(f, b, 4)", "/f, size f 0..4, f[0..4], size f 4..8, f[4..8]"),
        ("pread(F, b, 10, 20); pread(F, b, 10, 20)", "/f, size f 20..30, f[20..30]"),
        ("read(G, b, 80)", "/g, size g 0..80, g[0..50]"),
        ("pread(G, b, 10, 60)", "/g, size g 60..70"),
        ("readv(F, v, 2)", "/f, size f 0..7, f[0..7]"),
        ("preadv(F, v, 2, 9)", "/f, size f 9..16, f[9..16]"),
        ("int f = F; lseek(f, 2, SEEK_SET); preadv2(dup(f), v, 2, -1, 0)", "/f, size f 2..9, f[2..9]"),
    ]);
}

#[test]
fn a_mapping_asks_for_its_whole_pages() {
    assert_asks(&[
        ("mmap(0, 10, PROT_READ, MAP_PRIVATE, F, 4096)", "/f, size f 4096..8192, f[4096..8192]"),
        ("mmap(0, 10, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, F, 0)", "/f"),
        (
            "mremap(mmap(0, 4096, PROT_READ, MAP_SHARED, F, 0), 4096, 8192, MREMAP_MAYMOVE)",
            "/f, size f 0..4096, f[0..4096], size f 0..8192, f[0..8192]",
        ),
    ]);
}

#[test]
fn a_copy_reads_its_source_and_overwrites_its_target() {
    assert_asks(&[
        (
            "int f = F, g = G; assert(copy_file_range(f, &o, g, 0, 10, 0) == 10); pread(g, b, 12, 0)",
            "/f, /g, size f 5..15, f[5..15], size g 10..12, g[10..12]",
        ),
        ("pipe(p); sendfile(p[1], F, &o, 10)", "/f, size f 5..15, f[5..15]"),
        (
            "int f = F; pipe(p); splice(f, 0, p[1], 0, 4, 0); read(f, b, 1)",
            "/f, size f 0..4, f[0..4], size f 4..5, f[4..5]",
        ),
        ("pipe(p); write(p[1], b, 3); splice(p[0], 0, F, &o, 9, 0); pread(F, b, 4, 5)", "/f, size f 8..9, f[8..9]"),
    ]);
}

#[test]
fn what_the_check_wrote_or_truncated_depends_on_nothing() {
    assert_asks(&[
        ("pwrite(F, b, 10, 20); pread(F, b, 10, 20)", "/f"),
        ("pwrite(F, b, 10, 20); pread(F, b, 40, 0)", "/f, size f 30..40, f[0..20], f[30..40]"),
        ("int f = F; write(f, b, 3); writev(f, v, 2); pwritev(f, v, 2, 10); pread(f, b, 17, 0)", "/f"),
        ("pwritev2(G, v, 2, 60, 0); fstat(G, &s)", "/g, size g 67.., links g"),
        ("ftruncate(F, 30); read(F, b, 99); lseek(F, 0, SEEK_END)", "/f, f[0..30]"),
        ("truncate(\"f\", 5); ftruncate(F, 90); read(F, b, 99)", "/f, f[0..5]"),
        ("open(\"f\", O_WRONLY | O_TRUNC); ftruncate(F, 9); read(F, b, 99)", "/f"),
        ("syscall(SYS_creat, \"f\", 0644); read(F, b, 99)", "/f"),
        ("fallocate(G, 0, 0, 70); read(G, b, 80)", "/g, size g 70..80, g[0..70]"),
        (
            "fallocate(G, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 20); read(G, b, 30)",
            "/g, size g 0..30, g[20..30]",
        ),
        ("int n = open(\"new\", O_CREAT | O_RDWR, 0644); write(n, b, 5); fstat(n, &s); pread(n, b, 9, 0)", "/new"),
        ("unlink(\"f\"); int n = open(\"f\", O_CREAT | O_RDWR, 0644); fstat(n, &s); read(n, b, 9)", "/f"),
    ]);
}

#[test]
fn a_failed_write_an_append_a_rename_and_a_link_keep_their_dependencies() {
    assert_asks(&[
        ("int f = open(\"f\", O_RDONLY); write(f, b, 9); ftruncate(f, 0); read(f, b, 9)", "/f, size f 0..9, f[0..9]"),
        ("pwrite(open(\"g\", O_WRONLY | O_APPEND), b, 5, 0); read(G, b, 55)", "/g, size g 0.., g[0..50]"),
        ("pwritev2(G, v, 2, 0, RWF_APPEND); read(G, b, 57)", "/g, size g 0.., g[0..50]"),
        ("rename(\"g\", \"f\"); read(F, b, 5)", "/g, /f, size g 0..5, g[0..5]"),
        ("rename(\"g\", \"../g\"); read(open(\"../g\", 0), b, 5)", "/g, size g 0..5, g[0..5]"),
        ("link(\"g\", \"n\"); read(open(\"n\", 0), b, 5)", "/g, /n, size g 0..5, g[0..5]"),
        ("linkat(AT_FDCWD, \"link\", AT_FDCWD, \"n\", AT_SYMLINK_FOLLOW)", "/link, /d, d/x, /n"),
        ("pwrite(G, b, 3, 0); read(open(\"d/hard\", 0), b, 5)", "/g, /d, d/hard, size g 3..5, g[3..5]"),
    ]);
}

#[test]
fn status_asks_for_the_size_and_the_links() {
    assert_asks(&[
        ("stat(\"f\", &s)", "/f, size f 0.., links f"),
        ("syscall(SYS_stat, \"link\", &s)", "/link, /d, d/x, size x 0.., links x"),
        ("syscall(SYS_lstat, \"link\", &s)", "/link, links link"),
        ("syscall(SYS_fstat, G, &s)", "/g, size g 0.., links g"),
        ("statx(G, \"\", AT_EMPTY_PATH, STATX_ALL, (void *)b)", "/g, size g 0.., links g"),
        ("stat(\"d\", &s)", "/d, links d"),
        ("lseek(F, -1, SEEK_END)", "/f, size f 0.."),
        ("ioctl(F, FIONREAD, b)", "/f, size f 0.."),
    ]);
}

#[test]
fn holes_blocks_and_free_space_tell_nothing_of_the_state() {
    assert_asks(&[
        ("int f = F; assert(lseek(f, 7, SEEK_HOLE) == 10000 && lseek(f, 0, SEEK_CUR) == 10000)", "/f, size f 7.."),
        ("assert(lseek(F, 9000, SEEK_DATA) == 9000)", "/f, size f 9000..9001"),
        ("assert(lseek(G, 50, SEEK_DATA) == -1 && errno == ENXIO)", "/g, size g 50..51"),
        ("stat(\"f\", &s); assert(s.st_size == 10000 && s.st_blocks == 24)", "/f, size f 0.., links f"),
        (
            "struct statx x; statx(F, \"\", AT_EMPTY_PATH, STATX_ALL, &x); assert(x.stx_blocks == 24)",
            "/f, size f 0.., links f",
        ),
        ("stat(\".\", &s); assert(s.st_size == 4096)", "links /"),
        ("struct statfs x; statfs(\"f\", &x); assert(x.f_bfree == x.f_blocks && x.f_ffree == x.f_files)", "/f"),
        ("struct statfs x; fstatfs(F, &x); assert(x.f_bavail == x.f_blocks)", "/f"),
    ]);
}

#[test]
fn every_component_of_a_path_is_a_query() {
    assert_asks(&[
        ("open(\"d/../d/./x\", 0)", "/d, d/x"),
        ("open(\"none/x\", 0); open(\"f/x\", 0)", "/none, /f"),
        ("open(\"link\", O_NOFOLLOW); open(\"link\", O_CREAT | O_EXCL, 0)", "/link"),
        ("syscall(SYS_open, \"link\", 0)", "/link, /d, d/x"),
        ("long how[3] = {}; syscall(SYS_openat2, AT_FDCWD, \"g\", how, sizeof how)", "/g"),
        ("openat(open(\"d\", O_PATH), \"y\", 0)", "/d, d/y"),
        ("chdir(\"d\"); access(\"y\", 0)", "/d, d/y"),
        ("open(strcat(getcwd(b, 999), \"/d/y\"), 0)", "/d, d/y"),
        ("open(\"/proc/self/cwd/d/y\", 0)", "/d, d/y"),
        ("sprintf(b, \"/proc/%d/cwd/y\", getpid()); open(b, 0)", "/y"),
        ("sprintf(b, \"/dev/fd/%d/y\", open(\"d\", 0)); open(b, 0)", "/d, d/y"),
        ("symlink(strcat(getcwd(b, 999), \"/d\"), \"../in\"); open(\"../in/y\", 0)", "/d, d/y"),
        (
            "readlink(\"link\", b, 9); readlinkat(AT_FDCWD, \"a\", b, 9); faccessat(AT_FDCWD, \"b\", 0, 0)",
            "/link, /a, /b",
        ),
        ("chmod(\"f\", 0600); utimensat(AT_FDCWD, \"g\", 0, 0); getxattr(\"a\", \"user.a\", b, 9)", "/f, /g, /a"),
        (
            "unlink(\"a\"); unlinkat(AT_FDCWD, \"b\", 0); symlink(\"f\", \"c\"); mkdir(\"e\", 0755); open(\"e/z\", 0)",
            "/a, /b, /c, /e",
        ),
        ("mkdirat(AT_FDCWD, \"a\", 0755); symlinkat(\"f\", AT_FDCWD, \"b\"); mkfifo(\"c\", 0600)", "/a, /b, /c"),
    ]);
}

#[test]
fn a_listing_is_asked_by_whatever_needs_a_directory_empty() {
    assert_asks(&[
        ("readdir(fdopendir(open(\"d\", 0)))", "/d, links d, list d, d/hard, d/x"),
        ("rmdir(\"d\")", "/d, list d"),
        ("unlinkat(AT_FDCWD, \"empty\", AT_REMOVEDIR)", "/empty, list empty"),
        ("renameat(AT_FDCWD, \"d\", AT_FDCWD, \"empty\")", "/d, /empty, list empty"),
    ]);
}

#[test]
fn a_listing_is_sorted_and_goes_on_after_its_last_name_is_removed() {
    let one_by_one = "int d = open(\"d\", 0); char all[99] = {}; struct dirent64 *e = (void *)b;
        while (getdents64(d, b, 24) > 0) { strcat(strcat(all, e->d_name), \" \"); unlinkat(d, e->d_name, 0); }
        assert(!strcmp(all, \". .. hard x \"))";
    assert_asks(&[(one_by_one, "/d, list d, d/hard, d/x")]);
}

#[test]
fn executing_a_file_reads_it() {
    assert_asks(&[
        ("execl(\"script\", \"script\", NULL); abort()", "/script, size script 0.., script[0..12]"),
        ("syscall(SYS_execveat, AT_FDCWD, \"script\", a, 0, 0); abort()", "/script, size script 0.., script[0..12]"),
        (
            "int n = creat(\"../n\", 0755); write(n, \"#! d/x -a\\n\", 10); close(n); execl(\"../n\", \"n\", NULL)",
            "/d, d/x, size x 0.., x[0..3]",
        ),
    ]);
}

#[test]
fn the_marks_are_a_query_once_they_are_looked_at() {
    assert_asks(&[
        ("open(getenv(\"MARKS\"), 0)", ""),
        ("read(open(getenv(\"MARKS\"), 0), b, 9)", "marks"),
        ("stat(getenv(\"MARKS\"), &s)", "marks"),
        ("lseek(open(getenv(\"MARKS\"), 0), 0, SEEK_END)", "marks"),
        ("mmap(0, 1, PROT_READ, MAP_PRIVATE, open(getenv(\"MARKS\"), 0), 0)", "marks"),
    ]);
}

#[test]
fn locks_syncs_and_requests_that_fail_ask_nothing() {
    assert_asks(&[
        ("flock(F, LOCK_EX); lockf(F, F_LOCK, 0); fsync(F); isatty(F); ioctl(F, BLKGETSIZE64, b)", "/f"),
        ("int f = F; assert(ioctl(G, FICLONE, f) == -1 && errno == EOPNOTSUPP)", "/f, /g"),
        ("assert(syscall(SYS_io_uring_setup, 1, b) == -1 && errno == ENOSYS)", ""),
        ("assert(syscall(SYS_io_setup, 1, b) == -1 && errno == ENOSYS)", ""),
    ]);
}
