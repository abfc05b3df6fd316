//! The shortest way to name a set of switches: in a scenario, in words and as flags.

use permitsim_engine::semantics::Semantics;

/// The preset that differs least from `semantics`, and the switches in which it does.
pub(crate) fn nearest_preset(semantics: Semantics) -> (&'static str, Vec<(&'static str, &'static str)>) {
    let changes = |preset: Semantics| -> Vec<_> {
        semantics.switches().zip(preset.switches()).filter(|(own, its)| own != its).map(|(own, _)| own).collect()
    };
    let (strict, codex) = (changes(Semantics::STRICT), changes(Semantics::CODEX));
    if strict.len() <= codex.len() { ("strict", strict) } else { ("codex", codex) }
}

/// As in `strict with commit=live-first`.
pub(crate) fn describe_semantics(semantics: Semantics) -> String {
    let (preset, changed) = nearest_preset(semantics);
    let changed: Vec<_> = changed.iter().map(|(switch, value)| format!("{switch}={value}")).collect();
    if changed.is_empty() { preset.to_owned() } else { format!("{preset} with {}", changed.join(", ")) }
}

/// The flags that ask for these semantics, each after a space.
pub(crate) fn semantics_flags(semantics: Semantics) -> String {
    let (preset, changed) = nearest_preset(semantics);
    let settings = changed.iter().map(|(switch, value)| format!(" --set {switch}={value}"));
    [format!(" --semantics {preset}")].into_iter().chain(settings).collect()
}
