//! Lowering: from a script to the argvs that a shell would run, or to the reason why they cannot be known.

mod obstacle;
mod plain;
mod simple;
mod syntax;
#[cfg(test)]
mod tests;

pub use obstacle::{Construct, Obstacle};
pub(super) use syntax::Fuel;
use syntax::NodeKind;
use tree_sitter::Tree;

/// The longest script that is read, in bytes. Linux passes no argument of more than half this.
pub const MAX_SCRIPT_BYTES: usize = 256 * 1024;

/// A script for `bash`, `zsh` or `sh`.
pub(super) enum Script<'a> {
    /// Simple commands and nothing else: at least one, in source order.
    Plain(Vec<Vec<String>>),
    Opaque(Opaque<'a>),
}

/// A script that is judged whole.
pub(super) struct Opaque<'a> {
    pub(super) obstacle: Obstacle,
    script: &'a str,
    /// Present if the script parses.
    tree: Option<Tree>,
}

impl<'a> Script<'a> {
    pub(super) fn new(script: &'a str, fuel: &Fuel) -> Self {
        if script.len() > MAX_SCRIPT_BYTES {
            return Self::unparsed(script, Construct::OverLimit.at(0..0));
        }
        simple::split(script).map_or_else(|| Self::parse(script, fuel), Self::Plain)
    }

    fn parse(script: &'a str, fuel: &Fuel) -> Self {
        // No shell ever receives a NUL, so what it would run is anyone's guess.
        if let Some(nul) = script.find('\0') {
            return Self::unparsed(script, Construct::SyntaxError.at(nul..nul + 1));
        }
        let tree = match syntax::parse(script, fuel) {
            Ok(tree) => tree,
            Err(obstacle) => return Self::unparsed(script, obstacle),
        };
        match plain::split(&tree, script) {
            Ok(commands) => Self::Plain(commands),
            Err(obstacle) => Self::Opaque(Opaque { obstacle, script, tree: Some(tree) }),
        }
    }

    fn unparsed(script: &'a str, obstacle: Obstacle) -> Self {
        Self::Opaque(Opaque { obstacle, script, tree: None })
    }
}

impl Opaque<'_> {
    /// Gives `test` each command anywhere in the tree whose name is literal, with its literal arguments, until it
    /// answers. A script that does not parse has none.
    pub(super) fn find_command<T>(&self, mut test: impl FnMut(&[String]) -> Option<T>) -> Option<T> {
        let mut cursor = self.tree.as_ref()?.walk();
        let mut argv = Vec::new();
        loop {
            if NodeKind::of(cursor.node()) == NodeKind::Command {
                argv.clear();
                let named = syntax::each_child(&mut cursor, |cursor| {
                    if NodeKind::of(cursor.node()) == NodeKind::CommandName {
                        syntax::each_child(cursor, |name| syntax::literal(name, self.script).map(|it| argv.push(it)))?;
                    } else if !argv.is_empty() {
                        argv.extend(syntax::literal(cursor, self.script));
                    }
                    Ok(())
                });
                if let Some(answer) = named.ok().and_then(|()| test(&argv)) {
                    return Some(answer);
                }
            }
            if !cursor.goto_first_child() && !syntax::step_over(&mut cursor) {
                return None;
            }
        }
    }
}
