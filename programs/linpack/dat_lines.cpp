#include "linpack/dat_lines.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <iterator>

#include "common/program.h"

namespace tilewright::linpack {
namespace {

using program::BadInput;
using program::join;

constexpr size_t kDeviceLine = 4, kValueLines = 28;

void replace_all(std::string& text, std::string_view from, std::string_view to) {
  for (size_t at = text.find(from); at != text.npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool starts_like_number(std::string_view word) {
  const size_t first = word.find_first_not_of("+-.");
  return first != word.npos && is_digit(word[first]);
}

// Decimal only: strtod would also take "inf", "nan" and hexadecimal.
std::optional<double> parse_real(std::string_view word) {
  std::string text(word.substr(0, word.find('#')));  // a comment may touch the value
  if (text.ends_with(',') || text.ends_with(';')) text.pop_back();
  if (text.empty() || text.find_first_not_of("0123456789+-.eE") != text.npos) return std::nullopt;
  char* end = nullptr;
  const double value = std::strtod(text.c_str(), &end);
  return *end == '\0' && std::isfinite(value) ? std::optional(value) : std::nullopt;
}

std::string shown(const std::string& word) {
  constexpr size_t kLongest = 40;
  return join('"', word.substr(0, kLongest), word.size() > kLongest ? "..." : "", '"');
}

}  // namespace

std::optional<std::int64_t> parse_whole(std::string_view word) {
  constexpr double kBeyondAll = 0x1p62;  // any limit refuses it
  const std::optional<double> value = parse_real(word);
  const bool grouped = word.find(".000") != word.npos && word.find_first_of("eE") == word.npos;
  if (!value || *value != std::trunc(*value) || grouped) return std::nullopt;
  return static_cast<std::int64_t>(std::clamp(*value, -kBeyondAll, kBeyondAll));
}

DatLines::DatLines(std::string text, std::string file, Warn warn)
    : file_(std::move(file)), warn_(std::move(warn)) {
  if (text.find('\0') != text.npos) {
    throw BadInput(file_, " is UTF-16 or not text at all; save it as UTF-8 or ASCII");
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  replace_all(text, "\xC2\xA0", " ");  // no-break spaces come with text from web pages
  replace_all(text, text.find('\n') != text.npos ? "\r" : "\n", " ");
  replace_all(text, "\r", "\n");
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) {
    std::istringstream words(line);
    lines_.push_back({lines_.size() + 1, {std::istream_iterator<std::string>(words), {}}});
  }
  locate_values();
}

// Blank lines and more or fewer titles are unambiguous if 28 lines of numbers remain. Otherwise the
// file is read strictly by position, so that the error is about the line which is really wrong.
void DatLines::locate_values() {
  std::vector<Line> filled;
  std::ranges::copy_if(lines_, std::back_inserter(filled),
                       [](const Line& line) { return !line.words.empty(); });
  const auto is_numeric = [](const Line& line) { return starts_like_number(line.words[0]); };
  auto device = filled.end();
  for (auto line = filled.begin(); filled.end() - line >= std::ptrdiff_t{kValueLines}; ++line) {
    if (!parse_whole(line->words[0]) || !std::all_of(line, line + kValueLines, is_numeric))
      continue;
    if (device == filled.end() || line->number == kDeviceLine) device = line;
  }
  if (device == filled.end()) {
    next_ = kDeviceLine - 1;
    return;
  }
  // At its usual place, a blank line 3 is an absent name. Elsewhere the name is the line before.
  const bool unnamed = device->number == kDeviceLine && lines_[kDeviceLine - 2].words.empty();
  if (!unnamed && device != filled.begin()) output_name_ = device[-1].words[0];
  if (device->number != kDeviceLine ||
      device[kValueLines - 1].number != kDeviceLine + kValueLines - 1) {
    warn_(join(file_, ": blank lines or titles have moved the values to lines ", device->number,
               "-", device[kValueLines - 1].number, "; HPL itself needs them on lines 4-31"));
  }
  lines_ = std::vector(device, filled.end());
}

const std::vector<std::string>& DatLines::advance(const char* what, size_t count) {
  if (next_ >= lines_.size()) {
    throw BadInput(file_, " ends after ", lines_.size(), " lines, but line ", next_ + 1,
                   " should hold ", what, "; a whole file has 31");
  }
  const std::vector<std::string>& words = lines_[next_++].words;
  if (words.empty()) fail(join("is blank, but should hold ", what));
  const size_t given = std::ranges::find_if_not(words, starts_like_number) - words.begin();
  if (given == 0) {
    const auto blank =
        std::ranges::find(lines_, 0U, [](const Line& line) { return line.words.size(); });
    const bool moved = next_ == kDeviceLine && blank < lines_.begin() + kDeviceLine;
    fail(join("should start with ", what, ", not ", shown(words[0]),
              moved ? join("; line ", blank->number, " is blank, which may have moved it") : ""));
  }
  for (size_t i = 0; i < std::min(given, count); ++i) {
    if (parse_real(words[i])) continue;
    fail(join(what, " must be a plain number, not ", shown(words[i]),
              "; use no unit and no comma, and put spaces between values"));
  }
  if (given < count)
    fail(join("the count asks for ", count, " values of ", what, ", but there are only ", given));
  for (size_t i = 1; i < given; ++i) {
    if (words[i].size() != 3 || words[i][0] != '0' || !std::ranges::all_of(words[i], is_digit))
      continue;
    fail(join(shown(words[i - 1] + ' ' + words[i]), " may be one number or two; write ", what,
              " with no space inside it"));
  }
  if (given > count && parse_real(words[count])) {
    warn(join("ignoring the values from ", words[count], " on, beyond the count of ", count));
  }
  return words;
}

std::vector<std::int64_t> DatLines::wholes(const char* what, size_t count, std::int64_t least,
                                           std::int64_t most) {
  const std::vector<std::string>& words = advance(what, count);
  std::vector<std::int64_t> values;
  for (size_t i = 0; i < count; ++i) {
    const std::optional<std::int64_t> value = parse_whole(words[i]);
    if (!value)
      fail(join(what, " must be a whole number with no separator, not ", shown(words[i])));
    if (*value < least) fail(join(what, " must be at least ", least, ", not ", words[i]));
    if (*value > most) fail(join(what, " must be at most ", most, ", not ", words[i]));
    values.push_back(*value);
  }
  return values;
}

double DatLines::real(const char* what) { return *parse_real(advance(what, 1)[0]); }

std::string DatLines::place() const {
  return join(file_, ", line ", lines_[next_ - 1].number, ": ");
}

void DatLines::fail(const std::string& message) const { throw BadInput(place(), message); }

void DatLines::warn(const std::string& message) const { warn_(place() + message); }

}  // namespace tilewright::linpack
