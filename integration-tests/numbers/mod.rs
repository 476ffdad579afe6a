//! Small jobs that once printed a wrong number and exited with status 0. The `.txt` files beside this one have the cases.

use crate::support::{Project, play_cases, values_only};

#[test]
fn arithmetic_is_right() {
    play_cases("numbers/arithmetic.txt");
}

#[test]
fn times_are_read_and_written_rightly() {
    play_cases("numbers/times.txt");
}

#[test]
fn windows_follow_the_calendar() {
    play_cases("numbers/calendar.txt");
}

#[test]
fn a_state_with_months_of_30_days_keeps_them_until_it_is_reset() {
    let project = Project::new("");
    project.copy("migrations/format-1-months");
    project.tine("restore job.yaml backup").succeeds();

    // The backup has a window that is still open, with the 1 of 15 February.
    let outcome = project.tine("run job.yaml");
    assert!(outcome.stderr.contains("warning[month-length]: the state `months`"), "{}", outcome.stderr);
    let reset = outcome.named_reset();
    assert_eq!(values_only(&outcome.succeeds()), "2025-02-01T20:09:36Z,2025-03-04T06:43:12Z,11");

    project.tine(&reset).succeeds();
    project.write("in2", "{\"t\": \"2025-06-02T10:00:00Z\", \"a\": 100}\n");
    let outcome = project.tine("run job.yaml");
    assert!(!outcome.stderr.contains("month-length"), "{}", outcome.stderr);
    assert_eq!(values_only(&outcome.succeeds()), "2025-06-01T00:00:00Z,2025-07-01T00:00:00Z,100");
}
