//! What is doubtful in any step that aggregates.

use super::aggregation::{Aggregation, Argument};
use crate::logical::{ChangeKind, Context, Derived, Doubt, DoubtKind};

impl Aggregation {
    /// Adds to what a step has derived the doubts of its aggregates, and whether they need their rows in order.
    pub fn review(&self, mut derived: Derived, context: &Context<'_>) -> Derived {
        for member in &self.members {
            for argument in &member.arguments {
                if let Argument::Computed(expression) = argument {
                    derived
                        .doubts
                        .extend(Doubt::of_digits(&format!("the argument of `{}`", member.names[0]), expression));
                }
            }
        }
        let sum = self.members.iter().find(|member| member.counts_repeats);
        if let Some(sum) = sum
            && context.input().changes != ChangeKind::Appends
        {
            let message = format!(
                "`{}` adds up rows that replace each other, as change events and running totals do. So an amount that is \
                 changed from 10 to 12 counts as 22. For totals of totals, aggregate the first step's input by this key, or \
                 its state in a query. For change events, add up each row's difference from its `$before` values, and \
                 give the stream `allow: [sums-updates]`",
                sum.names[0]
            );
            derived.doubts.push(Doubt::new(DoubtKind::SumsUpdates, message));
        }
        if self.members.iter().any(|member| member.goes_by_arrival) {
            derived.needing_order_by(&self.key)
        } else {
            derived
        }
    }
}
