//! `--from`, which each command that replays a job's input takes.

use crate::{base::Result, plan::Plan, replay::Bounds};

#[derive(clap::Args)]
pub(super) struct FromFlag {
    /// Replay from here, and not from where the job began: earliest, a timestamp, or [TOPIC:]PARTITION:OFFSET,…
    /// Put SPOUT= before it for one spout alone. It may be repeated
    #[arg(long, value_name = "POSITION")]
    from: Vec<String>,
}

impl FromFlag {
    pub fn bounds(&self, plan: &Plan) -> Result<Bounds> {
        let bounds = Bounds::parse(&self.from, plan).map_err(|error| error.within("--from"))?;
        bounds.check_beginnings().map_err(|error| error.within("--from"))?;
        Ok(bounds)
    }
}
