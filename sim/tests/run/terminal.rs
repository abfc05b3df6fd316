//! The prompt, in a pseudo-terminal.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::process::Child;

use nix::poll::{PollFd, PollFlags, poll};

use crate::common::has;
use crate::rig::{Rig, Way};

const CUE: &str = "answer [deny]: ";
const QUESTION: &str = "may the command reach";

/// Not to the screen, where a question could land in the middle of one of curl's lines.
const LOGGED: &str = "-v 2>>log";

fn until_logged(text: &str, times: u32) -> String {
    format!("touch log; until [ $(grep -o '{text}' log | wc -l) -ge {times} ]; do sleep 0.02; done")
}

struct Terminal {
    child: Child,
    keyboard: File,
    screen: String,
    read_to: usize,
}

impl Terminal {
    fn start(rig: &Rig, script: &str) -> Self {
        let pty = nix::pty::openpty(None, None).unwrap();
        let side = || pty.slave.try_clone().unwrap();
        let mut command = rig.run(&["--record", "story.toml"], script);
        let child = command.stdin(side()).stdout(side()).stderr(side()).spawn().unwrap();
        Self { child, keyboard: pty.master.into(), screen: String::new(), read_to: 0 }
    }

    /// Reads until the screen shows what it is waiting for.
    fn wait_until(&mut self, is_shown: impl Fn(&str) -> bool) {
        while !is_shown(&self.screen) {
            let mut waiting = [PollFd::new(std::os::fd::AsFd::as_fd(&self.keyboard), PollFlags::POLLIN)];
            assert_eq!(poll(&mut waiting, 60_000u16), Ok(1), "nothing more came after:\n{}", self.screen);
            let mut bytes = [0; 4096];
            let length = self.keyboard.read(&mut bytes).expect(&self.screen);
            self.screen += &String::from_utf8_lossy(&bytes[..length]);
        }
    }

    fn wait_for(&mut self, text: &str) {
        let from = self.read_to;
        self.wait_until(|screen| screen[from..].contains(text));
        self.read_to += self.screen[from..].find(text).unwrap() + text.len();
    }

    fn answer(&mut self, line: &str) {
        self.wait_for(CUE);
        writeln!(self.keyboard, "{line}").unwrap();
    }

    /// All that was shown. Each script ends by saying `finished`.
    fn end(mut self) -> String {
        self.wait_for("finished");
        assert!(self.child.wait().unwrap().success(), "{}", self.screen);
        self.screen
    }
}

#[test]
fn each_answer_shows_its_scope_and_has_it() {
    if !has("curl") {
        return;
    }
    let rig = Rig::new();
    let [http, connect, socks] = Way::ALL.map(|way| way.curl(&rig.origin));
    let script = [&*http; 5].into_iter().chain([&*connect; 2]).chain([&*socks, &*http, "echo finished"]);
    let mut terminal = Terminal::start(&rig, &script.collect::<Vec<_>>().join("; "));
    // The fifth request is covered by the session, the seventh by its rule, and the last is denied by the eighth's.
    ["yes please", "o", "", "deny", "Session", "always", "never"].into_iter().for_each(|line| terminal.answer(line));
    let screen = terminal.end();
    assert_eq!((screen.matches(QUESTION).count(), rig.origin.connections()), (6, 5), "{screen}");
    for shown in [
        "type once, session, always, deny or never",
        &format!("allow http://127.0.0.1:{} until the command ends", rig.origin.port),
        "allow 127.0.0.1 over https, on every port",
        "refuse 127.0.0.1 over every protocol, on every port",
    ] {
        assert!(screen.contains(shown), "{shown} is not in:\n{screen}");
    }
    assert_eq!(fs::read_to_string(rig.rules_file()).unwrap().lines().count(), 2);
    assert_eq!(rig.replay().1["prompts"], 6);
}

#[test]
fn fifty_parallel_requests_cause_one_prompt() {
    if !has("curl") {
        return;
    }
    // "Once" covers only those that are held by then. curl does not say when it has sent a SOCKS5 request.
    for (way, sent, answer) in
        [(Way::Http, "> GET ", "once"), (Way::Connect, "> CONNECT ", "once"), (Way::Socks, "Trying ", "session")]
    {
        let rig = Rig::new();
        rig.write_rules("network_rule(host=\"localhost\", protocol=\"http\", decision=\"deny\")\n");
        let fifty = format!("{}'[1-50]' --parallel --parallel-immediate --parallel-max 50", way.curl(&rig.origin));
        // The proxy takes requests in order, so its refusal of a later one shows that it has read the fifty.
        let later = format!("{}; curl -qs http://localhost:{}/", until_logged(sent, 50), rig.origin.port);
        let mut terminal = Terminal::start(&rig, &format!("{fifty} {LOGGED} & {later}; wait $! && echo finished"));
        terminal.wait_until(|screen| screen.contains("denied http://localhost"));
        assert_eq!(rig.origin.connections(), 0);
        terminal.answer(answer);
        let screen = terminal.end();
        assert_eq!((screen.matches(QUESTION).count(), rig.origin.heads().len()), (1, 50), "{way:?}: {screen}");
        assert_eq!(rig.replay().1["prompts"], 1);
    }
}

#[test]
fn never_settles_the_questions_that_wait_behind_it() {
    if !has("curl") {
        return;
    }
    let rig = Rig::new();
    let [http, connect] = [Way::Http, Way::Connect].map(|way| way.curl(&rig.origin));
    let both_sent = until_logged(" HTTP/1.1", 2);
    let script = format!("{http} {LOGGED} & {connect} {LOGGED} & {both_sent}; echo both sent; wait; echo finished");
    let mut terminal = Terminal::start(&rig, &script);
    terminal.wait_until(|screen| screen.contains("both sent"));
    terminal.answer("never");
    assert_eq!((terminal.end().matches(QUESTION).count(), rig.origin.connections()), (1, 0));
    rig.replay();
}

#[test]
fn what_is_typed_for_a_withdrawn_question_answers_no_other() {
    if !has("curl") {
        return;
    }
    let rig = Rig::new();
    let curl = Way::Http.curl(&rig.origin);
    let wait = |file| format!("until [ -e {file} ]; do sleep 0.02; done");
    let script = format!("{curl} & {}; kill $!; {}; {curl}; echo finished", wait("asked"), wait("typed"));
    let mut terminal = Terminal::start(&rig, &script);
    terminal.wait_for(CUE);
    File::create(rig.dir.path().join("asked")).unwrap();
    terminal.wait_for("that question is withdrawn");
    writeln!(terminal.keyboard, "always").unwrap();
    terminal.wait_for("always");
    File::create(rig.dir.path().join("typed")).unwrap();
    terminal.answer("deny");
    terminal.end();
    assert_eq!(rig.origin.connections(), 0);
    assert!(rig.replay().0.contains("disconnect = \"r1\""));
}
