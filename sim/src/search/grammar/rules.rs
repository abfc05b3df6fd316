//! Rules, and the ways in which people write them and get them wrong.

use permitsim_checker::read::{Decision, Protocol};
use serde_json::{Value, json};

use super::commands::Simple;
use super::hosts;
use crate::simulator::world::Seeded;

#[derive(Clone, Debug)]
pub(in crate::search) enum Call {
    Prefix { positions: Vec<Vec<String>>, decision: Decision, caseless: bool, justification: Option<String> },
    Network { host: String, protocol: Protocol, decision: Decision },
    Executable { name: String, paths: Vec<String> },
}

/// Each of these lines keeps its file from loading.
pub(in crate::search) const MISTAKES: &[&str] = &[
    "prefix_rule([\"ca",
    "prefix_rule([\"a\\",
    "prefix_rule([\"a\"], \"forbidden\"\n",
    "\u{feff}prefix_rule([\"a\"])\n",
    "\0\0\0\0",
    "\tprefix_rule([\"a\"])\n",
    "  prefix_rule([\"a\"])\n",
    "prefix_rule([\u{201c}a\u{201d}])\n",
    "prefix_rule(\u{a0}[\"a\"])\n",
    "prefix_rules([\"a\"])\n",
    "prefix_rule([\"a\"], \"deny\")\n",
    "prefix_rule([\"a\"], \"Forbidden\")\n",
    "prefix_rule([\"a\"], \"prompt-user\")\n",
    "prefix_rule([\"a\"], decison=\"forbidden\")\n",
    "prefix_rule([\"a\"], \"allow\", decision=\"forbidden\")\n",
    "prefix_rule(decision=\"forbidden\", [\"a\"])\n",
    "prefix_rule([])\n",
    "prefix_rule([\"a\", []])\n",
    "prefix_rule([\"a\", [[\"b\"]]])\n",
    "prefix_rule(\"a\")\n",
    "prefix_rule([\"a\" \"b\"])\n",
    "prefix_rule([\"\\ud83d\"])\n",
    "prefix_rule([\"a\"], justification=\" \")\n",
    "prefix_rule([\"a\"], canonical_matching=\"yes\")\n",
    "prefix_rule([\"a\", \"b\"], match=[\"a b\", \"a c\"])\n",
    "prefix_rule([\"a\"], not_match=[\"b\", [\"a\", \"b\"]])\n",
    "prefix_rule([\"a\"], match=[\"a 'b\"])\n",
    "prefix_rule([\"a\"], not_match=[[]])\n",
    "network_rule(\"a.example\", \"https\")\n",
    "network_rule(\"a.example\", \"socks5-tcp\", \"deny\")\n",
    "network_rule(\"*.example\", \"https\", \"deny\")\n",
    "network_rule(\"https://a.example\", \"https\", \"deny\")\n",
    "network_rule(\"a .example\", \"https\", \"deny\")\n",
    "network_rule(\"[::1]x\", \"https\", \"deny\")\n",
    "network_rule(\".\", \"https\", \"deny\")\n",
    "host_executable(\"a\", [\"bin/a\"])\n",
    "host_executable(\"a\", [\"/bin/b\"])\n",
    "host_executable(\"bin/a\", [])\n",
    "host_executable(\"\", [])\n",
    "host_executable(\"a\", [], [])\n",
    "host_executable(\"a\", [True])\n",
    "host_executable(\"tool\", [\"/bin/tool\"])\nprefix_rule([\"tool\"], match=[\"/opt/tool\"])\n",
    "host_executable(\"tool\", [\"/bin/tool\"])\nprefix_rule([\"tool\"], not_match=[\"/bin/../bin/tool\"])\n",
    "network_rule(\"[::1\", \"https\", \"deny\")\n",
    "network_rule(\"[::1]:x\", \"https\", \"deny\")\n",
    "network_rule(\"a#b\", \"https\", \"deny\")\n",
    "network_rule(\"a?\", \"https\", \"deny\")\n",
    "network_rule(\"a.example\", \"https\", \"refuse\")\n",
    "network_rule(\"a.example\", \"https\", \"deny\", \"\")\n",
    "prefix_ru",
    "prefix_rule()\n",
    "prefix_rule([a])\n",
    "prefix_rule([\"a\")\n",
    "prefix_rule([\"a\",\n",
    "prefix_rule([\"a\"], None)\n",
    "prefix_rule([\"a\", True])\n",
    "prefix_rule([\"a\"],\t\"allow\")\n",
    "prefix_rule([\"a\"])\rprefix_rule([\"b\"])\r",
    "# a\rprefix_rule([\"b\"], \"forbidden\")\r\n",
    "  # a\rnetwork_rule(\"a.example\", \"https\", \"deny\")\r",
    "\t# a\r\rhost_executable(\"a\", [])\n",
    "prefix_rule([\"\\x4\"])\n",
    "prefix_rule([\"a\\\rb\"])\n",
    "prefix_rule([r\"a\\",
    "prefix_rule([\"a\nb\"])\n",
    "prefix_rule([\"a\"], match=\"a\")\n",
    "prefix_rule([\"a\"], match=[\"\"])\n",
    "prefix_rule([\"a\"], match=[True])\n",
    "prefix_rule([\"a\"], match=[[\"a\", [\"b\"]]])\n",
    "prefix_rule([\"a\"], match=[\"A\"])\n",
    "prefix_rule([\"a\"], not_match=[\"A\"], canonical_matching=True)\n",
];

