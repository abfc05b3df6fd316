//! Finds every command that an argv would run and that is spelled out in it: in scripts, and behind wrappers.
//!
//! What is found is held against forbidden and prompt rules only, so a mistake here can never allow anything. Work is
//! bounded, and whatever could not be read is reported.

mod braces;
mod heredoc;
mod options;
mod pipes;
mod runners;
mod scanner;
#[cfg(test)]
mod tests;
mod tools;
mod words;

use std::rc::Rc;

use options::{Options, Reading};
use pipes::Echo;
use runners::{Runner, ShellFamily};
use scanner::{Dialect, Input, SimpleCommand};
use tools::Tool;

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
    argv.first().is_some_and(|program| {
        Runner::of(program).is_some()
            || is_special_to_zsh(program)
            || Tool::of(program).is_some_and(|tool| tool.may_hide(&argv[1..]))
    })
}

/// Shows `found` each command inside `argv`, which is not among them. Returns why there may be more, if so.
pub(super) fn search(argv: &[String], ignores_case: bool, found: &mut dyn FnMut(&[String])) -> Option<Construct> {
    let mut search =
        Search { found, ignores_case, allowance: WorkBudget { bytes: 8 * MAX_SCRIPT_BYTES, unread: None } };
    search.inside(argv, None, 0);
    search.allowance.unread
}

struct Search<'a> {
    found: &'a mut dyn FnMut(&[String]),
    /// In the names of programs.
    ignores_case: bool,
    allowance: WorkBudget,
}

