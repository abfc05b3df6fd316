//! Tools with subcommands. Their own options can come before the subcommand, and some subcommands run any program.

use super::options::{Options, Runs, options};
use crate::command::wrapper::basename;

#[derive(Clone, Copy)]
pub(super) struct Tool {
    /// Those that may come before a subcommand.
    pub(super) options: Options,
    /// The subcommands that run a program, parted by `|`. An empty one means that the tool needs none for that.
    /// A `*` stands for any word.
    runs: Option<(&'static str, Options)>,
    /// Whether options may also come between the words of a subcommand, as in `gh pr -R a/b merge`.
    pub(super) has_groups: bool,
}

/// How many words of a subcommand can come before its last, as in `gcloud compute instances delete`.
pub(super) const MOST_GROUPS: usize = 2;

const NONE: Options = options("", "");
const GIT: Options = options(
    "C c attr-source config-env git-dir namespace super-prefix work-tree",
    "P p bare exec-path glob-pathspecs icase-pathspecs literal-pathspecs no-advice no-lazy-fetch no-optional-locks no-pager \
     no-replace-objects noglob-pathspecs paginate",
);
const DOCKER: Options =
    options("c H l config context host log-level tlscacert tlscert tlskey", "D debug tls tlsverify");
pub(super) const COMPOSE: Options = options(
    "f p ansi env-file file parallel profile progress project-directory project-name",
    "all-resources compatibility dry-run",
);
const KUBECTL: Options = options(
    "n s v as cluster context kube-context kubeconfig namespace request-timeout server token user",
    "debug insecure-skip-tls-verify",
);
/// They disagree on `-p` and `-w`, which are therefore read both ways.
const NODE: Options = Options {
    running: ("c call", Runs::Script),
    takes_booleans: true,
    ..options(
        "C F cache cwd dir filter loglevel package prefix registry userconfig workspace",
        "g q r s y bun global ignore-scripts json no no-install offline quiet recursive silent verbose workspaces yes",
    )
};
const NPX: Options = Options { valued: "p cache loglevel package prefix registry userconfig workspace", ..NODE };
const PNPM: Options = Options {
    running: ("", Runs::Script),
    flags: "c g r s w y global ignore-scripts json offline recursive shell-mode silent workspace-root yes",
    ..NODE
};
const CONDA: Options = options("n p cwd name prefix", "q v debug live-stream no-capture-output quiet verbose");
const PYTHON: Options = options(
    "C P p directory env-file extra from group index name package prefix project python spec with",
    "m n q v all-extras frozen isolated locked module no-cache no-dev no-project no-sync offline quiet verbose",
);
const MISE: Options =
    Options { running: ("c command", Runs::Script), ..options("C E j cd env jobs", "q v y quiet raw verbose yes") };

impl Tool {
    pub(super) fn of(program: &str) -> Option<Self> {
        let runs = |subcommands, options| Self { options, runs: Some((subcommands, options)), has_groups: true };
        let after = |operands, subcommands| Self { options: NONE, ..runs(subcommands, Options { operands, ..NONE }) };
        let options = match basename(program) {
            "git" => return Some(Self { options: GIT, runs: None, has_groups: false }),
            "docker" | "podman" | "nerdctl" => DOCKER,
            "docker-compose" => COMPOSE,
            "kubectl" | "oc" | "helm" => KUBECTL,
            "cargo" => options("C Z color config", "q v frozen locked offline quiet verbose"),
            "pip" | "pip3" => options(
                "cache-dir log proxy python retries timeout",
                "q v isolated no-cache-dir no-input quiet verbose",
            ),
            "aws" | "az" | "gcloud" => {
                options("account endpoint-url output profile project region", "q debug no-cli-pager quiet")
            }
            "gh" | "glab" | "hg" | "jj" | "svn" => options("R cwd repo repository", "q v quiet verbose"),
            "systemctl" => options("H M host machine", "f q force no-pager now quiet system user"),
            "apt" | "apt-get" | "dnf" | "yum" | "brew" => options("c o t", "q v y quiet verbose yes"),
            "go" => options("C", ""),
            // Their options are words after one dash, with any value after an `=`.
            "terraform" | "tofu" | "pulumi" => NONE,

            "uv" => return Some(runs("run|tool run", PYTHON)),
            "uvx" => return Some(runs("", PYTHON)),
            "poetry" | "pipenv" | "pipx" | "pdm" | "rye" => return Some(runs("run", PYTHON)),
            "hatch" => return Some(runs("run|env run", PYTHON)),
            "conda" | "mamba" | "micromamba" => return Some(runs("run", CONDA)),
            "pixi" => return Some(runs("run|exec", PYTHON)),
            "npm" => return Some(runs("exec|exe|x", NODE)),
            "npx" | "pnpx" | "bunx" => return Some(runs("", NPX)),
            "corepack" => return Some(runs("", NONE)),
            // These run a package's program by its bare name too.
            "pnpm" => return Some(runs("|exec|dlx|run", PNPM)),
            "yarn" => {
                return Some(runs(
                    "|exec|dlx|run|workspace *|workspace * exec|workspace * run|workspaces foreach exec",
                    NODE,
                ));
            }
            "bun" => return Some(runs("|exec|run|x", Options { running: ("", Runs::Script), ..NODE })),
            "bundle" | "bundler" => return Some(runs("exec|exe|ex|e", options("gemfile", "keep-file-descriptors"))),
            "mise" | "rtx" => return Some(runs("exec|x", MISE)),
            "asdf" | "cabal" | "composer" | "fnm" | "nodenv" | "opam" | "pyenv" | "rbenv" | "stack" => {
                return Some(runs("exec", NONE));
            }
            "devbox" | "doppler" | "dotenvx" | "op" | "volta" => return Some(runs("run", NONE)),
            "dotenv" => return Some(runs("|run", NONE)),
            "xcrun" => return Some(runs("", Options { inert: "f find", ..options("sdk toolchain", "") })),
            "nix-shell" => return Some(runs("", Options { running: ("command run", Runs::Script), ..NONE })),
            "nix" => return Some(runs("develop|shell", NONE)),
            "direnv" => return Some(after(1, "exec")),
            "rustup" => return Some(after(1, "run")),
            _ => return None,
        };
        Some(Self { options, runs: None, has_groups: true })
    }

