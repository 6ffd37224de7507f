// Runs the benchmarks. It takes Google Benchmark's flags, and two of its own.
#include <absl/strings/numbers.h>
#include <benchmark/benchmark.h>
#include <getopt.h>

#include <array>
#include <iostream>

#include "support/report.h"
#include "support/suite.h"

namespace {

constexpr const char* kUsage =
    "usage: bench [--benchmark_filter=REGEX] [--benchmark_list_tests] [--rounds=N] "
    "[--report=PAGE]\n"
    "  --rounds=N     rounds of each comparison, 1 to 1000 (default: 5); latency has 3 N\n"
    "  --report=PAGE  write the results into this Markdown page, and a chart beside it\n"
    "Files go to the directory in TMPDIR, which needs 6 GB free.\n";

}  // namespace

int main(int argc, char** argv) {
  namespace bench = innsq::bench;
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
  if (optind < argc || benchmark::RunSpecifiedBenchmarks() == 0) {
    std::cerr << kUsage;
    return 2;
  }
  if (!page.empty()) bench::must(bench::write_report(page, bench::results()));
}
