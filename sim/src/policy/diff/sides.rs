//! Comparing two files or folders of rules, each in the place of a project's rules within a setup.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use permitsim_engine::network::DomainLists;
use permitsim_engine::semantics::Semantics;

use super::{Difference, MOST_WITNESSES, Side};
use crate::policy::setup::{LayerKind, Reach, Rules, Setup};
use crate::policy::sources;

pub(crate) struct Comparison {
    pub(crate) differences: Vec<Difference>,
    pub(crate) notes: Vec<String>,
}

/// A file that does not load is an error under every semantics: in Codex it would void all the others.
pub(crate) fn compare(places: [&Path; 2], setup: &Setup, semantics: Semantics) -> anyhow::Result<Comparison> {
    let mut notes = setup.caveats();
    let [old, new] = [files_of(places[0], &mut notes)?, files_of(places[1], &mut notes)?];
    ensure!(!old.is_empty() || !new.is_empty(), "neither folder has a *.rules file, in itself or in its rules/");
    let [old_config, new_config] = places.map(|place| fs::read(place.join("config.toml")).ok());
    notes.extend((old_config != new_config).then(|| "config.toml differs too, and is not compared".to_owned()));
    let [below, above] = around_the_project(places, setup, &mut notes);
    let skips_links = setup.is_of_codex() || semantics == Semantics::CODEX;
    let mut load = |place: &Path, mut own: Vec<PathBuf>| -> anyhow::Result<Rules> {
        // What is named by itself may be a pipe, as in `<(git show ...)`.
        for link in own.clone().into_iter().filter(|path| path.is_symlink() && path != place) {
            let effect =
                if skips_links { "it was skipped, as Codex does" } else { "it was followed, but Codex skips it" };
            notes.push(format!("{} is a symlink: {effect}", link.display()));
            own.retain(|path| !skips_links || *path != link);
        }
        let files = below.iter().chain(&own).chain(&above).map(|path| sources::rule_file(path, &sources::read(path)?));
        Ok(setup.rules_of(files.collect::<Result<_, _>>()?)?)
    };
    let rules = [load(places[0], old)?, load(places[1], new)?];

    let (network, directories) = (&setup.network, setup.directories.directories());
    let under = |semantics| {
        super::between(rules.each_ref().map(|rules| Side { rules, semantics }), &network.config, directories)
    };
    let differences = under(semantics)?;
    let is_about_codex = |other: &Semantics| {
        (other.restrictions, other.network_rules) == (Semantics::CODEX.restrictions, Semantics::CODEX.network_rules)
    };
    if !is_about_codex(&semantics)
        && !differences.iter().any(Difference::loosens)
        && rules.iter().any(depends_on_semantics)
    {
        let loosened = under(Semantics::CODEX)?.into_iter().find(Difference::loosens);
        notes.extend(loosened.iter().flat_map(|it| it.witnesses().take(1)).map(|witness| {
            format!(
                "in Codex 0.177.3 the change does loosen something, such as `{witness}`; --semantics codex shows it all"
            )
        }));
    }
    for (place, rules) in places.iter().zip(&rules) {
        let lists = DomainLists::new(&network.config, &rules.policy, semantics);
        notes.extend(
            lists.allows_dropped().map(|why| format!("with {}, no network allow rule counts: {why}", place.display())),
        );
    }
    if network.reach.value != Reach::Proxied && rules.iter().any(|rules| rules.policy.network_rules().next().is_some())
    {
        notes.push(format!(
            "network rules are compared as if a proxy ran, but in this setup none does: {}",
            network.reach
        ));
    }
    if differences.iter().any(Difference::has_more_words) {
        notes.push(format!(
            "of a longer list of alternatives that changed alike, only the first {MOST_WITNESSES} are shown"
        ));
    }
    Ok(Comparison { differences, notes })
}

/// The two semantics agree on prefix rules that name no path.
fn depends_on_semantics(Rules { files, policy, .. }: &Rules) -> bool {
    policy.network_rules().next().is_some()
        || files.iter().any(|file| !file.host_executables().is_empty())
        || policy.prefix_rules().any(|rule| rule.program().contains('/'))
}

/// The setup's rule files that load before and after the `.codex` folder which the sides stand in for. That is the one
/// which holds a side, or else the nearest to the working directory.
fn around_the_project(places: [&Path; 2], setup: &Setup, notes: &mut Vec<String>) -> [Vec<PathBuf>; 2] {
    let projects = setup.layers.iter().filter(|layer| layer.kind == LayerKind::Project).map(|it| Path::new(&it.path));
    let folders: Vec<_> = projects.filter(|path| path.ends_with(".codex")).collect();
    let holds_a_side =
        |folder: &&&Path| places.iter().flat_map(|it| it.canonicalize()).any(|place| place.starts_with(folder));
    let Some(replaced) = folders.iter().find(holds_a_side).or(folders.last()) else {
        return [setup.paths(), Vec::new()];
    };
    notes.push(format!("each side stands in for the rules of {}", replaced.display()));
    let others = setup.rule_files.iter().filter(|(_, path)| !path.starts_with(replaced));
    let is_deeper = |path: &Path| replaced.parent().is_some_and(|project| path.starts_with(project));
    let (above, below): (Vec<_>, Vec<_>) =
        others.partition(|(kind, path)| *kind == LayerKind::Project && is_deeper(path));
    [below, above].map(|files| files.into_iter().map(|(_, path)| path.clone()).collect())
}

/// In a home or a project's `.codex`, only the files of `rules/` count.
fn files_of(place: &Path, notes: &mut Vec<String>) -> anyhow::Result<Vec<PathBuf>> {
    if !place.is_dir() {
        return Ok(vec![place.to_owned()]);
    }
    let (beside, inside) = (sources::in_folder(place)?, place.join("rules"));
    if !inside.is_dir() && !place.ends_with(".codex") {
        return Ok(beside);
    }
    notes.extend(beside.iter().map(|stray| format!("{} does not count, since it is not in rules/", stray.display())));
    sources::in_folder(&inside)
}
