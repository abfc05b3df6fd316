//! The fuzz targets: from a fuzzer's bytes to an oracle's input.
//!
//! Where the input is text, UTF-8 is taken as it is, so that dictionaries work and a corpus can be read. Any other bytes
//! are the choices of a generator, which gets past the syntax.

use arbitrary::{Arbitrary, Result, Unstructured};
use permitsim::fuzzing::Tapes;

use crate::inputs::{self, Argv, Saved};
use crate::oracles::{canonical as keys, histories, hosts, policy, rule_text, scenarios, socks as proxy, transcripts};
use crate::tally::premises;
use crate::{Effort, Premises, Trial};

fn structured<'a, T: Arbitrary<'a>>(bytes: &'a [u8]) -> T {
    T::arbitrary_take_rest(Unstructured::new(bytes)).expect("a generator makes something of any bytes")
}

fn text_or(generator: fn(&mut Unstructured<'_>) -> Result<String>, bytes: &[u8]) -> String {
    let generate = |_| generator(&mut Unstructured::new(bytes)).expect("a generator makes something of any bytes");
    str::from_utf8(bytes).map_or_else(generate, str::to_owned)
}

/// An argv with the byte 0x1F between its words, and then perhaps 0x1E and the oracles' choices.
pub fn canonical(bytes: &[u8]) -> Premises {
    let mut parts = bytes.splitn(2, |byte| *byte == 0x1e);
    let (words, choices) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let argv = match str::from_utf8(words) {
        Ok(words) => words.split('\x1f').map(str::to_owned).collect(),
        Err(_) => structured::<Argv>(words).0,
    };
    let judge = |oracle: fn(&[String], &mut Unstructured<'_>) -> Result<Trial>| {
        oracle(&argv, &mut Unstructured::new(choices)).unwrap_or(Trial::Vacuous)
    };
    premises([
        ("respelled", judge(keys::respelling_keeps_the_key)),
        ("equal-keys", judge(keys::equal_keys_mean_the_same)),
        ("restricted", judge(policy::allow_lifts_no_restriction)),
        ("proposed", judge(policy::amendment_matches_its_command)),
    ])
}

/// A script.
#[cfg(target_os = "linux")]
pub fn lowering(bytes: &[u8]) -> Premises {
    premises([("plain", crate::oracles::lowering::plain_scripts_run_their_segments(&text_or(inputs::script, bytes)))])
}

/// Three rules to save, and a host as it might be spelled.
pub fn rule_lines(bytes: &[u8]) -> Premises {
    let (probe, saved, host): (u8, [Saved; 3], &str) = structured(bytes);
    let amendments = saved.map(|Saved(amendment)| amendment);
    let part = Effort::Part(probe.into());
    premises([
        ("normalized", hosts::normalizing_is_idempotent(host)),
        ("saved", rule_text::lines_read_back(&amendments, part)),
        ("cut", rule_text::a_cut_leaves_the_earlier_rules(&amendments, probe.into(), part)),
    ])
}

/// A rule file.
pub fn rule_parser(bytes: &[u8]) -> Premises {
    let verdict = rule_text::literal_parser_agrees_with_starlark(&text_or(inputs::rule_file, bytes));
    let is = |wanted| Trial::judged_if(verdict == wanted);
    premises([("loaded", is(rule_text::Verdict::Rules)), ("refused", is(rule_text::Verdict::Refused))])
}

/// A scenario file.
pub fn scenario(bytes: &[u8]) -> Premises {
    let read = scenarios::any_text_is_read_or_refused(&text_or(inputs::scenario, bytes), Effort::Part(bytes.len()));
    premises([("read", read), ("refused", Trial::judged_if(read == Trial::Vacuous))])
}

/// A transcript, if it starts like one; else the choices that write one.
pub fn transcript(bytes: &[u8]) -> Premises {
    let part = Effort::Part(bytes.len());
    let (imported, prompted) = if bytes.starts_with(b"{") {
        (transcripts::any_file_is_imported_or_refused(bytes, part), Trial::Vacuous)
    } else {
        (Trial::Vacuous, transcripts::prompts_and_answers_are_kept(&structured(bytes), part))
    };
    premises([("imported", imported), ("prompted", prompted)])
}

/// A history file, if it starts like one; else the choices that write one.
pub fn history(bytes: &[u8]) -> Premises {
    let written = (!bytes.starts_with(b"{")).then(|| inputs::history(&mut Unstructured::new(bytes)).ok()).flatten();
    let ok = histories::any_file_is_judged_or_refused(written.as_ref().map_or(bytes, String::as_bytes))
        .map(|report| report.ok());
    assert!(ok.is_some() || written.is_none(), "a well-formed history is refused:\n{}", written.unwrap_or_default());
    let is = |wanted| Trial::judged_if(ok == wanted);
    premises([("held", is(Some(true))), ("violated", is(Some(false))), ("refused", is(None))])
}

/// A SOCKS5 client.
pub fn socks(bytes: &[u8]) -> Premises {
    let connected = proxy::handshake_follows_the_rfcs(&structured(bytes));
    premises([("connected", connected), ("refused", Trial::judged_if(connected == Trial::Vacuous))])
}

/// The choices of a simulated run: the scheduler's, and then the workload's. The premises are the invariants'.
pub fn engine(bytes: &[u8]) -> Premises {
    let (chooser, workload) = structured(bytes);
    scenarios::invariants_hold(Tapes { workload, chooser })
}
