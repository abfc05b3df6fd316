//! Writing to the terminal. Users' text goes through [`Text`], so that it cannot steer the terminal or forge a line.

use std::io::{self, Write};
use std::path::Path;

use anyhow::Context;
use serde::Serialize;

use crate::helpers::Text;
use crate::helpers::files::Output;

/// Buffered standard output, with colours only where they are wanted. Flush it before returning.
pub(super) fn stdout() -> impl Write {
    io::BufWriter::new(anstream::stdout())
}

/// Prints the one JSON document of a `--json` run.
pub(super) fn json(document: &impl Serialize) -> io::Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    serde_json::to_writer_pretty(&mut out, document)?;
    writeln!(out)?;
    out.flush()
}

/// Makes a folder, and fails now if these files could not be written there later.
pub(super) fn prepare_folder(dir: &Path, names: &[&str]) -> anyhow::Result<()> {
    std::fs::create_dir_all(dir)?;
    names.iter().try_for_each(|name| {
        crate::helpers::files::check_place(&dir.join(name), Output::Other).context(name.to_string())
    })
}

/// Prints an error and its causes on standard error. It is one line, so that nothing that it quotes can pass for another.
pub(super) fn error(error: &anyhow::Error) {
    // There is nowhere left to report a closed standard error.
    let _ = writeln!(io::stderr(), "error: {}", Text(format_args!("{error:#}")));
}

/// Prints a warning on standard error.
pub(super) fn warn(warning: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "permitsim: warning: {}", Text(warning));
}
