//! Writes `docs/functions.md` from the functions that the planner registers, and fails if that file has drifted.
