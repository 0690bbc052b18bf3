//! `--fs` and `explain --on`.

use crate::harness::{Ended, Project, count};
use crate::{turn, turn_on_every_core};
use serde_json::{Value, json};
use std::fs;
use std::process::Command;
use std::sync::Arc;
use tearline::internals::{Commands, FileSystem, Kernel, Program, Request};
use tearline::model::{Count, Leaf, PreparedSegment};
use tearline::search::{Driver, JudgeOptions, Stop};

pub const JUDGE: &str = "--setup 'echo old > f' --dump 'cat f'";
pub const SAFE_SAVE: &str = "sh -c 'echo new > t && sync t && mv t f && sync .'";
const SED: &str = "--setup 'seq 2000 > f' --dump 'cat f' -- sed -i s/1/x/ f";

fn headlines(explanation: &Value) -> Vec<&str> {
    explanation["findings"].as_array().into_iter().flatten().filter_map(|it| it["headline"].as_str()).collect()
}

fn a_rewrite_is_red_and_a_safe_save_is_green(name: &str) {
    let (_turn, project) = (turn(), Project::new());
    project.json(&format!("run --name s --fs {name} {JUDGE} -- sh -c 'echo new > f; sync f'"), 1);
    let expected = format!("corrupt: a power cut on {name} ");
    let explanation = project.json("explain s", 1);
    assert!(headlines(&explanation).iter().any(|it| it.starts_with(&expected)), "{explanation:#}");
    assert!(explanation["findings"][0]["cause"] == "left-on-disk" && explanation["advice"] == json!([]));
    assert_eq!(project.json(&format!("run --fs {name} {JUDGE} -- {SAFE_SAVE}"), 0)["unjudged"], "0");
}

#[test]
fn ext4() {
    a_rewrite_is_red_and_a_safe_save_is_green("ext4");
}

#[test]
fn xfs() {
    a_rewrite_is_red_and_a_safe_save_is_green("xfs");
}

#[test]
fn btrfs() {
    a_rewrite_is_red_and_a_safe_save_is_green("btrfs");
}

#[test]
fn what_lies_between_two_stores_to_a_mapping_is_written_back() {
    let (_turn, project) = (turn(), Project::new());
    let stores = "m = mmap.mmap(os.open(\"f\", 2), 0); m[0] = 65; os.getppid(); m[1] = 65; m.flush()";
    project.json(&format!("run --fs btrfs {JUDGE} -- /usr/bin/python3 -ISc 'import mmap, os; {stores}'"), 1);
}

#[test]
fn sed_is_red_on_ext4_and_its_stream_travels() {
    let (_turn, project) = (turn(), Project::new());
    project.write(
        "tearline.toml",
        "[[stream]]\nname = 's'\nfs = 'ext4'\nsetup = 'seq 2000 > f'\ndump = 'cat f'\nrun = 'sed -i s/1/x/ f'",
    );
    project.json("suite", 1);
    assert!(project.run("show s").stdout.contains("one crash, on ext4 in 4 timings"));
    project.json("export s s.tearline", 0);
    project.json("import s.tearline --store other", 0);
    project.run("rejudge s first-red --store other").fails_with("consent");
    assert!(project.run("show s --store other").stdout.contains("--fs 'ext4'"));
    project.json("allow s --store other", 0);
    assert_eq!(project.json("rejudge s first-red --store other", 1)["agrees"], true);
}

#[test]
fn a_mark_holds_though_the_disk_is_idle_and_the_dump_comes_back() {
    let (_turn, project) = (turn(), Project::new());
    let script = "for v in a b c old; do echo $v > t; mv t f; echo $v; done; sync";
    let report = project.json(&format!("run --name s --fs btrfs {JUDGE} -- sh -c '{script}'"), 1);
    assert_eq!(count(&report["first_red"]), Count::ZERO);
    assert!(project.json("show s 0", 1)["output"].as_str().unwrap().contains("before mark 2 too"));
}

#[test]
fn ext4_without_barriers_is_red_by_fsck() {
    let (_turn, project) = (turn(), Project::new());
    let line = |options: &str| {
        format!("run --name s --fs ext4 {options} --fsck 'e2fsck -fn' --fail-fast -- sh -c 'mkdir d; sync'")
    };
    project.json(&line(""), 0);
    project.json(&line("--mount-options barrier=0"), 1);
    let finding = project.json("explain s --budget 1s", 1)["findings"][0].take();
    assert_eq!(finding["cause"], "missing-barrier");
    // Which state turns red first is chance.
    let (bit, output) = (&finding["oracle_bits"][0], finding["output"].to_string());
    assert!(
        bit == "fsck" && output.contains("Pass 1") || bit == "unmountable" && output.contains("EXT4-fs"),
        "{output}"
    );
}

