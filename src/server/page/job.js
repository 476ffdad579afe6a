// The whole job, added up from what each of its daemons reports of itself.

import { sum } from "./view.js";

const isHeld = (shard) => shard !== undefined && shard.phase !== "standing_by";

function countOf(counts, counter, label) {
  const byLabel = new Map(Object.entries(counts[counter] ?? {}));
  return label === undefined ? sum([...byLabel.values()]) : (byLabel.get(label) ?? 0);
}

export class Job {
  /** Each report has a `status` and an `activity`, and a peer's has its `address`. */
  constructor(own, peers) {
    this.status = own.status;
    this.time = own.activity.time_ms;
    this.reports = [own, ...peers.filter(({ status }) => status)];
    /** Each shard as its owner sees it, or as this daemon does if no owner has answered. */
    this.shards = own.status.shards.map((ours, index) => {
      const owners = this.reports.map(({ status }) => status.shards[index]).find(isHeld);
      return { ...(owners ?? ours), standby_lag: ours.standby_lag };
    });
    /** The shards that the figures cover. */
    this.held = this.shards.filter(isHeld);
    /** The numbers of the others. */
    this.unheard = [...this.shards.keys()].filter((index) => !isHeld(this.shards[index]));
  }

  /** Since the daemons started. With no label it is over all. */
  total(counter, label) {
    return sum(this.reports.map(({ activity }) => countOf(activity.counts, counter, label)));
  }

  rate(counter, label) {
    return sum(this.reports.map(({ activity }) => countOf(activity.flow.rates, counter, label)));
  }

  /** A lag or a watermark that one shard does not know makes the job's unknown. */
  spout(name) {
    const shares = this.held.map(({ spouts }) => spouts[name] ?? {});
    const lags = shares.map(({ lag }) => lag);
    const watermarks = shares.map(({ watermark }) => watermark);
    return {
      lag: lags.length > 0 && lags.every((lag) => lag != null) ? sum(lags) : null,
      watermark: watermarks.every(Boolean) ? watermarks.sort()[0] : null,
      heldBy: shares.find((share) => share.watermark_held_by)?.watermark_held_by,
    };
  }

  get spouts() {
    return Object.keys(this.status.spouts).map((name) => ({ name, ...this.spout(name) }));
  }

  /** By sink that is away or slow, the rows that wait for it. */
  get stuckSinks() {
    const sinks = new Map();
    for (const [name, rows] of this.held.flatMap((shard) => Object.entries(shard.stuck_sinks ?? {}))) {
      sinks.set(name, (sinks.get(name) ?? 0) + rows);
    }
    return sinks;
  }

  /** The batches of each second, of each daemon. */
  get seconds() {
    return this.reports.flatMap(({ activity }) => activity.seconds);
  }

  /** The newest come first. */
  get troubles() {
    const all = this.reports.flatMap(({ activity }) => activity.troubles);
    return all.reverse().sort((a, b) => b.time_ms - a.time_ms);
  }
}
