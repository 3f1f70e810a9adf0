#include "bbh/checkpoint.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <fstream>

#include "common/files.h"
#include "common/program.h"

namespace tilewright::bbh {
namespace {

namespace fs = std::filesystem;
using program::BadInput;

struct Preamble {
  std::array<char, 8> magic{'T', 'W', 'B', 'B', 'H', 'C', 'K', 'P'};
  int64_t version = 1;
  int64_t header_bytes = 0;
};

// Well above the longest case file, and small enough to allocate before it has been checked.
constexpr int64_t kMaxHeaderBytes = 1 << 24;

// Each step is a bijection, so a change to any one word always shows.
class Checksum {
 public:
  void add(const void* data, size_t bytes) {
    for (size_t at = 0; at < bytes; at += sizeof value_) {
      uint64_t word = 0;
      std::memcpy(&word, static_cast<const char*>(data) + at, std::min(sizeof word, bytes - at));
      value_ = std::rotl((value_ ^ word) * 0x9E3779B97F4A7C15, 29);
    }
  }
  uint64_t value() const { return value_; }

 private:
  uint64_t value_ = 1;
};

// Calls visit(item) on each fixed-size part of the header, in the file's order.
void for_each_item(auto& spacetime, auto& rows, const auto& visit) {
  visit(rows);
  visit(spacetime.punctures);
  for (auto& level : spacetime.levels) {
    visit(level.steps);
    visit(level.boxes);
  }
}

// Calls visit(state, level) on the states that a later step reads.
void for_each_state(auto& spacetime, const auto& visit) {
  visit(spacetime.last_input, spacetime.levels.front());
  for (auto& level : spacetime.levels) {
    visit(level.cur, level);
    if (&level != &spacetime.levels.back()) visit(level.old, level);
  }
}

// Passes each plane through a buffer on the first rank, which calls `file` on that buffer.
enum class Direction { to_file, from_file };
void relay_planes(const State& state, Direction direction, const Workers& workers,
                  const std::function<void(char*, size_t)>& file) {
  Parcel buffer(*workers.backend);
  for (const Piece& piece : state) {
    for (int k = piece.cells.lo[2]; k < piece.cells.hi[2]; ++k) {
      const Box cells = piece.cells.with(2, k, k + 1);
      buffer.resize(workers.ranks.is_root() ? kFields * cells.volume() : 0);
      const Piece plane{{0, 0, cells}, packed(buffer.data(), cells)};
      const auto use_file = [&](std::span<double> values) {
        if (plane.is_mine()) file(reinterpret_cast<char*>(values.data()), values.size_bytes());
      };
      Copies copy;
      if (direction == Direction::from_file) {
        use_file(buffer.host());
        buffer.send();
        copy.add(plane, piece, cells);
      } else {
        copy.add(piece, plane, cells);
      }
      copy.run(workers);
      if (direction == Direction::to_file) use_file(buffer.fetch());
    }
  }
}

// A read that fails is only noted, so that no rank is left waiting for a plane.
class Reader {
 public:
  void open(const fs::path& path) {
    name_ = path.string();
    file_.open(path, std::ios::binary);
    if (!file_) throw BadInput("cannot resume from the checkpoint ", name_, ": ", strerror(errno));
  }
  void read(void* data, size_t bytes) {
    file_.read(static_cast<char*>(data), bytes);
    checksum_.add(data, bytes);
  }
  void require(bool holds, const char* fault) const {
    if (holds && file_) return;
    throw BadInput("the checkpoint ", name_, " is damaged: ", file_ ? fault : "it ends early");
  }
  void verify() {
    const uint64_t expected = checksum_.value();
    uint64_t stored = 0;
    read(&stored, sizeof stored);
    require(stored == expected, "its checksum is wrong");
  }

  std::string read_header() {
    const Preamble ours;
    Preamble theirs;
    read(&theirs, sizeof theirs);
    require(theirs.magic == ours.magic, "it does not start as one");
    if (theirs.version != ours.version) {
      throw BadInput("the checkpoint ", name_, " has format version ", theirs.version,
                     ", and this program reads version ", ours.version);
    }
    require(theirs.header_bytes > 0 && theirs.header_bytes <= kMaxHeaderBytes,
            "the length of its header is impossible");
    std::string header(theirs.header_bytes, '\0');
    read(header.data(), header.size());
    verify();
    return header;
  }

 private:
  std::string name_;
  std::ifstream file_;
  Checksum checksum_;
};

}  // namespace

void write_checkpoint(const fs::path& path, const Case& setup, const Spacetime& spacetime,
                      const RowCounts& rows, const Workers& workers) {
  std::string header = setup.text + '\0';
  for_each_item(spacetime, rows, [&](const auto& item) {
    header.append(reinterpret_cast<const char*>(&item), sizeof item);
  });
  bool relayed = false;
  const auto write_to = [&](std::ostream& file) {
    Checksum checksum;
    const auto write = [&](const void* data, size_t bytes) {
      file.write(static_cast<const char*>(data), bytes);
      checksum.add(data, bytes);
    };
    const auto seal = [&] {
      const uint64_t value = checksum.value();
      write(&value, sizeof value);
    };
    const Preamble preamble{.header_bytes = std::ssize(header)};
    write(&preamble, sizeof preamble);
    write(header.data(), header.size());
    seal();
    for_each_state(spacetime, [&](const State& state, const Level&) {
      relay_planes(state, Direction::to_file, workers, write);
    });
    seal();
    relayed = true;
  };
  program::together(workers.ranks, [&] {
    std::ostream nowhere(nullptr);
    if (!workers.ranks.is_root()) return write_to(nowhere);
    try {
      program::write_file(path, write_to);
    } catch (const std::exception&) {
      if (!relayed) write_to(nowhere);  // the others are waiting to send their planes
      throw;
    }
  });
}

RowCounts read_checkpoint(const fs::path& path, const Case& setup, Spacetime& spacetime,
                          const Workers& workers) {
  Reader reader;
  std::string header;
  program::on_root(workers.ranks, [&] {
    reader.open(path);
    header = reader.read_header();
  });
  workers.ranks.broadcast(header);

  const std::string text = header.substr(0, header.find('\0'));
  if (const auto key = first_difference(setup, parse_case(text, path.string()))) {
    throw BadInput("the checkpoint ", path.string(), " is of another case: ", *key, " differs");
  }
  RowCounts rows{};
  std::istringstream items(header.substr(text.size()));
  items.ignore();
  for_each_item(spacetime, rows,
                [&](auto& item) { items.read(reinterpret_cast<char*>(&item), sizeof item); });
  for (Level& level : std::span(spacetime.levels).subspan(setup.first_moving_level)) {
    level.set_patches(level.boxes.patches(), workers.ranks.size());
  }

  for_each_state(spacetime, [&](State& state, const Level& level) {
    state.reshape(level.slabs, workers);
    relay_planes(state, Direction::from_file, workers,
                 [&](char* data, size_t bytes) { reader.read(data, bytes); });
  });
  program::on_root(workers.ranks, [&] { reader.verify(); });
  return rows;
}

}  // namespace tilewright::bbh
