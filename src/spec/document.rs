//! A whole topology file, read into a topology.

use super::{
    file::{YamlFile, folder_of},
    node::{Node, Spec},
    slips::months_for_minutes,
    top_level::{TOPOLOGY, read_topology, start_reading},
    variables::VariableLookup,
};
use crate::{
    base::{Error, Result},
    logical::{MAX_ROUNDS, RowSchemas, infer_schemas, looks_ahead},
    topology::{Registry, Topology},
};
use std::path::Path;

/// A topology, and the file that it came from.
pub(crate) struct Document {
    pub topology: Topology,
    file: YamlFile,
}

impl Document {
    /// `given` has the variables that go before those of the process.
    pub fn load(path: &Path, given: VariableLookup<'_>, registry: &Registry) -> Result<Self> {
        Self::new(YamlFile::load(path, &TOPOLOGY, given)?, folder_of(path), registry)
    }

    /// Relative paths start at `folder`.
    pub fn parse(
        name: &str,
        text: &str,
        folder: &Path,
        variables: VariableLookup<'_>,
        registry: &Registry,
    ) -> Result<Self> {
        Self::new(YamlFile::parse(name, text, &TOPOLOGY, variables)?, folder, registry)
    }

    fn new(file: YamlFile, folder: &Path, registry: &Registry) -> Result<Self> {
        if let Some(cases) = file.root.member("cases") {
            return Err(file.render(&cases.fault("this is a test file, not a topology. Run it with `tine test`")));
        }
        let topology = read_checked(&file.root, folder, registry).map_err(|fault| file.render(&fault))?;
        topology.note_file(&file.name, months_for_minutes(&file.root, &TOPOLOGY));
        Ok(Self { topology, file })
    }

    /// Points an error about the topology as a whole at its place in the file.
    pub fn locate(&self, error: &Error) -> Error {
        self.file.render(&self.file.root.blame(error))
    }
}

impl Topology {
    /// Reads a topology file, with the words of a registry. More streams can be added to it from Rust.
    pub fn load(path: impl AsRef<Path>, registry: &Registry) -> Result<Self> {
        Document::load(path.as_ref(), &|_| None, registry).map(|document| document.topology)
    }
}

/// Reads the file, and checks its logical plan.
///
/// Tine's own steps need one reading. A registered step is a program's code, which may ask for its stream's fields
/// while those depend on a state whose writer comes later. Then the file is read again with that state's fields.
fn read_checked(root: &Node, folder: &Path, registry: &Registry) -> Spec<Topology> {
    let mut expected = RowSchemas::new();
    let mut readings = 0;
    loop {
        let mut reading = start_reading(root, folder, registry)?;
        reading.topology.expect_states(expected.clone());
        let outcome = read_topology(&mut reading, root);
        let graph = reading.topology.graph();
        readings += 1;
        if reading.topology.has_guessed_fields() && readings < MAX_ROUNDS {
            let inferred = infer_schemas(&graph);
            if inferred != expected {
                expected = inferred;
                continue;
            }
        }
        let Some(fault) = reading.doubtful_fault.take().or(outcome.err()) else {
            reading.check_nodes(&graph)?;
            return Ok(reading.topology);
        };
        // A mistake in an earlier node goes first, unless it may be that of a lookup whose writer was not reached.
        if !looks_ahead(&graph) {
            reading.check_nodes(&graph)?;
        }
        return Err(fault);
    }
}
