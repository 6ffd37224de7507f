#include "support/suite.h"

#include <absl/strings/str_format.h>
#include <benchmark/benchmark.h>

#include <algorithm>
#include <memory>

namespace innsq::bench {
namespace {

int rounds_per_comparison = 5;
bool with_counters = true;
std::vector<Result> finished;

std::uint64_t calibrate(const Contender& contender, double least_seconds) {
  for (std::uint64_t count = 16;; count *= 4) {
    const Sample sample = contender.run(count);
    if (sample.seconds >= least_seconds / 8) {
      return std::max<std::uint64_t>(
          1, static_cast<std::uint64_t>(static_cast<double>(count) * 1.15 * least_seconds /
                                        sample.seconds));
    }
  }
}

Result compare(const std::string& name, const std::vector<Contender>& contenders,
               double least_seconds) {
  struct Entry {
    std::uint64_t count;
    std::vector<double> rates{};
    std::vector<double> cpu_ns{};
  };
  std::vector<Entry> entries;
  entries.reserve(contenders.size());
  for (const Contender& contender : contenders)
    entries.push_back({calibrate(contender, least_seconds)});

  std::vector<double> ratios;
  for (int round = 0; round < rounds_per_comparison; ++round) {
    double best_rival = 0;
    for (std::size_t i = 0; i < contenders.size(); ++i) {
      Entry& entry = entries[i];
      const Sample sample = contenders[i].run(entry.count);
      entry.rates.push_back(sample.rate());
      entry.cpu_ns.push_back(1e9 * sample.cpu_seconds / static_cast<double>(sample.operations));
      if (i > 0 && !contenders[i].is_limit) best_rival = std::max(best_rival, sample.rate());
      if (sample.seconds < least_seconds) {
        entry.count = static_cast<std::uint64_t>(static_cast<double>(entry.count) * 1.15 *
                                                 least_seconds / sample.seconds);
      }
    }
    ratios.push_back(best_rival > 0 ? entries[0].rates.back() / best_rival : 0);
  }

  Result result{.name = name, .ratio = percentile(ratios, 0.5)};
  for (std::size_t i = 0; i < contenders.size(); ++i) {
    result.standings.push_back({contenders[i].name, percentile(entries[i].rates, 0.5),
                                percentile(entries[i].cpu_ns, 0.5), contenders[i].is_limit});
  }
  return result;
}

std::string label_of(const Result& result) {
  std::string label = result.ratio > 0 ? absl::StrFormat("ratio %.3g; ", result.ratio) : "";
  for (const Standing& standing : result.standings) {
    absl::StrAppendFormat(&label, "%s %.3g M/s, %.0f ns CPU; ", standing.name, standing.rate / 1e6,
                          standing.cpu_ns);
  }
  for (const Figure& figure : result.figures) {
    absl::StrAppendFormat(&label, "%s %.4g %s; ", figure.name, figure.value, figure.unit);
  }
  for (const Latency& latency : result.latencies) {
    absl::StrAppendFormat(&label, "%s p50 %.4g, p99 %.4g, p99.9 %.4g µs, %.0f ns CPU; ",
                          latency.name, latency.p50_us, latency.p99_us, latency.p999_us,
                          latency.cpu_ns);
  }
  return label;
}

benchmark::UserCounters counters_of(const Result& result) {
  benchmark::UserCounters counters;
  if (result.ratio > 0) counters["ratio"] = result.ratio;
  for (const Standing& standing : result.standings) {
    counters[standing.name + " (a second)"] = standing.rate;
    counters[standing.name + " CPU (ns)"] = standing.cpu_ns;
  }
  for (const Figure& figure : result.figures) {
    counters[figure.name + " (" + figure.unit + ")"] = figure.value;
  }
  for (const Latency& latency : result.latencies) {
    counters[latency.name + " p50 (µs)"] = latency.p50_us;
    counters[latency.name + " p99 (µs)"] = latency.p99_us;
    counters[latency.name + " p99.9 (µs)"] = latency.p999_us;
    counters[latency.name + " CPU (ns)"] = latency.cpu_ns;
  }
  return counters;
}

// What the flags ask for, but the console gets no counters, since the label says the same.
class Display final : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& context) override { return chosen_->ReportContext(context); }
  void Finalize() override { chosen_->Finalize(); }

  void ReportRuns(const std::vector<Run>& runs) override {
    std::vector<Run> shown = runs;
    if (dynamic_cast<benchmark::ConsoleReporter*>(chosen_.get()) != nullptr) {
      for (Run& run : shown) run.counters.clear();
    }
    chosen_->ReportRuns(shown);
  }

 private:
  const std::unique_ptr<BenchmarkReporter> chosen_{benchmark::CreateDefaultDisplayReporter()};
};

bool add(const std::string& name, const std::function<Result()>& run) {
  const auto run_once = [run](benchmark::State& state) {
    while (state.KeepRunning()) {
      const Result& result = finished.emplace_back(run());
      state.SetLabel(label_of(result));
      if (with_counters) state.counters = counters_of(result);
    }
  };
  benchmark::RegisterBenchmark(name.c_str(), run_once)->Iterations(1)->Unit(benchmark::kSecond);
  return true;
}

}  // namespace

bool add_comparison(const std::string& name, std::vector<Contender> contenders,
                    double least_seconds) {
  return add(name, [name, contenders = std::move(contenders), least_seconds] {
    return compare(name, contenders, least_seconds);
  });
}

bool add_figures(const std::string& name, std::function<std::vector<Figure>()> run) {
  return add(name, [name, run = std::move(run)] { return Result{.name = name, .figures = run()}; });
}

bool add_latencies(const std::string& name, std::function<std::vector<Latency>(int rounds)> run) {
  return add(name, [name, run = std::move(run)] {
    return Result{.name = name, .latencies = run(rounds_per_comparison)};
  });
}

std::size_t run_chosen(bool counters) {
  with_counters = counters;
  Display display;
  return benchmark::RunSpecifiedBenchmarks(&display);
}

const std::vector<Result>& results() { return finished; }

void set_rounds(int rounds) { rounds_per_comparison = rounds; }

}  // namespace innsq::bench
