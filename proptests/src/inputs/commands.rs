//! Commands, and the settings that they are judged under.

use arbitrary::{Arbitrary, Result, Unstructured};
use permitsim_engine::command::{Assessment, CommandRequest, Context, assess};
use permitsim_engine::permissions::SandboxPermissions;
use permitsim_engine::rules::Policy;

use super::{mostly, several};

pub(super) const PROGRAMS: [&str; 10] =
    ["git", "git", "git", "rm", "rm", "Git", "/usr/bin/git", "./rm", "python3", "sudo"];
/// The last four are two pairs that only caseless matching takes for equal.
pub(super) const ARGUMENTS: [&str; 10] = ["push", "push", "-f", "-f", "a b", "PUSH", "é", "E\u{301}", "ß", "ss"];
const SHELLS: [&str; 6] = ["/bin/bash", "/bin/bash", "/usr/bin/zsh", "sh", "./bash.exe", "pwsh"];
const JOINTS: [&str; 5] = [" && ", " || ", " | ", "; ", "\n"];
const SURROUNDINGS: [(&str, &str); 6] =
    [("env ", ""), ("", " > f"), ("(", ")"), ("X=1 ", ""), ("echo $(", ")"), ("timeout 1 ", "")];

/// A program and its arguments: bare, or a shell with a plain or opaque script.
#[derive(Clone, Debug)]
pub struct Argv(pub Vec<String>);

fn simple(bytes: &mut Unstructured<'_>) -> Result<Vec<String>> {
    let program = mostly(&PROGRAMS, bytes)?;
    Ok([vec![program], several(0..=3, bytes, |bytes| mostly(&ARGUMENTS, bytes))?].concat())
}

fn statement(bytes: &mut Unstructured<'_>) -> Result<String> {
    let words = simple(bytes)?;
    let command = shlex::try_join(words.iter().map(String::as_str)).unwrap_or_else(|_| words.join(" "));
    let (before, after) = if bytes.ratio(3, 4)? { ("", "") } else { *bytes.choose(&SURROUNDINGS)? };
    Ok(format!("{before}{command}{after}"))
}

impl Arbitrary<'_> for Argv {
    fn arbitrary(bytes: &mut Unstructured<'_>) -> Result<Self> {
        if bytes.ratio(1, 3)? {
            return simple(bytes).map(Self);
        }
        let (shell, flag) = (mostly(&SHELLS, bytes)?, mostly(&["-c", "-lc"], bytes)?);
        let mut script = statement(bytes)?;
        for _ in 0..*bytes.choose(&[0, 0, 1, 2])? {
            script = script + &mostly(&JOINTS, bytes)? + &statement(bytes)?;
        }
        Ok(Self(vec![shell, flag, script]))
    }
}

/// What a decision depends on, besides the argv and the rules. The semantics are strict.
#[derive(Clone, Debug)]
pub struct Settings {
    approval_policy: &'static str,
    profile: &'static str,
    sandbox_permissions: SandboxPermissions,
    requested_prefix: Option<Vec<String>>,
}

impl Arbitrary<'_> for Settings {
    fn arbitrary(bytes: &mut Unstructured<'_>) -> Result<Self> {
        use SandboxPermissions::{RequireEscalated, UseDefault, WithAdditionalPermissions};
        let granular = ["granular:", "granular:rules", "granular:sandbox_approval", "granular:rules,sandbox_approval"];
        let named = ["untrusted", "untrusted", "on-request", "never"];
        Ok(Self {
            approval_policy: bytes.choose_iter([named, granular].into_iter().flatten().collect::<Vec<_>>())?,
            profile: bytes.choose(&["workspace-write", "deny-read", "danger-full-access"])?,
            sandbox_permissions: *bytes.choose(&[
                UseDefault,
                UseDefault,
                RequireEscalated,
                WithAdditionalPermissions,
            ])?,
            requested_prefix: bool::arbitrary(bytes)?.then(|| simple(bytes)).transpose()?,
        })
    }
}

impl Settings {
    pub(crate) fn assess(&self, argv: &[String], policy: &Policy) -> Assessment {
        let mut request = CommandRequest::new(argv, "/project");
        request.sandbox_permissions = self.sandbox_permissions;
        request.requested_prefix.clone_from(&self.requested_prefix);
        let mut context = Context::new(policy);
        context.approval_policy = self.approval_policy.parse().unwrap();
        context.profile = self.profile.parse().unwrap();
        assess(&request, &context)
    }
}
