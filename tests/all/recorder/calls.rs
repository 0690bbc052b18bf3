//! What each system call leaves in the stream.

use super::*;

#[test]
fn every_kind_of_write_lands_at_its_own_offset() {
    let recording = record_c(
        "",
        r#"int f = OK(open("a", O_RDWR | O_CREAT, 0644));
        struct iovec v[] = {{"cd", 2}, {"", 0}, {"e", 1}};
        OK(write(f, "ab", 2)); OK(writev(f, v, 3)); OK(pwrite(f, "X", 1, 1)); OK(pwritev(f, v, 3, 7));
        OK(pwritev2(f, v, 1, -1, 0)); OK(pwritev2(f, v, 1, 0, RWF_APPEND)); OK(write(f, "", 0));
        int g = OK(open("a", O_WRONLY | O_APPEND));
        OK(write(g, "!", 1)); OK(pwrite(g, "?", 1, 0));"#,
    );
    assert_story(
        &recording,
        "create a; write a 0+2; write a 2+3; write a 1+1; write a 7+3; write a 5+2; write a 10+2; write a 12+1;
         write a 13+1",
    );
    assert_eq!(text(&end(&recording.stream), "a"), "aXcdecdcdecd!?");
}

#[test]
fn a_synchronous_write_is_a_barrier() {
    let recording = record_c(
        "touch a",
        r#"int f = OK(open("a", O_WRONLY)); struct iovec v = {"v", 1};
        OK(write(f, "p", 1));
        OK(pwrite(OK(open("a", O_WRONLY | O_DSYNC)), "d", 1, 1));
        OK(pwrite(OK(open("a", O_WRONLY | O_SYNC)), "s", 1, 2));
        OK(pwritev2(f, &v, 1, 3, RWF_DSYNC));"#,
    );
    assert_story(
        &recording,
        "write a 0+1; write a 1+1; sync only write a 1+1; write a 2+1; sync attributes and write a 2+1; write a 3+1;
         sync only write a 3+1",
    );
}

#[test]
fn syncs_are_barriers_and_sync_file_range_and_close_are_not() {
    let recording = record_c(
        "mkdir d; touch d/a",
        r#"int f = OK(open("d/a", O_WRONLY)), d = OK(open("d", O_RDONLY));
        OK(write(f, "x", 1)); OK(sync_file_range(f, 0, 0, 7)); OK(close(dup(f)));
        OK(fsync(f)); OK(fdatasync(f)); OK(fdatasync(d)); OK(fsync(open(".", O_RDONLY))); OK(syncfs(f)); sync();
        syncfs(open("/proc", O_RDONLY)); FAILS(fsync(open("d/a", O_PATH)));"#,
    );
    assert_story(&recording, "write d/a 0+1; sync a; datasync a; datasync d; sync .; sync everything; sync everything");
}

#[test]
fn a_failed_call_is_nothing_and_a_short_write_is_what_it_wrote() {
    let body = r#"int f = OK(open("a", O_WRONLY));
        FAILS(write(open("a", O_RDONLY), "x", 1)); FAILS(write(f, 0, 1)); FAILS(writev(f, 0, 1)); FAILS(write(99, "x", 1));
        FAILS(open("a", O_CREAT | O_EXCL, 0644)); FAILS(unlink("b")); FAILS(unlink(0)); FAILS(rename("a", "no/b"));
        FAILS(mkdir("a", 0755)); FAILS(rmdir("a")); FAILS(ftruncate(f, -1)); FAILS(pwrite(f, "x", 1, -5));
        OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){3, 3})); OK(write(f, "abcdef", 6));"#;
    let recording = record(&compile("touch a", &[], "#include <sys/resource.h>", body).1);
    assert_story(&recording, "write a 0+3");
}

