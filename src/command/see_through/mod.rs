//! Finds every command that an argv would run and that is spelled out in it: in scripts, and behind wrappers.
//!
//! What is found is held against forbidden and prompt rules only, so a mistake here can never allow anything. Work is
//! bounded, and whatever could not be read is reported.

mod braces;
mod heredoc;
mod pipes;
mod runners;
mod scanner;
#[cfg(test)]
mod tests;
mod words;

use std::rc::Rc;

use runners::{AfterOptions, Options, Runner, ShellFamily};
use scanner::{Dialect, Input};

use super::lower::{Construct, MAX_SCRIPT_BYTES};
use super::wrapper::{basename, past_dashes};

/// How deep scripts, wrappers, substitutions and compound commands may nest, all counted together.
const MAX_NESTING: usize = 64;

/// Stands in a word for text that only the running shell knows, so that `"$HOME/bin/rm"` keeps its basename.
const UNKNOWN: char = '…';

/// The work that is left, and the first reason why something went unread.
struct WorkBudget {
    bytes: usize,
    unread: Option<Construct>,
}

impl WorkBudget {
    fn give_up(&mut self, reason: Construct) {
        self.unread.get_or_insert(reason);
    }

    /// Whether `bytes` more may be read or made.
    fn spend(&mut self, bytes: usize) -> bool {
        self.bytes = self.bytes.saturating_sub(bytes);
        if self.bytes == 0 {
            self.give_up(Construct::OverLimit);
        }
        self.bytes > 0
    }
}

/// Whether `argv` may run another command that [`search`] would find.
pub(super) fn may_run_others(argv: &[String]) -> bool {
    argv.first().is_some_and(|program| Runner::of(program).is_some())
}

/// Shows `found` each command inside `argv`, which is not among them. Returns why there may be more, if so.
pub(super) fn search(argv: &[String], found: &mut dyn FnMut(&[String])) -> Option<Construct> {
    let mut search = Search { found, allowance: WorkBudget { bytes: 8 * MAX_SCRIPT_BYTES, unread: None } };
    search.inside(argv, None, 0);
    search.allowance.unread
}

struct Search<'a> {
    found: &'a mut dyn FnMut(&[String]),
    allowance: WorkBudget,
}

