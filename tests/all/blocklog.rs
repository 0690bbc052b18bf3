//! Reading block logs: real ones against known counts, and made-up ones for what QEMU never writes.

mod kernel;

use flate2::read::GzDecoder;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tearline::internals::{LogOptions, Recording, read_block_log};
use tearline::model::{Contents, CrashModel, Digest, FileId, Plan, PreparedSegment, Stream, Tear};
use tempfile::{TempDir, tempdir};

const FLUSH: u64 = 1;
const FUA: u64 = 2;
const DISCARD: u64 = 4;
const MARK: u64 = 8;

fn data(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(name)
}

/// Unpacks a real log into a folder, as `log` and `base`.
fn unpacked(name: &str) -> TempDir {
    let folder = tempdir().expect("a temporary folder");
    for (suffix, file) in [("log.gz", "log"), ("base.img.gz", "base")] {
        let mut packed = GzDecoder::new(File::open(data(&format!("{name}.{suffix}"))).expect("test data"));
        io::copy(&mut packed, &mut File::create(folder.path().join(file)).expect("a new file")).expect("gzip data");
    }
    folder
}

pub fn real(name: &str) -> Recording {
    let folder = unpacked(name);
    read_block_log(&folder.path().join("log"), &folder.path().join("base"), &LogOptions::default())
        .expect("a sound log")
}

pub fn untorn(stream: Stream) -> Arc<Plan> {
    Arc::new(Plan::new(stream, CrashModel::new(Tear::None)).expect("few digits"))
}

/// A made-up log. Each write fills one sector with one letter.
struct Log {
    sector_bytes: usize,
    entries: u64,
    body: Vec<u8>,
}

impl Log {
    fn new(sector_bytes: usize) -> Self {
        Self { sector_bytes, entries: 0, body: Vec::new() }
    }

    fn sector(&self, fields: [u64; 4], text: &str) -> Vec<u8> {
        let mut sector: Vec<_> = fields.into_iter().flat_map(u64::to_le_bytes).chain(text.bytes()).collect();
        sector.resize(self.sector_bytes, 0);
        sector
    }

    fn header(mut self, fields: [u64; 4], text: &str) -> Self {
        self.body.extend(self.sector(fields, text));
        self.entries += 1;
        self
    }

    fn write(self, sector: u64, letter: u8, flags: u64) -> Self {
        let mut log = self.header([sector, 1, flags, 0], "");
        log.body.extend(vec![letter; log.sector_bytes]);
        log
    }

    fn flush(self) -> Self {
        self.header([0, 0, FLUSH, 0], "")
    }

    fn mark(self, text: &str) -> Self {
        self.header([0, 0, MARK, text.len() as u64], text)
    }

    fn bytes(&self) -> Vec<u8> {
        [self.sector([0x6a736677736872, 1, self.entries, self.sector_bytes as u64], ""), self.body.clone()].concat()
    }

    /// Every state over a base of three sectors of dots: a letter a sector, `0` for zeros, then the marks.
    fn states(&self, marks: Option<&[u8]>) -> Vec<String> {
        let plan = untorn(read(&self.bytes(), &vec![b'.'; 3 * self.sector_bytes], marks).expect("a sound log").stream);
        let state = |number: u32| {
            let segment = plan.locate(&number.into()).expect("a state");
            let prepared = PreparedSegment::new(plan.clone(), segment.index);
            let image = prepared.image(&prepared.radices.mask(&(number - &segment.first)));
            let device = image.contents(FileId::device(0)).expect("a device");
            let mut text: Vec<_> = device.read(0..device.size()).chunks(self.sector_bytes).map(letter).collect();
            text.extend(plan.stream.marks().take(segment.marks).flat_map(|mark| b" ".iter().chain(mark)));
            String::from_utf8_lossy(&text).into_owned()
        };
        (0..u32::try_from(&plan.states).expect("few states")).map(state).collect()
    }
}

fn letter(sector: &[u8]) -> u8 {
    assert!(sector.iter().all(|byte| *byte == sector[0]), "a sector is mixed");
    if sector[0] == 0 { b'0' } else { sector[0] }
}

fn read(log: &[u8], base: &[u8], marks: Option<&[u8]>) -> Result<Recording, String> {
    let folder = tempdir().expect("a temporary folder");
    let save = |name: &str, bytes: &[u8]| {
        fs::write(folder.path().join(name), bytes).expect("room for a file");
        folder.path().join(name)
    };
    let marks = marks.map(|marks| save("x.marks", marks));
    read_block_log(&save("x.log", log), &save("x.img", base), &LogOptions { marks, ..LogOptions::default() })
        .map_err(|error| error.to_string())
}

#[track_caller]
fn assert_refused(result: Result<Recording, String>, file: &str, cause: &str) {
    let message = result.err().unwrap_or_else(|| panic!("accepted, though {cause:?} was expected"));
    assert!(message.contains(file) && message.contains(cause) && !message.contains('\n'), "{message}");
}

