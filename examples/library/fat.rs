//! The fatfs crate, unchanged, on a disk. FAT has no journal, so it can promise little.

use fatfs::{FileSystem, FormatVolumeOptions, FsOptions};
use std::io::{Read, Write};
use tearline::{CrashTest, Disk, Result};

fn save(disk: Disk, name: &str) -> Result {
    let volume = FileSystem::new(disk.clone(), FsOptions::new())?;
    volume.root_dir().create_file(name)?.write_all(name.repeat(200).as_bytes())?;
    volume.unmount()?;
    Ok(disk.sync()?)
}

/// Nothing, if there is no such file.
fn load(disk: Disk, name: &str) -> Result<String> {
    let (volume, mut text) = (FileSystem::new(disk, FsOptions::new())?, String::new());
    if let Ok(mut file) = volume.root_dir().open_file(name) {
        file.read_to_string(&mut text)?;
    }
    Ok(text)
}

fn test() -> CrashTest<Disk> {
    let format = |disk: Disk| Ok(fatfs::format_volume(disk, FormatVolumeOptions::new())?);
    CrashTest::on_disk(1 << 20).setup(format).setup(|disk| save(disk, "old"))
}

#[test]
fn a_new_file_harms_no_other() {
    let is_whole = |disk| {
        assert_eq!(load(disk, "old")?, "old".repeat(200));
        Ok(())
    };
    test().check(is_whole).run(|disk| save(disk, "new"));
}

#[test]
fn a_new_file_can_have_its_size_and_not_its_data() {
    let report = test().dump(|disk| load(disk, "new")).report(|disk| save(disk, "new"));
    assert!(report.is_red() && report.to_string().contains("corrupt"), "{report}");
}