impl Search<'_> {
    fn command(&mut self, argv: &[String], input: Option<&str>, depth: usize) {
        if depth > MAX_NESTING {
            self.allowance.give_up(Construct::OverLimit);
        } else if !argv.is_empty() && self.allowance.spend(argv.iter().map(|word| word.len() + 1).sum()) {
            (self.found)(argv);
            self.inside(argv, input, depth);
            // To zsh, `=name` is the path of that program.
            if let Some(name) = argv[0].strip_prefix('=').filter(|name| !name.is_empty() && !name.starts_with('=')) {
                self.command(&[&[name.to_owned()], &argv[1..]].concat(), input, depth);
            }
        }
    }

    /// `input` is the command's standard input, if that is spelled out too.
    fn inside(&mut self, argv: &[String], input: Option<&str>, depth: usize) -> Option<()> {
        let (program, arguments) = argv.split_first()?;
        let depth = depth + 1;
        match Runner::of(program)? {
            Runner::Prefix(options) => match options.skip(arguments)? {
                AfterOptions::Command([]) if options.starts_shell => {
                    self.script(input?, ShellFamily::Either, None, depth)
                }
                rest => self.after_options(program, rest, input, depth),
            },
            Runner::Xargs => {
                let command = operands(runners::XARGS, arguments).filter(|command| !command.is_empty())?;
                let options = &arguments[..arguments.len() - command.len()];
                let replaces = |option: &String| ["-I", "-i", "--rep"].iter().any(|it| option.starts_with(it));
                let input = input.filter(|text| !options.iter().any(replaces) && self.allowance.spend(text.len()));
                let added = input.into_iter().flat_map(str::split_whitespace).map(str::to_owned);
                self.command(&command.iter().cloned().chain(added).collect::<Vec<_>>(), None, depth);
            }
            Runner::Joins(options) => {
                self.script(&operands(options, arguments)?.join(" "), ShellFamily::Bash, input, depth)
            }
            Runner::Trap => {
                let action = past_dashes(arguments).first().filter(|action| !action.starts_with('-'))?;
                self.script(action, ShellFamily::Bash, None, depth);
            }
            Runner::Shell(family) => self.given_or_read(runners::shell_script(arguments, input)?, family, input, depth),
            Runner::CommandOption(options) => {
                let command = options.and_then(|options| operands(options, arguments));
                match command.filter(|command| command.first().is_some_and(|first| !first.starts_with('-'))) {
                    // `runuser NAME -c SCRIPT` has an operand, but it is no command.
                    Some(command) if basename(program) == "flock" || runners::has_user_option(arguments) => {
                        self.command(command, input, depth);
                    }
                    _ => self.given_or_read(
                        runners::command_option(arguments).or(input)?,
                        ShellFamily::Either,
                        input,
                        depth,
                    ),
                }
            }
            Runner::Source => {
                let reads_input = runners::is_standard_input(past_dashes(arguments).first()?);
                self.script(input.filter(|_| reads_input)?, ShellFamily::Bash, None, depth);
            }
            Runner::Find => runners::find_actions(arguments).for_each(|action| self.command(action, None, depth)),
            Runner::PowerShell => {
                // Simple commands read alike in both languages, but nothing else does.
                let input = input.filter(|text| self.allowance.spend(text.len()));
                let script = runners::powershell_script(arguments, input)?;
                self.allowance.give_up(Construct::PowerShell);
                self.script(&script, ShellFamily::Bash, None, depth);
            }
        }
        Some(())
    }

    fn after_options(&mut self, program: &str, rest: AfterOptions<'_>, input: Option<&str>, depth: usize) {
        match rest {
            AfterOptions::Command(command) => self.command(command, input, depth),
            AfterOptions::Split(text, rest) => match shlex::split(&text.replace("\\_", " ")) {
                Some(words) => self.command(&[&[program.to_owned()], &words[..], rest].concat(), input, depth),
                None => self.allowance.give_up(Construct::SyntaxError),
            },
        }
    }

    /// As [`Self::script`], for a script that may be `input` itself, and has then used it up.
    fn given_or_read(&mut self, script: &str, family: ShellFamily, input: Option<&str>, depth: usize) {
        self.script(script, family, input.filter(|input| *input != script), depth);
    }

    /// `input` passes to each command that has no other.
    fn script(&mut self, script: &str, family: ShellFamily, input: Option<&str>, depth: usize) {
        if script.len() > MAX_SCRIPT_BYTES {
            return self.allowance.give_up(Construct::OverLimit);
        }
        let mut readings = vec![scanner::scan(script, Dialect::Bash, depth, &mut self.allowance)];
        if family == ShellFamily::Either && ["((", "[", "&>", "$'", "${"].iter().any(|syntax| script.contains(syntax)) {
            // Bash syntax is an error to a POSIX shell, but not one that hides anything.
            let unread = self.allowance.unread;
            readings.push(scanner::scan(script, Dialect::Posix, depth, &mut self.allowance));
            self.allowance.unread = unread.or(self.allowance.unread.filter(|it| *it != Construct::SyntaxError));
        }
        let inherited = input.filter(|text| self.allowance.spend(text.len())).map(Rc::from);
        for commands in readings {
            let mut inputs: Vec<Option<Rc<str>>> = Vec::with_capacity(commands.len());
            for command in &commands {
                let input = match command.input {
                    Input::Unknown => inherited.clone(),
                    Input::Text(ref text) => Some(text.as_str().into()),
                    Input::Shared(compound) => inputs[compound].clone(),
                    Input::Pipe(source) => pipes::output(source, &commands, &inputs, depth, &mut self.allowance),
                };
                self.command(&command.argv, input.as_deref(), depth);
                inputs.push(input);
            }
        }
    }
}

fn operands(options: Options, arguments: &[String]) -> Option<&[String]> {
    match options.skip(arguments)? {
        AfterOptions::Command(operands) => Some(operands),
        AfterOptions::Split(..) => None,
    }
}

/// The commands that are spelled out inside `argv`, in its scripts and behind its wrappers.
///
/// This is for explaining: there may be more. `…` stands for text that only the running shell knows.
pub fn commands_inside(argv: &[String]) -> Vec<Vec<String>> {
    let mut commands = Vec::new();
    search(argv, &mut |command| commands.push(command.to_vec()));
    commands
}
