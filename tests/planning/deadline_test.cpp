// Searches against the clock.
#include <gtest/gtest.h>
#include <snug/checkpointing.hpp>

#include <cmath>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "sample_problems.hpp"

import snug.deadline;
import snug.planner;

namespace snug {
namespace {

constexpr double endless = 1e6;

Deadline expired() { return Deadline::after(0).share(0); }

const Catalog& catalog() {
  static const Catalog shipped;
  return shipped;
}

Bytes listed_peak(const Problem& problem) {
  return peak_of(lifetimes_of(problem, baseline(problem)).buffers);
}

TEST(Deadline, ByDefaultThereIsNone) {
  for (const Deadline none :
       {Deadline(), Deadline().share(0), Deadline().leaving_time_to_finish()}) {
    EXPECT_TRUE(std::isinf(none.seconds_left()));
    EXPECT_FALSE(none.passed() || none.overdue());
  }
}

TEST(Deadline, WaitsForALittleProcessorTime) {
  const Deadline deadline = Deadline::after(0);
  EXPECT_TRUE(deadline.overdue());
  EXPECT_FALSE(deadline.passed());
  EXPECT_TRUE(deadline.share(0).passed());
}

TEST(Deadline, IsNotReadFromTheRequestOfAnOlderHost) {
  snug_plan_request raw{.size = sizeof raw, .seconds_left = [](void*) { return 0.0; }};
  EXPECT_TRUE(sdk::Request(raw).out_of_time());
  raw.size = offsetof(snug_plan_request, seconds_left);
  EXPECT_FALSE(sdk::Request(raw).out_of_time());
}

TEST(Deadline, OnceItHasPassedEachStrategyGivesTheListedOrder) {
  const Problem problem = gpt_problem(8);
  for (const char* name : {"adaptive", "anneal", "cost_based"}) {
    const Answer answer = ask(catalog().find(PluginKind::Checkpointing, name), problem,
                              {.effort = endless, .deadline = expired()});
    EXPECT_EQ(answer.schedules.at(0), baseline(problem)) << name;
  }
}

TEST(Deadline, ChangesNothingWhileItIsFarOff) {
  const Problem problem = gpt_problem(8);
  for (const char* name : {"adaptive", "anneal", "cost_based"}) {
    const Plugin& strategy = catalog().find(PluginKind::Checkpointing, name);
    Question question{.budget = listed_peak(problem) / 2, .effort = 0.01};
    const Answer untimed = ask(strategy, problem, question);
    question.deadline = Deadline::after(endless);
    EXPECT_EQ(ask(strategy, problem, question).schedules, untimed.schedules) << name;
  }
}

TEST(FindSchedule, AnswersWithNoTimeAtAll) {
  const Problem problem = random_graph_problem(RandomKey(1), 200, 50);
  const Bytes peak = listed_peak(problem);
  for (const Bytes budget : {peak, peak - 1}) {
    const Outcome outcome =
        find_schedule(catalog(), problem, budget, {.effort = endless, .deadline = expired()});
    EXPECT_EQ(outcome.choice.schedule, baseline(problem));
    EXPECT_EQ(outcome.fits, budget == peak);
  }
}

TEST(FindSchedule, GivesTheLowestPeakOfAnyStrategyIfNothingFits) {
  const Problem problem = random_graph_problem(RandomKey(1), 100, 20);
  ScheduleOptions options{.effort = 0.01, .deadline = Deadline()};
  const Bytes lowest = find_schedule(catalog(), problem, 0, options).choice.bytes;
  EXPECT_LT(lowest, listed_peak(problem));
  for (const char* name : {"adaptive", "cost_based"}) {
    options.strategy = name;
    EXPECT_LE(lowest, find_schedule(catalog(), problem, 0, options).choice.bytes) << name;
  }
}

TEST(FindSchedule, StopsAnEndlessEffort) {
  const Problem problem = random_graph_problem(RandomKey(1), 5000, 5000);
  const Outcome outcome = find_schedule(catalog(), problem, listed_peak(problem) / 4,
                                        {.effort = endless, .deadline = Deadline::after(0.2)});
  EXPECT_NO_THROW(verify_order(problem, outcome.choice.schedule));
}

}  // namespace
}  // namespace snug
