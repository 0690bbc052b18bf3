//! Links to a prebuilt RocksDB where one is named, and hashes the sources that verdicts rest on.

use sha2::{Digest, Sha256};
use std::{env, fs, io, path::Path};

/// Each judge's version covers its own code and all that it calls.
const JUDGES: [(&str, &[&str]); 4] = [
    ("REFERENCE", &["src/model", "src/pool", "src/judge/mod.rs", "src/judge/reference", "Cargo.lock"]),
    ("GPU", &["src/model", "src/pool", "src/judge/mod.rs", "src/judge/gpu", "shaders", "Cargo.lock"]),
    ("SHADER", &["src/model", "src/judge", "shaders", "Cargo.lock"]),
    ("COMMAND", &["src", "Cargo.lock"]),
];

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-env-changed=ROCKSDB_LIB_DIR");
    if let Ok(folder) = env::var("ROCKSDB_LIB_DIR") {
        // The first place lets an installed binary outlive the cache, and serve users who cannot read it.
        println!("cargo::rustc-link-arg=-Wl,-rpath,$ORIGIN/../lib/tearline:{folder}");
    }
    for (judge, paths) in JUDGES {
        let mut sha = Sha256::new();
        for path in paths {
            println!("cargo::rerun-if-changed={path}");
            hash(Path::new(path), &mut sha)?;
        }
        println!("cargo::rustc-env=TEARLINE_{judge}_SOURCE={}", hex::encode(sha.finalize()));
    }
    Ok(())
}

fn hash(path: &Path, sha: &mut Sha256) -> io::Result<()> {
    if path.is_dir() {
        let mut entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        entries.sort();
        return entries.iter().try_for_each(|entry| hash(entry, sha));
    }
    sha.update(Sha256::digest(path.as_os_str().as_encoded_bytes()));
    sha.update(Sha256::digest(fs::read(path)?));
    Ok(())
}
