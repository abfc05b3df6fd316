//! `permitsim run`, with real `curl` and an origin of the test's own on loopback.

#[path = "../common/mod.rs"]
mod common;
mod rig;
mod saving;
mod terminal;

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use common::{has, permitsim, run};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rig::{Origin, Rig, Way};

#[test]
fn curl_gets_through_on_an_allow_and_the_origin_sees_no_credentials() {
    if !has("curl") {
        return;
    }
    for way in Way::ALL {
        let rig = Rig::new();
        let ran = run(&mut rig.run(&["--answer", "once"], &way.curl(&rig.origin)));
        assert_eq!((ran.code, &*ran.out, &*ran.err), (0, "hello\n", ""), "{way:?}");
        let [head] = &rig.origin.heads()[..] else { panic!("{way:?}: {:?}", rig.origin.heads()) };
        assert!(head.starts_with("GET /private-path ") && !head.to_lowercase().contains("proxy-"), "{head}");
    }
}

#[test]
fn a_refusal_says_why_and_nothing_reaches_the_origin() {
    if !has("curl") {
        return;
    }
    for way in Way::ALL {
        let rig = Rig::new();
        let mut as_local = permitsim(&rig.dir);
        as_local.args(["run", "--home", "home", "--answer", "once", "--", "sh", "-c", &way.curl(&rig.origin)]);
        for (mut command, why) in [
            (rig.run(&["--answer", "deny"], &way.curl(&rig.origin)), "the answer was to deny it"),
            (rig.run(&[], &way.curl(&rig.origin)), "there is no terminal to ask on; decide with --answer"),
            (as_local, "pass --allow-local"),
        ] {
            let ran = run(&mut command);
            assert!(ran.code != 0 && ran.err.contains(why), "{way:?}: {ran:?}");
        }
        assert_eq!(rig.origin.connections(), 0);
    }
}

#[test]
fn after_a_refusal_the_command_goes_on_to_another_host() {
    if !has("curl") {
        return;
    }
    let rig = Rig::new();
    rig.write_rules("network_rule(host=\"localhost\", protocol=\"http\", decision=\"deny\")\n");
    let script = format!("curl -qsi http://localhost:{}/; {}", rig.origin.port, Way::Http.curl(&rig.origin));
    let ran = run(&mut rig.run(&["--answer", "session"], &script));
    assert!(ran.out.starts_with("HTTP/1.1 403") && ran.out.contains("x-proxy-error: blocked-by-denylist"), "{ran:?}");
    assert!(ran.code == 0 && ran.out.ends_with("hello\n") && rig.origin.connections() == 1, "{ran:?}");
}

#[test]
fn the_proxy_variables_are_set_in_both_cases_and_the_exceptions_cleared() {
    let rig = Rig::new();
    let own = [
        ("no_proxy", "*"),
        ("NO_PROXY", "*"),
        ("HTTPS_PROXY", "http://elsewhere"),
        ("Npm_Config_Proxy", "http://elsewhere"),
    ];
    let refused = run(rig.run(&[], "env").envs(own));
    assert!(
        refused.code == 2 && refused.out.is_empty() && refused.err.contains("HTTPS_PROXY names a proxy"),
        "{refused:?}"
    );

    let ran = run(rig.run(&["--bypass-upstream"], "env").envs(own));
    let usual = ["http_proxy", "https_proxy", "all_proxy", "npm_config_https_proxy"]
        .into_iter()
        .flat_map(|it| [it.to_owned(), it.to_uppercase()]);
    for name in usual.chain(["PIP_PROXY", "CARGO_HTTP_PROXY"].map(str::to_owned)) {
        let value = ran.out.lines().find_map(|line| line.strip_prefix(&format!("{name}="))).unwrap();
        assert!(value.starts_with("http://") && value.contains("@127.0.0.1:"), "{name}={value}");
    }
    assert!(ran.out.contains("NODE_USE_ENV_PROXY=1\n") && !ran.out.contains("elsewhere"));
    assert!(!ran.out.lines().any(|line| line.to_lowercase().starts_with("no_proxy=")));
}

#[test]
fn signals_reach_the_command_and_its_status_is_ours() {
    let rig = Rig::new();
    assert_eq!(run(&mut rig.run(&[], "exit 7")).code, 7);
    for (script, code) in
        [("trap 'exit 9' TERM; echo ready; while :; do sleep 0.05; done", 9), ("echo; exec sleep 60", 143)]
    {
        let mut child = rig.run(&["--record", "story.toml"], script).stdout(Stdio::piped()).spawn().unwrap();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        kill(Pid::from_raw(child.id().cast_signed()), Signal::SIGTERM).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(code));
        fs::remove_file(rig.dir.path().join("story.toml")).unwrap();
    }
}

