// Where the policy spends its time: the long-run share for an average, and otherwise the visits of the sampled runs.

const perRun = data.cutAfter === null ? "per run" : `in the first ${showCount(data.cutAfter)} steps`;

const timeSpent = longRun?.shares
  ? {
      key: "share",
      name: "Share of time",
      digits: 3,
      of: (state) => longRun.shares[state],
      source: "as a share of the long run",
      meaning: "Share is the part of its time that the policy is expected to spend in each state, in the long run.",
    }
  : data.sampled > 0 && {
      key: "visits",
      name: `Visits ${perRun}`,
      digits: 2,
      of: (state) => data.visits[state] / data.sampled,
      source: `over ${data.sampled} sampled runs`,
      meaning: `Visits are the mean ${perRun}, over ${data.sampled} sampled runs.`,
    };

const showTime = (time) => showNumber(time, timeSpent.digits);