    /// Whether these arguments need a closer look. Most do not.
    pub(super) fn may_hide(self, arguments: &[String]) -> bool {
        let before_subcommand = if self.has_groups { MOST_GROUPS + 1 } else { 1 };
        arguments.iter().take(before_subcommand).any(|word| word.starts_with(['-', '+']))
            || self.runners(arguments).next().is_some()
    }

    /// For each subcommand that runs a program and that `words` start with: the words after it, and their options.
    pub(super) fn runners(self, words: &[String]) -> impl Iterator<Item = (&[String], Options)> {
        let all = self
            .runs
            .into_iter()
            .flat_map(|(subcommands, options)| subcommands.split('|').map(move |it| (it, options)));
        all.filter_map(move |(subcommand, options)| {
            let (own, rest) = words.split_at_checked(subcommand.split_whitespace().count())?;
            own.iter()
                .zip(subcommand.split_whitespace())
                .all(|(word, it)| it == "*" || word == it)
                .then_some((rest, options))
        })
    }
}

/// A runner can take operands of its own, such as versions to use, and then a word that marks the command's start.
pub(super) fn marked_command<'a>(program: &str, words: &'a [String]) -> Option<&'a [String]> {
    let marks: &[&str] = match basename(program) {
        "nix" => &["-c", "--command"],
        "mise" | "rtx" => &["--"],
        _ => return None,
    };
    Some(&words[words.iter().position(|word| marks.contains(&word.as_str()))? + 1..])
}

/// The same for a word that marks a script.
pub(super) fn marked_script<'a>(program: &str, words: &'a [String]) -> Option<&'a str> {
    let own = words.split(|word| word == "--").next().filter(|_| matches!(basename(program), "mise" | "rtx"))?;
    super::runners::command_options(own).next()
}

/// The program that a runner takes from `name@1.2`, `@scope/name@latest` or `name==1.2`, if that is not the word itself.
pub(super) fn program_of(package: &str) -> Option<&str> {
    let end = package.char_indices().skip(1).find(|(_, letter)| "@=<>~[".contains(*letter))?.0;
    Some(&package[..end])
}