#[test]
fn real_logs_have_their_known_numbers_of_states() {
    let known = [
        ("ext4-small", 70u32),
        ("ext4-nojournal", 48),
        ("ext4-busy", 71_303_177),
        ("qcow2-writeback", 26),
        ("qcow2-unsafe", 262_144),
    ];
    for (name, states) in known {
        let recording = real(name);
        assert!(recording.notes.is_empty(), "{name}");
        assert_eq!(untorn(recording.stream).states, states.into(), "{name}");
    }
}

#[test]
fn real_marks_at_flushes_add_no_state() {
    let folder = unpacked("ext4-small");
    let marks = data("ext4-small.marks.txt");
    let stream = read_block_log(
        &folder.path().join("log"),
        &folder.path().join("base"),
        &LogOptions { marks: Some(marks), ..LogOptions::default() },
    )
    .unwrap()
    .stream;
    assert_eq!(stream.marks().nth(4).unwrap(), "d/b = 10000 x B + 5000 x C");
    assert_eq!(untorn(stream).states, 70u32.into());
}

#[test]
fn a_flush_covers_earlier_writes_in_sectors_of_the_logs_own_size() {
    for sector_bytes in [512, 4096] {
        let log = Log::new(sector_bytes).write(0, b'a', 0).write(1, b'b', 0).flush().write(2, b'c', 0);
        assert_eq!(log.states(None), ["...", "a..", ".b.", "ab.", "abc"]);
    }
}

#[test]
fn a_flush_covers_its_own_data_only_with_fua() {
    let log = |flags| Log::new(512).write(0, b'a', 0).write(1, b'b', flags).write(2, b'c', 0);
    assert_eq!(log(FLUSH).states(None), ["...", "a..", "ab.", "a.c", "abc"]);
    assert_eq!(log(FLUSH | FUA).states(None), ["...", "a..", "ab.", "abc"]);
}

#[test]
fn a_fua_write_covers_only_itself() {
    let log = Log::new(512).write(0, b'a', 0).write(1, b'b', FUA).write(2, b'c', 0);
    assert_eq!(log.states(None), ["...", "a..", ".b.", "ab.", ".b.", "ab.", ".bc", "abc"]);
}

#[test]
fn a_discard_writes_zeros_and_has_no_payload() {
    let log = Log::new(512).header([0, 2, DISCARD, 0], "").flush().write(2, b'c', 0);
    assert_eq!(log.states(None), ["...", "00.", "00c"]);
}

#[test]
fn the_image_grows_to_the_furthest_write_that_landed() {
    let log = Log::new(512).write(5, b'a', 0).write(3, b'b', 0);
    assert_eq!(log.states(None), ["...", "...00a", "...b", "...b0a"]);
}

#[test]
fn bytes_after_the_last_entry_are_ignored_unless_they_are_an_entry() {
    let cut_short = Log::new(512).header([1, 2, 0, 0], "").body;
    for stale in [vec![0; 2000], vec![b'x'; 2000], cut_short] {
        let mut log = Log::new(512).write(0, b'a', 0);
        log.body.extend(stale);
        assert_eq!(log.states(None), ["...", "a.."]);
    }
}

#[test]
fn a_mark_cuts_the_stream_whether_logged_or_in_a_file() {
    let expected = ["...", "a..", "... done", "a.. done"];
    assert_eq!(Log::new(512).write(0, b'a', 0).mark("done").states(None), expected);
    assert_eq!(Log::new(512).write(0, b'a', 0).states(Some(b"1\tdone\n")), expected);
}

#[test]
fn marks_files_are_read_as_people_save_them() {
    let log = Log::new(512).write(0, b'a', 0).flush();
    let saved = [
        "0\tcafé 1\n2\tend\n",
        "\u{feff}0\tcafé 1\r\n2\tend\r\n",
        "\n0\tcafé 1  \n \n2\tend",
        "  0    café 1\n2 end\n\n",
        "2\tend\n0\tcafé 1\n",
    ];
    let wide = saved[1].encode_utf16().flat_map(u16::to_le_bytes).collect();
    for marks in saved.map(Vec::from).into_iter().chain([wide]) {
        assert_eq!(log.states(Some(&marks)), ["... café 1", "a.. café 1 end"], "{marks:?}");
    }
}

#[test]
fn writes_logged_after_a_fua_write_or_a_mark_are_noted_as_uncertain() {
    let log = Log::new(512).write(0, b'a', 0).write(0, b'b', FUA).write(0, b'?', 0).flush();
    let log = log.write(0, b'c', 0).mark("m").write(0, b'?', 0).write(0, b'?', 0).write(0, b'd', FLUSH);
    let notes = read(&log.bytes(), &[], None).unwrap().notes;
    assert!(notes[0].to_string().starts_with("3 writes are logged after"), "{notes:?}");
}

