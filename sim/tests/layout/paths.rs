//! What a source file names of our own code.
//!
//! Paths are found among the tokens and not in the syntax tree, so that those in macros and attributes are found too.
//! A name that a file gets from a neighbour was imported by that neighbour, and is judged there.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use syn::spanned::Spanned;
use syn::visit::Visit;

use crate::Files;

pub(crate) const ENGINE: &str = "permitsim_engine";
pub(crate) const CHECKER: &str = "permitsim_checker";

/// A path that the file spells.
pub(crate) struct Mention {
    /// From the root of this crate, or from the name of another of ours.
    pub(crate) path: Vec<String>,
    /// What the file calls it, if this is an import.
    name: String,
    pub(crate) line: usize,
}

pub(crate) struct ImplBlock {
    pub(crate) type_name: String,
    /// Where the type is, if the file says.
    pub(crate) path: Option<Vec<String>>,
    pub(crate) of_trait: Option<String>,
    pub(crate) line: usize,
}

#[derive(Default)]
pub(crate) struct SourceFile {
    pub(crate) mentions: Vec<Mention>,
    /// The structs, enums and traits that it declares.
    pub(crate) types: BTreeSet<String>,
    pub(crate) impls: Vec<ImplBlock>,
    /// By line, what brings in code without a path.
    pub(crate) hidden_code: Vec<(usize, &'static str)>,
}

impl SourceFile {
    /// `name` is the file's path below `src/`.
    pub(crate) fn read(name: &str, text: &str, templates: &Files) -> Self {
        let parts = name.trim_end_matches(".rs").split('/').filter(|part| !matches!(*part, "mod" | "lib"));
        let module: Vec<_> = parts.map(str::to_owned).collect();
        let tree = syn::parse_file(text).unwrap_or_else(|error| panic!("{name}: {error}"));
        let mut reader = Reader { file: Self::default(), module, templates, in_attribute: false };
        reader.scan(text.parse().unwrap());
        reader.visit_file(&tree);
        reader.file
    }
}

/// Where each name that `lib.rs` re-exports comes from, or the line of an item that has no business there.
pub(crate) fn root_exports(text: &str) -> Result<BTreeMap<String, Vec<String>>, usize> {
    let mut exports = BTreeMap::new();
    for item in syn::parse_file(text).unwrap().items {
        let line = item.span().start().line;
        match item {
            syn::Item::Mod(module) if module.content.is_none() => {}
            syn::Item::Use(import) => {
                let tokens: Vec<_> =
                    import.tree.span().source_text().unwrap().parse::<TokenStream>().unwrap().into_iter().collect();
                for Mention { path, name, .. } in follow(&tokens, Vec::new(), line).0 {
                    if name == "*" {
                        return Err(line);
                    }
                    exports.insert(name, path);
                }
            }
            _ => return Err(line),
        }
    }
    Ok(exports)
}

struct Reader<'a> {
    file: SourceFile,
    module: Vec<String>,
    templates: &'a Files,
    in_attribute: bool,
}

impl Reader<'_> {
    fn scan(&mut self, stream: TokenStream) {
        let tokens: Vec<_> = stream.into_iter().collect();
        let word = |at: usize| tokens.get(at).map(ToString::to_string).unwrap_or_default();
        let mut at = 0;
        while let Some(token) = tokens.get(at) {
            let line = token.span().start().line;
            let before = |count: usize| word(at.wrapping_sub(count));
            match token {
                TokenTree::Group(group) if before(2) == "mod" && group.delimiter() == Delimiter::Brace => {
                    self.module.push(before(1));
                    self.scan(group.stream());
                    self.module.pop();
                }
                TokenTree::Group(group) if before(1) == "#" || before(1) == "!" && before(2) == "#" => {
                    self.scan_attribute(group.stream(), line);
                }
                TokenTree::Group(group) => self.scan(group.stream()),
                TokenTree::Literal(literal) if self.in_attribute => {
                    if let syn::Lit::Str(text) = syn::Lit::new(literal.clone()) {
                        self.scan_text(&text.value(), line, &mut BTreeSet::new());
                    }
                }
                TokenTree::Ident(name) => match &*name.to_string() {
                    "crate" | "super" | "self" if is_separator(&tokens[at + 1..]) || is_alias(&tokens[at + 1..]) => {
                        at += self.mention(&tokens[at..], line) - 1;
                    }
                    ENGINE | CHECKER => at += self.mention(&tokens[at..], line) - 1,
                    "crate" if before(1) == "extern" && word(at + 1) == "self" => {
                        self.file.hidden_code.push((line, "`extern crate self`"));
                    }
                    "include" if word(at + 1) == "!" => self.file.hidden_code.push((line, "`include!`")),
                    "struct" | "enum" | "trait" => _ = self.file.types.insert(word(at + 1)),
                    _ => {}
                },
                _ => {}
            }
            at += 1;
        }
    }

    fn scan_attribute(&mut self, stream: TokenStream, line: usize) {
        let words: Vec<_> = stream.clone().into_iter().map(|token| token.to_string()).collect();
        match words.first().map_or("", String::as_str) {
            // A link in a comment is no use.
            "doc" => return,
            "path" => self.file.hidden_code.push((line, "`#[path]`")),
            "cfg_attr" if words[1].contains("path =") => self.file.hidden_code.push((line, "`#[path]`")),
            "macro_use" => self.file.hidden_code.push((line, "`#[macro_use]`")),
            _ => {}
        }
        let was_in = std::mem::replace(&mut self.in_attribute, true);
        self.scan(stream);
        self.in_attribute = was_in;
    }

    /// A string in an attribute can hold a path, as in `serde(with = "...")`, or name a template that holds some.
    fn scan_text(&mut self, text: &str, line: usize, seen: &mut BTreeSet<String>) {
        for word in text.split(|letter: char| !letter.is_alphanumeric() && !"_:./-".contains(letter)) {
            if let Some(template) = self.templates.get(word).filter(|_| seen.insert(word.to_owned())) {
                self.scan_text(template, line, seen);
            } else if let Some(("crate" | "super" | "self" | ENGINE | CHECKER, _)) = word.split_once("::") {
                let tokens: Vec<_> = word.parse::<TokenStream>().unwrap().into_iter().collect();
                self.mention(&tokens, line);
            }
        }
    }

    /// Notes the paths that `tokens` begin with, and says how many tokens they took.
    fn mention(&mut self, tokens: &[TokenTree], line: usize) -> usize {
        let (found, length) = follow(tokens, self.module.clone(), line);
        self.file.mentions.extend(found);
        length
    }
}

