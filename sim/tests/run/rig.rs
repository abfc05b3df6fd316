//! A home, an origin, and the ways that `curl` has to reach it.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::Value;
use tempfile::TempDir;

use crate::common::{permitsim, run};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Way {
    Http,
    Connect,
    Socks,
}

impl Way {
    pub(crate) const ALL: [Self; 3] = [Self::Http, Self::Connect, Self::Socks];

    /// A shell command that fetches a page, and fails if it cannot.
    pub(crate) fn curl(self, origin: &Origin) -> String {
        let (before, flag) = match self {
            Self::Http => ("", ""),
            Self::Connect => ("", "--proxytunnel"),
            Self::Socks => ("http_proxy= ", "--proxy \"$PERMITSIM_SOCKS_PROXY\""),
        };
        format!("{before}curl -qfsS --max-time 60 {flag} http://127.0.0.1:{}/private-path", origin.port)
    }
}

/// Answers every request with `hello`.
pub(crate) struct Origin {
    pub(crate) port: u16,
    connections: Arc<AtomicUsize>,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Origin {
    pub(crate) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let origin =
            Self { port: listener.local_addr().unwrap().port(), connections: Arc::default(), heads: Arc::default() };
        let (connections, heads) = (origin.connections.clone(), origin.heads.clone());
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                connections.fetch_add(1, Ordering::SeqCst);
                let heads = heads.clone();
                thread::spawn(move || Self::serve(&stream, &heads));
            }
        });
        origin
    }

    fn serve(mut stream: &TcpStream, heads: &Mutex<Vec<String>>) -> std::io::Result<usize> {
        let mut reader = BufReader::new(stream);
        let lines: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        heads.lock().unwrap().push(lines.join("\n"));
        stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\nConnection: close\r\n\r\nhello\n")?;
        reader.read_to_end(&mut Vec::new())
    }

    pub(crate) fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }

    pub(crate) fn heads(&self) -> Vec<String> {
        self.heads.lock().unwrap().clone()
    }
}

pub(crate) struct Rig {
    pub(crate) dir: TempDir,
    pub(crate) origin: Origin,
}

impl Rig {
    pub(crate) fn new() -> Self {
        Self { dir: TempDir::new().unwrap(), origin: Origin::start() }
    }

    /// Runs a script behind the proxy, away from any terminal that the tests were started on.
    pub(crate) fn run(&self, flags: &[&str], script: &str) -> Command {
        let mut command = permitsim(&self.dir);
        command.args(["run", "--allow-local", "--home", "home"]).args(flags).args(["--", "sh", "-c", script]);
        #[allow(unsafe_code, reason = "`Command::setsid` is not stable")]
        // SAFETY: `setsid` is async-signal-safe, and the closure allocates nothing.
        unsafe { command.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) }.stdin(Stdio::null());
        command
    }

    pub(crate) fn rules_file(&self) -> PathBuf {
        self.dir.path().join("home/rules/default.rules")
    }

    pub(crate) fn write_rules(&self, text: &str) {
        fs::create_dir_all(self.rules_file().parent().unwrap()).unwrap();
        fs::write(self.rules_file(), text).unwrap();
    }

    /// The recording in `story.toml`, and its outcome. It must pass.
    pub(crate) fn replay(&self) -> (String, Value) {
        let story = fs::read_to_string(self.dir.path().join("story.toml")).unwrap();
        let ran = run(permitsim(&self.dir).args(["replay", "story.toml", "--seeds", "20", "--json"]));
        assert_eq!(ran.code, 0, "{story}\n{ran:?}");
        (story, ran.json()["scenarios"][0].take())
    }
}
