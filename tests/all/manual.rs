//! What the README and docs/ say of the project is so.

use crate::harness::{BINARY, Ended, Project};
use regex::Regex;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn text(path: impl AsRef<Path>) -> String {
    fs::read_to_string(Path::new(ROOT).join(path)).expect("a file of the project")
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).expect("a folder").map(|entry| entry.expect("an entry").path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

/// The `make` lines are what runs this test.
#[test]
fn the_readmes_commands_work_in_order() {
    let project = Project::new();
    let copied = Command::new("cp")
        .args(["-r", "--parents", "examples/blocklogs/unpack.sh", "examples/race", "tests/data"])
        .arg(project.path(""))
        .current_dir(ROOT)
        .status();
    assert!(copied.unwrap().success());
    let readme = text("README.md").replace("\\\n", "");
    let commands =
        readme.lines().filter_map(|line| line.strip_prefix("    ")).filter(|line| !line.starts_with("make "));
    let script: String = commands.map(|command| format!("{command}\necho status=$?\n")).collect();
    let path = format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), env::var("PATH").unwrap());
    let ended = Ended::of(Command::new("sh").args(["-c", &script]).env("PATH", path).current_dir(project.path("")));
    let statuses: Vec<_> = ended.stdout.lines().filter_map(|line| line.strip_prefix("status=")).collect();
    assert_eq!(statuses.concat(), ["11", "0000", "010", "11"].concat(), "{}{}", ended.stdout, ended.stderr);
    for said in ["1 red of 2,901 states", "fsync the directory", "✓ Proved", "1 preemption"] {
        assert!(ended.stdout.contains(said), "no {said:?} in {}", ended.stdout);
    }
}

#[test]
fn every_page_is_in_the_readme_and_every_link_leads_to_a_file() {
    let (link, root) = (Regex::new(r"\]\(([^):#]+)[)#]").unwrap(), Path::new(ROOT));
    let pages = files(&root.join("docs"));
    for page in &pages {
        assert!(text("README.md").contains(&format!("({})", page.strip_prefix(root).unwrap().display())), "{page:?}");
    }
    for page in pages.iter().chain([&root.join("README.md")]) {
        for found in link.captures_iter(&text(page)) {
            assert!(page.with_file_name(&found[1]).exists(), "{page:?} links to {}", &found[1]);
        }
    }
}

#[test]
fn a_module_imports_only_from_those_above_it() {
    let table = text("docs/architecture.md");
    let rows = table.lines().filter_map(|line| line.strip_prefix("| `")?.split(" | ").next());
    let order: Vec<_> = rows.flat_map(|names| names.split(['`', ',', ' '])).filter(|name| !name.is_empty()).collect();
    // A path from the crate's root, or the start of a line in a `use crate::{` group as rustfmt lays it out.
    let (groups, start) =
        (Regex::new(r"(?s)use crate::\{(.*?)\};").unwrap(), Regex::new(r"(?m)(?:^ {0,4}|, )(\w+)::").unwrap());
    let (direct, mut imports) = (Regex::new(r"crate::(\w+)").unwrap(), 0);
    for (rank, module) in order.iter().enumerate() {
        let folder = Path::new(ROOT).join("src").join(module);
        for file in if folder.is_dir() { files(&folder) } else { vec![folder.with_extension("rs")] } {
            let code: String =
                text(&file).split_inclusive('\n').filter(|line| !line.trim().starts_with("//")).collect();
            let grouped =
                groups.captures_iter(&code).flat_map(|group| start.captures_iter(group.get(1).unwrap().as_str()));
            for used in grouped.chain(direct.captures_iter(&code)) {
                assert!(!order[rank + 1..].contains(&&used[1]), "{file:?} imports {}", &used[1]);
                imports += 1;
            }
        }
    }
    assert!(imports > 100);
    assert_eq!(order.len(), text("src/lib.rs").matches("pub mod ").count());
}
