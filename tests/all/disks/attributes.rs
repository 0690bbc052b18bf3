//! Modes, owners and extended attributes.

use super::{Case, GREEN, RED, c, explanation};

#[test]
fn a_mode_that_is_set_after_the_rename_can_be_lost() {
    let program = "umask 022; echo key > t; sync t; mv t f; chmod 600 f; sync f .";
    let case = Case { options: "", setup: "", check: "test ! -e f || test $(stat -c%a f) = 600", program };
    case.is(RED);
    Case { program: "umask 022; echo key > t; chmod 600 t; sync t; mv t f; sync .", ..case }.is(GREEN);
}

#[test]
fn only_fsync_makes_a_mode_durable() {
    let program = "chmod 755 f; sync f; : > ready; sync .";
    let case = Case { options: "", setup: "echo x > f", check: "test ! -e ready || test -x f", program };
    case.is(GREEN);
    let data_only = Case { program: "chmod 755 f; sync -d f; : > ready; sync .", ..case };
    let explained = explanation(&data_only.is(RED));
    assert_eq!(
        explained["advice"][0]["sentence"],
        "fsync the file `f` after `give f mode 755` and before `create ready`"
    );
    assert_eq!(explained["proof"]["verdict"], "green", "{explained}");
    // ext4's journal has the mode before the name.
    Case { options: "--model ordered", ..data_only }.is(GREEN);
    for (flag, status) in [("sync", GREEN), ("dsync", RED)] {
        let program = format!("chmod 755 f; echo y | dd of=f conv=notrunc oflag={flag} status=none; : > ready; sync .");
        Case { program: &program, ..case }.is(status);
    }
}

#[test]
fn a_directory_has_its_mode_as_a_file_does() {
    let case =
        Case { options: "", setup: "mkdir -m 755 d; chmod 755 .", check: "stat -c%a . d", program: "chmod 700 d ." };
    assert_eq!(case.endings(), ["700 700", "700 755", "755 700", "755 755"]);
    assert_eq!(Case { program: "chmod 700 d .; sync d", ..case }.endings(), ["700 700", "755 700"]);
}

#[test]
fn extended_attributes_are_kept_from_the_set_up_and_pending_when_changed() {
    let (_one, setup) = c(
        r#"close(creat("f", 0644)); OK(setxattr("f", "user.a", "old", 3, 0)); OK(setxattr("f", "user.b", "b", 1, 0));"#,
    );
    let (_two, program) =
        c(r#"int f = open("f", O_RDWR); OK(fsetxattr(f, "user.a", "new", 3, 0)); OK(removexattr("f", "user.b"));
        OK(fdatasync(f));"#);
    let (_three, check) = c(r#"char a[9] = "", b[9] = ""; int f = open("f", O_RDONLY);
        fgetxattr(f, "user.a", a, 8); fgetxattr(f, "user.b", b, 8); printf("%s%s", a, b);"#);
    let case = Case { options: "", setup: &setup, check: &check, program: &program };
    assert_eq!(case.endings(), ["new", "newb", "old", "oldb"]);
}

/// Only root can give a file away. Anyone else is refused, and that is no operation.
#[test]
fn an_owner_is_pending_until_it_is_synced() {
    let program = "chown 1234:1234 f; chown -h 1234 link; echo > g";
    let case =
        Case { options: "", setup: "echo > f; ln -s g link", check: "ls; find f link -uid 1234 -printf +%p", program };
    let owned = case.endings().iter().filter(|ending| ending.starts_with("f g link")).count();
    assert_eq!(owned, if nix::unistd::geteuid().is_root() { 4 } else { 1 });
}

#[test]
fn a_mode_that_an_ignored_file_was_given_is_pending_when_it_moves_in() {
    let program = "umask 022; echo key > t; sync t; chmod 600 t; mv t f; sync .";
    let case = Case { options: "--ignore t", setup: "", check: "stat -c%a f; true", program };
    assert_eq!(case.endings(), ["600", "644"]);
    assert_eq!(
        Case { program: "umask 022; echo key > t; chmod 600 t; sync t; mv t f; sync .", ..case }.endings(),
        ["600"]
    );
}

#[test]
fn a_mode_that_shuts_an_ordinary_user_out_splits_classes() {
    use crate::earned::{ORDINARY_USER, behind};
    use crate::harness::Project;
    let program = "chmod 600 d; sync; chmod 700 d; echo y 1<> d/f; echo x 1<> d/f; sync";
    let hidden = Case { options: "", setup: "mkdir d; echo x > d/f", check: "! cat d/f || grep -q x d/f", program };
    let program = r#"python3 -S -c 'import os; os.setxattr("f", "user.a", b"1")'; chmod 200 f; chmod 644 f; echo >> f"#;
    for (case, status) in [(hidden, RED), (Case { setup: "echo > f", check: "test -s f", program, ..hidden }, GREEN)] {
        let ended = behind(ORDINARY_USER, &Project::new(), &case.line());
        assert_eq!(ended.status, status, "{ended:?}");
    }
}
