//! What is doubtful in any step that aggregates.

use super::aggregation::{AggregateField, Aggregation, Argument, RowsUsed};
use crate::logical::{ChangeKind, Context, Derived, Doubt, DoubtKind, OrderNeed, Properties, Repeats, RowOrder};

impl Aggregation {
    /// Adds to what a step has derived the doubts of its aggregates, and what it needs and leaves of its rows' order.
    pub fn review(&self, mut derived: Derived, context: &Context<'_>) -> Derived {
        for member in &self.members {
            for argument in &member.arguments {
                if let Argument::Computed(expression) = argument {
                    let what = format!("the argument of `{}`", member.names[0]);
                    derived.doubts.extend(Doubt::of_expression(&what, expression));
                }
            }
            if let Some(filter) = &member.filter {
                derived.doubts.extend(Doubt::of_expression(&format!("the FILTER of `{}`", member.names[0]), filter));
            }
        }
        let input = context.input();
        derived.doubts.extend(self.members.iter().find_map(|member| self.doubt_of_replaced_rows(member, &input)));

        derived.order = RowOrder::MadeBy(self.key_names());
        if self.members.iter().any(|member| member.goes_by_arrival) {
            derived.needs_order = Some(OrderNeed::new(&self.key_names(), Repeats::Likely));
        }
        derived
    }

    pub fn key_names(&self) -> Vec<String> {
        self.key.names().map(str::to_owned).collect()
    }

    /// The doubt of a member whose result keeps something of a row that a later row has replaced.
    fn doubt_of_replaced_rows(&self, member: &AggregateField, input: &Properties) -> Option<Doubt> {
        if input.changes == ChangeKind::Appends {
            return None;
        }
        let reads_only_key = input.are_of_key(self.key.names().chain(fields_read(member, input)));
        match member.uses {
            RowsUsed::Last => None,
            RowsUsed::EachValue | RowsUsed::Extreme if reads_only_key => None,
            // Change events bring every value, so their extreme is that of all time.
            RowsUsed::Extreme => (input.changes == ChangeKind::RestatesLast).then(Doubt::of_skipped_values),
            RowsUsed::Each | RowsUsed::EachValue => {
                let message = format!(
                    "`{}` takes in rows that replace each other, as change events and running totals do. So a row that \
                     changes from 10 to 12 counts twice, and a sum has 22. Write this as a view, which takes \
                     the old row away. For change events, also give the spout a `primary_key`",
                    member.names[0]
                );
                Some(Doubt::new(DoubtKind::SumsUpdates, message))
            }
        }
    }
}

fn fields_read<'a>(member: &'a AggregateField, input: &'a Properties) -> Vec<&'a str> {
    let mut fields: Vec<&str> = member.filter.iter().flat_map(|filter| filter.reads()).collect();
    for argument in &member.arguments {
        match argument {
            Argument::Column(column) => fields.push(&input.fields[*column].name),
            Argument::Computed(expression) => fields.extend(expression.reads()),
        }
    }
    fields
}