#[test]
fn sizes_change_by_truncation_and_allocation() {
    let recording = record_c(
        "printf 0123456789 > a; printf old > b; ln -s a link",
        r#"int f = OK(open("a", O_RDWR));
        OK(open("b", O_WRONLY | O_TRUNC)); OK(ftruncate(f, 9)); OK(truncate("link", 8));
        OK(fallocate(f, 0, 0, 4)); OK(fallocate(f, FALLOC_FL_KEEP_SIZE, 0, 99)); OK(fallocate(f, 0, 4, 6));
        OK(fallocate(f, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 2, 2));
        OK(fallocate(f, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 7, 99));
        FAILS(fallocate(f, FALLOC_FL_COLLAPSE_RANGE, 0, 4096));"#,
    );
    assert_story(
        &recording,
        "truncate b to 0; truncate a to 9; truncate a to 8; extend a to 10; zero a 2+2; zero a 7+3",
    );
    assert_eq!(text(&end(&recording.stream), "a"), "01\x00\x00456\x00\x00\x00");
}

#[test]
fn copies_made_by_the_kernel_are_writes_and_a_clone_is_refused() {
    let recording = record_c(
        "printf 0123456789 > from; touch to",
        r#"int from = OK(open("from", O_RDONLY)), to = OK(open("to", O_WRONLY)), p[2]; off_t at = 8, far = 12;
        FAILS(ioctl(to, 0x40049409, from));
        OK(copy_file_range(from, 0, to, 0, 3, 0)); OK(sendfile(to, from, 0, 2));
        OK(copy_file_range(from, 0, to, &at, 4, 0));
        OK(pipe(p));
        if (!fork()) { usleep(20000); OK(mkdir("d", 0755)); OK(write(p[1], "pipe", 4)); _exit(0); }
        OK(splice(p[0], 0, to, 0, 3, 0)); OK(splice(p[0], 0, to, &far, 9, 0)); wait(0);"#,
    );
    assert_story(&recording, "write to 0+3; write to 3+2; write to 8+4; mkdir d; write to 5+3; write to 12+1");
    assert_eq!(text(&end(&recording.stream), "to"), "01234pip5678e");
}

#[test]
fn a_direct_write_is_no_barrier() {
    let recording = record_c(
        "",
        r#"char *page = aligned_alloc(4096, 4096); memset(page, 'x', 4096);
        OK(write(OK(open("a", O_WRONLY | O_CREAT | O_DIRECT, 0644)), page, 4096));"#,
    );
    assert_story(&recording, "create a; write a 0+4096");
}

#[test]
fn changes_to_names_are_operations() {
    let recording = record_c(
        "",
        r#"OK(mkdir("d/", 0755)); int d = OK(open("d", O_RDONLY));
        OK(openat(d, "a", O_CREAT, 0644)); OK(open("d/a", O_CREAT, 0644)); OK(mknod("n", S_IFREG | 0644, 0));
        OK(mkfifo("fifo", 0644)); OK(rename("fifo", "pipe")); OK(unlink("pipe"));
        OK(symlink("d", "s")); OK(link("s/a", "b")); OK(rename("b", "d/a"));
        FAILS(renameat2(AT_FDCWD, "n", d, "a", RENAME_NOREPLACE));
        OK(renameat2(AT_FDCWD, "n", d, "../m", RENAME_NOREPLACE));
        OK(renameat2(AT_FDCWD, "m", d, "a", RENAME_EXCHANGE));
        OK(rename("d", "e")); OK(unlinkat(d, "a", 0)); OK(rmdir("e"));
        OK(symlink("made", "dangling")); OK(creat("dangling", 0644));"#,
    );
    assert_story(
        &recording,
        "mkdir d; create d/a; create n; symlink s; link d/a -> b; rename n -> m; exchange m <-> d/a; rename d -> e;
         unlink e/a; rmdir e; symlink dangling; create made",
    );
    let moves_directory =
        |event| matches!(recording.stream.operation(event).change, Change::Names { moves_directory: true, .. });
    assert_eq!((0..12).filter(|&event| moves_directory(event)).collect::<Vec<_>>(), [7]);
    let image = end(&recording.stream);
    assert_eq!(find(&image, "m").unwrap(), find(&image, "b").unwrap());
}

#[test]
fn a_rename_is_durable_once_its_destination_is_synced() {
    let pending = |synced: &str| {
        let stream = record(&shell("mkdir d; touch a", &format!("mv a d/b; sync {synced}"))).stream;
        Plan::new(stream, CrashModel::new(Tear::Half)).unwrap().segments.pop().unwrap().pending.len()
    };
    assert_eq!((pending("."), pending("d")), (1, 0));
}

