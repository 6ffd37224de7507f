// A table as a queue, in WAL mode: insert to send; select, then delete to acknowledge.
#include <sqlite3.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "transports/transport.h"

namespace innsq::bench {
namespace {

// For one sender and one receiver.
class SqliteQueue final : public Transport {
 public:
  SqliteQueue(const std::filesystem::path& directory, Durability durability)
      : synced_(durability == Durability::synced) {
    sqlite3* database = nullptr;
    const int opened = sqlite3_open((directory / "queue.db").c_str(), &database);
    database_.reset(database, sqlite3_close);
    expect(opened, SQLITE_OK);
    const std::string setup =
        std::string("PRAGMA locking_mode=EXCLUSIVE; PRAGMA journal_mode=WAL; PRAGMA synchronous=") +
        (synced_ ? "FULL" : "OFF") + "; CREATE TABLE queue(id INTEGER PRIMARY KEY, body BLOB)";
    execute(setup.c_str());
  }

  // It takes all that is there, and acknowledges that with one delete. innsq syncs no finish,
  // so neither is the delete synced; a second connection for it would forfeit the exclusive lock.
  Receiver receiver(std::size_t /*channel*/) override {
    return [this, select = prepare("SELECT id, body FROM queue ORDER BY id"),
            remove = prepare("DELETE FROM queue")](std::size_t /*max*/, bool wait, Tally& tally) {
      std::unique_lock lock(mutex_);
      if (wait) filled_.wait(lock, [&] { return has_rows_; });
      has_rows_ = false;
      while (sqlite3_step(select.get()) == SQLITE_ROW) {
        const auto* const body = static_cast<const char*>(sqlite3_column_blob(select.get(), 1));
        tally.read({body, static_cast<std::size_t>(sqlite3_column_bytes(select.get(), 1))});
      }
      expect(sqlite3_reset(select.get()), SQLITE_OK);
      if (synced_) execute("PRAGMA synchronous=NORMAL");
      run(remove);
      if (synced_) execute("PRAGMA synchronous=FULL");
    };
  }

  Sender sender() override {
    return [this, insert = prepare("INSERT INTO queue(body) VALUES(?)")](auto bodies) {
      const std::lock_guard lock(mutex_);
      for (const std::string_view body : bodies) {
        expect(sqlite3_bind_blob64(insert.get(), 1, body.data(), body.size(), nullptr), SQLITE_OK);
        run(insert);
      }
      has_rows_ = true;
      filled_.notify_one();
    };
  }

 private:
  using Statement = std::shared_ptr<sqlite3_stmt>;

  void expect(int result, int wanted) const {
    if (result != wanted) fail(sqlite3_errmsg(database_.get()));
  }

  void execute(const char* sql) const {
    expect(sqlite3_exec(database_.get(), sql, nullptr, nullptr, nullptr), SQLITE_OK);
  }

  [[nodiscard]] Statement prepare(const char* sql) const {
    sqlite3_stmt* statement = nullptr;
    expect(sqlite3_prepare_v2(database_.get(), sql, -1, &statement, nullptr), SQLITE_OK);
    return {statement, sqlite3_finalize};
  }

  void run(const Statement& statement) const {
    expect(sqlite3_step(statement.get()), SQLITE_DONE);
    expect(sqlite3_reset(statement.get()), SQLITE_OK);
  }

  const bool synced_;
  std::shared_ptr<sqlite3> database_;
  std::mutex mutex_;
  std::condition_variable filled_;
  bool has_rows_ = false;
};

}  // namespace

std::unique_ptr<Transport> make_sqlite(const std::filesystem::path& directory,
                                       Durability durability) {
  return std::make_unique<SqliteQueue>(directory, durability);
}

}  // namespace innsq::bench