#[test]
fn a_base_costs_only_its_nonzero_pages_however_it_is_stored() {
    let folder = tempdir().unwrap();
    let log = folder.path().join("log");
    fs::write(&log, Log::new(512).write(0, b'a', 0).bytes()).unwrap();
    let base = |name: &str, zeros: usize| -> Contents {
        let file = File::create(folder.path().join(name)).unwrap();
        file.set_len(1 << 38).unwrap();
        file.write_all_at(&vec![0; zeros], (1 << 36) - 8192).unwrap();
        file.write_all_at(b"across", (1 << 36) - 3).unwrap();
        let plan = untorn(read_block_log(&log, &folder.path().join(name), &LogOptions::default()).unwrap().stream);
        plan.crash_free(0).contents(FileId::device(0)).unwrap().clone()
    };
    let sparse = base("sparse", 0);
    assert_eq!(sparse.size(), 1 << 38);
    assert_eq!(sparse.read((1 << 36) - 4..(1 << 36) + 4), b"\0across\0");
    assert_eq!(sparse.extents(0..1 << 38).map(|(_, data)| data.len()).sum::<usize>(), 8192);
    assert_eq!(Digest::of(&sparse), Digest::of(&base("with-written-zeros", 3 << 20)));
}

#[test]
fn a_log_cut_anywhere_is_truncated() {
    let log = Log::new(64).write(0, b'a', 0).flush().bytes();
    for length in 0..log.len() {
        assert_refused(read(&log[..length], &[], None), "x.log", "truncated");
    }
    assert_refused(read(&log[..200], &[], None), "x.log", "entry 2 of 2");
}

#[test]
fn an_unusable_log_is_refused_with_its_cause() {
    let sound = Log::new(512).write(0, b'a', 0).bytes();
    let with = |at: usize, value: u64| [&sound[..at], &value.to_le_bytes(), &sound[at + 8..]].concat();
    let cases = [
        (b"A text file, and not a log of any kind.".to_vec(), "not a dm-log-writes log"),
        (vec![0; 1024], "log-super-update-interval=1"),
        (fs::read(data("ext4-small.log.gz")).unwrap(), "gunzip"),
        (with(8, 2), "version 2"),
        (with(16, u64::MAX), "entry 2 of 18446744073709551615"),
        (with(24, 0), "sector size, 0,"),
        (with(24, 1000), "sector size, 1000,"),
        (with(512, u64::MAX), "past 1 PiB"),
        (with(520, u64::MAX), "past 1 PiB"),
        (with(520, 1 << 40), "truncated"),
        (with(520, 0), "entry 1 is damaged: its header is blank"),
        (with(528, 64), "flags, 0x40,"),
        (Log::new(512).header([0, 0, MARK, 481], "").bytes(), "a mark of 481 bytes"),
        (Log::new(512).flush().mark("m").bytes(), "no write"),
    ];
    for (log, cause) in cases {
        assert_refused(read(&log, &[], None), "x.log", cause);
    }
}

#[test]
fn a_log_of_too_many_entries_is_refused_before_any_is_read() {
    let folder = tempdir().unwrap();
    let refusal = |entries: u64| {
        let log = folder.path().join("x.log");
        fs::write(&log, Log { entries, ..Log::new(512) }.bytes()).unwrap();
        File::options().write(true).open(&log).unwrap().set_len((1 + entries) * 512).unwrap();
        read_block_log(&log, &log, &LogOptions::default()).map_err(|error| error.to_string())
    };
    assert_refused(refusal(4_000_000), "x.log", "its header is blank");
    assert_refused(refusal(4_000_001), "x.log", "more than 4000000");
}

#[test]
fn an_unusable_base_is_refused_with_its_cause() {
    let folder = unpacked("qcow2-unsafe");
    let over = |base: &Path| {
        read_block_log(&folder.path().join("log"), base, &LogOptions::default()).map_err(|error| error.to_string())
    };
    assert_refused(over(&data("absent.img")), "absent.img", "No such file");
    assert_refused(over(&data("")), "tests/data", "Is a directory");
    assert_refused(over(&data("qcow2-unsafe.base.img.gz")), "qcow2-unsafe.base.img.gz", "gunzip");
}

#[test]
fn a_bad_marks_line_is_refused_with_its_number() {
    let log = Log::new(512).write(0, b'a', 0).bytes();
    for (line, cause) in
        [("one\tb", "expected"), ("-1\tb", "expected"), ("1", "expected"), ("2\tb", "the mark follows 2")]
    {
        let marks = format!("0\ta\n\n{line}\n");
        assert_refused(read(&log, &[], Some(marks.as_bytes())), "x.marks", &format!("line 3: {cause}"));
    }
}
