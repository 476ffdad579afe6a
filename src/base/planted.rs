//! Deliberate faults, which show that the simulation and the comparison with Postgres can fail.
//!
//! Only this crate's own tests can switch one on. In every other build `planted!` is the literal `false`.

#[cfg(not(test))]
macro_rules! planted {
    ($flaw:ident) => {
        false
    };
}

#[cfg(test)]
macro_rules! planted {
    ($flaw:ident) => {
        $crate::base::Flaw::$flaw.is_planted()
    };
}

pub(crate) use planted;

/// A *flaw* is one rule of the protocol, of expressions or of views, left out. `planted!(Name)` marks each place that keeps the rule.
#[cfg(test)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Flaw {
    /// Recovery leaves the batch in doubt to the opaque rule, as Trident does.
    NoUndo,
    /// The ledger takes commits from a former owner.
    NoFencing,
    /// Queries see a batch that has not committed.
    PublishBeforeCommit,
    /// Targets get a batch that has not committed.
    OutboxBeforeCommit,
    /// Two batches of one txid pass for the same.
    NoAttemptIds,
    /// Recovery reads the ledger only as far as its markers have come.
    StableEndIsTruth,
    /// A transactional batch is written before its input is in the ledger.
    InputNotRecorded,
    /// A store rolls forward however old it is.
    NoAgeLimit,
    /// A replay ends without a look at whether the ledger has moved.
    NoSecondLook,
    /// Recovery does not apply what is left in the outbox.
    OutboxNotRecovered,
    /// A target takes a batch whatever txid it has recorded.
    TargetIgnoresTxid,
    /// A step reads cells before the batch before has written them.
    NoWaitForWrite,
    /// The local ledger's write is not synced.
    NoSync,
    /// A store that has lost a write from between two others passes for whole.
    NoHoleCheck,
    /// A replay goes on past a block that is missing. No storm loses one, so this has a test of its own.
    NoGapCheck,
    /// The changelog's base moves before the copy has been through the store.
    CopyEndsEarly,
    /// The exchange's position passes an exchange message whose end has not come.
    HalfMessageLost,
    /// A shard takes an exchange message that it has taken before.
    MessageTakenTwice,
    /// The watermark past an exchange is the greatest of the shards', and not the least.
    FastestShardIsWatermark,
    /// A topology runs on several shards though they would change its answer.
    AnyTopologyOnShards,
    /// A view's failing row is judged while other rows are on their way.
    JudgedInFlight,
    /// A shard runs though the first one still has the mark of a recompute's switch.
    NoWaitForSwitch,

    /// A quotient is cut off at its field's last place, and not rounded.
    QuotientCutShort,
    /// A quotient inside an expression has four more places than its dividend.
    QuotientHasFewPlaces,
    /// A float beside a decimal becomes a decimal.
    FloatBecomesDecimal,
    /// A function that could be exact works on floats.
    DecimalBecomesFloat,
    /// `int` and `float` have 32 bits in a cast.
    NarrowCast,
    /// A cast to JSON gives text.
    JsonIsText,
    /// A timestamp must fit in nanoseconds.
    TimeGoesThroughNanos,
    /// `to_timestamp` gives a local time.
    ZoneIsLost,
    /// A date and an interval give a date, whatever the interval.
    IntervalCutToDays,
    /// What follows a guard runs for all rows.
    GuardIgnored,
    /// `to_char` takes Postgres's patterns for plain text.
    OnlyStrftime,

    /// A table takes a record whatever its version.
    VersionIgnored,
    /// A table does not delete the row that a record replaces.
    NoRetraction,
    /// A null in a join's key matches another.
    NullKeysMatch,
    /// A row of an outer, semi or anti join stays as it was when the other side changes.
    LoneRowsStay,
    /// A join's further condition is not counted for the stored rows.
    MatchesNotCounted,
    /// `NOT IN` passes a row though the subquery has a null.
    NullIsNotIn,
    /// A group stays once it has no rows.
    EmptyGroupStays,
    /// `min` and `max` keep one value, even where rows are deleted.
    ExtremeKeepsOne,
    /// A distinct value counts anew with each of its rows.
    DistinctCountsCopies,
    /// A top-N keeps only its first rows, even where rows are deleted.
    TopKeepsFirstRows,
    /// `rank` leaves no gaps.
    RankIsDense,
    /// `unnest` and `EXCEPT ALL` forget the weights of their rows.
    WeightsLost,
    /// A view stores each row at most once.
    StoreDropsCopies,
    /// A fill passes on the changes of rows that it has yet to read.
    FillPassesAll,
    /// `HOP` puts a row only in its first window.
    HopHasOneWindow,
    /// A row that comes out of order does not correct all the running values after it.
    LaterRowsStay,
    /// A frame of `RANGE` ends at its row, and not at that row's last peer.
    PeersLeftOut,
    /// Rows that are just a gap apart share a session.
    GapJoinsSessions,
    /// A join does not read the rows at the very end of its range of time.
    RangeLacksItsEnd,
    /// A join lets a row go once that is final, though its matches may still come.
    JoinClosesEarly,
    /// What follows a window function takes its rows for final, though their frames reach into the future.
    OverClosesEarly,
    /// A window function lets go of closed rows that later frames hold.
    FramedRowsGo,
    /// A record that is late still counts.
    LateRowsCount,
}