/// Each of these loads, and bears on no generated request.
pub(in crate::search) const ASIDES: &[&str] = &[
    "prefix_rule\n",
    "\"\"\"prefix_rule([\"make\"], \"forbidden\")\n\"\"\"\n",
    "\t# indented\r\n",
    "prefix_rule([\"\\a\\b\\f\\v\\q\\\r\n\"], match=[[\"\\x07\\x08\\x0c\\x0b\\\\q\"]])\n",
    "prefix_rule([\"\"\"a\"b\nc\"\"\", r\"\\d\\\"\"], match=[[\"a\\\"b\\nc\", \"\\\\d\\\"\"]])\n",
    "prefix_rule([\"Tool\", [\"a\", \"b\"]], match=[\"TOOL B\"], not_match=[\"tool\"], canonical_matching=True)\n",
    "prefix_rule([\"tool\"], match=[\"/bin/tool\"], not_match=[\"/opt/tool\"])\n\
     host_executable(\"tool\", [\"/bin/tool\", \"/bin//tool\"])\n",
];

/// The same, but these take Starlark.
pub(in crate::search) const PROGRAMS: &[&str] = &[
    "NAME = \"tool\"\nprefix_rule([NAME])\n",
    "for name in [\"tool\"]:\n    prefix_rule([name])\n",
    "prefix_rule([str(1)])\n",
    "prefix_rule([name for name in [\"tool\"]])\n",
    "prefix_rule([\"to\" + \"ol\"], canonical_matching=\"a\" == \"b\")\n",
    "prefix_rule([[\"tool\"][0]])\n",
];

impl Call {
    /// A rule that matches `command`, or nearly does. Its alternatives come from `other`.
    pub(in crate::search) fn prefix(command: &Simple, other: &Simple, decision: Decision, dice: &mut Seeded) -> Self {
        let length = if dice.one_in(3) { command.words.len() } else { 1 + dice.below(command.words.len()) };
        let mut positions: Vec<_> = command.words[..length].iter().map(|word| vec![word.clone()]).collect();
        if !dice.one_in(4) {
            positions[0][0] = positions[0][0].rsplit('/').next().unwrap_or_default().to_owned();
        }
        let (odds, most) = *dice.pick(&[(6, 1), (6, 1), (6, 3), (6, 3), (2, 2), (1, 12)]);
        for (place, words) in
            positions.iter_mut().enumerate().filter(|_| dice.one_in(odds) && dice.one_in(2)).collect::<Vec<_>>()
        {
            let others =
                other.words.get(place).cloned().into_iter().chain((1..most).map(|number| format!("w{number}")));
            others.for_each(|word| words.insert(dice.below(words.len() + 1), word));
        }
        let justification = dice.sometimes(2, |dice| format!("reason {}", 10 + dice.below(90)));
        Self::Prefix { positions, decision, caseless: dice.one_in(5), justification }
    }

    pub(in crate::search) fn executable(command: &Simple, dice: &mut Seeded) -> Self {
        let name = command.words[0].rsplit('/').next().unwrap_or_default().to_owned();
        let name = if dice.one_in(8) { name.to_lowercase() } else { name };
        let directories = "/usr/bin /usr/bin /opt/bin /opt/../usr/./bin /project";
        let paths = (0..*dice.pick(&[0, 1, 1, 1, 2])).map(|_| format!("{}/{name}", dice.word(directories))).collect();
        Self::Executable { name, paths }
    }

