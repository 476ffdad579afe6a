//! Trident's reach query: how many distinct people follow someone who posted a URL. Both states are static.

use std::collections::HashMap;
use tine::{Collector, Daemon, Error, QueryFunction, Result, Settings, Topology, Tuple, Type};

/// Stands in for a database of lists.
type Lists = HashMap<&'static str, Vec<&'static str>>;

/// Emits each member of the list under a tuple's key.
struct Members;

impl QueryFunction<Lists> for Members {
    type Found = Vec<&'static str>;

    fn batch_retrieve(&self, lists: &Lists, _as_of: u64, tuples: &[Tuple<'_>]) -> Result<Vec<Self::Found>> {
        let mut found = Vec::new();
        for tuple in tuples {
            let key: &str = tuple.get(0)?;
            found.push(lists.get(key).cloned().unwrap_or_default());
        }
        Ok(found)
    }

    fn execute(&self, _tuple: &Tuple<'_>, members: Self::Found, out: &mut Collector) -> Result<()> {
        for member in members {
            out.emit([member]);
        }
        Ok(())
    }
}

/// A topology with the one query `reach`, over made-up accounts.
fn topology() -> Topology {
    let posters = Lists::from([("example.com/a", vec!["u1", "u2"]), ("example.com/b", vec!["u3"])]);
    let followers = Lists::from([("u1", vec!["u3", "u4", "u5"]), ("u2", vec!["u4", "u6"]), ("u3", vec!["u1"])]);

    let topology = Topology::new("reach");
    let posters = topology.new_static_state("posters", posters);
    let followers = topology.new_static_state("followers", followers);
    topology
        .new_drpc_stream("reach")
        .state_query_with(&posters, &["args"], Members, &[("poster", Type::String)])
        .shuffle()
        .state_query_with(&followers, &["poster"], Members, &[("follower", Type::String)])
        .parallelism_hint(4)
        .aggregate([("reach", "count(distinct follower)")]);
    topology
}

/// Starts a daemon, asks it for the reach of a URL, and stops it.
pub async fn reach(url: &str) -> Result<String> {
    let folder = tempfile::tempdir().map_err(|cause| Error::failed(cause.to_string()))?;
    let mut settings = Settings::default();
    settings.data_dir = folder.path().into();
    settings.listen = None;
    let daemon = Daemon::new(&topology(), settings)?;
    let client = daemon.client();

    // The daemon runs until the future that it is given is ready.
    let mut answer = Ok(String::new());
    let ask = async {
        client.ready().await;
        answer = client.query_json("reach", url).await;
    };
    daemon.run(ask).await?;
    answer
}

#[tokio::main]
async fn main() -> Result<()> {
    let answer = reach("example.com/a").await?;
    println!("{answer}");
    Ok(())
}
