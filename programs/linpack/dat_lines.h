// The lines of an HPL.dat. Each starts with its values, and the rest of it is comment.
//
// Their meaning is by position: two titles, the output file's name, and then 28 lines of numbers.
// Every message names the line as an editor numbers it.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace tilewright::linpack {

// A whole number, also as 1e4 or 64.0. Nothing for 10,000 or 10.000, which could mean 10.
std::optional<std::int64_t> parse_whole(std::string_view word);

class DatLines {
 public:
  using Warn = std::function<void(const std::string&)>;

  // `file` is the name to use in messages. All errors are BadInput.
  DatLines(std::string text, std::string file, Warn warn);

  // Empty if its line is blank.
  const std::string& output_name() const { return output_name_; }

  // These read the next line. `what` names its values.
  std::vector<std::int64_t> wholes(const char* what, size_t count, std::int64_t least,
                                   std::int64_t most);
  double real(const char* what);

  // About the line that was read last.
  [[noreturn]] void fail(const std::string& message) const;
  void warn(const std::string& message) const;

 private:
  struct Line {
    size_t number;
    std::vector<std::string> words;
  };

  void locate_values();
  const std::vector<std::string>& advance(const char* what, size_t count);
  std::string place() const;

  std::string file_, output_name_;
  Warn warn_;
  std::vector<Line> lines_;
  size_t next_ = 0;
};

}  // namespace tilewright::linpack
