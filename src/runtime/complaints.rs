//! Examples of the rows that one step could not take, one for each cause.

use xxhash_rust::xxh3::Xxh3Default;

/// A step's further causes are counted together.
const MAX_CAUSES: usize = 20;

/// What a cause says, without the values that it quotes and its numbers.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Gist(u64);

impl Gist {
    const OTHERS: Self = Self(0);

    pub fn of(cause: &str) -> Self {
        let mut hash = Xxh3Default::new();
        let mut before = "";
        for (part, is_quoted) in cause.split('`').zip([false, true].into_iter().cycle()) {
            if !is_quoted {
                for words in part.split(|character: char| character.is_ascii_digit()) {
                    hash.update(words.as_bytes());
                }
            } else if before.ends_with("field ") {
                hash.update(part.as_bytes());
            }
            before = part;
        }
        Self(hash.digest())
    }
}

#[derive(Clone)]
pub(crate) struct Example {
    /// The place and the cause.
    pub text: String,
    /// The start of a bad record.
    pub payload: Option<String>,
}

pub(crate) struct Complaint {
    pub gist: Gist,
    pub rows: u64,
    pub first: Example,
}

/// In the order in which their causes first came.
#[derive(Default)]
pub(crate) struct Complaints(pub Vec<Complaint>);

impl Complaints {
    pub(super) fn add(&mut self, gist: Gist, rows: u64, example: impl FnOnce() -> Example) {
        if let Some(known) = self.0.iter_mut().find(|known| known.gist == gist || known.gist == Gist::OTHERS) {
            known.rows += rows;
        } else if self.0.len() == MAX_CAUSES {
            let first = Example { text: format!("causes other than a batch's first {MAX_CAUSES}"), payload: None };
            self.0.push(Complaint { gist: Gist::OTHERS, rows, first });
        } else {
            self.0.push(Complaint { gist, rows, first: example() });
        }
    }

    pub(super) fn absorb(&mut self, later: Self) {
        for Complaint { gist, rows, first } in later.0 {
            self.add(gist, rows, || first);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn causes_differ_by_their_words_and_fields_and_all_rows_are_counted() {
        let mut complaints = Complaints::default();
        let mut add =
            |cause: &str| complaints.add(Gist::of(cause), 1, || Example { text: cause.to_owned(), payload: None });
        for cause in
            ["field `a`: `x` is no int, at byte 7", "field `a`: `y` is no int, at byte 12", "field `a`: it is missing"]
        {
            add(cause);
        }
        for field in 0..30 {
            add(&format!("field `f{field}`: it is missing"));
        }
        let rows = Vec::from_iter(complaints.0.iter().map(|complaint| complaint.rows));
        assert_eq!(rows, [&[2][..], &[1; 19], &[12]].concat());
    }
}
