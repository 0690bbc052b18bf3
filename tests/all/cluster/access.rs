//! Credentials and TLS.

use super::rig::{Process, Server, holds};
use super::{WRITES, project};
use crate::harness::{Ended, Project};
use std::process::Command;
use tearline::internals::Sections;

const SECRET: &str = "opensesame-4471";

/// With a tiny budget and no worker, a coordinator that is let in ends incomplete.
fn knock(here: &Project, server: &Server, options: &str) -> Ended {
    here.run(&format!("pool tiny --budget 1ms --nats {} {options}", server.url))
}

#[test]
fn a_wrong_token_gets_a_clear_error_and_the_right_one_is_kept_nowhere() {
    let (server, here) = (Server::start(&format!("authorization {{ token: \"{SECRET}\" }}")), project());
    here.write("wrong", "letmein-9902");
    for line in ["worker", "worker --nats-token-file wrong", "pool tiny --nats-token-file wrong"] {
        let ended = here.run(&format!("{line} --nats {}", server.url));
        ended.is_refusal("refuses the credentials");
        assert!(!ended.stderr.contains("letmein"));
    }
    let ended = here.run(&format!("worker --nats {}", server.url.replace("//", &format!("//{SECRET}@"))));
    ended.is_refusal("the --nats URL has credentials");
    assert!(!ended.stderr.contains(SECRET) && !here.path(".tearline").exists());
    here.run("worker").is_refusal("--nats URL");
    knock(&here, &server, "--env TEARLINE_NATS_TOKEN").is_refusal("never get the server's credentials");

    here.write("token", format!("\u{feff}{SECRET}\r\n"));
    let worker = server.worker(&here, "--allow-commands --nats-token-file token");
    // Each prints its environment, and a red state keeps what its check printed.
    let judge = "--setup 'touch a b c d; env > seen' --check 'env; sh $TEARLINE_ROOT/check.sh'";
    let mut command = here.command(&format!("run --json --name it --tear none {judge} --nats {} {WRITES}", server.url));
    command.env("TEARLINE_NATS_TOKEN", SECRET);
    let report = Process::start(command).report(1);
    here.json("export it it.export", 0);
    let sections = Sections::unpack(std::fs::File::open(here.path("it.export")).unwrap(), 64).unwrap();
    let exported: String = sections.0.values().map(|bytes| String::from_utf8_lossy(bytes)).collect();
    assert!(exported.contains("HOME=/nonexistent") && exported.contains("PAGER=cat"));
    assert!(![exported, report.to_string(), worker.log()].iter().any(|text| text.contains(SECRET)));
    assert!(!holds(&here.path(".tearline"), SECRET) && !holds(&server.folder.path("data"), SECRET));
}

#[test]
fn a_user_gets_in_by_password_and_a_key_by_its_seed() {
    // A pair made for this test, which opens nothing else.
    let (seed, public) = (
        "SUADTYRBGWEWAF3RMSEDM324SJTHXTTFSILZHN7R2P7MPXYJISIRQGO2PE",
        "UCKPZU75TM3QWFTMPSZEFBFNFWNXAGGCB2ACDWVLUCS4NASSULY2DXAN",
    );
    let users = format!("authorization {{ users: [{{ user: ci, password: \"{SECRET}\" }}, {{ nkey: {public} }}] }}");
    let (server, here) = (Server::start(&users), project());
    here.write("password", SECRET);
    here.write("seed", format!("{seed}\n"));
    assert_eq!(knock(&here, &server, "--nats-user ci --nats-password-file password").status, 3);
    assert_eq!(knock(&here, &server, "--nats-nkey seed").status, 3);
    knock(&here, &server, "--nats-user ci --nats-password-file seed").is_refusal("refuses the credentials");
    knock(&here, &server, "--nats-user ci").is_refusal("go together");
    knock(&here, &server, "--nats-creds password").is_refusal("cannot use password");
    knock(&here, &server, "--nats-nkey missing").is_refusal("cannot read missing");
}

#[test]
fn tls_checks_the_server_and_presents_a_client_certificate() {
    let here = project();
    let signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
    for (name, options) in [("ca", ""), ("stranger", ""), ("server", signed), ("client", signed)] {
        let key = format!("-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key");
        let line = format!("req -x509 {key} -out {name}.pem -subj /CN={name} {options}");
        let made = Ended::of(Command::new("openssl").args(line.split_whitespace()).current_dir(here.0.path()));
        assert_eq!(made.status, 0, "{made:?}");
    }
    let [pem, key, ca] = ["server.pem", "server.key", "ca.pem"].map(|name| here.path(name));
    let server = Server::start(&format!(
        "tls {{ cert_file: {pem:?}, key_file: {key:?}, ca_file: {ca:?}, verify: true, timeout: 30 }}"
    ));
    let client = "--nats-cert client.pem --nats-key client.key";
    knock(&here, &server, &format!("--nats-ca stranger.pem {client}")).is_refusal("certificate");
    knock(&here, &server, "--nats-ca ca.pem").is_refusal("cannot connect");
    knock(&here, &Server::start(""), "--nats-ca ca.pem").is_refusal("TLS");

    let _worker = server.worker(&here, &format!("--nats-ca ca.pem {client}"));
    let mut command = here.command(&format!("pool tiny --json --nats {}", server.url.replace("nats:", "tls:")));
    command.envs(
        [("CA", "ca.pem"), ("CERT", "client.pem"), ("KEY", "client.key")]
            .map(|(name, file)| (format!("TEARLINE_NATS_{name}"), file)),
    );
    assert_eq!(Process::start(command).report(0)["verdict"], "green");
}

#[test]
fn a_publish_that_the_server_denies_is_an_error_with_its_cause() {
    for subject in ["tearline.pieces.>", "tearline.runs", "$JS.API.>"] {
        let user = format!("{{ user: ci, password: x, permissions: {{ publish: {{ deny: [\"{subject}\"] }} }} }}");
        let (server, here) = (Server::start(&format!("authorization {{ users: [{user}] }}")), project());
        here.write("password", "x");
        let login = format!("--nats {} --nats-user ci --nats-password-file password", server.url);
        let ended = here.run(&format!("pool tiny --backend reference --budget 60s {login}"));
        assert!(ended.status == 2 && ended.stderr.contains("Permissions Violation for Publish"), "{subject} {ended:?}");
    }
}
