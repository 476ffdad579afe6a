//! What to do with each value of a record.

use super::{
    read::choice,
    schema::{AvroSchema, AvroType, Member},
};
use crate::format::{
    fault::Fault,
    raw::{Allowance, Raw},
    row::Row,
    wanted::Wanted,
    wire::Input,
};

/// What to do with one value of a record.
#[derive(Debug)]
pub(super) enum Plan {
    Skip(usize),
    /// It is this field's.
    Take(usize, usize),
    /// More is wanted of it, so it is read as a tree.
    Pick(usize, Wanted),
    /// A field that the record lacks has this default, as JSON.
    Default(String, Wanted),
    Record(Vec<Plan>),
    Union(Vec<Plan>),
}

impl Plan {
    /// `reader` is a later schema, whose aliases and defaults fit the record to the names that are wanted.
    pub fn new(written: &AvroSchema, reader: Option<&AvroSchema>, wanted: &Wanted) -> Self {
        Self::of(written, 0, reader.map(|shapes| (shapes, 0)), wanted)
    }

    fn of(written: &AvroSchema, shape: usize, reader: Option<(&AvroSchema, usize)>, wanted: &Wanted) -> Self {
        match (&written.0[shape], wanted.only_field()) {
            (AvroType::Union(branches), _) => {
                Self::Union(branches.iter().map(|&branch| Self::of(written, branch, reader, wanted)).collect())
            }
            (_, Some(field)) => Self::Take(shape, field),
            (AvroType::Record(members), _) if wanted.fields.is_empty() && wanted.items.is_empty() => {
                let later = reader.map_or(&[][..], |(shapes, shape)| shapes.members(shape));
                let is_same = |old: &Member, new: &Member| old.name == new.name || new.aliases.contains(&old.name);
                let member = |member: &Member| {
                    let renamed = later.iter().find(|new| is_same(member, new));
                    let is_free = |alias: &&String| members.iter().all(|other| other.name != **alias);
                    let mut names = [&member.name]
                        .into_iter()
                        .chain(renamed.map(|new| &new.name).into_iter().chain(&member.aliases).filter(is_free));
                    let inner = reader.zip(renamed).map(|((shapes, _), new)| (shapes, new.shape));
                    let child = names.find_map(|name| wanted.child(name));
                    child.map_or(Self::Skip(member.shape), |child| Self::of(written, member.shape, inner, child))
                };
                let added = later.iter().filter(|new| !members.iter().any(|old| is_same(old, new)));
                let defaults =
                    added.filter_map(|new| Some((reader?.0.default_of(new)?, wanted.child(&new.name)?.clone())));
                Self::Record(
                    members
                        .iter()
                        .map(member)
                        .chain(defaults.map(|(json, wanted)| Self::Default(json, wanted)))
                        .collect(),
                )
            }
            _ if wanted.fields.is_empty() && !wanted.has_children() => Self::Skip(shape),
            _ => Self::Pick(shape, wanted.clone()),
        }
    }

    pub fn read<'a>(
        &self,
        shapes: &'a AvroSchema,
        input: &mut Input<'a>,
        allowance: &Allowance,
        row: &mut Row<'_>,
    ) -> Result<(), Fault> {
        let steps = if let Self::Record(steps) = self { &steps[..] } else { std::slice::from_ref(self) };
        for step in steps {
            match step {
                Self::Skip(shape) => shapes.skip(*shape, input, allowance, 0)?,
                Self::Take(shape, field) => {
                    let raw = shapes
                        .read(*shape, input, allowance, 0)
                        .map_err(|cause| Fault::from(cause).of(Some(*field)))?;
                    row.put(*field, &raw)?;
                }
                Self::Pick(shape, wanted) => row.pick(wanted, &shapes.read(*shape, input, allowance, 0)?)?,
                Self::Default(json, wanted) => row.pick(wanted, &Raw::from_json(json.as_bytes())?)?,
                Self::Record(_) => step.read(shapes, input, allowance, row)?,
                Self::Union(branches) => choice(input, branches)?.read(shapes, input, allowance, row)?,
            }
        }
        Ok(())
    }
}
