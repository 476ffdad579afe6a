//! The examples in the docs and in `config/` do what they say.
//!
//! Each test reads its examples from the page itself, so a page can't drift from the product.

mod links;
mod markdown;
mod sessions;
mod step_example;
mod steps;
