// Runs the benchmarks. It takes Google Benchmark's flags, and two of its own.
#include <absl/strings/numbers.h>
#include <benchmark/benchmark.h>
#include <getopt.h>

#include <algorithm>
#include <array>
#include <iostream>
#include <string_view>
#include <vector>

#include "support/report.h"
#include "support/scratch.h"
#include "support/suite.h"

namespace {

constexpr const char* kUsage =
    "usage: bench [--benchmark_filter=REGEX] [--benchmark_list_tests] [--rounds=N] "
    "[--report=PAGE]\n"
    "  --rounds=N     rounds of each comparison, 1 to 1000 (default: 5); latency has 3 N\n"
    "  --report=PAGE  write the results into this Markdown page, and a chart beside it;\n"
    "                 it replaces every table, so it takes no filter\n"
    "Files go to the directory in TMPDIR, which needs 6 GB free.\n";

using Arguments = std::vector<std::string_view>;

bool runs_everything(const Arguments& arguments) {
  const std::string filter = benchmark::GetBenchmarkFilter();
  return (filter.empty() || filter == "." || filter == "all") &&
         std::ranges::none_of(arguments, [](std::string_view argument) {
           return argument.starts_with("--benchmark_list_tests");
         });
}

int refuse_report() {
  std::cerr << "bench: --report replaces every table, so it needs a full run; leave out "
               "--benchmark_filter and --benchmark_list_tests\n";
  return 2;
}

}  // namespace

int main(int argc, char** argv) {
  namespace bench = innsq::bench;
  const Arguments arguments(argv, argv + argc);  // Initialize removes its own.
  benchmark::Initialize(&argc, argv, [] { std::cout << kUsage; });
  constexpr std::array<option, 3> kOptions = {
      {{"rounds", required_argument, nullptr, 'n'}, {"report", required_argument, nullptr, 'r'}}};
  std::filesystem::path page;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread runs yet.
  for (int flag = 0; (flag = getopt_long(argc, argv, "", kOptions.data(), nullptr)) != -1;) {
    int rounds = 0;
    if (flag == 'r') {
      page = optarg;
      bench::must(bench::check_report_page(page));
    } else if (flag == 'n' && absl::SimpleAtoi(optarg, &rounds) && rounds >= 1 && rounds <= 1000) {
      bench::set_rounds(rounds);
    } else {
      std::cerr << kUsage;
      return 2;
    }
  }
  if (!page.empty() && !runs_everything(arguments)) return refuse_report();
  if (runs_everything(arguments)) {
    const bench::ScratchDirectory trial;  // A bad TMPDIR shows now, and not minutes into the run.
  }
  // The CSV reporter aborts unless all benchmarks have the same counters.
  const bool csv = std::ranges::any_of(
      arguments, [](std::string_view argument) { return argument.ends_with("_format=csv"); });
  if (optind < argc || bench::run_chosen(!csv) == 0) {
    std::cerr << kUsage;
    return 2;
  }
  if (page.empty()) return 0;
  if (bench::results().empty()) return refuse_report();  // BENCHMARK_LIST_TESTS is set.
  bench::must(bench::write_report(page, bench::results()));
}