impl Search<'_> {
    fn command(&mut self, argv: &[String], input: Option<&str>, depth: usize) {
        if depth > MAX_NESTING {
            self.allowance.give_up(Construct::OverLimit);
        } else if !argv.is_empty() && self.allowance.spend(argv.iter().map(|word| word.len() + 1).sum()) {
            (self.found)(argv);
            self.inside(argv, input, depth);
            if let Some(other) = as_zsh_reads(argv) {
                self.command(&other, input, depth + 1);
            }
        }
    }

    /// `input` is the command's standard input, if that is spelled out too.
    fn inside(&mut self, argv: &[String], input: Option<&str>, depth: usize) -> Option<()> {
        let (program, arguments) = argv.split_first()?;
        let depth = depth + 1;
        if self.ignores_case && program.bytes().any(|byte| byte.is_ascii_uppercase()) {
            return self.inside(&[&[program.to_ascii_lowercase()], arguments].concat(), input, depth);
        }
        let Some(runner) = Runner::of(program) else {
            return self.tool(Tool::of(program)?, argv, input, depth);
        };
        match runner {
            Runner::Prefix(options) => {
                for reading in options.readings(arguments) {
                    match (reading, input) {
                        (Reading::Command([]), Some(input)) if options.starts_shell => {
                            self.script(input, ShellFamily::Either, None, depth)
                        }
                        _ => self.follow(program, reading, input, depth),
                    }
                }
            }
            Runner::Xargs => {
                for command in runners::XARGS.commands(arguments).filter(|command| !command.is_empty()) {
                    let options = &arguments[..arguments.len() - command.len()];
                    self.allowance.spend(arguments.len()).then_some(())?;
                    let replaces = |option: &String| ["-I", "-i", "--rep"].iter().any(|it| option.starts_with(it));
                    let input = input.filter(|text| !options.iter().any(replaces) && self.allowance.spend(text.len()));
                    let added = input.into_iter().flat_map(str::split_whitespace).map(str::to_owned);
                    self.command(&command.iter().cloned().chain(added).collect::<Vec<_>>(), None, depth);
                }
            }
            Runner::Zargs => self.command(&runners::zargs_command(arguments)?, None, depth),
            Runner::Joins(options) => {
                for words in options.commands(arguments) {
                    self.allowance.spend(words.len()).then_some(())?;
                    self.script(&words.join(" "), ShellFamily::Bash, input, depth);
                }
            }
            Runner::Trap => {
                let action = past_dashes(arguments).first().filter(|action| !action.starts_with('-'))?;
                self.script(action, ShellFamily::Bash, None, depth);
            }
            Runner::Shell(family) => {
                runners::shell_scripts(arguments, input)
                    .into_iter()
                    .for_each(|script| self.given_or_read(script, family, input, depth));
            }
            Runner::CommandOption(options) => {
                // `runuser NAME -c SCRIPT` has an operand, but it is no command.
                let takes_command = basename(program) != "runuser" || runners::has_user_option(arguments);
                let readings: Vec<_> =
                    options.iter().filter(|_| takes_command).flat_map(|it| it.commands(arguments)).collect();
                let is_command = |words: &&&[String]| words.first().is_some_and(|first| !first.starts_with('-'));
                readings.iter().filter(is_command).for_each(|command| self.command(command, input, depth));
                // What comes after the start of a command is that command's own.
                let shortest = readings.iter().map(|words| if is_command(&words) { words.len() } else { 0 }).min();
                let own = &arguments[..arguments.len() - shortest.unwrap_or(0)];
                let mut scripts: Vec<_> = runners::command_options(own).collect();
                scripts.extend(input.filter(|_| scripts.is_empty() && own.len() == arguments.len()));
                scripts.into_iter().for_each(|script| self.given_or_read(script, ShellFamily::Either, input, depth));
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

    /// Finds the subcommand as if no option came before it, and the program that it runs.
    fn tool(&mut self, tool: Tool, argv: &[String], input: Option<&str>, depth: usize) -> Option<()> {
        let (program, arguments) = argv.split_first()?;
        // As in `cargo +nightly`.
        let own = &arguments[usize::from(arguments.first().is_some_and(|word| word.starts_with('+')))..];
        let mut level: Vec<_> = tool.options.commands(own).map(|words| (Vec::new(), words)).collect();
        // The words of the subcommand that have been passed, and the rest.
        while !level.is_empty() {
            let mut next_level = Vec::new();
            for (group, words) in level {
                self.allowance.spend(words.iter().map(|word| word.len() + 1).sum()).then_some(())?;
                let plain = [&argv[..1], &group, words].concat();
                if plain.len() < argv.len() {
                    (self.found)(&plain);
                }
                for (rest, options) in tool.runners(&plain[1..]) {
                    match rest.len() {
                        // With no subcommand, the options that were skipped are the runner's own.
                        length if length == words.len() && group.is_empty() => {
                            self.run_by(program, own, options, input, depth)
                        }
                        length if length < words.len() => self.run_by(program, rest, options, input, depth),
                        _ => {}
                    }
                }
                if let [word, rest @ ..] = words
                    && tool.has_groups
                    && group.len() < tools::MOST_GROUPS
                {
                    let options = if word == "compose" { tools::COMPOSE } else { tool.options };
                    let group = [&group[..], std::slice::from_ref(word)].concat();
                    let room = MAX_NESTING.saturating_sub(next_level.len());
                    next_level.extend(options.commands(rest).take(room).map(|rest| (group.clone(), rest)));
                }
            }
            level = next_level;
        }
        Some(())
    }

    /// Follows what a project runner makes of the words after its subcommand.
    fn run_by(&mut self, program: &str, words: &[String], options: Options, input: Option<&str>, depth: usize) {
        if !self.allowance.spend(words.len()) {
            return;
        }
        let marked = tools::marked_command(program, words).map(Reading::Command);
        let marked = marked.into_iter().chain(tools::marked_script(program, words).map(Reading::Script));
        for reading in options.readings(words).into_iter().chain(marked) {
            self.follow(program, reading, input, depth);
            let Reading::Command(command @ [first, rest @ ..]) = reading else { continue };
            if first.contains([' ', '\n', ';', '&', '|']) && self.allowance.spend(rest.len()) {
                // Many of them hand this to a shell.
                self.guess(|search| search.script(&command.join(" "), ShellFamily::Either, input, depth));
            } else if let Some(name) = tools::program_of(first)
                && self.allowance.spend(rest.len())
            {
                self.command(&[&[name.to_owned()], past_dashes(rest)].concat(), input, depth);
            }
        }
    }

    /// Tries one more way to read something. A syntax error there is no reason to ask.
    fn guess(&mut self, read: impl FnOnce(&mut Self)) {
        let unread = self.allowance.unread;
        read(self);
        self.allowance.unread = unread.or(self.allowance.unread.filter(|it| *it != Construct::SyntaxError));
    }

    fn follow(&mut self, program: &str, reading: Reading<'_>, input: Option<&str>, depth: usize) {
        match reading {
            _ if self.allowance.bytes == 0 => {}
            Reading::Command(command) => self.command(command, input, depth),
            Reading::Script(script) => self.script(script, ShellFamily::Either, input, depth),
            Reading::Split(text, rest) => match shlex::split(&text.replace("\\_", " ")) {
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
            self.guess(|search| readings.push(scanner::scan(script, Dialect::Posix, depth, &mut search.allowance)));
        }
        // To zsh, the `!` of `>!` belongs to the operator. To bash it is the file.
        if script.contains(">!") || script.contains(">&!") {
            readings.push(scanner::scan(
                &script.replace(">!", "> ").replace(">&!", ">& "),
                Dialect::Bash,
                depth,
                &mut self.allowance,
            ));
        }
        let inherited = input.filter(|text| self.allowance.spend(text.len())).map(Rc::from);
        for commands in readings {
            self.commands(&commands, inherited.as_ref(), Echo::Plain, depth);
            if Echo::matters_to(&commands) {
                self.guess(|search| search.commands(&commands, inherited.as_ref(), Echo::ReadsEscapes, depth));
            }
        }
    }

    fn commands(&mut self, commands: &[SimpleCommand], inherited: Option<&Rc<str>>, echo: Echo, depth: usize) {
        let mut inputs: Vec<Option<Rc<str>>> = Vec::with_capacity(commands.len());
        for command in commands {
            let input = match command.input {
                Input::Unknown => inherited.cloned(),
                Input::Text(ref text) => Some(text.as_str().into()),
                Input::Shared(compound) => inputs[compound].clone(),
                Input::Pipe(source) => pipes::output(source, commands, &inputs, echo, depth, &mut self.allowance),
            };
            self.command(&command.argv, input.as_deref(), depth);
            inputs.push(input);
        }
    }
}

/// Whether zsh may take this first word of a command for something else than bash does.
fn is_special_to_zsh(first: &str) -> bool {
    first.starts_with('{') || first.contains('=')
}

/// The command that zsh runs for these words, where bash would look for a program named by the first.
fn as_zsh_reads(argv: &[String]) -> Option<Vec<String>> {
    // A group needs no blanks inside its braces.
    if let Some((last, before)) = argv.split_last()
        && let Some(word) = last.strip_suffix('}').filter(|word| !word.is_empty() && !word.contains('{'))
    {
        return Some([before, &[word.to_owned()]].concat());
    }
    let (first, rest) = argv.split_first().filter(|(first, _)| is_special_to_zsh(first))?;
    let with_first = |first: &str| [&[first.to_owned()], rest].concat();
    if let Some(name) = first.strip_prefix('=') {
        // The path of that program.
        (!name.is_empty() && !name.starts_with('=')).then(|| with_first(name))
    } else if let Some(name) = first.strip_prefix('{') {
        (!name.is_empty()).then(|| with_first(name))
    } else {
        // A variable's name may have letters beyond ASCII, or be a number.
        let name = assigned_in_zsh(first)?;
        let command = rest.iter().skip_while(|word| assigned_in_zsh(word).is_some());
        (!name.is_ascii() || name.starts_with(|first: char| first.is_ascii_digit())).then(|| command.cloned().collect())
    }
}

/// The variable that zsh takes this word to set.
fn assigned_in_zsh(word: &str) -> Option<&str> {
    let name = word.split_once('=')?.0.split(['+', '[']).next()?;
    let is_letter = |it: char| it.is_ascii_alphanumeric() || it == '_' || !it.is_ascii() && it != UNKNOWN;
    (!name.is_empty() && name.chars().all(is_letter)).then_some(name)
}

/// The commands that are spelled out inside `argv`, in its scripts and behind its wrappers.
///
/// This is for explaining: there may be more. `…` stands for text that only the running shell knows.
pub fn commands_inside(argv: &[String]) -> Vec<Vec<String>> {
    let mut commands = Vec::new();
    search(argv, false, &mut |command| commands.push(command.to_vec()));
    commands
}
