//! The command and the files with which a guest runs a derivation's builder.

use super::archive::base32;
use super::derivation::Derivation;
use super::structured;
use crate::model::{Body, FileId, Image, Inode};
use crate::record::exact::tree_of;
use crate::record::program::{NO_LINE, PreparedProgram};
use crate::scheduler::ProgramCommand;
use crate::vm::BUSYBOX_INSIDE;
use anyhow::Result;
use bytes::Bytes;
use regex::bytes::{NoExpand, Regex};
use sha2::{Digest as _, Sha256};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

const SCRIPT: &str = include_str!("../../assets/vm/build.sh");

const FIXED_FILES: [(&str, &str); 3] = [
    (
        "etc/passwd",
        "root:x:0:0:Nix build user:/build:/noshell\nnixbld:x:1000:100:Nix build user:/build:/noshell\nnobody:x:65534:65534:Nobody:/:/noshell\n",
    ),
    ("etc/group", "root:x:0:\nnixbld:!:100:\nnogroup:x:65534:\n"),
    ("etc/hosts", "127.0.0.1 localhost\n::1 localhost\n"),
];

/// A derivation may set these itself. The scheduler shows four processors.
const DEFAULTS: [(&str, &str); 3] =
    [("PATH", "/path-not-set"), ("HOME", "/homeless-shelter"), ("NIX_BUILD_CORES", "4")];

/// And these it may not.
const OVERRIDES: [(&str, &str); 8] = [
    ("NIX_BUILD_TOP", "/build"),
    ("TMPDIR", "/build"),
    ("TEMPDIR", "/build"),
    ("TMP", "/build"),
    ("TEMP", "/build"),
    ("PWD", "/build"),
    ("NIX_LOG_FD", "2"),
    ("TERM", "xterm-256color"),
];

/// Where a build that passed has an output, in the folder that it leaves.
pub fn output_in(folder: &Image, path: &str) -> Option<FileId> {
    folder.entries(FileId::ROOT).get(Path::new(path).file_name()?.as_bytes()).copied()
}

/// It has no machine yet.
pub fn builder_of(derivation: &Derivation) -> Result<PreparedProgram> {
    let placeholder = |(name, path): (&String, &String)| {
        Ok((Regex::new(&format!("/{}", base32(&Sha256::digest(format!("nix-output:{name}")))))?, path.clone()))
    };
    let placeholders = derivation.outputs.iter().map(placeholder).collect::<Result<Vec<_>>>()?;
    let filled = |text: &OsStr| {
        let fill = |text: Vec<u8>, (hole, path): &(Regex, String)| {
            hole.replace_all(&text, NoExpand(path.as_bytes())).into_owned()
        };
        OsString::from_vec(placeholders.iter().fold(text.as_bytes().into(), fill))
    };
    let pairs = |pairs: &[(&str, &str)]| {
        Vec::from_iter(pairs.iter().map(|(name, value)| (OsString::from(name), OsString::from(value))))
    };
    let mut files = BTreeMap::from_iter(pairs(&FIXED_FILES));
    let mut environment = BTreeMap::from_iter(pairs(&DEFAULTS));
    environment.insert("NIX_STORE".into(), derivation.store_folder().into());

    let mut pass_as_file = |name: String, variable: OsString, value: &OsStr, environment: &mut BTreeMap<_, _>| {
        files.insert(format!("build/{name}").into(), filled(value));
        environment.insert(variable, format!("/build/{name}").into());
    };
    if let Some(mut attributes) = derivation.structured()? {
        attributes.insert("outputs".into(), serde_json::to_value(&derivation.outputs)?);
        pass_as_file(
            ".attrs.sh".into(),
            "NIX_ATTRS_SH_FILE".into(),
            structured::script(&attributes).as_ref(),
            &mut environment,
        );
        pass_as_file(
            ".attrs.json".into(),
            "NIX_ATTRS_JSON_FILE".into(),
            serde_json::to_string(&attributes)?.as_ref(),
            &mut environment,
        );
    } else {
        let as_files =
            derivation.environment.get(OsStr::new("passAsFile")).map(|names| names.as_bytes()).unwrap_or_default();
        for (name, value) in &derivation.environment {
            if as_files.split(u8::is_ascii_whitespace).any(|listed| listed == name.as_bytes()) {
                let file = format!(".attr-{}", base32(&Sha256::digest(name.as_bytes())));
                pass_as_file(file, [name, OsStr::new("Path")].into_iter().collect(), value, &mut environment);
            } else {
                environment.insert(name.clone(), filled(value));
            }
        }
    }
    environment.extend(pairs(&OVERRIDES));

    let outputs = Vec::from_iter(derivation.outputs.values().map(String::as_str)).join(" ");
    let start = [BUSYBOX_INSIDE, "sh", "-c", SCRIPT, "build", derivation.store_folder(), &outputs].map(OsString::from);
    let variables = environment.iter().map(|(name, value)| [name, OsStr::new("="), value].into_iter().collect());
    // It is busybox's one way to give a program another user and another name.
    let launcher = [BUSYBOX_INSIDE, "start-stop-daemon", "-Sq", "-n", "no such process", "-c", "1000:100", "-a"]
        .map(OsString::from);
    let builder = [
        Path::new(&derivation.builder).file_name().unwrap_or_default(),
        "-x".as_ref(),
        &derivation.builder,
        "--".as_ref(),
    ];
    let arguments = start.into_iter().chain(variables).chain(launcher).chain(builder.map(OsString::from));
    let arguments = arguments.chain(derivation.arguments.iter().map(|argument| filled(argument))).collect();

    let file = |(path, text): (OsString, OsString)| {
        (path.into(), Inode::new(0o644, Body::File(Bytes::from(text.into_vec()).into())))
    };
    let others: [(PathBuf, _); 2] = [
        ("build".into(), Inode::new(0o700, Body::Directory(BTreeMap::new()))),
        ("bin/sh".into(), Inode::new(0o777, Body::Symlink(BUSYBOX_INSIDE.into()))),
    ];
    let nodes = files.into_iter().map(file).chain(others).map(|(path, inode)| (Path::new("root").join(path), inode));
    let command = ProgramCommand {
        arguments,
        environment: BTreeMap::new(),
        ignore: Vec::new(),
        mark: Some(NO_LINE.into()),
        times: BTreeMap::new(),
    };
    Ok(PreparedProgram::on(command, Image::new(tree_of(nodes.collect())?.into())))
}
