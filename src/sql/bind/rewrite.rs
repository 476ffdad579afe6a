//! Walks one expression, without the subqueries in it.

use crate::base::{Error, Result};
use datafusion_sql::sqlparser::ast::{Expr, Query, Spanned, VisitMut, VisitorMut};
use std::ops::ControlFlow;

/// Offers `replace` each part, the outermost first. A part for which it gives another is not looked into.
pub(super) fn rewrite(syntax: &mut Expr, replace: impl FnMut(&Expr) -> Result<Option<Expr>>) -> Result<()> {
    match syntax.visit(&mut Rewriter { replace, hidden_depth: 0 }) {
        ControlFlow::Continue(()) => Ok(()),
        ControlFlow::Break(error) => Err(error),
    }
}

/// Whether some part passes a test.
pub(super) fn has_part(syntax: &Expr, test: impl Fn(&Expr) -> bool) -> bool {
    let mut is_found = false;
    let look = |part: &Expr| {
        is_found |= test(part);
        Ok(None)
    };
    rewrite(&mut syntax.clone(), look).is_ok() && is_found
}

struct Rewriter<F> {
    replace: F,
    /// How deep the walk is inside a subquery or a replacement.
    hidden_depth: usize,
}

impl<F: FnMut(&Expr) -> Result<Option<Expr>>> VisitorMut for Rewriter<F> {
    type Break = Error;

    fn pre_visit_query(&mut self, _query: &mut Query) -> ControlFlow<Error> {
        self.hidden_depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _query: &mut Query) -> ControlFlow<Error> {
        self.hidden_depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, part: &mut Expr) -> ControlFlow<Error> {
        if self.hidden_depth > 0 {
            self.hidden_depth += 1;
            return ControlFlow::Continue(());
        }
        match (self.replace)(part) {
            Ok(Some(mut replacement)) => {
                // A later error then still has a place.
                if let Expr::Identifier(name) = &mut replacement {
                    name.span = part.span();
                }
                *part = replacement;
                self.hidden_depth = 1;
            }
            Ok(None) => {}
            Err(error) => return ControlFlow::Break(error),
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, _part: &mut Expr) -> ControlFlow<Error> {
        self.hidden_depth = self.hidden_depth.saturating_sub(1);
        ControlFlow::Continue(())
    }
}