#[test]
fn what_cannot_work_is_refused_before_the_command_starts() {
    let rig = Rig::new();
    let missing = run(permitsim(&rig.dir).args(["run", "--home", "home", "--", "./no-such-program"]));
    assert!(missing.code == 2 && missing.err.contains("cannot start ./no-such-program"), "{missing:?}");
    for place in ["missing/story.toml", ".", "/dev/null", "team.rules"] {
        let ran = run(&mut rig.run(&["--record", place], "echo started"));
        assert!(ran.code == 2 && ran.out.is_empty() && ran.err.contains("give --record another file"), "{ran:?}");
    }
    rig.write_rules("network_rule(host=\"a.example\", proto");
    let ran = run(&mut rig.run(&[], "echo started"));
    assert!(ran.code == 2 && ran.out.is_empty() && ran.err.contains("default.rules:1:"), "{ran:?}");
}

#[test]
fn a_recording_outlives_its_folder() {
    let rig = Rig::new();
    fs::create_dir(rig.dir.path().join("build")).unwrap();
    let ran = run(rig.run(&["--record", "build/story.toml"], "rmdir build").env("TMPDIR", rig.dir.path()));
    let (_, place) = ran.err.trim().trim_end_matches(" instead").split_once("the recording is in ").expect(&ran.err);
    assert_eq!((ran.code, run(permitsim("/").args(["replay", place])).code), (2, 0));
}

#[test]
fn a_recording_is_private_holds_no_path_or_header_and_replays() {
    if !has("curl") {
        return;
    }
    let (rig, other) = (Rig::new(), Origin::start());
    let mut script =
        Way::ALL.map(|way| way.curl(&rig.origin) + " -H 'X-Secret: private-header' -d private-body").to_vec();
    script.push(Way::Http.curl(&other) + " -X private-method");
    let ran = run(&mut rig.run(&["--answer", "always", "--record", "story.toml"], &script.join(" && ")));
    assert_eq!(ran.code, 0, "{ran:?}");

    let (story, replayed) = rig.replay();
    assert!(!story.contains("private") && !story.contains(rig.dir.path().to_str().unwrap()), "{story}");
    assert_eq!((story.matches("allowed = ").count(), &replayed["prompts"]), (4, &3.into()), "{story}");
    assert_eq!(rig.dir.path().join("story.toml").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn git_goes_through_the_proxy_whatever_its_own_setting_and_is_not_turned_away_first() {
    if !common::has("git") {
        return;
    }
    let rig = Rig::new();
    std::fs::write(rig.dir.path().join("gitconfig"), "[http]\nproxy = \"\"\n").unwrap();
    let script = format!("git ls-remote http://127.0.0.1:{}/repository", rig.origin.port);
    let with = |answer| {
        run(rig.run(&["--answer", answer], &script).env("GIT_CONFIG_GLOBAL", rig.dir.path().join("gitconfig")))
    };
    assert!(with("deny").err.contains("permitsim: denied") && rig.origin.connections() == 0);
    assert!(!with("once").err.contains("credentials") && rig.origin.connections() > 0);
}

#[test]
fn no_setting_of_git_for_a_url_or_from_its_command_line_gets_around_the_proxy() {
    if !common::has("git") {
        return;
    }
    let rig = Rig::new();
    let url = format!("http://127.0.0.1:{}/", rig.origin.port);
    let script = format!("git ls-remote {url}repository");
    std::fs::write(rig.dir.path().join("gitconfig"), format!("[http \"{url}\"]\nproxy = {url}\n")).unwrap();
    let given = format!("'http.proxy={url}'");
    for (name, value) in
        [("GIT_CONFIG_GLOBAL", rig.dir.path().join("gitconfig")), ("GIT_CONFIG_PARAMETERS", given.into())]
    {
        let ran = run(rig.run(&["--answer", "deny"], &script).env(name, value));
        assert!(
            ran.err.contains("permitsim: denied") && ran.err.contains("git's proxy setting is replaced"),
            "{ran:?}"
        );
        assert_eq!(rig.origin.connections(), 0);
    }
}

#[test]
fn a_node_whose_fetch_ignores_the_proxy_is_warned_of() {
    let rig = Rig::new();
    let node = rig.dir.path().join("node");
    for (version, is_old) in
        [("20.20.2", true), ("22.20.0", true), ("22.21.0", false), ("23.11.1", true), ("24.0.0", false)]
    {
        std::fs::write(&node, format!("#!/bin/sh\necho v{version}\n")).unwrap();
        std::fs::set_permissions(&node, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
        let ran = run(common::permitsim(&rig.dir).args(["run", "--home", "home", "--", "./node"]));
        assert_eq!((ran.code, ran.err.contains("ignores every proxy")), (0, is_old), "{version}");
    }
}

#[test]
fn the_lock_that_emacs_leaves_beside_a_rule_file_stops_nothing() {
    let rig = Rig::new();
    rig.write_rules("");
    std::os::unix::fs::symlink("me@host.1:2", rig.rules_file().with_file_name(".#default.rules")).unwrap();
    assert_eq!(run(&mut rig.run(&[], "true")).code, 0);
    assert_eq!(run(common::permitsim(&rig.dir).args(["rules", "list", "--home", "home"])).code, 0);
}