    /// Changes one thing about a prefix rule.
    pub(in crate::search) fn alter(&mut self, dice: &mut Seeded) {
        let Self::Prefix { positions, decision, caseless, justification } = self else { return };
        match dice.below(4) {
            0 => positions.push(vec!["x".to_owned()]),
            1 => *decision = *dice.pick(&[Decision::Allow, Decision::Prompt]),
            2 => *caseless ^= true,
            _ => *justification = Some("another reason".to_owned()),
        }
    }

    /// As an administrator writes a prefix rule.
    pub(in crate::search) fn managed(&self) -> Option<Value> {
        let Self::Prefix { positions, decision, justification, caseless } = self else { return None };
        let pattern = positions.iter().map(|words| match &words[..] {
            [only] => json!({ "token": only }),
            _ => json!({ "any_of": words }),
        });
        Some(json!({
            "pattern": pattern.collect::<Vec<_>>(),
            "decision": decision,
            "justification": justification,
            "canonical_matching": caseless,
        }))
    }

    /// With no line end. Unless it `is_fancy`, it is written as most people would.
    pub(in crate::search) fn text(&self, is_fancy: bool, dice: &mut Seeded) -> String {
        let mut writer = Writer { is_fancy, dice };
        let (function, arguments) = match self {
            Self::Prefix { positions, decision, caseless, justification } => {
                ("prefix_rule", writer.prefix_arguments(positions, *decision, *caseless, justification.as_deref()))
            }
            Self::Network { host, protocol, decision } => {
                ("network_rule", writer.network_arguments(host, *protocol, *decision))
            }
            Self::Executable { name, paths } => {
                ("host_executable", vec![("name", Some(writer.string(name))), ("paths", Some(writer.strings(paths)))])
            }
        };
        writer.call(function, arguments)
    }
}

/// By parameter, in order. One that is left out has no text.
type Arguments = Vec<(&'static str, Option<String>)>;

struct Writer<'a> {
    is_fancy: bool,
    dice: &'a mut Seeded,
}