#[test]
fn an_unnamed_file_is_written_before_it_is_linked() {
    let recording = record_c(
        "",
        r#"int f = OK(open(".", O_TMPFILE | O_WRONLY, 0600)); char path[32]; sprintf(path, "/proc/self/fd/%d", f);
        OK(write(f, "new", 3)); OK(linkat(AT_FDCWD, path, AT_FDCWD, "a", AT_SYMLINK_FOLLOW)); OK(fchmod(f, 0751));"#,
    );
    assert_story(&recording, "write (unnamed) 0+3; link (unnamed) -> a; give a mode 751");
    let (base, file) = (Image::new(recording.stream.base.clone()), find(&end(&recording.stream), "a").unwrap());
    assert_eq!((base.contents(file).unwrap().size(), base.inode(file).permissions), (0, 0o600));
    assert!(base.entries(FileId::ROOT).is_empty());
}

#[test]
fn mapped_writes_are_found_at_syncs_marks_operations_unmapping_and_exit() {
    let recording = record_c(
        "truncate -s 20000 a",
        r#"int f = OK(open("a", O_RDWR));
        char *m = OK(mmap(0, 12288, PROT_READ | PROT_WRITE, MAP_SHARED, f, 4096));
        char *late = OK(mmap(0, 4096, PROT_READ, MAP_SHARED, f, 0));
        char *own = OK(mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE, f, 0)); own[0] = 'p';
        memcpy(m + 4094, "abcd", 4); OK(msync(m + 4096, 1, MS_SYNC));
        m[0] = 'm'; OK(msync(m, 1, MS_ASYNC)); puts("said");
        m[1] = 'w'; OK(pwrite(f, "W", 1, 4097));
        m[2] = 'f'; OK(fsync(f)); OK(close(f));
        m[3] = 'u'; OK(munmap(m, 12288)); OK(mkdir("d", 0755));
        OK(mprotect(late, 4096, PROT_WRITE)); late[5] = 'e';"#,
    );
    assert_story(
        &recording,
        "mapped write a 8190+2; mapped write a 8192+2; sync a 8192..12288; mapped write a 4096+1; mark said;
         mapped write a 4097+1; write a 4097+1; mapped write a 4098+1; sync a; mapped write a 4099+1; mkdir d;
         mapped write a 5+1",
    );
    assert_note(&recording, &["mapping", "a"]);
}

/// Linux shares a mapping with its file only if the descriptor could write, and `msync` passes over any other.
#[test]
fn msync_is_no_barrier_through_a_descriptor_that_only_reads() {
    let recording = record_c(
        "printf old > a",
        r#"int f = OK(open("a", O_RDWR)), reader = OK(open("a", O_RDONLY));
        OK(pwrite(f, "x", 1, 0)); OK(msync(OK(mmap(0, 3, PROT_READ, MAP_SHARED, f, 0)), 3, MS_SYNC));
        OK(pwrite(f, "y", 1, 1)); OK(msync(OK(mmap(0, 3, PROT_READ, MAP_SHARED, reader, 0)), 3, MS_SYNC));"#,
    );
    assert_story(&recording, "write a 0+1; sync a 0..4096; write a 1+1");
}

#[test]
fn a_mapping_made_writable_later_is_compared_before_an_exec() {
    let recording = record_c(
        "printf old > a",
        r#"char *m = OK(mmap(0, 3, PROT_READ, MAP_SHARED, OK(open("a", O_RDWR)), 0));
        OK(mprotect(m, 3, PROT_READ | PROT_WRITE)); m[1] = 'd'; execlp("mkdir", "mkdir", "d", NULL);"#,
    );
    assert_story(&recording, "mapped write a 1+1; mkdir d");
}

