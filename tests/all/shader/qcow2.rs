//! The qcow2 shader against qemu-img on images that the logs do not reach: other layouts, damage and features.

use crate::blocklog::untorn;
use crate::harness::Project;
use bytes::Bytes;
use std::fs;
use std::process::Command;
use std::sync::Arc;
use tearline::internals::{Shader, ShaderJudge};
use tearline::model::{Change, Data, FileId, Inode, Leaf, PreparedSegment, Recovery, Stream, WriteKind};
use tearline::search::Stop;

fn sh(project: &Project, line: &str) -> i32 {
    Command::new("sh").args(["-c", line]).current_dir(project.0.path()).output().unwrap().status.code().unwrap()
}

fn image(project: &Project, options: &str, then: &str) -> Vec<u8> {
    let create =
        format!("qemu-img create -f qcow2 -o {options} i 4M && qemu-io -t unsafe -c 'write 0 200k' -c 'write 3M 1k' i");
    assert_eq!(sh(project, &format!("{create} && {then}")), 0, "{options} {then}");
    fs::read(project.path("i")).unwrap()
}

/// The leaf of the image alone, then of the image with each one of these bytes replaced.
fn leaves(image: &[u8], damage: &[(usize, u8)]) -> Vec<Leaf> {
    let mut stream = Stream::new(Inode::devices(vec![("i".into(), Bytes::copy_from_slice(image).into())]));
    for &(at, byte) in damage {
        let data = Data::Bytes(vec![byte].into());
        stream.operate(
            Change::Write { file: FileId::device(0), offset: at as u64, data, kind: WriteKind::Cached },
            String::new(),
        );
    }
    let plan = untorn(stream);
    let shader = Shader { file: Some("i".into()), ..Shader::read("qcow2".as_ref(), ".".as_ref()).unwrap() };
    let (judge, prepared) = (ShaderJudge::new(&shader, &plan).unwrap(), Arc::new(PreparedSegment::new(plan, 0)));
    let mask = |only| Vec::from_iter((1..=damage.len()).map(|at| u32::from(at == only)));
    (0..=damage.len()).map(|only| judge.examine(prepared.clone(), &mask(only), &Stop::default()).unwrap()).collect()
}

#[test]
fn damage_gets_the_status_of_qemu_img_at_every_refcount_width() {
    let project = Project::new();
    let widths = [(512, 1), (1024, 2), (512, 4), (4096, 8), (65536, 16), (512, 32), (2048, 64)];
    let layouts = widths.map(|(cluster, bits)| format!("cluster_size={cluster},refcount_bits={bits}"));
    for options in layouts.iter().map(String::as_str).chain(["compat=0.10"]) {
        let image = image(&project, options, "true");
        let pointer = |at: usize| u32::from_be_bytes(image[at + 4..at + 8].try_into().unwrap()) as usize;
        let (l1, table) = (pointer(40), pointer(48));
        let (l2, block) = (pointer(l1), pointer(table));
        // In turn: the magic, the version, the cluster size, the L1 table's size and place; copied flags, reserved
        // bits and offsets in L1 and L2 entries; the refcount table; and refcounts.
        let mut damage = vec![(0, 0), (7, 4), (23, 8), (39, 0), (47, 8)];
        damage.extend([(l1, 0), (l1, 0x81), (l1 + 3, 1), (l2, 0), (l2 + 7, 2), (l2 + 3, 1), (l2 + 14, image[l2 + 6])]);
        damage.extend([(table + 7, 1), (table + 3, 1)]);
        damage.extend((0..8).flat_map(|at| [(block + at, 0), (block + at, image[block + at] | 2)]));
        let damaged = damage.iter().map(|&(at, byte)| [&image[..at], &[byte], &image[at + 1..]].concat());
        for (at, (bytes, leaf)) in [image.clone()].into_iter().chain(damaged).zip(leaves(&image, &damage)).enumerate() {
            project.write("damaged", bytes);
            let outcome = sh(&project, "qemu-img check -f qcow2 damaged") as u8;
            let found = leaf.verdict().map(|verdict| (verdict.recoveries[0], verdict.is_red()));
            assert_eq!(found, Some((Recovery::Shader { outcome }, outcome != 0)), "{options}, damage {at}: {leaf:?}");
        }
    }
}

#[test]
fn a_header_that_qemu_img_refuses_is_red() {
    let project = Project::new();
    assert_eq!(sh(&project, "truncate -s 4M back"), 0);
    // The compression type and its feature bit, the snapshot table's place, and the length of the backing file's name.
    for (options, damage) in [
        ("compat=1.1", &[(104, 1), (104, 8), (79, 8), (71, 8), (64, 0x80)][..]),
        ("compression_type=zstd", &[(104, 0), (104, 2), (79, 0)]),
        ("backing_file=back,backing_fmt=raw", &[(18, 4)]),
        ("backing_file=back,backing_fmt=raw,cluster_size=512", &[(18, 2)]),
    ] {
        let image = image(&project, options, "true");
        let leaves = leaves(&image, damage);
        assert!(leaves[0].verdict().is_some_and(|verdict| !verdict.is_red()), "{options}: {leaves:?}");
        for (&(at, byte), leaf) in damage.iter().zip(&leaves[1..]) {
            project.write("damaged", [&image[..at], &[byte], &image[at + 1..]].concat());
            assert_eq!(sh(&project, "qemu-img check -f qcow2 damaged"), 1, "{options}, byte {at}");
            let found = leaf.verdict().map(|verdict| (verdict.recoveries[0], verdict.is_red()));
            assert_eq!(found, Some((Recovery::Shader { outcome: 1 }, true)), "{options}, byte {at}");
        }
    }
}

#[test]
fn features_that_it_does_not_cover_are_unjudged() {
    let project = Project::new();
    for (options, then, feature) in [
        ("compat=1.1", "qemu-img snapshot -c s i", "snapshots"),
        ("compat=1.1", "qemu-img bitmap --add i b", "bitmaps"),
        ("compat=1.1", "qemu-io -c 'write -c 1M 64k' i", "compressed"),
        ("extended_l2=on", "true", "extended L2"),
        ("data_file=d", "true", "external data file"),
    ] {
        let leaves = leaves(&image(&project, options, then), &[]);
        assert!(matches!(&leaves[0], Leaf::Unjudged(reason) if reason.contains(feature)), "{feature}: {leaves:?}");
    }
    let leaves = leaves(&image(&project, "compat=1.1", "true"), &[(35, 2), (79, 1)]);
    for (leaf, feature) in leaves[1..].iter().zip(["encrypted", "dirty"]) {
        assert!(matches!(leaf, Leaf::Unjudged(reason) if reason.contains(feature)), "{leaf:?}");
    }
}

#[test]
fn the_long_log_has_thirty_unflushed_writes() {
    let project = Project::new();
    project.unpack("qcow2-long");
    let report =
        project.json("blocklog qcow2-long.log --base qcow2-long.base.img --tear none --shader qcow2 --fail-fast", 1);
    assert_eq!(report["states"], (1u32 << 30).to_string());
}
