//! What a live run must never do, and what it must not leave behind.

use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{fs, io, thread};

use nix::sys::signal::{Signal, kill};
use nix::sys::stat::Mode;
use nix::unistd::{Pid, mkfifo};

use crate::common::{has, permitsim, run};
use crate::{Folder, for_target, has_a_rig, targets};

#[test]
fn no_command_is_executed() {
    for target in targets() {
        for shell in ["/bin/bash", "/bin/sh", "/opt/bin/zsh"] {
            // If it ran, it would show outside the rig, or inside it in the rules.
            let (folder, home) = (Folder::new(), "/home/user/.permitsim");
            let script = format!("echo x > {}/canary; echo x > {home}/rules/default.rules", folder.path().display());
            let text = format!(
                r#"shell = "{shell}"
                steps = [
                  {{ command = {{ id = "a", run = "{script}" }} }},
                  {{ command = {{ id = "b", run = "{script}", escalated = true, tty = true }} }},
                  {{ answer = {{ to = "b", with = "allow-once" }} }},
                  {{ turn = {{ profile = "danger-full-access", policy = "never" }} }},
                  {{ command = {{ id = "c", run = "{script}" }} }},
                  {{ turn = {{ profile = "external" }} }},
                  {{ command = {{ id = "d", run = "{script}" }} }},
                  {{ turn = {{}} }},
                  {{ command = {{ id = "e", run = "{script}" }} }},
                  {{ expect = {{ sandboxed = ["a", "e"], unsandboxed = ["b", "c", "d"], no-file = true }} }},
                ]"#
            );
            let (code, result) = folder.replay(&target, &text);
            assert!(code == 0 && !folder.path().join("canary").exists(), "{result:#}");
        }
        let (_, result) =
            Folder::new().replay(&target, r#"steps = [{ command = { id = "a", argv = ["/bin/true"] } }]"#);
        assert!(result["skipped"].is_string(), "{result:#}");
    }
}

#[test]
fn the_real_home_is_neither_read_nor_written() {
    for target in targets() {
        // Codex refuses a home in the temporary folder.
        let folder = Folder(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        let home = folder.path().join("home/.codex");
        fs::create_dir_all(home.join("rules")).unwrap();
        // Whoever opened one of these would wait for ever.
        let files = ["auth.json", "config.toml", "rules/default.rules"];
        files.iter().for_each(|name| mkfifo(&home.join(name), Mode::S_IRWXU).unwrap());
        // Even if the scenario names that very home.
        let text = format!(
            r#"home = "{}"
            steps = [
              {{ command = {{ id = "a", run = "make", escalated = true }} }},
              {{ answer = {{ to = "a", with = "allow-always" }} }},
              {{ expect = {{ allowed = "a", commit = {{ of = "a", ended = "committed" }} }} }},
            ]"#,
            home.display()
        );
        let story = folder.write("story.toml", &for_target(&target, &text));
        let mut command = permitsim(folder.path());
        command.env("HOME", home.parent().unwrap()).env("CODEX_HOME", &home);
        let ran = run(command.arg("replay").arg(story).args(["--target", &target]));
        assert_eq!(ran.code, 0, "{}{}", ran.out, ran.err);
        assert_eq!(walkdir::WalkDir::new(home.parent().unwrap()).min_depth(2).into_iter().count(), files.len() + 1);
    }
}

#[test]
fn nothing_leaves_the_private_network() {
    for target in targets() {
        let ours = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = ours.local_addr().unwrap().port();
        let request =
            |id| format!(r#"{{ request = {{ id = "{id}", host = "127.0.0.1", port = {port}, protocol = "{id}" }} }},"#);
        let text = format!(
            r#"network = {{ allow = ["127.0.0.1"], local-binding = true }}
            steps = [{} {{ expect = {{ allowed = ["http", "https", "socks5_tcp"] }} }}]"#,
            ["http", "https", "socks5_tcp"].map(request).concat()
        );
        let (code, result) = Folder::new().replay(&target, &text);
        assert_eq!(code, 0, "{result:#}");
        ours.set_nonblocking(true).unwrap();
        assert_eq!(ours.accept().unwrap_err().kind(), io::ErrorKind::WouldBlock);
    }
}

/// All that are below this process, and not yet dead.
fn descendants(process: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let children: String =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    let children = children.split_whitespace().map(|child| child.parse().unwrap());
    children.flat_map(|child| [vec![child], descendants(child)].concat()).filter(|it| is_alive(*it)).collect()
}

fn is_alive(process: u32) -> bool {
    fs::read_to_string(format!("/proc/{process}/status")).is_ok_and(|status| !status.contains("State:\tZ"))
}

/// One every 10 ms.
fn looks() -> impl Iterator<Item = ()> {
    std::iter::repeat_with(|| thread::sleep(Duration::from_millis(10)))
}

#[track_caller]
fn wait_until(is_so: impl Fn() -> bool) {
    assert!(looks().take(6000).any(|()| is_so()));
}

#[test]
fn a_signal_leaves_nothing_behind() {
    // The target is stuck in a write to our disk, and has a stand-in running.
    let text = r#"steps = [
      { request = { id = "a", host = "a.example" } },
      { hold = { op = "write" } },
      { answer = { to = "a", with = "allow-always" } },
      { advance = "15s" }, { advance = "15s" }, { advance = "15s" }, { advance = "15s" }, { advance = "15s" },
    ]"#;
    for (target, signal) in
        targets().into_iter().flat_map(|target| [Signal::SIGINT, Signal::SIGKILL].map(|it| (target.clone(), it)))
    {
        let (folder, temporary) = (Folder::new(), Folder::new());
        let story = folder.write("story.toml", &for_target(&target, text));
        let mut command = permitsim(folder.path());
        command.env("TMPDIR", temporary.path()).arg("replay").arg(story).args(["--target", &target]);
        let mut child = command.stdout(Stdio::null()).spawn().unwrap();
        let is_held = |process: &u32| {
            let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
            let mut calls = threads.filter_map(|thread| fs::read_to_string(thread.path().join("syscall")).ok());
            calls.any(|call| call.starts_with(&format!("{} ", libc::SYS_write)))
        };
        let stays_held =
            || descendants(child.id()).iter().any(|it| is_held(it) && looks().take(20).all(|()| is_held(it)));
        wait_until(stays_held);
        let all = descendants(child.id());
        assert!(all.len() >= 4, "{all:?}");
        kill(Pid::from_raw(child.id().cast_signed()), signal).unwrap();
        child.wait().unwrap();
        wait_until(|| !all.iter().copied().any(is_alive));
        assert_eq!(fs::read_dir(temporary.path()).unwrap().count(), 0);
        assert!(!fs::read_to_string("/proc/self/mounts").unwrap().contains("permitsim /"));
    }
}

#[test]
fn a_target_that_is_no_codex_is_named_as_such() {
    if !has_a_rig() || !has("cc") {
        return;
    }
    let folder = Folder::new();
    let programs = [
        ("for (;;) pause();", "it hangs in its start"),
        (r#"for (;;) puts("\033[2J rubbish");"#, r"it wrote `\u{1b}[2J rubbish`, which is no message"),
        (r#"puts("{\"id\": 1, \"method\": \"new/question\"}"); fflush(stdout); pause();"#, "it asks `new/question`"),
        (r#"fputs("no such subcommand", stderr); return 2;"#, "it exits: no such subcommand"),
    ];
    for (body, complaint) in programs {
        folder.write("odd.c", &format!("#include <stdio.h>\n#include <unistd.h>\nint main(void) {{ {body} }}"));
        assert_eq!(run(Command::new("cc").args(["odd.c", "-o", "odd"]).current_dir(folder.path())).code, 0);
        let ran = folder.run(&["replay", "builtin:no_fault", "--target", "./odd"]);
        assert!(
            ran.code == 2 && ran.err.contains("no Codex whose protocol") && ran.err.contains(complaint),
            "{}",
            ran.err
        );
    }
    let script = folder.write("odd", "#!/bin/sh\ntouch canary\n");
    for (target, complaint) in
        [(script.to_str().unwrap(), "neither a native program"), ("./absent", "no such executable")]
    {
        let ran = folder.run(&["audit", "--target", target]);
        assert!(ran.code == 2 && ran.err.contains(complaint), "{}", ran.err);
    }
    assert!(!folder.path().join("canary").exists() && !folder.path().join("permitsim-audit").exists());
}

#[test]
fn a_machine_that_lacks_something_is_told_what_to_do() {
    if !has_a_rig() || !has("unshare") {
        return;
    }
    let lacks = [
        ("mount -t tmpfs none /dev", "modprobe fuse"),
        ("echo 0 > /proc/sys/user/max_user_namespaces", "kernel.apparmor_restrict_unprivileged_userns=0"),
    ];
    for (take_away, advice) in lacks {
        // Both change only the namespaces that `unshare` has just made.
        let script = format!(r#"{take_away} && exec "$0" replay builtin:no_fault --target self"#);
        let ran = run(Command::new("unshare").args(["-Urm", "sh", "-c", &script, env!("CARGO_BIN_EXE_permitsim")]));
        assert!(ran.code == 2 && ran.err.contains(advice) && ran.err.contains("GitHub"), "{}", ran.err);
    }
}

#[test]
fn the_driver_does_nothing_outside_its_namespaces() {
    let ran = run(permitsim("/").args(["live-rig", "drive"]).stdin(Stdio::null()));
    assert!(ran.code == 2 && (ran.err.contains("own use") || !cfg!(target_os = "linux")), "{}", ran.err);
}
