//! From a script back to TOML, one step a line.

use std::fmt::{self, Display};

use serde::Serialize;

use super::{NetworkSettings, Script, Step};

/// A value as inline TOML.
pub(crate) fn inline(value: &impl Serialize) -> String {
    let mut text = String::new();
    value.serialize(toml::ser::ValueSerializer::new(&mut text)).expect("scenarios hold only what TOML can");
    text
}

impl Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&inline(self))
    }
}

impl Step {
    /// As it stands in the list of steps, without the line's end. A race gets a line for each member.
    pub(super) fn write_listed(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Race(race) = self else { return write!(f, "  {self},") };
        writeln!(f, "  {{ race = {{ steps = [")?;
        race.steps.iter().try_for_each(|member| writeln!(f, "    {member},"))?;
        match &race.schedule {
            Some(schedule) => write!(f, "  ], schedule = {} }} }},", inline(schedule)),
            None => write!(f, "  ] }} }},"),
        }
    }
}

impl Script {
    /// All but the steps.
    pub(super) fn write_head(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut head = toml::Table::try_from(self).expect("scenarios hold only what TOML can");
        if let Some(toml::Value::Table(network)) = head.get_mut("network") {
            let defaults =
                toml::Table::try_from(NetworkSettings::default()).expect("scenarios hold only what TOML can");
            network.retain(|key, value| defaults.get(key) != Some(value));
        }
        let leading = ["format", "title", "semantics", "set", "violations", "net"].map(|key| head.remove_entry(key));
        for (key, value) in leading.into_iter().flatten().chain(head) {
            writeln!(f, "{key} = {}", inline(&value))?;
        }
        Ok(())
    }
}

impl Display for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_head(f)?;
        writeln!(f, "\nsteps = [")?;
        self.steps.iter().try_for_each(|step| step.write_listed(f).and_then(|()| writeln!(f)))?;
        writeln!(f, "]")
    }
}

#[cfg(test)]
mod tests {
    use crate::scenario::Scenario;

    #[test]
    fn every_built_in_scenario_reads_back_as_it_was_printed() {
        for scenario in Scenario::builtin() {
            let printed = Scenario::parse("printed.toml", &scenario.script.to_string()).unwrap();
            assert_eq!(printed.script, scenario.script);
        }
    }
}
