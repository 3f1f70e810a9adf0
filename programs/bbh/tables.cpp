#include "bbh/tables.h"

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <iterator>

#include "common/program.h"

namespace tilewright::bbh {

namespace fs = std::filesystem;
using program::BadInput;

namespace {

struct Prefix {
  int64_t rows = 0, bytes = 0;
};

// The finished lines that come before row number `most`. A row is a line that starts with a number.
Prefix prefix_of(const fs::path& path, int64_t most = INT64_MAX) {
  std::ifstream file(path, std::ios::binary);
  Prefix prefix;
  for (std::string line; std::getline(file, line) && !file.eof();) {
    if (double time = 0; std::istringstream(line) >> time) {
      if (prefix.rows == most) break;
      ++prefix.rows;
    }
    prefix.bytes += std::ssize(line) + 1;
  }
  return prefix;
}

}  // namespace

std::string format_row(const std::vector<double>& values) {
  std::ostringstream row;
  row.precision(8);
  for (const double& x : values) row << x << (&x == &values.back() ? '\n' : ' ');
  return row.str();
}

std::string modes_header(int l_max) {
  std::string header = "# time";
  for (int l = 2; l <= l_max; ++l) {
    for (int m = -l; m <= l; ++m) {
      char names[64];
      std::snprintf(names, sizeof names, " R%02dm%03d I%02dm%03d", l, m, l, m);
      header += names;
    }
  }
  return header + '\n';
}

std::vector<std::vector<double>> read_table(const fs::path& path, size_t columns) {
  std::ifstream file(path);
  if (!file) throw BadInput(path.string(), ": ", std::strerror(errno));
  std::vector<std::vector<double>> rows;
  int number = 0;
  for (std::string line; std::getline(file, line);) {
    ++number;
    std::istringstream words(line.substr(0, line.find('#')));
    std::vector<double> row{std::istream_iterator<double>(words), {}};
    if (row.size() == columns && words.eof()) {
      rows.push_back(std::move(row));
    } else if (!(row.empty() && words.eof()) && !file.eof()) {
      throw BadInput(path.string(), ", line ", number, ": expected ", columns, " numbers");
    }
  }
  return rows;
}

void Tables::start(int l_max) const {
  for (int table = 0; table < kTables; ++table) fs::remove(path_of(table));
  append(kTrajectory, "# time x1 y1 z1 x2 y2 z2\n");
  append(kPsi4, modes_header(l_max));
  append(kAdm, "# time ADMmass ADMPx ADMPy ADMPz ADMSx ADMSy ADMSz\n");
  append(kConstraintNorms, "# time Ham Px Py Pz Gx Gy Gz\n");
}

void Tables::rewind(const RowCounts& rows) const {
  std::array<Prefix, kTables> kept;
  for (int table = 0; table < kTables; ++table) {
    kept[table] = prefix_of(path_of(table), rows[table]);
    if (kept[table].rows < rows[table]) {
      throw BadInput(path_of(table).string(),
                     " lacks rows that it had when the checkpoint was written");
    }
  }
  for (int table = 0; table < kTables; ++table) fs::resize_file(path_of(table), kept[table].bytes);
}

void Tables::append(Table table, const std::string& rows) const {
  std::ofstream file(path_of(table), std::ios::app);
  if (!(file << rows << std::flush)) {
    throw program::Failure("cannot write ", path_of(table).string(), ": ", std::strerror(errno));
  }
}

RowCounts Tables::row_counts() const {
  RowCounts rows{};
  for (int table = 0; table < kTables; ++table) rows[table] = prefix_of(path_of(table)).rows;
  return rows;
}

}  // namespace tilewright::bbh
