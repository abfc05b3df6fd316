//! A policy against the plain list of its rules, and what adding a rule may change.

use arbitrary::{Arbitrary, Result, Unstructured};
use permitsim_engine::command::{Assessment, Requirement, Segment, is_banned_prefix};
use permitsim_engine::network::{DomainLists, Listing, NetworkConfig};
use permitsim_engine::rules::{Action, Amendment, Decision, Policy, RuleMatch};
use permitsim_engine::semantics::Semantics;

use crate::Trial;
use crate::inputs::{Argv, Layer, Layers, Rule, Saved, Settings, load};

/// The index finds the rules that a scan of all of them finds, in the same order.
pub fn index_agrees_with_a_scan(layers: &Layers, choices: &mut Unstructured<'_>) -> Result<Trial> {
    let rules = layers.rules();
    // A command that one of the rules accepts, or nearly does.
    let mut argv = Vec::new();
    for words in &choices.choose(&rules)?.pattern {
        let word = choices.choose(words)?;
        argv.push(if choices.ratio(7, 8)? { word.clone() } else { word.to_uppercase() });
    }
    argv.truncate(argv.len() - usize::from(choices.ratio(1, 8)?));
    argv.extend(choices.ratio(1, 2)?.then(|| "push".to_owned()));

    let accepts = |rule: &Rule| {
        let same = |written: &String, given: &String| {
            if rule.canonical { caseless::canonical_caseless_match_str(written, given) } else { written == given }
        };
        rule.pattern.len() <= argv.len()
            && rule.pattern.iter().zip(&argv).all(|(words, given)| words.iter().any(|written| same(written, given)))
    };
    let mut scanned: Vec<_> = rules.into_iter().filter(accepts).collect();
    scanned.sort_by_key(|rule| Some(&rule.pattern[0][0]) != argv.first());
    let trial = Trial::judged_if(!scanned.is_empty());
    let found = |policy: &Policy| Vec::from_iter(policy.exact_matches(&argv).iter().map(|one| Rule::of(one.rule())));
    let policy = layers.policy();
    assert_eq!(found(&policy), scanned, "{argv:?}");
    scanned.retain(|rule| rule.decision != Decision::Allow);
    assert_eq!(found(&policy.without_allows()), scanned, "{argv:?}, without allows");
    Ok(trial)
}

/// The same prefix rules have the same fingerprint in any order and layering. After any other change they do not.
pub fn fingerprint_ignores_only_order(layers: &Layers, choices: &mut Unstructured<'_>) -> Result<Trial> {
    let (mut rules, fingerprint) = (layers.rules(), layers.policy().fingerprint());
    let of = |rules: &[Rule]| Layers(vec![Layer::File(rules.to_vec())]).policy().fingerprint();
    for last in (1..rules.len()).rev() {
        rules.swap(last, choices.int_in_range(0..=last)?);
    }
    assert_eq!(of(&rules), fingerprint, "the order is {rules:?}");

    let (mut changed, other) = (rules.clone(), Rule::arbitrary(choices)?);
    let Some(rule) = changed.last_mut() else { return Ok(Trial::Vacuous) };
    match choices.int_in_range(0..=7)? {
        0 => rule.decision = other.decision,
        1 => rule.canonical = !rule.canonical,
        2 => rule.justification = other.justification,
        3 => rule.pattern[0][0].push('a'),
        4 => rule.pattern.push(other.pattern[0].clone()),
        5 => rule.pattern.last_mut().expect("it has a program").push("another".to_owned()),
        6 => drop(changed.pop()),
        _ => changed.push(rules[0].clone()),
    }
    assert_eq!(of(&changed) == fingerprint, changed == rules, "{rules:?} became {changed:?}");
    Ok(Trial::judged_if(changed != rules))
}

/// The rules that prompt or forbid, and the words that they do it for.
fn restrictions(assessment: &Assessment) -> Vec<(&[String], Decision)> {
    let restricts = |segment: &&Segment| segment.rule_match().is_some_and(|found| found.decision().restricts());
    let segments = assessment.segments.iter().chain(&assessment.hidden).filter(restricts);
    segments.map(|segment| (segment.argv.as_slice(), segment.decision)).collect()
}