#[test]
fn threads_and_children_of_a_static_program_share_one_offset() {
    let writer = r#"int f; void *writer(void *letter) { for (int i = 0; i < 50; i++) OK(write(f, letter, 2)); }"#;
    let body = r#"f = OK(open("a", O_WRONLY | O_CREAT, 0644)); int child = fork(); pthread_t thread;
        pthread_create(&thread, 0, writer, child ? "aa" : "bb"); writer(child ? "cc" : "dd");
        pthread_join(thread, 0); wait(0);"#;
    let (_folder, program) = compile("", &["-static"], writer, body);
    let writes: Vec<_> = (0..200).map(|index| format!("write a {}+2", 2 * index)).collect();
    for free_running in [false, true] {
        let recording = record(&Program { free_running, ..program.clone() });
        assert_story(&recording, &format!("create a; {}", writes.join(";")));
        let written = text(&end(&recording.stream), "a");
        assert_eq!(["aa", "bb", "cc", "dd"].map(|pair| written.matches(pair).count()), [50; 4]);
    }
}

#[test]
fn a_barrier_covers_only_what_returned_before_it_was_called() {
    let writer = r#"int f; void *writer(void *_) { for (int i = 0; i < 2000; i++) OK(write(f, "x", 1)); }"#;
    let body = r#"f = OK(open("a", O_WRONLY)); pthread_t thread; struct stat after;
        pthread_create(&thread, 0, writer, 0);
        do { OK(fsync(f)); OK(fstat(f, &after)); printf("%ld\n", after.st_size); } while (after.st_size < 2000);
        pthread_join(thread, 0);"#;
    let events = record(&compile("touch a", &[], writer, body).1).stream.events;
    let (mut overlapped, mut covered, mut last_mark) = (0, 0, 0);
    for (at, event) in events.iter().enumerate() {
        match event {
            Event::Barrier(barrier) => {
                assert!((last_mark..=at).contains(&barrier.called_after));
                overlapped += at - barrier.called_after;
                covered = events[..barrier.called_after].iter().filter(|e| matches!(e, Event::Operation(_))).count();
            }
            Event::Mark(size) if size != "exit" => {
                assert!(covered <= str::from_utf8(size).unwrap().parse().unwrap());
                last_mark = at;
            }
            _ => {}
        }
    }
    assert!(overlapped > 0, "no write returned during a sync");
}

#[test]
fn a_child_keeps_writing_through_a_mapping_that_its_parent_has_dropped() {
    let recording = record_c(
        "printf old > a",
        r#"char *m = OK(mmap(0, 3, PROT_WRITE, MAP_SHARED, OK(open("a", O_RDWR)), 0)), byte; int p[2]; OK(pipe(p));
        if (!fork()) { OK(read(p[0], &byte, 1)); m[0] = 'O'; OK(rename("a", "b")); m[2] = 'D'; raise(9); }
        OK(munmap(m, 3)); OK(write(p[1], "", 1)); wait(0); OK(mkdir("d", 0755));"#,
    );
    assert_story(&recording, "mapped write a 0+1; rename a -> b; mapped write b 2+1; mkdir d");
}

#[test]
fn threads_that_are_killed_within_their_calls_leave_a_whole_recording() {
    let workers = r#"
        void *append(void *_) { static char block[1 << 16] = "x"; int f = open("a", O_WRONLY | O_APPEND);
            for (;;) { write(f, block, sizeof block); if (lseek(f, 0, SEEK_CUR) > 1 << 18) ftruncate(f, 1); } }
        void *shuffle(void *_) {
            for (;;) { close(creat("b", 0644)); rename("b", "c"); link("c", "d"); unlink("c"); unlink("d"); } }"#;
    let body = r#"for (int round = 0; round < 60; round++) {
            if (!fork()) {
                pthread_t thread; pthread_create(&thread, 0, append, 0); pthread_create(&thread, 0, shuffle, 0);
                usleep(500 + 20 * round); _exit(0);
            }
            wait(0);
        }"#;
    let (_folder, program) = compile("touch a", &[], workers, &format!("{body} system(\"ls; wc -c < a\");"));
    // Under the scheduler no thread is within a call while another runs.
    let stream = record(&Program { free_running: true, ..program }).stream;
    let printed: Vec<_> = stream.marks().map(|mark| String::from_utf8_lossy(mark).into_owned()).collect();
    let image = end(&stream);
    assert_eq!(printed[printed.len() - 2], text(&image, "a").len().to_string());
    assert_eq!(printed[0].split_whitespace().count(), image.entries(FileId::ROOT).len());
}
