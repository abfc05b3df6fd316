//! Reads a script as a shell does, to list every simple command in it.
//!
//! The grammar that splits plain scripts will not do here. It does not look into backticks in a heredoc or into
//! `${x#...}`, takes arguments after a redirection for file names, and reads `r\⏎m` as two words. There a misreading
//! only leaves a script whole; here it would hide a command.
//!
//! This file follows commands and the constructs around them; `words` reads what lies within a word.

use super::heredoc::Heredoc;
use super::words::{Word, WordPosition};
use super::{MAX_NESTING, WorkBudget};
use crate::command::lower::Construct;

/// Which syntax a shell knows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    Bash,
    /// Without `[[`, `((`, `&>`, `$'` and subscripts, each of which then means something else.
    Posix,
}

/// A simple command without its assignments and redirections. One with no words may stand for a compound command.
#[derive(Default)]
pub(super) struct SimpleCommand {
    pub(super) argv: Vec<String>,
    pub(super) input: Input,
    /// The indices of the commands whose output is this compound command's.
    pub(super) members: Vec<usize>,
}

/// Where a command's standard input comes from.
#[derive(Default)]
pub(super) enum Input {
    #[default]
    Unknown,
    /// A heredoc or here-string.
    Text(String),
    /// The output of the command at this index.
    Pipe(usize),
    /// The input of the compound command at this index.
    Shared(usize),
}

/// A construct that is waiting for its end.
#[derive(Clone, Copy, PartialEq, Eq)]
enum OpenConstruct {
    Subshell,
    Group,
    If,
    LoopCondition,
    Loop,
    Case,
}

/// What came last in a list of commands.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum LastInList {
    #[default]
    Separator,
    /// `&&`, `||` or `|`.
    Join,
    /// The end of a compound command, and its index if it holds commands.
    Compound(Option<usize>),
    /// Part of the simple command at this index.
    Simple(usize),
}

/// The state of one list of commands: a script, or the inside of a substitution.
#[derive(Default)]
struct List {
    /// Each with the index of its compound command.
    open: Vec<(OpenConstruct, usize)>,
    last: LastInList,
    piped_from: Option<usize>,
}

pub(super) struct Scanner<'a> {
    pub(super) text: &'a str,
    pub(super) at: usize,
    pub(super) dialect: Dialect,
    pub(super) depth: usize,
    /// Heredocs whose bodies start on the next line.
    pub(super) heredocs: Vec<Heredoc>,
    pub(super) commands: &'a mut Vec<SimpleCommand>,
    pub(super) allowance: &'a mut WorkBudget,
}

/// The simple commands of `script`. After a syntax error, which is noted in `allowance`, it reads on as best it can.
pub(super) fn scan(script: &str, dialect: Dialect, depth: usize, allowance: &mut WorkBudget) -> Vec<SimpleCommand> {
    let mut commands = Vec::new();
    let mut outside =
        Scanner { text: "", at: 0, dialect, depth, heredocs: Vec::new(), commands: &mut commands, allowance };
    outside.within(script, |scanner| scanner.list(None));
    commands
}

