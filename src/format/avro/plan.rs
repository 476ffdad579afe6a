//! Reads the wanted fields of an Avro record straight into columns, and passes over the rest.
//!
//! Names are matched once for each writer's schema, into a plan. Reading a record then only follows the plan.

use super::{
    read::read_choice,
    schema::{AvroSchema, AvroType, Member, ROOT, TypeIndex},
};
use crate::format::{fault::Fault, json::parse_tree, raw::Allowance, row::Row, wanted::Wanted, wire::Input};

/// What to do with one value of a record. Its types are those of the writer's schema.
#[derive(Debug)]
pub(super) enum Plan {
    /// No field wants the value.
    Skip(TypeIndex),
    /// One field takes the value as it is.
    Take { ty: TypeIndex, field: usize },
    /// Several fields want the value, or one wants an item of an array or map, so it is read as a tree.
    Pick { ty: TypeIndex, wanted: Wanted },
    /// The record lacks the value, and the reader's schema gives this default. No byte is read.
    Default { json: String, wanted: Wanted },
    /// A plan for each member in order, and then the defaults.
    Record(Vec<Plan>),
    /// A plan for each branch.
    Union(Vec<Plan>),
}

impl Plan {
    /// The plan of a whole record. The aliases and defaults of `reader` fit the record to the names that are wanted.
    pub fn new(writer: &AvroSchema, reader: Option<&AvroSchema>, wanted: &Wanted) -> Self {
        let reader = reader.map(|schema| ReaderType { schema, ty: ROOT });
        plan_value(writer, ROOT, reader, wanted)
    }

    /// Takes this plan's value off `input`, and sets the fields that want it.
    pub fn read<'a>(
        &self,
        schema: &'a AvroSchema,
        input: &mut Input<'a>,
        allowance: &Allowance,
        row: &mut Row<'_>,
    ) -> Result<(), Fault> {
        // The members of a record are read in this loop, and not with a call for each.
        let steps = if let Self::Record(steps) = self { &steps[..] } else { std::slice::from_ref(self) };
        for step in steps {
            match step {
                Self::Skip(ty) => schema.skip(*ty, input, allowance, 0)?,
                Self::Take { ty, field } => {
                    let raw = schema.read(*ty, input, allowance, 0).map_err(|cause| Fault::in_field(*field, cause))?;
                    row.put(*field, &raw)?;
                }
                Self::Pick { ty, wanted } => row.pick(wanted, &schema.read(*ty, input, allowance, 0)?)?,
                Self::Default { json, wanted } => row.pick(wanted, &parse_tree(json.as_bytes())?)?,
                Self::Record(_) => step.read(schema, input, allowance, row)?,
                Self::Union(branches) => read_choice(input, branches)?.read(schema, input, allowance, row)?,
            }
        }
        Ok(())
    }
}

/// The type that the reader's schema has for the value being planned.
#[derive(Clone, Copy)]
struct ReaderType<'a> {
    schema: &'a AvroSchema,
    ty: TypeIndex,
}

impl<'a> ReaderType<'a> {
    fn members(self) -> &'a [Member] {
        self.schema.members(self.ty)
    }
}

fn plan_value(writer: &AvroSchema, ty: TypeIndex, reader: Option<ReaderType<'_>>, wanted: &Wanted) -> Plan {
    if let AvroType::Union(branches) = &writer[ty] {
        return Plan::Union(branches.iter().map(|&branch| plan_value(writer, branch, reader, wanted)).collect());
    }
    if let Some(field) = wanted.only_field() {
        return Plan::Take { ty, field };
    }
    if let AvroType::Record(members) = &writer[ty]
        && wanted.fields.is_empty()
        && wanted.items.is_empty()
    {
        let mut steps: Vec<_> =
            members.iter().map(|member| plan_member(writer, member, members, reader, wanted)).collect();
        if let Some(reader) = reader {
            steps.extend(plan_defaults(members, reader, wanted));
        }
        return Plan::Record(steps);
    }
    if wanted.fields.is_empty() && !wanted.has_children() {
        Plan::Skip(ty)
    } else {
        Plan::Pick { ty, wanted: wanted.clone() }
    }
}

/// The plan of one of a written record's `members`. `reader` and `wanted` are those of the record.
fn plan_member(
    writer: &AvroSchema,
    member: &Member,
    members: &[Member],
    reader: Option<ReaderType<'_>>,
    wanted: &Wanted,
) -> Plan {
    let mut other_names = Vec::new();
    let mut member_reader = None;
    if let Some(reader) = reader
        && let Some(counterpart) = reader.members().iter().find(|read| is_same_member(member, read))
    {
        other_names.push(&counterpart.name);
        member_reader = Some(ReaderType { schema: reader.schema, ty: counterpart.ty });
    }
    other_names.extend(&member.aliases);
    // A name that some member really has is never an alias of another.
    other_names.retain(|name| members.iter().all(|other| other.name != **name));

    let child = wanted.child(&member.name).or_else(|| other_names.iter().find_map(|name| wanted.child(name)));
    match child {
        Some(child) => plan_value(writer, member.ty, member_reader, child),
        None => Plan::Skip(member.ty),
    }
}

/// The defaults of the wanted members that the reader's record has, and the writer's lacks.
fn plan_defaults(written_members: &[Member], reader: ReaderType<'_>, wanted: &Wanted) -> Vec<Plan> {
    let mut defaults = Vec::new();
    for member in reader.members() {
        let is_written = written_members.iter().any(|written| is_same_member(written, member));
        if !is_written
            && let Some(json) = reader.schema.default_json(member)
            && let Some(child) = wanted.child(&member.name)
        {
            defaults.push(Plan::Default { json, wanted: child.clone() });
        }
    }
    defaults
}

/// Whether a member of the reader's schema is one of the writer's, under its own name or a new one.
fn is_same_member(written: &Member, read: &Member) -> bool {
    written.name == read.name || read.aliases.contains(&written.name)
}
