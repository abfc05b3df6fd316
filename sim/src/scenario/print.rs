//! From a script back to TOML, one step a line.

use std::fmt::{self, Display};

use serde::Serialize;

use super::{Script, Step};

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

impl Display for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut head = toml::Table::try_from(self).expect("scenarios hold only what TOML can");
        let leading = ["format", "title", "semantics", "set", "violations", "net"].map(|key| head.remove_entry(key));
        for (key, value) in leading.into_iter().flatten().chain(head) {
            writeln!(f, "{key} = {}", inline(&value))?;
        }
        writeln!(f, "\nsteps = [")?;
        for step in &self.steps {
            let Step::Race(race) = &step.value else {
                writeln!(f, "  {step},")?;
                continue;
            };
            writeln!(f, "  {{ race = {{ steps = [")?;
            race.steps.iter().try_for_each(|member| writeln!(f, "    {member},"))?;
            match &race.schedule {
                Some(schedule) => writeln!(f, "  ], schedule = {} }} }},", inline(schedule))?,
                None => writeln!(f, "  ] }} }},")?,
            }
        }
        writeln!(f, "]")
    }
}

#[cfg(test)]
mod tests {
    use crate::Scenario;

    #[test]
    fn every_built_in_scenario_reads_back_as_it_was_printed() {
        for scenario in Scenario::builtin() {
            let printed = Scenario::parse("printed.toml", &scenario.script.to_string()).unwrap();
            assert_eq!(printed.script, scenario.script);
        }
    }
}
