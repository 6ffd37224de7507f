// A directory in TMPDIR that is removed at the end of its scope, and also by fail().
#pragma once

#include <filesystem>

namespace innsq::bench {

class ScratchDirectory {
 public:
  ScratchDirectory();  // Fails if TMPDIR is of no use.
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  // For an exit that runs no destructors.
  static void remove_all();

 private:
  const std::filesystem::path path_;
};

}  // namespace innsq::bench
