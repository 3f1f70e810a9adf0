#include "bbh/case.h"

#include <toml++/toml.h>

#include <algorithm>
#include <cctype>

#include "bbh/equations/sphere.h"
#include "bbh/mesh/boxes.h"
#include "common/program.h"

namespace tilewright::bbh {
namespace {

using program::BadInput;
using program::join;

constexpr std::array kKeys = std::to_array<const char*>({"target_masses",
                                                         "separation",
                                                         "P1",
                                                         "P2",
                                                         "S1",
                                                         "S2",
                                                         "quasi_circular",
                                                         "spectral_grid",
                                                         "levels",
                                                         "first_moving_level",
                                                         "last_level_without_subcycling",
                                                         "half_width",
                                                         "static_cells",
                                                         "moving_cells",
                                                         "courant",
                                                         "dissipation",
                                                         "eta",
                                                         "chi_floor",
                                                         "radii",
                                                         "extraction_level",
                                                         "sphere_N",
                                                         "l_max",
                                                         "end_time"});

// Cell numbers stay within an int.
constexpr int kMaxLevels = 20, kMaxStaticCells = 1 << 20;
// Wider boxes can overlap by more than the rule that makes patches of them provides for.
constexpr int kMaxMovingCells = 48;
constexpr int kMinCells = 8;
// At these the initial data take about a minute, and the spheres as long as a step.
constexpr int kMaxChebyshevNodes = 128, kMaxFourierNodes = 64, kMaxSphereN = 512, kMaxRadii = 64;

// The file's keys, each as a list of finite numbers.
class Settings {
 public:
  Settings(const std::string& text, std::string source) : source_(std::move(source)) {
    try {
      for (const auto& [key, node] : toml::parse(text)) add(std::string(key.str()), node);
    } catch (const toml::parse_error& error) {
      throw BadInput(source_, ", line ", error.source().begin.line, ": ", error.description());
    }
  }

  void require(bool holds, const auto&... parts) const {
    if (!holds) throw BadInput(source_, ": ", parts...);
  }
  bool has(const std::string& key) const { return values_.contains(key); }
  const auto& all() const { return values_; }

  const std::vector<double>& list(const std::string& key, size_t length = 0) const {
    require(has(key), "the key ", key, " is missing");
    const std::vector<double>& values = values_.at(key);
    require(length == 0 || values.size() == length, key, " must be ",
            length == 1 ? "one number" : join("a list of ", length, " numbers"), ", got ",
            values.size());
    return values;
  }
  double positive(const std::string& key, double x) const {
    require(x > 0, key, " must be positive, got ", x);
    return x;
  }
  double positive(const std::string& key) const { return positive(key, list(key, 1)[0]); }
  double not_negative(const std::string& key) const {
    const double x = list(key, 1)[0];
    require(x >= 0, key, " must not be negative, got ", x);
    return x;
  }
  int in_range(const std::string& name, double x, int least, int most, int step = 1) const {
    require(x >= least && x <= most && std::fmod(x, step) == 0, name, " must be ",
            step == 2 ? "an even" : "a whole", " number from ", least, " to ", most, ", got ", x);
    return static_cast<int>(x);
  }
  int whole(const std::string& key, int least, int most, int step = 1) const {
    return in_range(key, list(key, 1)[0], least, most, step);
  }

 private:
  void add(const std::string& written, const toml::node& node) {
    const auto* known = std::ranges::find(kKeys, lower_case(written), lower_case);
    require(known != kKeys.end(), "unknown key ", written, " on line ", node.source().begin.line);
    const std::string key = *known;
    require(!has(key), "the key ", key, " is given twice");
    std::vector<double>& values = values_[key];
    const auto add_number = [&](const toml::node& item) {
      const double x = item.is_number() ? item.value_or(NAN * 1.0) : NAN;
      require(std::isfinite(x), key, " must hold finite numbers, without quotes");
      values.push_back(x);
    };
    if (key == "quasi_circular") {
      require(node.is_boolean(), key, " must be true or false");
      values.push_back(node.value_or(false) ? 1 : 0);
    } else if (const toml::array* items = node.as_array()) {
      for (const toml::node& item : *items) add_number(item);
    } else {
      add_number(node);
    }
  }

