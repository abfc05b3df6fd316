//! Tells a line that a crash cut short from one that somebody typed wrongly.
//!
//! Only the start of a line that an answer saves counts as torn. Anything else may be a restriction with a slip in it,
//! and removing that would loosen the policy.

/// Why a line is not a whole saved rule.
#[derive(PartialEq, Eq)]
enum Incomplete {
    Ends,
    Differs,
}

/// What to tell the user, if `line` is what is left of a rule that an answer saves.
pub(super) fn torn(line: &[u8]) -> Option<&'static str> {
    if line.is_empty() {
        return None;
    }
    let mut allows = false;
    if Unparsed(line).prefix_rule() == Err(Incomplete::Ends) {
        Some("torn line")
    } else if Unparsed(line).network_rule(&mut allows) == Err(Incomplete::Ends) {
        Some(if allows { "torn line" } else { "torn line, which may have denied a host: if so, deny it again" })
    } else {
        None
    }
}

struct Unparsed<'a>(&'a [u8]);

impl Unparsed<'_> {
    fn prefix_rule(&mut self) -> Result<(), Incomplete> {
        self.text("prefix_rule(pattern=[")?;
        self.string()?;
        while self.0.starts_with(b",") {
            self.text(", ")?;
            self.string()?;
        }
        self.text("], decision=\"allow\")")
    }

    fn network_rule(&mut self, allows: &mut bool) -> Result<(), Incomplete> {
        self.text("network_rule(host=")?;
        self.string()?;
        self.text(", protocol=")?;
        self.string()?;
        self.text(", decision=\"")?;
        *allows = self.0.starts_with(b"a");
        self.text(if *allows { "allow\"" } else { "deny\"" })?;
        self.text(", justification=")?;
        self.string()?;
        self.text(")")
    }

    fn text(&mut self, expected: &str) -> Result<(), Incomplete> {
        match self.0.strip_prefix(expected.as_bytes()) {
            Some(rest) => self.0 = rest,
            None if expected.as_bytes().starts_with(self.0) => return Err(Incomplete::Ends),
            None => return Err(Incomplete::Differs),
        }
        Ok(())
    }

    fn string(&mut self) -> Result<(), Incomplete> {
        self.text("\"")?;
        loop {
            match self.0.split_off_first() {
                None => return Err(Incomplete::Ends),
                Some(b'"') => return Ok(()),
                Some(b'\\') => _ = self.0.split_off_first(),
                Some(_) => {}
            }
        }
    }
}
