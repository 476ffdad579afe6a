//! Runs the steps of a DRPC query for one request, over one committed batch.
//!
//! Such a query is a batch that is never committed. The same operators run it, and they read its cells from a snapshot.

use crate::{
    base::Result,
    data::{Chunk, ChunkBuilder, Fields, Type},
    engine::batch::Run,
    plan::Program,
    runtime::Batch,
    spout::Part,
};
use std::sync::Arc;

/// The program's first stage takes the request, as one row. Its last stage does not run: its input is the answer.
pub(super) async fn run_steps(program: &Program, args: &str, batch: Arc<Batch>) -> Result<Vec<Chunk>> {
    let mut request = ChunkBuilder::new(&Fields::unnamed([Type::String]), 1);
    request.push(&[args.into()])?;
    let request = Part::Rows(request.finish()?);
    batch.memory.grow(request.memory())?;

    let mut run = Run::new(program, &batch);
    run.inboxes[0][0].push(request);
    let answer_stage = program.stages.len() - 1;
    for &stage in &program.order {
        if stage != answer_stage {
            run.stage(stage, None).await?;
        }
    }

    let mut chunks = Vec::new();
    for part in std::mem::take(&mut run.inboxes[answer_stage][0]) {
        if let Part::Rows(chunk) = part {
            chunks.push(chunk);
        }
    }
    Ok(chunks)
}
