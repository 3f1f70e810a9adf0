#include "linpack/options.h"

#include <CLI/CLI.hpp>

#include "common/program.h"
#include "linpack/dat_file.h"

namespace tilewright::linpack {
namespace {

using program::BadInput;

constexpr std::array kGemmNames{"native", "blas", "emulated"};
constexpr std::int64_t kMostInt = std::numeric_limits<int>::max();

std::int64_t whole(const char* option, const std::string& word, std::int64_t least,
                   std::int64_t most) {
  // The shell has made two sizes of 10 000.
  if (word.size() == 3 && word[0] == '0')
    throw BadInput(option, " takes numbers with no space inside, but \"", word,
                   "\" looks like the end of one");
  const auto value = parse_whole(word);
  if (value && *value >= least && *value <= most) return *value;
  throw BadInput(option, " takes whole numbers from ", least, " to ", most, ", not \"", word, '"');
}

GridShape grid_from(const std::string& word) {
  const size_t cross = word.find_first_of("xX");
  if (cross == word.npos) throw BadInput("--grid takes PxQ, as in 2x4, not \"", word, '"');
  return {static_cast<int>(whole("--grid", word.substr(0, cross), 1, kMostInt)),
          static_cast<int>(whole("--grid", word.substr(cross + 1), 1, kMostInt))};
}

double share_from(const std::string& word) {
  char* unit = nullptr;
  double share = std::strtod(word.c_str(), &unit);
  if (*unit == '%') share /= 100, ++unit;
  if (*unit == '\0' && share > 0 && share <= 1) return share;
  throw BadInput("--memory takes a share of at most all, as in 0.8 or 80%, not \"", word, '"');
}

Gemm gemm_from(const std::string& word) {
  const auto found = std::ranges::find(kGemmNames, word);
  if (found != kGemmNames.end()) return static_cast<Gemm>(found - kGemmNames.begin());
  throw BadInput("--gemm must be native, emulated or blas, not \"", word, '"');
}

}  // namespace

const char* name_of(Gemm gemm) { return kGemmNames.at(static_cast<size_t>(gemm)); }

std::optional<Options> parse_options(int argc, char** argv, bool prints) {
  Options options;
  CLI::App app(
      "The Linpack benchmark, with HPL's input, matrix and output. For several ranks, start "
      "it with mpirun or srun.",
      "tilewright linpack");
  const auto add = [&](const char* name, const char* type, const char* help,
                       const std::function<void(const std::string&)>& take) {
    return app.add_option_function<std::string>(name, take, help)->type_name(type);
  };
  const auto add_list = [&](const char* name, const char* type, const char* help,
                            const std::function<void(const std::string&)>& take) {
    return app.add_option(name)
        ->description(help)
        ->type_name(type)
        ->expected(1, -1)
        ->allow_extra_args()
        ->each([&options, take](const std::string& word) {
          if (options.file || !word.ends_with(".dat")) return take(word);
          options.file = word;  // it has followed a list
        });
  };
  add("file", "HPL.dat",
      "The input. Default: ./HPL.dat, or if there is none, one run that takes about a minute",
      [&](const std::string& word) { options.file = word; });
  add("--gemm", "native|emulated|blas",
      "The products: our own (default, and the only official result), INT8 ones, or the system's "
      "BLAS",
      [&](const std::string& word) { options.gemm = gemm_from(word); });
  app.add_flag("--mixed", options.mixed, "Factor in FP32 and refine to FP64, as HPL-MxP does");
  CLI::Option* const dry_run =
      app.add_flag("--dry-run", options.dry_run, "List the runs and their memory");
  CLI::Option* const json = app.add_flag("--json", options.json,
                                         "Print JSON; HPL's lines go to stderr instead of stdout");
  app.add_flag("--force", options.force, "Replace an existing output file");
  add_list("--size", "N", "Orders of the matrix, in place of the file's",
           [&](const std::string& word) {
             options.sizes.push_back(whole("--size", word, 0, kLargestSize));
           });
  add_list("--block", "NB", "Block sizes, in place of the file's", [&](const std::string& word) {
    options.blocks.push_back(static_cast<int>(whole("--block", word, 1, kMostInt)));
  });
  add_list("--grid", "PxQ", "Process grids, in place of the file's",
           [&](const std::string& word) { options.grids.push_back(grid_from(word)); });
  add("--seconds", "S", "Without a file or a size: about how long the run should take (default 60)",
      [&](const std::string& word) {
        options.seconds = static_cast<double>(whole("--seconds", word, 1, kMostInt));
      });
  CLI::Option* const init =
      app.add_flag("--init", options.init, "Write the file, tuned for this machine, and stop")
          ->excludes(dry_run, json);
  add("--memory", "SHARE", "The share of free memory to fill (default 80%)",
      [&](const std::string& word) { options.memory_share = share_from(word); })
      ->needs(init);
  add("--ranks", "K", "The ranks that will run it (default: as many as now)",
      [&](const std::string& word) {
        options.ranks = static_cast<int>(whole("--ranks", word, 1, kMostInt));
      })
      ->needs(init);
  add("--nodes", "K", "The nodes like this one that they will run on (default: as many as now)",
      [&](const std::string& word) {
        options.nodes = static_cast<int>(whole("--nodes", word, 1, kMostInt));
      })
      ->needs(init);
  app.set_version_flag("--version", TILEWRIGHT_VERSION);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    if (prints) app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw BadInput(error.what(), "; see --help");
  }
  if (std::max({options.sizes.size(), options.blocks.size(), options.grids.size()}) > kMostValues) {
    throw BadInput("a list has at most ", kMostValues, " values, as in HPL.dat");
  }
  if (options.mixed && options.gemm == Gemm::emulated) {
    throw BadInput(
        "--mixed factors in FP32, so --gemm emulated would have no FP64 product to replace");
  }
  return options;
}

}  // namespace tilewright::linpack
