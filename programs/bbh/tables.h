// The folder of a run, and its four tables. They are text, with eight significant digits.
#pragma once

#include <array>
#include <filesystem>
#include <string>
#include <vector>

namespace tilewright::bbh {

enum Table { kTrajectory, kPsi4, kAdm, kConstraintNorms, kTables };

inline constexpr std::array<const char*, kTables> kTableFiles{
    "bssn_BH.dat", "bssn_psi4.dat", "bssn_ADMQs.dat", "bssn_constraint.dat"};
inline constexpr const char *kCaseFile = "case.toml", *kCheckpointFile = "checkpoint.bin",
                            *kStrainFile = "bssn_strain.dat";

// Not bytes, since an editor may have added a comment or changed the ends of lines.
using RowCounts = std::array<int64_t, kTables>;

// With its newline.
std::string format_row(const std::vector<double>& values);

// The header of a table with a time, and then the real and imaginary part of each mode.
std::string modes_header(int l_max);

// Rows of `columns` finite numbers. Comments, empty lines and an unfinished last line are skipped.
std::vector<std::vector<double>> read_table(const std::filesystem::path& path, size_t columns);

// For one rank. Every row is on disk when append() returns.
class Tables {
 public:
  explicit Tables(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // Leaves only the headers.
  void start(int l_max) const;
  // Drops the rows that were written after a checkpoint. It refuses tables that are too short.
  void rewind(const RowCounts& rows) const;
  void append(Table table, const std::string& rows) const;
  RowCounts row_counts() const;

 private:
  std::filesystem::path path_of(int table) const { return folder_ / kTableFiles[table]; }

  std::filesystem::path folder_;
};

}  // namespace tilewright::bbh
