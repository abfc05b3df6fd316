//! `--semantics` and `--set`, for every subcommand that runs the engine.

use permitsim_engine::semantics::Semantics;

#[derive(clap::Args)]
pub(super) struct SemanticsArgs {
    /// `strict`, or `codex` to behave as Codex CLI 0.177.3 does
    #[arg(long, value_name = "strict|codex")]
    semantics: Option<Semantics>,

    /// Set one switch: commit, append, broken-rules, network-rules, amendments or restrictions
    #[arg(long, value_name = "SWITCH=VALUE", value_parser = setting)]
    set: Vec<(String, String)>,
}

impl SemanticsArgs {
    /// `base`, as the flags change it.
    pub(super) fn over(&self, base: Semantics) -> Semantics {
        let mut semantics = self.semantics.unwrap_or(base);
        for (switch, value) in &self.set {
            semantics.set(switch, value).expect("checked while the arguments were parsed");
        }
        semantics
    }
}

fn setting(text: &str) -> anyhow::Result<(String, String)> {
    let (switch, value) =
        text.split_once('=').ok_or_else(|| anyhow::anyhow!("write it as SWITCH=VALUE, such as commit=live-first"))?;
    Semantics::default().set(switch, value)?;
    Ok((switch.to_owned(), value.to_owned()))
}
