//! `group_by`: names the key of the next aggregate or window.

use crate::{
    base::Result,
    logical::{Context, Derived, Lowering, NodeRole, Operation},
    topology::{GroupedStream, Stream, owned},
};

impl Stream {
    /// Groups the next aggregate or window by these fields. By itself it moves no rows.
    pub fn group_by(&self, fields: &[&str]) -> GroupedStream {
        let key = owned(fields);
        self.step(GroupByNode { key: key.clone() }).grouped(&key)
    }
}

/// The aggregate that follows has the key too. This node is where a wrong name is reported.
struct GroupByNode {
    key: Vec<String>,
}

impl Operation for GroupByNode {
    fn name(&self) -> &'static str {
        "group_by"
    }

    fn arguments(&self) -> String {
        self.key.join(", ")
    }

    fn derive(&self, context: &Context<'_>) -> Result<Derived> {
        if let Err(error) = context.fields().select(&self.key) {
            let has_call = self.key.iter().any(|name| name.contains('('));
            return Err(if has_call {
                error.advise("To group by an expression, make it a field with `each`")
            } else {
                error
            });
        }
        Ok(context.input().into())
    }

    fn lower(&self, _context: &Context<'_>, _lowering: &mut Lowering<'_>) -> Result<()> {
        Ok(())
    }

    fn role(&self) -> NodeRole {
        NodeRole::Grouping
    }

    fn size(&self) -> usize {
        0
    }
}
