// The cases that need no file. `tilewright bbh init` writes them out as they stand here.

#include "bbh/case.h"

namespace tilewright::bbh {
namespace {

constexpr const char* kGw250118 = R"(
target_masses = [0.5988372093023255, 0.4011627906976744]
separation = 6  # along y, with hole 1 at y > 0
P1 = [-0.1275, -0.00514081481119059, 0]
P2 = [0.1275, 0.00514081481119059, 0]
S1 = [0, 0, 0]  # angular momentum, a M²
S2 = [0, 0, 0]
)";

constexpr const char* kScheme = R"(
courant = 0.5
dissipation = 0.15
eta = 2  # damping of the shift
chi_floor = 1e-5
)";

constexpr const char* kReducedGrid = R"(spectral_grid = [20, 20, 12]

levels = 7
first_moving_level = 4
last_level_without_subcycling = 2
half_width = 128  # the spacing of level 0 is 2 half_width / static_cells
static_cells = 32
moving_cells = 32

radii = [60, 45, 30]
sphere_N = 12
l_max = 4
end_time = 16
)";

constexpr const char* kFullGrid = R"(spectral_grid = [50, 50, 26]

levels = 9
first_moving_level = 5
last_level_without_subcycling = 3
half_width = 320  # the spacing of level 0 is 2 half_width / static_cells
static_cells = 40
moving_cells = 48

radii = [100, 92.85714285714286, 85.71428571428571, 78.57142857142857, 71.42857142857143,
         64.28571428571428, 57.14285714285714, 50]
sphere_N = 96
l_max = 4
end_time = 40  # the holes merge between 90 and 97
)";

constexpr const char* kQc0 = R"(# QC-0 (Baker, Campanelli, Lousto and Takahashi, PRD 65, 124012):
# equal masses that merge within an orbit, on a grid that resolves their wave.

target_masses = [0.516817, 0.516817]
separation = 2.337285746  # along y, with hole 1 at y > 0
P1 = [-0.3331917498, 0, 0]
P2 = [0.3331917498, 0, 0]
S1 = [0, 0, 0]  # angular momentum, a M²
S2 = [0, 0, 0]
spectral_grid = [30, 30, 16]

levels = 8
first_moving_level = 4
last_level_without_subcycling = 2
half_width = 208  # the spacing of level 0 is 2 half_width / static_cells
static_cells = 52
moving_cells = 36

extraction_level = 3  # its spacing of 1 gives the ringdown eleven cells a wavelength
radii = [22, 18]
sphere_N = 12
l_max = 4
end_time = 90
)";

constexpr const char* kGw150914 = R"(# GW150914, with the binary of the Einstein Toolkit's gallery:
# six orbits, and a merger near t = 900.

target_masses = [0.5538461538461539, 0.4461538461538462]
separation = 10  # along y, with hole 1 at y > 0
P1 = [-0.09530152296974252, -0.00084541526517121, 0]
P2 = [0.09530152296974252, 0.00084541526517121, 0]
S1 = [0, 0, 0.09509112426035504]  # angular momentum, a M², with a = 0.31 and -0.46
S2 = [0, 0, -0.09156449704142013]
spectral_grid = [30, 30, 16]

levels = 9
first_moving_level = 4
last_level_without_subcycling = 2
half_width = 448  # the spacing of level 0 is 2 half_width / static_cells
static_cells = 112
moving_cells = 48

extraction_level = 3  # its spacing of 1 gives the ringdown eleven cells a wavelength
radii = [50, 40]
sphere_N = 12
l_max = 4
end_time = 1050
)";

}  // namespace

std::optional<std::string> preset(std::string name) {
  using namespace std::string_literals;
  name = lower_case(std::move(name));
  if (name == "reduced") {
    return "# The binary of `full` on a small grid.\n"s + kGw250118 + kReducedGrid + kScheme;
  }
  if (name == "full") {
    return "# GW250118, as AMSS-NCKU runs it in ZJU's HPC101.\n"s + kGw250118 + kFullGrid + kScheme;
  }
  if (name == "qc0") return std::string(kQc0) + kScheme;
  if (name == "gw150914") return std::string(kGw150914) + kScheme;
  return std::nullopt;
}

}  // namespace tilewright::bbh
