//! Seeded scripts, and a real shell to say what they run.

/// `count` scripts of up to `longest` of the `pieces` each.
pub(super) fn scripts(seed: u64, count: usize, longest: usize, pieces: &[&str]) -> Vec<String> {
    let mut random = Random(seed);
    (0..count).map(|_| (0..=random.below(longest)).map(|_| random.pick(pieces)).collect()).collect()
}

pub(super) struct Random(pub(super) u64);

impl Random {
    pub(super) fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound
    }

    pub(super) fn pick<'a>(&mut self, pieces: &[&'a str]) -> &'a str {
        pieces[self.below(pieces.len())]
    }
}

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Shell {
    Bash,
    Zsh,
}

/// For each script, the argvs that the shell tries to execute, sorted. Each reports success. `None` if the machine lacks the
/// shell, or has only the old bash of macOS; under `.ci/run`, which installs both, that fails.
///
/// Nothing real can run: the `PATH` is an empty scratch directory, and the scripts may name made-up programs only.
#[allow(clippy::disallowed_types, clippy::disallowed_methods, clippy::disallowed_macros)]
pub(super) fn run_by(shell: Shell, scripts: &[String]) -> Option<Vec<Vec<Vec<String>>>> {
    const DRIVER: &str = r#"
        PATH=$PWD/none FUNCNEST=9 LC_ALL=C.UTF-8
        command_not_found_handle() {
            local IFS=$'\37' line end=$'\35'
            line="$NUMBER$IFS$*"
            printf '%s\36' "${line//$'\n'/$end}" >&9
        }
        command_not_found_handler() { command_not_found_handle "$@"; }
        NUMBER=0
        while IFS= read -r -d '' SCRIPT; do
            (eval -- "$SCRIPT"; wait) 9>&1 </dev/null >/dev/null 2>&1
            NUMBER=$((NUMBER + 1))
        done <../scripts
    "#;
    assert!(!scripts.iter().any(|script| script.contains(['/', '~'])), "a script could leave the scratch directory");
    let scratch = tempfile::tempdir().unwrap();
    let inside = scratch.path().join("inside");
    std::fs::create_dir(&inside).unwrap();
    std::fs::write(scratch.path().join("scripts"), scripts.join("\0") + "\0").unwrap();
    let mut command = std::process::Command::new(shell.to_string());
    command.env_clear().env("HOME", scratch.path()).current_dir(inside);
    let is_usable = cfg!(target_os = "linux") || matches!(shell, Shell::Zsh);
    let Some(Ok(output)) = is_usable.then(|| command.args(["-c", DRIVER]).output()) else {
        assert!(std::env::var_os("PERMITSIM_SKIP_NOTHING").is_none(), "this needs {shell}");
        eprintln!("skipped: this needs {shell}");
        return None;
    };

    let mut ran = vec![Vec::new(); scripts.len()];
    for record in String::from_utf8_lossy(&output.stdout).replace('\x1d', "\n").split_terminator('\x1e') {
        let (number, argv) = record.split_once('\x1f').unwrap();
        ran[number.parse::<usize>().unwrap()].push(argv.split('\x1f').map(str::to_owned).collect::<Vec<_>>());
    }
    ran.iter_mut().for_each(|argvs| argvs.sort());
    Some(ran)
}