/// An allow for any part of a command, at the top or the bottom of a policy, leaves each of its restrictions in force.
pub fn allow_lifts_no_restriction(argv: &[String], choices: &mut Unstructured<'_>) -> Result<Trial> {
    let (settings, mut layers) = (Settings::arbitrary(choices)?, Layers::arbitrary(choices)?);
    if choices.ratio(1, 2)? {
        let decision = *choices.choose(&[Decision::Prompt, Decision::Forbidden])?;
        let programs = vec![vec!["git".to_owned(), "rm".to_owned()]];
        layers.0.push(Layer::File(vec![Rule { pattern: programs, decision, ..Rule::allowing(&[]) }]));
    }
    let before = settings.assess(argv, &layers.policy());
    let parts: Vec<_> = before.segments.iter().chain(&before.hidden).map(|segment| &segment.argv).collect();
    let words = if choices.ratio(7, 8)? { (*choices.choose(&parts)?).clone() } else { Argv::arbitrary(choices)?.0 };
    if words.is_empty() {
        return Ok(Trial::Vacuous);
    }
    let prefix = &words[..choices.int_in_range(1..=words.len())?];
    match choices.int_in_range(0..=2)? {
        0 => layers.0.push(Layer::Amendment(prefix.to_vec())),
        1 => layers.0.insert(0, Layer::File(vec![Rule::allowing(prefix)])),
        _ => layers.0.push(Layer::File(vec![Rule { canonical: true, ..Rule::allowing(prefix) }])),
    }
    let after = settings.assess(argv, &layers.policy());

    let story = || format!("{argv:?} under {settings:?}, with {prefix:?} allowed in {layers:?}");
    assert_eq!(restrictions(&after), restrictions(&before), "{}", story());
    let Some(strictest) = restrictions(&before).into_iter().map(|(_, decision)| decision).max() else {
        return Ok(Trial::Vacuous);
    };
    let is_kept = match after.requirement {
        Requirement::Skip { .. } => false,
        Requirement::NeedsApproval { .. } => strictest != Decision::Forbidden,
        Requirement::Forbidden { .. } => true,
    };
    assert!(is_kept, "{:?} for {}", after.requirement, story());
    Ok(Trial::Judged)
}

/// An allow for a host that a rule denies leaves it refused, before or after the deny, and on any protocol.
pub fn allow_lifts_no_deny(choices: &mut Unstructured<'_>) -> Result<Trial> {
    let mut network = || loop {
        if let Saved(Amendment::Network { host, protocol, .. }) = choices.arbitrary()? {
            return Ok((host, protocol));
        } else if choices.is_empty() {
            return Err(arbitrary::Error::NotEnoughData);
        }
    };
    let ((host, denied), (_, allowed)) = (network()?, network()?);
    let line = |protocol, action| Amendment::Network { host: host.clone(), protocol, action }.line();
    let (Ok(deny), Ok(allow)) = (line(denied, Action::Deny), line(allowed, Action::Allow)) else {
        return Ok(Trial::Vacuous);
    };
    for text in [format!("{deny}\n{allow}"), format!("{allow}\n{deny}")] {
        let lists = DomainLists::new(&NetworkConfig::default(), &load(&text), Semantics::STRICT);
        for protocol in [denied, allowed] {
            assert!(matches!(lists.listing(&host, protocol, None), Listing::Refused(_)), "{protocol:?} under {text}");
        }
    }
    Ok(Trial::Judged)
}

/// A prefix that a prompt offers is not banned, can be saved, and then allows a segment that had no rule. That holds in
/// the session that saves it, and in one that loads its line.
pub fn amendment_matches_its_command(argv: &[String], choices: &mut Unstructured<'_>) -> Result<Trial> {
    let (settings, policy) = (Settings::arbitrary(choices)?, Layers::arbitrary(choices)?.policy());
    let before = settings.assess(argv, &policy);
    let Some(prefix) = before.requirement.amendment() else { return Ok(Trial::Vacuous) };
    assert!(!is_banned_prefix(prefix), "{argv:?} proposes {prefix:?}");
    let amendment = Amendment::Prefix(prefix.to_vec());
    let line = amendment.line().expect("what is proposed can be saved");
    for amended in [policy.with_amendment(&amendment), policy.overlay(&load(&line))] {
        let after = settings.assess(argv, &amended);
        let is_new = |found: &RuleMatch| Rule::of(found.rule()) == Rule::allowing(prefix);
        let mut segments = before.segments.iter().zip(&after.segments);
        let matches = segments.any(|(old, new)| old.rule_match().is_none() && new.rule_match().is_some_and(is_new));
        assert!(matches, "{argv:?} proposes {prefix:?} under {settings:?}, and is then {after:?}");
    }
    Ok(Trial::Judged)
}