impl Visit<'_> for Reader<'_> {
    fn visit_item_mod(&mut self, module: &syn::ItemMod) {
        self.module.push(module.ident.to_string());
        syn::visit::visit_item_mod(self, module);
        self.module.pop();
    }

    fn visit_item_impl(&mut self, block: &syn::ItemImpl) {
        syn::visit::visit_item_impl(self, block);
        let syn::Type::Path(of_type) = &*block.self_ty else { return };
        let names = |path: &syn::Path| Vec::from_iter(path.segments.iter().map(|segment| segment.ident.to_string()));
        let written = names(&of_type.path);
        let path = match &*written[0] {
            "crate" | "super" | "self" => Some(written.iter().fold(self.module.clone(), |path, name| step(path, name))),
            first => (self.file.mentions.iter().find(|mention| mention.name == first))
                .map(|import| [&import.path, &written[1..]].concat()),
        };
        self.file.impls.push(ImplBlock {
            type_name: written[written.len() - 1].clone(),
            path,
            of_trait: block.trait_.as_ref().and_then(|(_, path, _)| names(path).pop()),
            line: block.impl_token.span.start().line,
        });
    }
}

fn is_separator(tokens: &[TokenTree]) -> bool {
    matches!(tokens, [TokenTree::Punct(a), TokenTree::Punct(b), ..] if a.as_char() == ':' && b.as_char() == ':')
}

/// As in `use crate as root`. In `self as usize`, the path is the module itself, which does no harm.
fn is_alias(tokens: &[TokenTree]) -> bool {
    matches!(tokens.first(), Some(TokenTree::Ident(word)) if word == "as")
}

fn step(mut path: Vec<String>, name: &str) -> Vec<String> {
    match name {
        "crate" => path.clear(),
        "super" => _ = path.pop(),
        "self" => {}
        ENGINE | CHECKER => path = vec![name.to_owned()],
        _ => path.push(name.trim_start_matches("r#").to_owned()),
    }
    path
}

/// The paths that `tokens` begin with, read from `path` on, and how many tokens they take. Braces make several.
fn follow(tokens: &[TokenTree], mut path: Vec<String>, line: usize) -> (Vec<Mention>, usize) {
    let mut at = 0;
    loop {
        match tokens.get(at) {
            Some(TokenTree::Group(group)) if group.delimiter() == Delimiter::Brace => {
                let inside: Vec<_> = group.stream().into_iter().collect();
                let branches = inside.split(|token| token.to_string() == ",").filter(|branch| !branch.is_empty());
                return (branches.flat_map(|branch| follow(branch, path.clone(), line).0).collect(), at + 1);
            }
            Some(TokenTree::Ident(name)) => path = step(path, &name.to_string()),
            Some(TokenTree::Punct(star)) if star.as_char() == '*' => path.push("*".to_owned()),
            // The type arguments of a function, or a variable of a macro.
            _ => break,
        }
        at += 1;
        if !is_separator(&tokens[at..]) {
            break;
        }
        at += 2;
    }
    let alias = tokens.get(at + 1).filter(|_| is_alias(&tokens[at..])).map(ToString::to_string);
    let name = alias.or(path.last().cloned()).unwrap_or_default();
    (vec![Mention { path, name, line }], at)
}
