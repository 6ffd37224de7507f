#include "support/scratch.h"

#include <cerrno>
#include <cstdlib>
#include <mutex>
#include <set>
#include <string>
#include <system_error>

#include "support/measure.h"

namespace innsq::bench {
namespace {

std::mutex existing_mutex;
std::set<std::filesystem::path> existing;

std::filesystem::path make_directory() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing changes the environment.
  const char* const chosen = std::getenv("TMPDIR");
  const std::string parent = chosen != nullptr && *chosen != 0 ? chosen : "/tmp";
  std::string name = parent + "/innsq-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) {
    const std::string cause = std::generic_category().message(errno);
    fail("cannot make a directory in " + parent + " (" + cause + "); set TMPDIR to a writable one");
  }
  return name;
}

// A broker that is still running may add a file during an attempt.
void remove_directory(const std::filesystem::path& path) {
  for (int attempt = 0; attempt < 100; ++attempt) {
    std::error_code error;
    std::filesystem::remove_all(path, error);
    if (!error) return;
  }
}

}  // namespace

ScratchDirectory::ScratchDirectory() : path_(make_directory()) {
  const std::lock_guard lock(existing_mutex);
  existing.insert(path_);
}

ScratchDirectory::~ScratchDirectory() {
  const std::lock_guard lock(existing_mutex);
  remove_directory(path_);
  existing.erase(path_);
}

void ScratchDirectory::remove_all() {
  const std::lock_guard lock(existing_mutex);
  for (const std::filesystem::path& path : existing) remove_directory(path);
}

}  // namespace innsq::bench
