//! Links to a prebuilt RocksDB where one is named, and hashes the sources that verdicts rest on.

use sha2::{Digest, Sha256};
use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-env-changed=ROCKSDB_LIB_DIR");
    if let Ok(folder) = env::var("ROCKSDB_LIB_DIR") {
        // The first place lets an installed binary outlive the cache, and serve users who cannot read it.
        println!("cargo::rustc-link-arg=-Wl,-rpath,$ORIGIN/../lib/tearline:{folder}");
    }
    println!("cargo::rerun-if-changed=src/lib.rs");
    for (name, module) in [("POOL", "pool"), ("JUDGE", "judge")] {
        let mut sha = Sha256::new();
        for path in sources_of(module, &fs::read_to_string("src/lib.rs")?) {
            println!("cargo::rerun-if-changed={path}");
            hash(Path::new(&path), &mut sha)?;
        }
        println!("cargo::rustc-env=TEARLINE_{name}_SOURCE={}", hex::encode(sha.finalize()));
    }
    Ok(())
}

/// All that a module's behaviour rests on. It imports only from the modules that `lib` lists before it.
pub fn sources_of(module: &str, lib: &str) -> Vec<String> {
    let modules =
        lib.lines().filter_map(|line| line.trim_start_matches("pub ").strip_prefix("mod ")?.strip_suffix(';'));
    let folders = modules.take_while(|name| *name != module).chain([module]).map(|name| format!("src/{name}"));
    folders.chain(["shaders", "assets/vm", "Cargo.lock"].map(Into::into)).collect()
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
