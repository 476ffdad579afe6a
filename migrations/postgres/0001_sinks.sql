-- What the Postgres sink keeps beside your tables. Tine runs this where they are missing.

-- The last batch that each table has taken. It advances in the transaction that writes the batch.
CREATE TABLE IF NOT EXISTS tine_sinks (
    lineage bigint NOT NULL, -- tells a job from an earlier one of the same name
    shard integer NOT NULL,
    sink text NOT NULL,
    txid bigint NOT NULL,
    PRIMARY KEY (lineage, shard, sink)
);

-- Rows that a constraint refused, under `on_refusal: set_aside`.
CREATE TABLE IF NOT EXISTS tine_refused (
    refused_at timestamptz NOT NULL DEFAULT now(),
    sink text NOT NULL,
    txid bigint NOT NULL,
    error text NOT NULL,
    copy_line text NOT NULL -- the row, as COPY reads it
);
