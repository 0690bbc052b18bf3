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
    let ended = Ended::of(&mut shell(&script, &project));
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

/// The modules in the order of the architecture's first table.
fn modules() -> Vec<String> {
    let page = text("docs/architecture.md");
    let rows = page.lines().filter_map(|line| line.strip_prefix("| `")?.split(" | ").next());
    rows.flat_map(|names| names.split(['`', ',', ' '])).filter(|name| !name.is_empty()).map(Into::into).collect()
}

#[test]
fn a_module_imports_only_from_those_above_it() {
    let order = modules();
    let lib = text("src/lib.rs");
    let declared: Vec<_> = Regex::new(r"mod (\w+);").unwrap().captures_iter(&lib).map(|it| it[1].to_owned()).collect();
    assert_eq!(order, declared);
    let path = Regex::new(r"\bcrate::(\{.*\}|\w*)|((?:super::)+)(\w*)").unwrap();
    let mut imports = 0;
    for (rank, module) in order.iter().enumerate() {
        let folder = Path::new(ROOT).join("src").join(module);
        for file in if folder.is_dir() { files(&folder) } else { vec![folder.with_extension("rs")] } {
            let below = file.strip_prefix(&folder).map_or(0, |path| path.iter().count());
            let depth = 1 + below - usize::from(file.ends_with("mod.rs"));
            for line in text(&file).lines().filter(|line| !line.trim().starts_with("//")) {
                for found in path.captures_iter(line) {
                    let is_from_root = found.get(2).is_none_or(|ups| ups.len() / "super::".len() >= depth);
                    let used = found.get(1).or(found.get(3)).unwrap().as_str();
                    let mut names = used.trim_matches(['{', '}']).split(", ");
                    let is_above = names.all(|name| order[..=rank].iter().any(|it| it == name));
                    assert!(!is_from_root || is_above, "{file:?}: {line}");
                    imports += 1;
                }
            }
        }
    }
    assert!(imports > 100);
}

#[test]
fn every_path_in_the_architecture_exists() {
    let page = text("docs/architecture.md");
    let paths: Vec<_> = Regex::new(r"src/[\w/.]*").unwrap().find_iter(&page).map(|it| it.as_str()).collect();
    assert!(paths.len() > 20);
    paths.iter().for_each(|path| assert!(Path::new(ROOT).join(path).exists(), "{path}"));
}

#[allow(dead_code)]
#[path = "../../build.rs"]
mod build;

#[test]
fn a_judges_version_covers_what_it_imports_and_not_the_explorer() {
    let sources = build::sources_of("judge", &text("src/lib.rs"));
    let covers = |path: &str| sources.iter().any(|source| source == path);
    let order = modules();
    let judge = order.iter().position(|module| module == "judge").unwrap();
    for (rank, module) in order.iter().enumerate() {
        assert_eq!(covers(&format!("src/{module}")), rank <= judge, "{module}");
    }
    assert!(covers("shaders") && covers("Cargo.lock") && !covers("src/tui"));
}

#[test]
fn the_users_part_of_the_manual_is_short() {
    let pages = ["README.md", "docs/tutorial.md", "docs/recipes.md", "docs/glossary.md"].map(PathBuf::from);
    let pages = pages.into_iter().chain(files(&Path::new(ROOT).join("docs/reference")));
    let words: usize = pages.map(|page| text(page).split_whitespace().count()).sum();
    assert!(words < 10_000, "{words}");
}

#[test]
fn the_tutorial_does_what_it_says() {
    assert!(follow("docs/tutorial.md") >= 9);
}

#[test]
fn the_recipes_do_what_they_say() {
    assert!(follow("docs/recipes.md") >= 9);
}

/// Writes each block that is marked `file=NAME`, and runs each `$` line of a `console` block. The lines after one must
/// be in its output, in order, where `…` stands for any text. Returns how many commands ran.
fn follow(page: &str) -> usize {
    let (project, home) = (Project::new(), Project::new());
    let page = text(page);
    let mut commands = 0;
    for block in page.split("```").skip(1).step_by(2) {
        let (kind, body) = block.split_once('\n').expect("a block");
        if let Some((_, name)) = kind.split_once("file=") {
            project.write(name, body);
            continue;
        }
        assert_eq!(kind, "console");
        let body = format!("\n{}", body.replace("\\\n", ""));
        let mut steps = body.split("\n$ ").skip(1).peekable();
        while let Some(step) = steps.next() {
            let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
            let status = steps.next_if(|next| next.starts_with("echo $?\n")).and_then(|next| next.lines().nth(1));
            let ended = Ended::of(shell(&format!("exec 2>&1; {command}"), &project).env("HOME", home.path("")));
            assert_eq!(ended.status.to_string(), status.unwrap_or("0"), "{command}\n{}", ended.stdout);
            let mut lines = ended.stdout.lines();
            for line in shown.lines() {
                let pattern = Regex::new(&format!("^{}", regex::escape(line).replace('…', ".*"))).expect("a pattern");
                assert!(lines.any(|it| pattern.is_match(it)), "{command}\nprints no {line:?}:\n{}", ended.stdout);
            }
            commands += 1;
        }
    }
    commands
}

/// A shell in the project's folder that finds tearline.
fn shell(script: &str, project: &Project) -> Command {
    let folder = Path::new(BINARY).parent().expect("a folder");
    let path = format!("{}:{}", folder.display(), env::var("PATH").expect("a PATH"));
    let mut shell = Command::new("sh");
    shell.args(["-c", script]).env("PATH", path).current_dir(project.path(""));
    shell
}
