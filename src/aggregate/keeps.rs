//! What an aggregate's saved bytes hold of its arguments.

/// It decides which rows are too large for a state, and which edits of a type the state survives.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Keeps {
    /// Nothing that depends on their types or sizes, as in a count.
    Nothing,
    /// Their sum in units of their scale, and maybe a count after it.
    Total,
    /// One value, as a key's field.
    Value,
    /// Values, each after its place in the `ORDER BY`.
    Items,
    /// Hashes of the values' bytes.
    Hashes,
    /// Each distinct value, in a cell of its own.
    Elements,
}
