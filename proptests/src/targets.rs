//! The fuzz targets: from a fuzzer's bytes to an oracle's input. Text is taken as it is, so its corpus can be read.

use std::sync::atomic::{AtomicU64, Ordering};

use arbitrary::{Arbitrary, Unstructured};
use permitsim::fuzzing::Tapes;

use crate::Trial;
use crate::inputs::Saved;
use crate::oracles::{canonical as keys, hosts, policy, rule_text, scenarios, socks as proxy, transcripts};

/// Runs a target for a fuzzer, and now and then says how many inputs have been judged: fuzz/run.py reads that.
pub fn fuzz(target: fn(&[u8]) -> Trial, bytes: &[u8]) {
    static JUDGED: AtomicU64 = AtomicU64::new(0);
    if target(bytes) == Trial::Judged {
        let count = 1 + JUDGED.fetch_add(1, Ordering::Relaxed);
        if count.is_multiple_of(10_u64.pow(count.ilog10().saturating_sub(1))) {
            eprintln!("judged: {count}");
        }
    }
}

fn structured<'a, T: Arbitrary<'a>>(bytes: &'a [u8], oracle: impl FnOnce(T) -> Trial) -> Trial {
    T::arbitrary_take_rest(Unstructured::new(bytes)).map_or(Trial::Vacuous, oracle)
}

/// An argv with the byte 0x1F between its words, and then perhaps 0x1E and the oracles' choices.
pub fn canonical(bytes: &[u8]) -> Trial {
    let mut parts = bytes.splitn(2, |byte| *byte == 0x1e);
    let Some(Ok(words)) = parts.next().map(str::from_utf8) else { return Trial::Vacuous };
    let (argv, choices): (Vec<_>, _) = (words.split('\x1f').map(str::to_owned).collect(), parts.next().unwrap_or(&[]));
    let oracles = [
        keys::respelling_keeps_the_key,
        keys::equal_keys_mean_the_same,
        policy::allow_lifts_no_restriction,
        policy::amendment_matches_its_command,
    ];
    let trials = oracles.into_iter().flat_map(|oracle| oracle(&argv, &mut Unstructured::new(choices)));
    trials.max().unwrap_or(Trial::Vacuous)
}

/// A script.
#[cfg(target_os = "linux")]
pub fn lowering(bytes: &[u8]) -> Trial {
    str::from_utf8(bytes).map_or(Trial::Vacuous, crate::oracles::lowering::plain_scripts_run_their_segments)
}

/// Three rules to save, and a host as it might be spelled.
pub fn rule_lines(bytes: &[u8]) -> Trial {
    structured(bytes, |(probe, saved, host): (u8, [Saved; 3], &str)| {
        let amendments = saved.map(|Saved(amendment)| amendment);
        let _ = hosts::normalizing_is_idempotent(host);
        rule_text::lines_read_back(&amendments).max(rule_text::a_cut_leaves_the_earlier_rules(&amendments, probe.into()))
    })
}

/// A rule file.
pub fn rule_parser(bytes: &[u8]) -> Trial {
    str::from_utf8(bytes).map_or(Trial::Vacuous, rule_text::literal_parser_agrees_with_starlark)
}

/// A scenario file.
pub fn scenario(bytes: &[u8]) -> Trial {
    str::from_utf8(bytes).map_or(Trial::Vacuous, scenarios::any_text_is_read_or_refused)
}

/// A transcript, if it starts like one; else the choices that write one.
pub fn transcript(bytes: &[u8]) -> Trial {
    if bytes.starts_with(b"{") {
        transcripts::any_file_is_imported_or_refused(bytes)
    } else {
        structured(bytes, |conversation| transcripts::prompts_and_answers_are_kept(&conversation))
    }
}

/// A SOCKS5 client.
pub fn socks(bytes: &[u8]) -> Trial {
    structured(bytes, |client| proxy::handshake_follows_the_rfcs(&client))
}

/// The choices of a simulated run: the scheduler's, and then the workload's.
pub fn engine(bytes: &[u8]) -> Trial {
    structured(bytes, |(chooser, workload)| scenarios::invariants_hold(Tapes { workload, chooser }))
}
