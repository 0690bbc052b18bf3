//! `tearline nix` and `--with`, with a real Nix that has a private store and asks nothing but loopback.

use crate::harness::{BINARY, Ended, Project, serve};
use crate::turn;
use serde_json::{Value, json};
use std::fs;
use std::net::TcpListener;
use std::process::Command;

const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

struct Flake(Project);

impl Flake {
    fn new() -> Self {
        let flake = Self(Project::new());
        let busybox = tearline::internals::BUSYBOX.need(&Default::default()).unwrap();
        flake.sh(&format!(
            "mkdir f; cd f; cp {REPOSITORY}/tests/vm/flake/flake.nix {REPOSITORY}/examples/race/tellers.c .
             sh {REPOSITORY}/tests/vm/flake/toolchain.sh {}",
            busybox.display()
        ));
        flake
    }

    fn run(&self, script: &str) -> Ended {
        let root = self.0.0.path().display();
        let settings =
            "substituters =\nbuild-users-group =\nsandbox = false\nexperimental-features = nix-command flakes";
        let script = format!(
            "export NIX_STORE_DIR={root}/store NIX_STATE_DIR={root}/state NIX_LOG_DIR={root}/log NIX_CONF_DIR={root}
             export NIX_USER_CONF_FILES= NIX_CONFIG='{settings}\nflake-registry = {root}/none'
             unset DEBUGINFOD_URLS; tearline() {{ {BINARY} \"$@\"; }}; also() {{ NIX_CONFIG=\"$NIX_CONFIG\n$*\"; }}
             {script}"
        );
        Ended::of(Command::new("sh").args(["-ec", &script]).current_dir(&self.0.0))
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        let ended = self.run(script);
        assert_eq!(ended.status, 0, "{ended:?}");
        ended.stdout.trim().into()
    }

    #[track_caller]
    fn json(&self, script: &str, status: i32) -> Value {
        let ended = self.run(&format!("{script} --json"));
        assert_eq!(ended.status, status, "{ended:?}");
        serde_json::from_str(&ended.stdout).unwrap()
    }
}

impl Drop for Flake {
    /// A store is read-only.
    fn drop(&mut self) {
        self.run("chmod -R u+w .");
    }
}

fn results(output: &Value) -> Vec<&str> {
    output["compared"].as_array().unwrap().iter().map(|it| it["result"].as_str().unwrap()).collect()
}

#[test]
fn outputs_hash_as_on_the_host_and_are_compared_with_each_cache() {
    let (_turn, flake) = (turn(), Flake::new());
    let report = flake.json("tearline nix ./f#shapes", 0);
    let [doc, out] = &report["outputs"].as_array().unwrap()[..] else { panic!("{report:#}") };
    assert_eq!(results(out), ["absent"]);
    flake.sh(&format!("test ! -e {}; nix build --no-link ./f#shapes", out["path"]));
    for output in [doc, out] {
        assert_eq!(output["hash"], flake.sh(&format!("nix-store -q --hash {}", output["path"])));
    }

    let wrong = doc["hash"].as_str().unwrap();
    flake.sh(&format!(
        "nix copy --to file://$PWD/right {}; mkdir empty; cp right/nix-cache-info empty; cp -R right wrong
         sed -i 's/^NarHash: .*/NarHash: {wrong}/' wrong/*.narinfo",
        out["path"]
    ));
    let root = flake.0.path("");
    let caches = serve(move |path| fs::read(root.join(&path[1..])).ok().filter(|_| !path.contains("/nar/")));
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let all = format!("also substituters = {caches}/right {caches}/wrong {caches}/empty http://{closed}");
    let report = flake.json(&format!("{all}; tearline nix {}", report["derivation"]), 1);
    assert_eq!(results(&report["outputs"][1]), ["match", "match", "differs", "absent", "unreachable"]);
    assert_eq!(report["outputs"][1]["compared"][2]["hash"], wrong);

    let report = flake.json("nix build --no-link ./f#structured ./f#dated; tearline nix ./f#structured", 0);
    assert_eq!(results(&report["outputs"][0]), ["match"]);
    let report = flake.json("tearline nix ./f#dated", 1);
    assert_eq!(report["outputs"][0]["compared"][0]["files"], json!(["stamp"]));

    assert_eq!(flake.sh("echo greet | tearline shell dated --at 0 --with ./f#shapes"), "hello");
    flake.sh("tearline run --with ./f#shapes --check 'cat f; greet' -- sh -c 'greet > f'");
}

#[test]
fn what_cannot_be_built_is_refused_by_name() {
    let (_turn, flake) = (turn(), Flake::new());
    flake.run("tearline nix ./f#fetched").fails_with("network");
    flake.run("tearline nix ./f#foreign").fails_with("aarch64-darwin");
    flake.run("tearline nix ./f#emulated").fails_with("the system feature kvm");
    flake.run("tearline nix ./f#missing").fails_with("does not provide attribute");
    flake.run("PATH=/nowhere tearline nix ./f#shapes").fails_with("cannot run nix");

    for (name, why) in [
        ("cyclic", "cycle"),
        ("forbidden", "not allowed"),
        ("large", "too large at 4008"),
        ("misspelt", "illegal reference"),
    ] {
        let report = flake.json(&format!("tearline nix ./f#{name}"), 1);
        assert!(report["refused"].as_str().unwrap().contains(why), "{report:#}");
        assert!(flake.run(&format!("nix build ./f#{name}")).stderr.contains(why));
        flake.json(&format!("tearline show {name}"), 1);
    }
    for (name, why) in [("open", "others may write"), ("privileged", "set-user-ID")] {
        assert!(flake.json(&format!("tearline nix ./f#{name}"), 1)["output"].as_str().unwrap().contains(why));
    }

    flake.0.write("f/default.nix", "((import ./flake.nix).outputs {}).packages.x86_64-linux");
    let chroot = "unset NIX_STORE_DIR NIX_STATE_DIR NIX_LOG_DIR; also store = $PWD/chroot";
    let report = flake.json(&format!("{chroot}; tearline nix f/default.nix -A broken"), 1);
    assert_eq!(report["output"], "cannot go on\n", "{report:#}");
}

#[test]
fn a_check_phase_and_the_order_of_two_jobs_are_narrowed() {
    let (_turn, flake) = (turn(), Flake::new());
    let report = flake.json("tearline nix --check ./f#checked", 1);
    assert_eq!(report["check"]["preemptions"].as_array().unwrap().len(), 1, "{report:#}");
    assert!(flake.sh("tearline where checked difference").contains("balance = seen + 100"));
    let shown = flake.json("tearline show checked", 1);
    let again = flake.json(shown["command"].as_str().unwrap(), 1);
    assert_eq!(again["check"]["failing_run"], shown["run"]);

    let report = flake.json("tearline nix --check ./f#jobs", 1);
    let failure = report["check"]["failure"].as_str().unwrap();
    assert!(failure.contains("jobs/list") && !failure.contains("same"), "{report:#}");
}

#[test]
fn symbols_come_from_a_debuginfod_server_or_a_debug_output() {
    let (_turn, flake) = (turn(), Flake::new());
    flake.sh(
        "mkdir served; cd served; cp ../f/tellers.c .; cc -g -static -pthread tellers.c; strip a.out -o ../f/stripped
         id=$(readelf -n a.out | sed -n 's|.*Build ID: \\(..\\)|\\1/|p')
         install -D a.out ../f/symbols/lib/debug/.build-id/$id.debug",
    );
    let read = |name| fs::read(flake.0.path(name)).unwrap();
    let (symbols, source) = (read("served/a.out"), read("served/tellers.c"));
    flake.sh("rm -r served");
    let server = serve(move |path| match path {
        _ if path.ends_with("/debuginfo") => Some(symbols.clone()),
        _ => path.ends_with("tellers.c").then(|| source.clone()),
    });
    let named = format!("export DEBUGINFOD_URLS={server} DEBUGINFOD_CACHE_PATH=$PWD/symbols");
    for (name, before) in [("stripped", &*named), ("joined", "nix build --no-link ./f#split.debug")] {
        flake.json(&format!("{before}; tearline nix ./f#{name}"), 0);
        let last = flake.json(&format!("tearline show {name}"), 0)["steps"].as_u64().unwrap() - 1;
        let step = format!("tearline where {name} $step | grep 'balance = seen + 100' && exit");
        flake.sh(&format!("{before}; for step in $(seq {last} -1 0); do {step}; done; exit 1"));
    }
}