#[cfg(test)]
impl Flaw {
    pub const OF_THE_PROTOCOL: [Self; 20] = [
        Self::NoUndo,
        Self::NoFencing,
        Self::PublishBeforeCommit,
        Self::OutboxBeforeCommit,
        Self::NoAttemptIds,
        Self::StableEndIsTruth,
        Self::InputNotRecorded,
        Self::NoAgeLimit,
        Self::OutboxNotRecovered,
        Self::TargetIgnoresTxid,
        Self::NoWaitForWrite,
        Self::NoSync,
        Self::NoHoleCheck,
        Self::CopyEndsEarly,
        Self::HalfMessageLost,
        Self::MessageTakenTwice,
        Self::FastestShardIsWatermark,
        Self::AnyTopologyOnShards,
        Self::JudgedInFlight,
        Self::NoWaitForSwitch,
    ];

    pub const OF_THE_EXCHANGE: [Self; 6] = [
        Self::HalfMessageLost,
        Self::MessageTakenTwice,
        Self::FastestShardIsWatermark,
        Self::AnyTopologyOnShards,
        Self::JudgedInFlight,
        Self::NoWaitForSwitch,
    ];

    /// The wrong answers that expressions once gave. The comparison with Postgres must catch each.
    pub const OF_EXPRESSIONS: [Self; 11] = [
        Self::QuotientCutShort,
        Self::QuotientHasFewPlaces,
        Self::FloatBecomesDecimal,
        Self::DecimalBecomesFloat,
        Self::NarrowCast,
        Self::JsonIsText,
        Self::TimeGoesThroughNanos,
        Self::ZoneIsLost,
        Self::IntervalCutToDays,
        Self::GuardIgnored,
        Self::OnlyStrftime,
    ];

    /// A mistake in each operator of views. The comparison with Postgres must catch each.
    pub const OF_VIEWS: [Self; 19] = [
        Self::VersionIgnored,
        Self::NoRetraction,
        Self::NullKeysMatch,
        Self::LoneRowsStay,
        Self::MatchesNotCounted,
        Self::NullIsNotIn,
        Self::EmptyGroupStays,
        Self::ExtremeKeepsOne,
        Self::DistinctCountsCopies,
        Self::TopKeepsFirstRows,
        Self::RankIsDense,
        Self::WeightsLost,
        Self::StoreDropsCopies,
        Self::FillPassesAll,
        Self::HopHasOneWindow,
        Self::LaterRowsStay,
        Self::PeersLeftOut,
        Self::GapJoinsSessions,
        Self::RangeLacksItsEnd,
    ];

    /// The same for views that close.
    pub const OF_CLOSING: [Self; 4] =
        [Self::JoinClosesEarly, Self::OverClosesEarly, Self::FramedRowsGo, Self::LateRowsCount];

    pub fn plant(flaw: Option<Self>) {
        PLANTED.set(flaw);
    }

    pub fn is_planted(self) -> bool {
        PLANTED.get() == Some(self)
    }
}

#[cfg(test)]
thread_local! {
    /// The flaw that is switched on. A simulation runs on one thread, so tests beside it are not touched.
    static PLANTED: std::cell::Cell<Option<Flaw>> = const { std::cell::Cell::new(None) };
}
