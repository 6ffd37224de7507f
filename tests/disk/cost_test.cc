// What the disk backend costs in calls, bytes and space.
#include <doctest/doctest.h>

#include "disk/format.h"
#include "disk/logs.h"
#include "testing/simulated_file_system.h"

namespace innsq::test {
namespace {

using internal::IoCall;
using internal::SimulatedFileSystem;

struct Disk {
  void reopen(const DiskOptions& options = {}) {
    backend.reset();
    backend = must(disk.open_backend(options));
  }

  SimulatedFileSystem disk;
  std::shared_ptr<Backend> backend = must(disk.open_backend());
};

TEST_CASE_FIXTURE(Disk, "an append is one write, and a new file adds only its creation") {
  reopen({.max_bytes_per_file = 1000});
  const std::uint64_t before = disk.steps();
  append_all(*backend, "log", numbered_records(40, 200));
  CHECK(disk.files().size() == 1 + 10);
  CHECK(disk.steps() - before == 40 + 10);
}

TEST_CASE_FIXTURE(Disk, "a sync touches only what changed since the last") {
  reopen({.max_bytes_per_file = 1000});
  append_all(*backend, "log", numbered_records(41, 200));
  must(backend->sync("log"));
  const std::uint64_t before = disk.steps();
  must(backend->sync("log"));
  CHECK(disk.steps() == before);
  must(backend->append("log", "one more"));
  must(backend->sync("log"));
  CHECK(disk.steps() == before + 2);
}

TEST_CASE_FIXTURE(Disk, "reopening lists and syncs the directory, and reads only the format file") {
  for (int i = 0; i < 500; ++i) must(backend->append(std::to_string(i), "record"));
  const std::uint64_t before = disk.steps();
  reopen();
  CHECK(disk.steps() - before == 4);
  CHECK(must(backend->list()).size() == 500);
  must(backend->append("7", "record"));
  CHECK(disk.bytes_read() == internal::kStampSize);
}

TEST_CASE_FIXTURE(Disk, "reading one record costs about that record") {
  for (const std::size_t size : {50U, 32'000U}) {
    const auto extents = append_all(*backend, "log", numbered_records(20, size));
    const std::uint64_t before = disk.bytes_read();
    int visits = 0;
    must(backend->read("log", extents[5].begin, 1, [&](auto, auto) { ++visits; }));
    CHECK(visits == 1);
    CHECK(disk.bytes_read() - before < size + 300);
  }
}

TEST_CASE_FIXTURE(Disk, "records around the file size read back at once, and at another size") {
  constexpr std::size_t kFits = 200 - internal::kStampSize - internal::kRecordHeaderSize;
  Records all;
  for (const std::uint64_t limit : {200U, 100U, 400U}) {
    reopen({.max_bytes_per_file = limit});
    for (const std::size_t size : {kFits - 1, kFits, kFits + 1, 70UL, 70UL, 70UL, 71UL, 69UL}) {
      const std::string& record = all.emplace_back(size, static_cast<char>(all.size()));
      const auto extent = must(backend->append("log", record));
      CHECK(read_log(*backend, "log", extent.begin) == Records{record});
    }
    CHECK(read_log(*backend, "log") == all);
  }
}

TEST_CASE_FIXTURE(Disk, "a file fills up to its limit and no further") {
  constexpr std::size_t kTwo = internal::kStampSize + 2 * (internal::kRecordHeaderSize + 10);
  reopen({.max_bytes_per_file = kTwo});
  append_all(*backend, "fits", numbered_records(2, 10));
  CHECK(disk.files().size() == 1 + 1);
  reopen({.max_bytes_per_file = kTwo - 1});
  append_all(*backend, "over", numbered_records(2, 10));
  CHECK(disk.files().size() == 1 + 1 + 2);
}

TEST_CASE_FIXTURE(Disk, "trimming all of a log frees its space and keeps its end") {
  const auto end = append_all(*backend, "log", numbered_records(10, 1000)).back().end;
  must(backend->trim("log", end));
  CHECK(disk.bytes_used() == internal::kStampSize);
  disk.power_loss();
  reopen();
  CHECK(must(backend->list()) == Records{"log"});
  CHECK(must(backend->end("log")) == end);
  CHECK(must(backend->append("log", "next")).begin == end);
}

TEST_CASE_FIXTURE(Disk, "a log that is never quite caught up with stays small") {
  const std::string record(10'000, 'x');
  for (int i = 0; i < 300; ++i) {
    must(backend->trim("log", must(backend->append("log", record)).begin));
    REQUIRE(disk.bytes_used() < 100'000);
  }
}

TEST_CASE_FIXTURE(Disk, "a trim frees space on a full disk") {
  const auto end = append_all(*backend, "log", numbered_records(10, 1000)).back().end;
  disk.set_capacity(disk.bytes_used());
  CHECK(absl::IsResourceExhausted(backend->append("log", "more").status()));
  must(backend->trim("log", end));
  CHECK(backend->append("log", std::string(9000, 'x')).ok());
}

TEST_CASE_FIXTURE(Disk, "a trim frees the older files even if none can be created") {
  reopen({.max_bytes_per_file = 1});
  const auto end = append_all(*backend, "log", numbered_records(10, 5000)).back().end;
  disk.fail({.calls = {IoCall::create, IoCall::write}, .error = ENOSPC});
  CHECK(absl::IsResourceExhausted(backend->trim("log", end)));
  CHECK(disk.bytes_used() < 6000);
}

TEST_CASE_FIXTURE(Disk, "an empty record and an illegal name are refused") {
  CHECK(absl::IsInvalidArgument(backend->append("log", "").status()));
  for (const std::string& name : Records{"", "../up", "a+b", "a b", std::string(111, 'a')}) {
    CHECK(absl::IsInvalidArgument(backend->append(name, "record").status()));
  }
  CHECK(disk.files().size() == 1);
}

}  // namespace
}  // namespace innsq::test
