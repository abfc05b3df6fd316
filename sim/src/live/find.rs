//! From what `--target` is given to a program that the rig has been seen to drive.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::{env, thread};

use anyhow::{Context, bail, ensure};
use sha2::{Digest, Sha256};

use super::target::run_rig;
use super::{Job, Program, Seen, Target, TargetId};

/// What names our own engine.
const OUR_ENGINE: &str = "self";
const KNOWN_RELEASES: &str = "0.140.0 to 0.177.3";

/// Uses each part of the protocol once. A program that cannot get through it would pass later checks by doing nothing.
const TRIAL: &str = r#"
format = 1
steps = [
  { command = { id = "a", run = "make", escalated = true } },
  { answer = { to = "a", with = "allow-once" } },
  { call = { id = "c" } },
  { request = { id = "b", call = "c", host = "a.example" } },
  { answer = { to = "b", with = "allow-once" } },
  { finish = { call = "c" } },
  { expect = { allowed = ["a", "b"], succeeded = "c" } },
]"#;

impl Target {
    /// Finds the program, and tries the rig on it.
    pub(crate) fn find(given: &Path) -> anyhow::Result<Self> {
        ensure!(
            cfg!(target_os = "linux"),
            "--target needs Linux, for its namespaces and FUSE; run permitsim in a Linux virtual machine"
        );
        let (name, executable, program) = if given == Path::new(OUR_ENGINE) {
            ("permitsim", env::current_exe()?, Program::OurEngine)
        } else {
            let executable = native_executable(given).with_context(|| format!("--target {}", given.display()))?;
            let bundled = executable.parent().and_then(Path::parent).map(|it| it.join("codex-resources/bwrap"));
            let bubblewrap = bundled.filter(|it| it.is_file()).or_else(|| which::which("bwrap").ok());
            ("codex", executable.clone(), Program::Codex { executable, bubblewrap })
        };
        let hash = thread::spawn(move || sha256(&executable));
        let job =
            Job { program: program.clone(), scenario: TRIAL.to_owned(), seed: 0, unforeseen: None, keeps_home: false };
        let version = version_if_driven(run_rig(&job, || ())?).map_err(|why| {
            anyhow::anyhow!(
                "--target {}: this is no Codex whose protocol permitsim knows: {why}; it knows the app-server of Codex \
                 {KNOWN_RELEASES}, so give it one of those, or upgrade permitsim",
                given.display()
            )
        })?;
        let sha256 = hash.join().expect("hashing does not panic")?;
        let path = given.to_string_lossy().into_owned();
        Ok(Self { id: TargetId { name: name.to_owned(), version, sha256, path }, program, kept_home: None })
    }
}

fn version_if_driven(trial: Vec<Seen>) -> Result<String, String> {
    let mut version = None;
    for seen in trial {
        match seen {
            Seen::Version(said) => version = Some(said),
            Seen::Failure(why) => return Err(why),
            Seen::Session(_, permitsim_checker::history::SessionEvent::Start { refused: true, error }) => {
                return Err(format!("it does not start: {error}"));
            }
            Seen::Mismatch { what: why, .. } | Seen::Skipped { why, .. } => {
                return Err(format!("in a trial with one command and one request, {why}"));
            }
            _ => {}
        }
    }
    version.ok_or_else(|| "it does not answer `initialize`".to_owned())
}

fn native_executable(given: &Path) -> anyhow::Result<PathBuf> {
    const INSTALL: &str = "install Codex with `npm install -g @openai/codex`, or give the path of its executable";
    let Ok(found) = which::which(given) else { bail!("there is no such executable; {INSTALL}") };
    let found = found.canonicalize()?;
    let mut magic = Vec::new();
    File::open(&found)?.take(4).read_to_end(&mut magic)?;
    if magic == b"\x7fELF" {
        return Ok(found);
    }
    ensure!(
        found.ends_with("bin/codex.js"),
        "this is neither a native program nor Codex's npm launcher, and no script can run where every shell is a \
         stand-in; give the program that it starts"
    );
    behind_launcher(&found).with_context(|| format!("this launcher has no native program for this machine; {INSTALL}"))
}

/// npm puts it in a package of its own, beside the launcher's or below it. Early releases had it in the launcher's.
fn behind_launcher(launcher: &Path) -> Option<PathBuf> {
    let package = launcher.parent()?.parent()?;
    let native = format!("codex-linux-{}", if env::consts::ARCH == "aarch64" { "arm64" } else { "x64" });
    let packages =
        [package.join("node_modules/@openai").join(&native), package.with_file_name(&native), package.into()];
    let vendors = packages.map(|it| it.join(format!("vendor/{}-unknown-linux-musl", env::consts::ARCH)));
    let places = vendors.iter().flat_map(|vendor| ["bin/codex", "codex/codex"].map(|place| vendor.join(place)));
    places.into_iter().find(|place| place.is_file())
}

fn sha256(path: &Path) -> io::Result<String> {
    let mut hasher = Sha256::new();
    io::copy(&mut File::open(path)?, &mut hasher)?;
    Ok(format!("{:x}", hasher.finalize()))
}
