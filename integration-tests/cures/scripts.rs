//! Cures that are an edit of a topology, a file or a command line. The `.txt` files beside this one have the cases.

use crate::support::play_cases;

#[test]
fn bad_records_are_read_after_their_cure() {
    play_cases("cures/records.txt");
}

#[test]
fn a_job_with_state_goes_on_after_its_cure() {
    play_cases("cures/jobs.txt");
}

#[test]
fn a_topology_runs_after_its_cure() {
    play_cases("cures/topologies.txt");
}

#[test]
fn a_command_works_after_its_cure() {
    play_cases("cures/commands.txt");
}
