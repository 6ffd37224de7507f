// Registers benchmarks with Google Benchmark, and keeps their results for the report.
//
//   const bool registered = add_comparison("spill/fill", {{"innsq", fill}, {"write", plain}});
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "support/measure.h"

namespace innsq::bench {

struct Contender {
  std::string name;
  // Does about `count` operations, from scratch. The suite finds a count that lasts long enough.
  std::function<Sample(std::uint64_t count)> run;
  bool is_limit = false;  // Shown for scale, and not as a rival.
};

// Runs the contenders in turn, round after round, since the speed of a virtual machine wanders.
// The ratio is the median over rounds of the first one's rate to the best of its rivals'.
// A run aims at 15% over `least_seconds`. Returns true, to initialize a variable with.
bool add_comparison(const std::string& name, std::vector<Contender> contenders,
                    double least_seconds = 0.2);

struct Figure {
  std::string name;  // Unique in its benchmark.
  double value;
  std::string unit;
};

// For what is not a rate. Runs once.
bool add_figures(const std::string& name, std::function<std::vector<Figure>()> run);

struct Latency {
  std::string name;
  double p50_us;
  double p99_us;
  double p999_us;
  double cpu_ns;  // Of the client's thread, for each message.
};

// `run` is given the number of rounds that a comparison has.
bool add_latencies(const std::string& name, std::function<std::vector<Latency>(int rounds)> run);

struct Standing {
  std::string name;
  double rate;    // Operations a second.
  double cpu_ns;  // For each operation.
  bool is_limit;
};

struct Result {
  std::string name;
  std::vector<Standing> standings{};
  double ratio = 0;  // 0 with no rival.
  std::vector<Figure> figures{};
  std::vector<Latency> latencies{};
};

// Runs the benchmarks that the flags choose, and returns how many. Each has its results as a label
// and, with `counters`, as numbers too. Once only.
[[nodiscard]] std::size_t run_chosen(bool counters);

[[nodiscard]] const std::vector<Result>& results();  // Of those run so far.

void set_rounds(int rounds);

}  // namespace innsq::bench