  std::string source_;
  std::map<std::string, std::vector<double>> values_;
};

// S / M² as the bare mass goes to zero. Beyond it a grid still has solutions, but they are
// artefacts of a throat that it does not resolve.
constexpr double kMaxSpin = 0.93;

Binary read_binary(const Settings& in) {
  Binary binary{};
  binary.separation = in.positive("separation");
  const bool circular = in.has("quasi_circular") && in.list("quasi_circular")[0] != 0;
  for (int hole = 0; hole < 2; ++hole) {
    binary.masses[hole] = in.positive("target_masses", in.list("target_masses", 2)[hole]);
    const std::string spin = join('S', hole + 1), momentum = join('P', hole + 1);
    const std::vector<double>& S = in.list(spin, 3);
    in.require(S[0] == 0 && S[1] == 0, spin,
               " must point along z: an in-plane spin breaks the grid's mirror symmetry");
    const double ratio = std::abs(S[2]) / std::pow(binary.masses[hole], 2);
    in.require(ratio <= kMaxSpin, spin, " is an angular momentum of ", ratio,
               " M², and Bowen-York holes reach only ", kMaxSpin);
    binary.spins[hole] = {0, 0, S[2]};
    if (circular) {
      in.require(!in.has(momentum), "quasi_circular sets the momenta, so leave out ", momentum);
      continue;
    }
    const std::vector<double>& P = in.list(momentum, 3);
    in.require(P[2] == 0, momentum, " must have no z part: it breaks the grid's mirror symmetry");
    binary.momenta[hole] = {P[0], P[1], 0};
  }
  if (circular) {
    const Point P = quasi_circular_momentum(binary);
    binary.momenta = {P, Point{-P(0), -P(1), 0}};
  }
  const std::vector<double>& nodes = in.list("spectral_grid", 3);
  binary.spectral_grid = {in.in_range("spectral_grid's nA", nodes[0], 6, kMaxChebyshevNodes),
                          in.in_range("spectral_grid's nB", nodes[1], 6, kMaxChebyshevNodes),
                          in.in_range("spectral_grid's nφ", nodes[2], 4, kMaxFourierNodes, 2)};
  return binary;
}

void read_grid(const Settings& in, Case& c) {
  c.levels = in.whole("levels", 1, kMaxLevels);
  c.first_moving_level = in.whole("first_moving_level", 1, c.levels);
  c.last_level_without_subcycling = in.whole("last_level_without_subcycling", 0, c.levels - 1);
  c.half_width = in.positive("half_width");
  c.static_cells = in.whole("static_cells", kMinCells, kMaxStaticCells, 2);
  c.moving_cells = in.whole("moving_cells", kMinCells, kMaxMovingCells, 2);
  c.courant = in.positive("courant");

  const int parent = c.first_moving_level - 1;
  const double room = (c.static_cells / 2.0 - kReach) * c.spacing(parent);
  for (const Point& x : initial_positions(c.binary)) {
    in.require(std::abs(x(1)) < room, "separation puts a hole at y = ", x(1),
               ", outside the finest static level, ", parent, ", which serves up to ", room);
  }
}

void read_spheres(const Settings& in, Case& c) {
  c.extraction_level =
      in.has("extraction_level") ? in.whole("extraction_level", 0, c.first_moving_level - 1) : 0;
  c.sphere_N = in.whole("sphere_N", 1, kMaxSphereN);
  c.l_max = in.whole("l_max", 2, kMaxDegree);
  c.radii = in.list("radii");
  in.in_range("the number of radii", c.radii.size(), 1, kMaxRadii);
  std::ranges::sort(c.radii, std::greater());
  in.positive("radii", c.radii.back());
  const double room = (c.static_cells / 2.0 - kReach) * c.spacing(c.extraction_level);
  in.require(c.radii.front() <= room, "the radius ", c.radii.front(),
             " is outside the grid: radii on level ", c.extraction_level, " can be at most ", room);
}

}  // namespace

Case parse_case(const std::string& text, const std::string& source) {
  const Settings in(text, source);
  Case c{};
  c.binary = read_binary(in);
  read_grid(in, c);
  c.coefficients = {in.not_negative("dissipation"), in.not_negative("eta"),
                    in.positive("chi_floor")};
  in.require(c.coefficients.chi_floor < 1, "chi_floor must be below 1, which is flat space");
  read_spheres(in, c);
  c.end_time = in.positive("end_time");
  c.text = text;
  c.settings = in.all();
  c.settings["radii"] = c.radii;
  for (const char* optional : {"quasi_circular", "extraction_level"}) {
    c.settings.try_emplace(optional, 1, 0.0);
  }
  return c;
}

std::optional<std::string> first_difference(const Case& a, const Case& b) {
  for (const auto& [key, values] : a.settings) {
    if (key != "end_time" && (!b.settings.contains(key) || b.settings.at(key) != values))
      return key;
  }
  return std::nullopt;
}

std::string lower_case(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

}  // namespace tilewright::bbh
