// All that is done to the fields, as operations on boxes of cells. The mesh decides which boxes;
// a CPU's threads or a GPU's do the work. Pointers are into the back end's memory, which the host
// reaches only through a Parcel. Operations take effect in the order of their calls.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "bbh/equations/resampling.h"
#include "bbh/equations/runge_kutta.h"
#include "tilewright/context.h"

namespace tilewright::bbh {

struct Samples;
struct Rings;

struct Block {
  Grid grid;
  Box cells;
};

// `cells` are those of `to`.
struct Move {
  Grid from, to;
  Box cells;
  int fields = kFields;
};

// to = Σ weight[n] from[n], on grids of one shape.
struct Blend {
  Block to;
  const double* from[3];
  double weight[3];
};

struct StageJob {
  Stage stage;
  Box cells;
};

// The constraints go into the first fields of `out`.
struct ConstraintJob {
  Grid state;
  Box patch;
  double h;
  Grid out;
  Box cells;
};

class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string description() const = 0;
  // Whether its memory is the host's.
  virtual bool is_host() const = 0;

  virtual std::shared_ptr<std::byte> allocate(size_t bytes) = 0;
  virtual void clear(double* data, int64_t count) = 0;
  // From its memory to the host's, or back. It is done when this returns.
  virtual void ferry(double* to, const double* from, int64_t count) = 0;

  // Where two write a cell, the later wins. None may read what another writes.
  virtual void copy(std::span<const Move> moves) = 0;
  virtual void resample(Transfer transfer, std::span<const Move> moves) = 0;
  // Fills the grid's planes below z = 0 with the mirror image.
  virtual void reflect(const Grid& grid) = 0;
  virtual void blend(const Blend& blend) = 0;

  // These three may also work on the other cells of the cache lines that they are given.
  virtual void project(std::span<const Block> blocks) = 0;
  // Returns whether the result is finite, which only the last stage checks.
  virtual bool stage(std::span<const StageJob> jobs) = 0;
  virtual void constraints(std::span<const ConstraintJob> jobs) = 0;

  // Σ f² over each plane of the block, for its first fields: [plane][kConstraints].
  virtual void sum_squares(const Block& block, double* sums) = 0;
  // Samples::take on each cell of `now`.
  virtual void sample(const Samples& samples, const Block& now, const Grid& curved) = 0;
  virtual void integrate(const Samples& samples, const Rings& rings) = 0;
};

std::shared_ptr<Backend> cpu_backend(const Context& context);

}  // namespace tilewright::bbh