impl Scanner<'_> {
    pub(super) fn rest(&self) -> &str {
        &self.text[self.at..]
    }

    pub(super) fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    pub(super) fn eat(&mut self, token: &str) -> bool {
        let found = self.rest().starts_with(token);
        self.at += if found { token.len() } else { 0 };
        found
    }

    pub(super) fn syntax_error(&mut self) {
        self.allowance.give_up(Construct::SyntaxError);
    }

    /// Runs `read` one level down. All recursion passes through here.
    pub(super) fn nested(&mut self, read: impl FnOnce(&mut Self)) {
        if self.depth < MAX_NESTING {
            self.depth += 1;
            read(self);
            self.depth -= 1;
        } else {
            self.allowance.give_up(Construct::OverLimit);
            self.at = self.text.len();
        }
    }

    /// Runs `read` on other text, such as the inside of backticks once its escapes are gone.
    pub(super) fn within(&mut self, text: &str, read: impl FnOnce(&mut Scanner<'_>)) {
        if self.allowance.spend(text.len()) {
            let Self { dialect, depth, .. } = *self;
            let (commands, allowance) = (&mut *self.commands, &mut *self.allowance);
            Scanner { text, at: 0, dialect, depth, heredocs: Vec::new(), commands, allowance }.nested(|it| read(it));
        }
    }

    /// Skips blanks, line continuations and a comment.
    pub(super) fn blanks(&mut self) {
        while self.eat(" ") || self.eat("\t") || self.eat("\\\n") {}
        if self.peek() == Some(b'#') {
            self.at += self.rest().find('\n').unwrap_or(self.rest().len());
        }
    }

    pub(super) fn blank_lines(&mut self) {
        self.blanks();
        while self.eat("\n") {
            self.heredoc_bodies(None);
            self.blanks();
        }
    }

    /// Reads commands up to `closer`, or to the end of the text.
    pub(super) fn list(&mut self, closer: Option<char>) {
        let mut list = List::default();
        let closed = loop {
            self.blanks();
            let Some(byte) = self.peek() else { break closer.is_none() };
            match byte {
                b'\n' => {
                    self.at += 1;
                    self.heredoc_bodies(closer);
                    list.last = if list.last == LastInList::Join { LastInList::Join } else { LastInList::Separator };
                }
                b')' => {
                    self.at += 1;
                    if closer.is_some() && list.open.is_empty() {
                        break true;
                    }
                    self.close(&mut list, OpenConstruct::Subshell);
                }
                b'(' => self.parenthesis(&mut list),
                b'&' if self.dialect == Dialect::Bash && self.eat("&>") => {
                    self.eat(">");
                    self.current(&mut list);
                    self.required_word();
                }
                b';' | b'&' | b'|' => self.operator(&mut list),
                b'<' | b'>' if !self.at_word() => self.redirection(&mut list, None),
                _ => self.command_word(&mut list),
            }
        };
        if !closed || !list.open.is_empty() || list.last == LastInList::Join {
            self.syntax_error();
        }
    }

    fn operator(&mut self, list: &mut List) {
        list.piped_from = None;
        if matches!(list.open.last(), Some((OpenConstruct::Case, _)))
            && (self.eat(";;&") || self.eat(";;") || self.eat(";&"))
        {
            return self.case_patterns(list);
        }
        if matches!(list.last, LastInList::Separator | LastInList::Join) {
            self.syntax_error();
        }
        list.last = if self.eat("&&") || self.eat("||") {
            LastInList::Join
        } else if self.eat("|&") || self.eat("|") {
            if let LastInList::Simple(index) | LastInList::Compound(Some(index)) = list.last {
                list.piped_from = Some(index);
                if let Some((_, compound)) = list.open.last() {
                    self.commands[*compound].members.pop();
                }
            }
            LastInList::Join
        } else {
            self.at += 1;
            LastInList::Separator
        };
    }

    /// The index of the simple command that is being read, which may start here.
    fn current(&mut self, list: &mut List) -> usize {
        let index = match list.last {
            LastInList::Simple(index) | LastInList::Compound(Some(index)) => index,
            _ => self.add_command(list),
        };
        list.last = LastInList::Simple(index);
        index
    }

    fn add_command(&mut self, list: &mut List) -> usize {
        let (index, around) = (self.commands.len(), list.open.last().map(|(_, compound)| *compound));
        let input = list.piped_from.take().map(Input::Pipe).or(around.map(Input::Shared)).unwrap_or_default();
        self.commands.push(SimpleCommand { input, ..SimpleCommand::default() });
        around.into_iter().for_each(|compound| self.commands[compound].members.push(index));
        index
    }

    /// Whether a compound command may start here.
    fn takes_compound(&self, list: &List) -> bool {
        let LastInList::Simple(index) = list.last else { return true };
        match self.commands[index].argv.as_slice() {
            [first] | [first, _] if first == "coproc" => true,
            [first, options @ ..] if first == "time" && options.len() < 3 => {
                options.iter().all(|option| matches!(option.as_str(), "-p" | "--" | "time"))
            }
            _ => false,
        }
    }

    fn open(&mut self, list: &mut List, construct: OpenConstruct) {
        let index = self.add_command(list);
        list.open.push((construct, index));
        list.last = LastInList::Separator;
        if self.depth + list.open.len() > MAX_NESTING {
            self.allowance.give_up(Construct::OverLimit);
        }
    }

    fn close(&mut self, list: &mut List, construct: OpenConstruct) {
        let (closed, index) = list.open.pop().unzip();
        if closed != Some(construct) || list.last == LastInList::Join {
            self.syntax_error();
        }
        list.last = LastInList::Compound(index);
    }

    /// Goes from one part of a compound command to the next.
    fn go_on(&mut self, list: &mut List, from: OpenConstruct, to: OpenConstruct) {
        self.close(list, from);
        if let LastInList::Compound(Some(index)) = std::mem::take(&mut list.last) {
            list.open.push((to, index));
        }
    }

    fn parenthesis(&mut self, list: &mut List) {
        self.at += 1;
        if self.takes_compound(list) {
            if self.dialect == Dialect::Bash && self.arithmetic() {
                list.last = LastInList::Compound(None);
                return;
            }
        } else {
            self.blanks();
            if let LastInList::Simple(index) = list.last
                && self.commands[index].argv.len() == 1
                && self.eat(")")
            {
                // `name ()` defines a function; it runs nothing of that name.
                self.commands[index].argv.clear();
                list.last = LastInList::Separator;
                return;
            }
            self.syntax_error();
        }
        self.open(list, OpenConstruct::Subshell);
    }

    /// `descriptor` is the word that stood directly before the operator.
    fn redirection(&mut self, list: &mut List, descriptor: Option<&str>) {
        let index = self.current(list);
        let reader = descriptor.is_none_or(|number| number == "0").then_some(index);
        if self.eat("<<<") {
            if let (Some(word), Some(index)) = (self.required_word(), reader) {
                self.commands[index].input = Input::Text(word.text);
            }
        } else if self.eat("<<") {
            self.heredoc(reader);
        } else if !self.eat("<&-") && !self.eat(">&-") {
            ["<>", "<&", ">&", ">>", ">|", "<", ">"].into_iter().any(|operator| self.eat(operator));
            self.required_word();
        }
    }

    pub(super) fn required_word(&mut self) -> Option<Word> {
        self.blanks();
        if !self.at_word() {
            self.syntax_error();
            return None;
        }
        Some(self.word(WordPosition::Argument))
    }

    fn command_word(&mut self, list: &mut List) {
        let named = matches!(list.last, LastInList::Simple(index) if !self.commands[index].argv.is_empty());
        let takes_compound = self.takes_compound(list);
        let word = self.word(if named && !takes_compound { WordPosition::Argument } else { WordPosition::Start });
        if matches!(self.peek(), Some(b'<' | b'>')) && word.is_descriptor() {
            return self.redirection(list, Some(&word.text));
        }
        if takes_compound && word.bare().is_some_and(|word| self.keyword(list, word)) {
            return;
        }
        let index = self.current(list);
        if named || !word.assigns {
            word.expand_into(&mut self.commands[index].argv, self.allowance);
        }
    }

    /// Acts on `word` if it is a reserved word.
    fn keyword(&mut self, list: &mut List, word: &str) -> bool {
        match word {
            "{" => self.open(list, OpenConstruct::Group),
            "if" => self.open(list, OpenConstruct::If),
            "while" | "until" => self.open(list, OpenConstruct::LoopCondition),
            "do" => self.go_on(list, OpenConstruct::LoopCondition, OpenConstruct::Loop),
            "}" => self.close(list, OpenConstruct::Group),
            "fi" => self.close(list, OpenConstruct::If),
            "done" => self.close(list, OpenConstruct::Loop),
            "esac" => self.close(list, OpenConstruct::Case),
            "!" => list.last = LastInList::Separator,
            "then" | "elif" | "else" => self.go_on(list, OpenConstruct::If, OpenConstruct::If),
            "for" | "select" => {
                self.loop_head();
                self.eat(";");
                let body = if self.eat_keyword("{") { OpenConstruct::Group } else { OpenConstruct::Loop };
                if body == OpenConstruct::Loop && !self.eat_keyword("do") {
                    self.syntax_error();
                }
                self.open(list, body);
            }
            "case" => {
                self.required_word();
                if !self.eat_keyword("in") {
                    self.syntax_error();
                }
                self.open(list, OpenConstruct::Case);
                self.case_patterns(list);
            }
            "function" => {
                // An empty `()` after the name then reads as a subshell with nothing in it.
                self.required_word();
                list.last = LastInList::Separator;
            }
            // zsh's. What follows its count can be any command.
            "repeat" => {
                self.required_word();
                list.last = LastInList::Separator;
            }
            "[[" if self.dialect == Dialect::Bash => {
                self.condition();
                list.last = LastInList::Compound(None);
            }
            _ => return false,
        }
        true
    }

    /// Skips blank lines, and then `keyword` if it is the next word.
    fn eat_keyword(&mut self, keyword: &str) -> bool {
        self.blank_lines();
        let start = self.at;
        if self.eat(keyword) {
            while self.eat("\\\n") {}
            if !self.at_word() {
                return true;
            }
        }
        self.at = start;
        false
    }

    fn loop_head(&mut self) {
        self.blanks();
        if self.eat("(") {
            if !self.arithmetic() {
                self.syntax_error();
            }
        } else if self.required_word().is_some() && self.eat_keyword("in") {
            self.blanks();
            while self.at_word() {
                self.word(WordPosition::Argument);
                self.blanks();
            }
        }
        self.blanks();
    }

    /// Reads `a | b)`, or the `esac` that stands in its place.
    fn case_patterns(&mut self, list: &mut List) {
        list.last = LastInList::Separator;
        if self.eat_keyword("esac") {
            return self.close(list, OpenConstruct::Case);
        }
        self.eat("(");
        while self.required_word().is_some() {
            self.blanks();
            if self.eat(")") {
                return;
            }
            if !self.eat("|") {
                return self.syntax_error();
            }
        }
    }

    /// Reads up to `]]`. Only substitutions run in there.
    fn condition(&mut self) {
        while !self.eat_keyword("]]") {
            if self.at_word() {
                self.word(WordPosition::Argument);
            } else if self.peek().is_some_and(|byte| byte != b';') {
                self.at += 1;
            } else {
                return self.syntax_error();
            }
        }
    }
}
