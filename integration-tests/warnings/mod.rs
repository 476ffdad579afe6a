//! Topologies that don't mean what they say. Each test gets the warning, does what it says, and checks the result.

mod batches;
mod commands;
mod shards;
mod updates;

use crate::support::Project;

/// A topology that no test runs on a broker.
struct Job(Project);

impl Job {
    /// `spouts` has each spout's name and further keys. Each reads a topic of its name.
    fn new(spouts: &[(&str, &str)], rest: &str) -> Self {
        let mut topology = "name: job\nspouts:\n".to_owned();
        for (name, keys) in spouts {
            topology += &format!("  {name}: {{kafka: {{topics: [{name}]}}, {keys}}}\n");
        }
        Self(Project::new(&(topology + rest)))
    }

    fn edit(&self, old: &str, new: &str) {
        self.0.edit(old, new);
    }

    /// Asserts that it has just these warnings, each given as its name and its step.
    #[track_caller]
    fn warns_of(&self, expected: &[&str]) {
        let outcome = self.0.tine("validate job.yaml");
        assert_eq!(outcome.status, 0, "{}", outcome.stderr);
        let warning = regex::Regex::new(r"warning\[(.*?)\]: job.yaml:\d+:\d+: (.*?): ").unwrap();
        let found: Vec<String> =
            warning.captures_iter(&outcome.stderr).map(|parts| format!("{} {}", &parts[1], &parts[2])).collect();
        assert_eq!(found, expected, "{}", outcome.stderr);
        assert_eq!(outcome.stderr.lines().count(), expected.len(), "{}", outcome.stderr);
    }

    fn write_case(&self, steps: &[&str]) {
        let steps: String = steps.iter().map(|step| format!("      - {step}\n")).collect();
        self.0.write("job.test.yaml", format!("topology: job.yaml\ncases:\n  - name: case\n    steps:\n{steps}"));
    }

    /// Asserts that it has no warning, and passes a case of these steps however that is cut into batches.
    #[track_caller]
    fn is_right(&self, steps: &[&str]) {
        self.warns_of(&[]);
        self.write_case(steps);
        let outcome = self.0.tine("test --strict");
        assert_eq!(outcome.status, 0, "{}{}", outcome.stdout, outcome.stderr);
    }
}