impl Writer<'_> {
    fn departs(&mut self, odds: usize) -> bool {
        self.is_fancy && self.dice.one_in(odds)
    }

    fn prefix_arguments(
        &mut self,
        positions: &[Vec<String>],
        decision: Decision,
        caseless: bool,
        justification: Option<&str>,
    ) -> Arguments {
        let elements = positions.iter().map(|words| match &words[..] {
            [only] if !self.departs(8) => self.string(only),
            _ => self.strings(words),
        });
        let elements = elements.collect();
        let example: Vec<_> = positions.iter().filter_map(|words| words.last().cloned()).collect();
        let is_implied = decision == Decision::Allow && self.departs(2);
        let decision = ["allow", "prompt", "prompt-user", "forbidden"][decision as usize];
        let matching = self.departs(4).then(|| {
            match example.iter().all(|word| word.chars().all(char::is_alphanumeric) && !word.is_empty()) {
                true => self.strings(&[format!("{} 'a b'", example.join(" "))]),
                false => format!("[{}]", self.strings(&example)),
            }
        });
        let counterexample =
            self.departs(6).then(|| self.strings(&["other".to_owned()])).filter(|_| example[0].is_ascii());
        let caseless = if caseless { Some("True") } else { self.departs(8).then_some("False") };
        vec![
            ("pattern", Some(self.list(elements))),
            ("decision", (!is_implied).then(|| self.string(decision))),
            ("match", matching),
            ("not_match", counterexample),
            ("justification", justification.map(|text| self.string(text))),
            ("canonical_matching", caseless.map(str::to_owned)),
        ]
    }

    fn network_arguments(&mut self, host: &str, protocol: Protocol, decision: Decision) -> Arguments {
        let host = if self.departs(2) { hosts::spelling(self.dice, host) } else { host.to_owned() };
        let protocol = match protocol {
            Protocol::Https if self.departs(2) => self.dice.word("https_connect http-connect").to_owned(),
            _ => protocol.label().replace('-', "_"),
        };
        let decision = match decision {
            Decision::Allow => "allow",
            Decision::Forbidden if !self.departs(2) => "deny",
            Decision::Forbidden => "forbidden",
            Decision::Prompt | Decision::PromptUser => "prompt",
        };
        let justification = self.departs(4).then(|| self.string("a # is no comment here"));
        let [host, protocol, decision] = [&host, &protocol, decision].map(|text| Some(self.string(text)));
        vec![("host", host), ("protocol", protocol), ("decision", decision), ("justification", justification)]
    }

    fn call(&mut self, function: &str, arguments: Arguments) -> String {
        let given = arguments.iter().take_while(|(_, text)| text.is_some()).count();
        let positional = if self.is_fancy { self.dice.below(given + 1) } else { given.min(3) };
        let equals = if self.departs(3) { " = " } else { "=" };
        let written = arguments.into_iter().enumerate().filter_map(|(place, (name, text))| {
            Some(if place < positional { text? } else { format!("{name}{equals}{}", text?) })
        });
        let mut written: Vec<_> = written.collect();
        if self.departs(3) {
            written[positional..].reverse();
        }
        format!("{function}({})", self.sequence(written))
    }

    fn sequence(&mut self, items: Vec<String>) -> String {
        match items.len() {
            1.. if self.departs(6) => format!("\n    {},\n", items.join(",  # a \"note\" (\n    ")),
            1.. if self.departs(8) => items.join(",") + ",",
            _ => items.join(", "),
        }
    }

    fn list(&mut self, items: Vec<String>) -> String {
        format!("[{}]", self.sequence(items))
    }

    fn strings(&mut self, texts: &[String]) -> String {
        let items = texts.iter().map(|text| self.string(text)).collect();
        self.list(items)
    }

    fn string(&mut self, text: &str) -> String {
        let quote = if self.departs(3) { self.dice.word("' ' \"\"\" '''") } else { "\"" };
        let can_be_raw = !text.contains(|c: char| c.is_control() || "\"'".contains(c)) && !text.ends_with('\\');
        if can_be_raw && quote.len() == 1 && self.departs(if text.contains('\\') { 2 } else { 12 }) {
            return format!("r{quote}{text}{quote}");
        }
        let odds = if self.departs(5) { 3 } else { usize::MAX };
        let mut written = quote.to_owned();
        for letter in text.chars() {
            let code = u32::from(letter);
            match (letter, (letter.is_control() || odds == 3 && self.dice.one_in(odds)).then(|| self.dice.below(5))) {
                ('\n', Some(0..3)) => written += "\\n",
                ('\t', Some(0..3)) => written += "\\t",
                ('\r', Some(0..3)) => written += "\\r",
                (_, Some(0 | 3)) if code < 0x100 => written += &format!("\\x{code:02x}"),
                (_, Some(1)) if code < 0x80 => written += &format!("\\{code:03o}"),
                (_, Some(2)) if letter.is_alphabetic() => written += &format!("\\\n{letter}"),
                (_, Some(_)) if code < 0x1_0000 => written += &format!("\\u{code:04x}"),
                (_, Some(_)) => written += &format!("\\U{code:08X}"),
                (_, None) if letter == '\\' || quote.starts_with(letter) => written.extend(['\\', letter]),
                (_, None) => written.push(letter),
            }
        }
        written + quote
    }
}

/// The text with one slip of the hand, or of an editor. It may still load, and may then mean something else.
pub(in crate::search) fn with_a_slip(mut text: String, dice: &mut Seeded) -> String {
    let place = text.floor_char_boundary(dice.below(text.len()));
    match dice.below(8) {
        0 => return text.replace('\n', "\r"),
        1 | 2 if !text.is_empty() => _ = text.remove(place),
        _ => text.insert(place, *dice.pick(&[' ', '\t', '\r', '\n', '\0', '#', '\\', '"', '\'', ',', '[', ')', '='])),
    }
    text
}

/// A file of these calls. A `decoy` stands only in comments.
pub(in crate::search) fn file(calls: &[Call], decoy: &Call, is_fancy: bool, dice: &mut Seeded) -> String {
    let mut text = String::new();
    for (number, call) in calls.iter().enumerate() {
        text += &call.text(is_fancy, dice);
        match if is_fancy { dice.below(12) } else { 0 } {
            1 => text += "\n\n  \n",
            2 => text += &format!("  # {}\n", decoy.text(false, dice)),
            3 => text += &format!("\n#{}\n", decoy.text(false, dice)),
            4 => text += "\n# it's é \\\n",
            5 if number + 1 < calls.len() => text += "; ",
            5 | 6 if number + 1 == calls.len() => {}
            _ => text += "\n",
        }
    }
    if is_fancy && !text.contains("\\\n") && dice.one_in(4) { text.replace('\n', "\r\n") } else { text }
}
