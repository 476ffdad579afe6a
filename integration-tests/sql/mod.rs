//! `tine sql`, `POST /v1/sql`, queries that are written in SQL, and the pages of `/v1/state`.

mod answers;
mod large;
mod paging;
mod prompt;
mod windows;

use crate::support::Project;

const SHOP: &str = "
name: shop
spouts:
  sales:
    file: {path: sales*.csv}
    format: csv
    fields: {id: int, shop: string, amount: 'decimal(38,2)'}
streams:
  adding:
    from: sales
    steps:
      - group_by: [shop]
      - persistent_aggregate: {state: totals, fields: {n: count(*), total: sum(amount)}}
views:
  shops: {sql: SELECT shop FROM sales, store: true}
  passing: {sql: SELECT shop FROM sales}
queries:
  above: {sql: 'SELECT shop, total FROM totals WHERE n > $1 ORDER BY total DESC'}
";

/// A job that has read these lines of `id,shop,amount`.
fn shop(sales: &str) -> Project {
    let project = Project::new(SHOP);
    project.write("sales.csv", format!("id,shop,amount\n{sales}"));
    project.tine("run job.yaml").succeeds();
    project
}