#[test]
fn a_file_system_can_be_a_module_of_a_given_kernel_or_a_fuse_program() {
    let (_turn, project) = (turn(), Project::new());
    let minix = "run --name s --fs minix --mkfs 'mkfs.minix -3' --sector 1024 --fsck 'fsck.minix -f' --fail-fast";
    project.run(&format!("{minix} --module none.ko -- mkdir d")).fails_with("none.ko does not load");
    let top = Kernel::usual(&Stop::default()).unwrap();
    let module = top.modules.unwrap().join("kernel/fs/minix");
    let module = fs::read_dir(module).unwrap().next().unwrap().unwrap().path();
    project.json(&format!("{minix} --kernel {:?} --module {module:?} -- mkdir d", top.image), 1);
    assert_eq!(project.json("show s first-red", 1)["oracle_bits"], json!(["fsck"]));

    // fuse2fs keeps no journal.
    project
        .json(&format!("run --name s --fs fuse.fuse2fs --mkfs 'mkfs.ext4 -q' --fail-fast {JUDGE} -- {SAFE_SAVE}"), 1);
}

#[test]
fn explain_says_where_each_finding_is_seen_and_writes_that_disk() {
    let (_turn, project) = (turn(), Project::new());
    project.json(&format!("run --name s {SED}"), 1);
    let explanation = project.json("explain s --on ext4,BTRFS --images disks", 1);
    let [torn, lost] = [0, 1].map(|at| &explanation["findings"][at]["seen"]);
    assert_eq!((&torn[0]["file_system"], &torn[0]["timings"]), (&json!("btrfs"), &json!(4)));
    assert!(lost[0]["timing"] == "the kernel's own timing" && torn[1]["timing"].is_string(), "{explanation:#}");

    let image = project.path(torn[1]["image"].as_str().unwrap());
    let script = "e2fsck -fy $0 >&2; debugfs -R 'cat state/f' $0 | tr -d '\\0' | wc -c";
    assert_ne!(Ended::of(Command::new("sh").args(["-c", script]).arg(image)).stdout.trim(), "8893");

    // No journal has a rename without the names before it.
    let script = "echo new > t; sync t .; : > a; : > b; sync .";
    project.json(&format!("run --name order --check 'test -e a || test ! -e b' -- sh -c '{script}'"), 1);
    project.json("explain order --on ext4", 1);
    let told = project.run("explain order").stdout;
    assert!(told.contains("ext4: not seen in 4 timings") && !told.contains("safe"), "{told}");
}

#[test]
fn a_class_has_the_verdict_of_each_of_its_states() {
    let (_turn, project, stop) = (turn_on_every_core(), Project::new(), &Stop::default());
    let file_system = Some(FileSystem::named("ext4"));
    let commands = Commands { dump: Some("cat f".into()), file_system, ..Commands::new(project.path("")) };
    let arguments = ["sh", "-c", "seq 3000 > t; mv t f; echo moved; seq 2000 1<> f"].map(Into::into).into();
    let request =
        Request::of_program(Program { arguments, setup: Some("seq 9 > f".into()), ..Program::default() }, commands);
    let job = request.prepare(stop).unwrap();
    let searched = Driver::default().judge(&job.judge, &job.plan, stop).unwrap();
    assert!(searched.totals.red != Count::ZERO && searched.totals.green != Count::ZERO);

    let options = JudgeOptions { classes: false, ..JudgeOptions::default() };
    let exact = request.judge.build(options, &job.plan, &job.origin, Default::default(), stop).unwrap().judge;
    for (segment, diagram) in job.plan.segments.iter().zip(&searched.diagrams) {
        let prepared = Arc::new(PreparedSegment::new(job.plan.clone(), segment.index));
        let judge = exact.clone().open(prepared.clone()).unwrap();
        for third in [1u32, 2] {
            let mask = prepared.radices.mask(&(&segment.states * third / 3u32));
            let judged = judge.judge(&prepared.radices.block_around(mask.clone(), 1), stop).unwrap();
            assert!(matches!(diagram.get(&mask), Leaf::Judged(_)) && judged.verdicts.get(&mask) == diagram.get(&mask));
        }
    }
}
