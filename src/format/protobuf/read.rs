//! Reads the wanted fields of a Protobuf message straight into columns, and passes over the rest.
//!
//! Names are matched with the descriptor once, into a plan. A member that occurs at most once needs no tree.

use super::{
    descriptor::{Cardinality, Kind, Member, MessageIndex, Messages, ROOT},
    tree::{WireValue, read_tagged},
};
use crate::{
    base::Error,
    format::{
        fault::Fault,
        raw::{Allowance, Raw},
        row::Row,
        wanted::Wanted,
        wire::Input,
    },
};
use smallvec::SmallVec;

/// The plan of one wanted member. A message's steps are in the order of its [`Wanted::keys`].
#[derive(Debug)]
struct Step {
    member: Member,
    action: Action,
}

#[derive(Debug)]
enum Action {
    /// One field takes the value as it is.
    Take { field: usize },
    /// The value is a message, and only its members are wanted.
    Descend(Vec<Step>),
    /// The value is a list or a map, or several fields want it, so it is read as a tree.
    Pick,
}

/// How often a message has a member.
#[derive(Clone, Copy)]
enum Occurrences<'a> {
    None,
    One(WireValue<'a>),
    Several,
}

/// How the wanted fields are read from one type of message.
#[derive(Debug)]
pub(super) struct MessagePlan {
    pub messages: Messages,
    /// Why each wanted member that the message lacks is not found. Its fields are null.
    pub missing: Vec<Error>,
    steps: Vec<Step>,
    wanted: Wanted,
}

impl MessagePlan {
    pub fn new(messages: Messages, wanted: &Wanted) -> Self {
        let mut wanted = wanted.clone();
        let mut missing = Vec::new();
        let steps = plan(&messages, ROOT, &mut wanted, &mut missing);
        Self { messages, missing, steps, wanted }
    }

    /// Sets the wanted fields of a message.
    pub fn read(&self, message: &[u8], row: &mut Row<'_>) -> Result<(), Fault> {
        self.read_steps(&self.steps, &self.wanted, message, &Allowance::new(), row)
    }

    /// Reads a whole message.
    pub fn tree<'a>(&'a self, message: &'a [u8]) -> Result<Raw<'a>, Fault> {
        Ok(self.messages.read_message(ROOT, &[message], &Allowance::new(), 0)?)
    }

    /// Sets the fields that are wanted of one message.
    fn read_steps(
        &self,
        steps: &[Step],
        wanted: &Wanted,
        message: &[u8],
        allowance: &Allowance,
        row: &mut Row<'_>,
    ) -> Result<(), Fault> {
        // One pass over the message finds the occurrences of every step's member.
        let mut found: SmallVec<[Occurrences<'_>; 8]> = SmallVec::from_elem(Occurrences::None, steps.len());
        let mut input = Input::new(message);
        while !input.rest.is_empty() {
            let (number, wire) = read_tagged(&mut input)?;
            if let Some(index) = steps.iter().position(|step| u64::from(step.member.number) == number) {
                let occurrences = &mut found[index];
                *occurrences = match occurrences {
                    Occurrences::None => Occurrences::One(wire),
                    Occurrences::One(_) | Occurrences::Several => Occurrences::Several,
                };
            }
        }
        for ((step, key), &occurrences) in steps.iter().zip(&wanted.keys).zip(&found) {
            let member = &step.member;
            let blame = |cause: String| Fault::from(cause).blaming(key.wanted.first_field());
            match (&step.action, occurrences) {
                (Action::Take { field }, Occurrences::One(wire)) => {
                    let raw = self.messages.read_value(&member.kind, wire, allowance, 0).map_err(blame)?;
                    row.put(*field, &raw)?;
                }
                (Action::Take { field }, Occurrences::None) => row.put(*field, &Raw::Value(member.absent.clone()))?,
                (Action::Descend(inner_steps), Occurrences::One(WireValue::Bytes(inner))) => {
                    self.read_steps(inner_steps, &key.wanted, inner, allowance, row)?;
                }
                // The general path serves `Pick`, and whatever the arms above have no short way for.
                _ => {
                    let raw = self.messages.read_member(member, &[message], allowance, 0).map_err(blame)?;
                    row.pick(&key.wanted, &raw)?;
                }
            }
        }
        Ok(())
    }
}

/// Plans the wanted members of a message. A key that is a member's name in JSON becomes its own name, as trees have it.
fn plan(messages: &Messages, message: MessageIndex, wanted: &mut Wanted, missing: &mut Vec<Error>) -> Vec<Step> {
    let mut steps = Vec::new();
    for mut key in std::mem::take(&mut wanted.keys) {
        let member = match messages.find(message, &String::from_utf8_lossy(&key.name)) {
            Ok(member) => member,
            Err(error) => {
                missing.push(error);
                continue;
            }
        };
        key.name = member.name.as_bytes().into();
        let child = &mut key.wanted;
        let action = if member.cardinality != Cardinality::Single {
            Action::Pick
        } else if let Some(field) = child.only_field() {
            Action::Take { field }
        } else if let Kind::Message(inner) = member.kind
            && child.fields.is_empty()
            && child.items.is_empty()
        {
            Action::Descend(plan(messages, inner, child, missing))
        } else {
            Action::Pick
        };
        steps.push(Step { member: member.clone(), action });
        wanted.keys.push(key);
    }
    steps
}
