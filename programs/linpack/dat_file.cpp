#include "linpack/dat_file.h"

#include <iomanip>
#include <limits>

#include "common/program.h"

namespace tilewright::linpack {
namespace {

using program::join;

constexpr int kLeastInt = std::numeric_limits<int>::min(),
              kMostInt = std::numeric_limits<int>::max();

class Parser {
 public:
  explicit Parser(DatLines& lines) : lines_(lines) {}

  size_t count(const char* of) {
    return lines_.wholes(join("the count of ", of).c_str(), 1, 1, kMostValues)[0];
  }

  std::vector<int> integers(const char* what, size_t count, int least) {
    const auto values = lines_.wholes(what, count, least, kMostInt);
    return {values.begin(), values.end()};
  }

  // Codes from `least` to `most`. Any other stands for `fallback`.
  template <class Code>
  std::vector<Code> codes(const char* what, size_t count, int least, int most, Code fallback) {
    std::vector<Code> values;
    for (const int value : integers(what, count, kLeastInt)) {
      const bool known = value >= least && value <= most;
      if (!known)
        lines_.warn(join(what, " cannot be ", value, "; using ", static_cast<int>(fallback),
                         ", as HPL does"));
      values.push_back(known ? static_cast<Code>(value) : fallback);
    }
    return values;
  }

  std::vector<int> list(const char* what, int least) { return integers(what, count(what), least); }
  std::vector<Order> orders(const char* what) {
    return codes(what, count(what), 0, 2, Order::right);
  }
  bool flag(const char* what, bool fallback) { return codes<int>(what, 1, 0, 1, fallback)[0] == 1; }

 private:
  DatLines& lines_;
};

}  // namespace

Sweep parse_dat(const std::string& text, const std::string& file, const DatLines::Warn& warn) {
  DatLines lines(text, file, warn);
  Parser read(lines);
  Sweep sweep{.output_name = lines.output_name()};
  sweep.device = read.integers("the output device", 1, kLeastInt)[0];
  sweep.sizes = lines.wholes("N", read.count("N"), 0, kLargestSize);
  sweep.blocks = read.list("NB", 1);
  sweep.column_major = read.flag("PMAP", false);
  const size_t grids = read.count("grids");
  sweep.grid_rows = read.integers("P", grids, 1);
  sweep.grid_cols = read.integers("Q", grids, 1);
  sweep.threshold = lines.real("the threshold");
  sweep.leaf_orders = read.orders("PFACT");
  sweep.leaf_widths = read.list("NBMIN", 1);
  sweep.divisions = read.list("NDIV", 2);
  sweep.recursive_orders = read.orders("RFACT");
  sweep.routes = read.codes("BCAST", read.count("BCAST"), 0, 5, Route::ring_modified);
  sweep.depths = read.list("DEPTH", 0);
  sweep.swapping.method = read.codes("SWAP", 1, 0, 2, Swap::spread_roll)[0];
  sweep.swapping.threshold = read.codes("the swapping threshold", 1, 0, kMostInt, 0)[0];
  sweep.l1_transposed = !read.flag("L1's form", false);
  sweep.u_transposed = !read.flag("U's form", false);
  sweep.swapping.equilibrates = read.flag("equilibration", true);
  sweep.alignment = read.codes("the alignment", 1, 1, kMostInt, 4)[0];
  return sweep;
}

void write_dat(std::ostream& out, const Sweep& sweep, const std::string& title) {
  const auto line = [&](const auto& value, const std::string& comment) {
    out << std::left << std::setw(14) << value << ' ' << comment << '\n';
  };
  // With single spaces, which is all that HPL understands.
  const auto values = [&](const auto& list, const std::string& comment) {
    std::string text;
    for (const auto value : list)
      text += join(text.empty() ? "" : " ", static_cast<std::int64_t>(value));
    line(text, comment);
  };
  const auto counted = [&](const auto& list, const std::string& name, const std::string& meaning) {
    line(list.size(), "count of " + name);
    values(list, name + ": " + meaning);
  };
  out << "Input for tilewright linpack, or for HPL\n" << title << '\n';
  line(sweep.output_name, "output file");
  line(sweep.device, "output goes to: 6 stdout, 7 stderr, otherwise that file");
  counted(sweep.sizes, "N", "order of the matrix");
  counted(sweep.blocks, "NB", "block size");
  line(sweep.column_major, "PMAP: ranks fill the grid by 0 rows, 1 columns");
  line(sweep.grid_rows.size(), "count of grids");
  values(sweep.grid_rows, "P: process rows");
  values(sweep.grid_cols, "Q: process columns");
  line(sweep.threshold, "threshold of the scaled residual; 0 or less skips the check");
  counted(sweep.leaf_orders, "PFACT", "0 left, 1 Crout, 2 right");
  counted(sweep.leaf_widths, "NBMIN", "columns at which the recursion ends");
  counted(sweep.divisions, "NDIV", "parts at each level of the recursion");
  counted(sweep.recursive_orders, "RFACT", "0 left, 1 Crout, 2 right");
  counted(sweep.routes, "BCAST", "0 1ring, 1 1ringM, 2 2ring, 3 2ringM, 4 Blong, 5 BlongM");
  counted(sweep.depths, "DEPTH", "panels of look-ahead");
  line(static_cast<int>(sweep.swapping.method), "SWAP: 0 binary exchange, 1 long, 2 mix");
  line(sweep.swapping.threshold, "columns up to which mix is binary exchange");
  line(!sweep.l1_transposed, "L1: 0 transposed, 1 not");
  line(!sweep.u_transposed, "U: 0 transposed, 1 not");
  line(sweep.swapping.equilibrates, "equilibration in the long swap: 0 no, 1 yes");
  line(sweep.alignment, "alignment in doubles");
}

}  // namespace tilewright::linpack
