// The fields on a set of slabs, spread over the ranks, and copies between such sets.
//
// Every rank knows every slab, so both ends of a message can work out its size and its place.
#pragma once

#include <functional>
#include <vector>

#include "bbh/mesh/boxes.h"
#include "bbh/mesh/workers.h"

namespace tilewright::bbh {

// A slab with its storage, which has kReach ghost planes below and above.
struct Piece : Slab {
  Grid grid;

  bool is_mine() const { return grid.data != nullptr; }
};

// All of its memory is always finite, because stencils read cells whose weight is zero.
class State {
 public:
  // Takes a new shape, in the memory that it has if that is enough. The values are arbitrary.
  void reshape(const std::vector<Slab>& slabs, const Workers& workers);
  // Makes it flat space, the padding of rows included.
  void clear(const Workers& workers);

  const Piece& operator[](size_t index) const { return pieces_[index]; }
  size_t size() const { return pieces_.size(); }
  auto begin() const { return pieces_.begin(); }
  auto end() const { return pieces_.end(); }

 private:
  std::vector<Piece> pieces_;
  Memory memory_;
};

// Sets each cell to fields(x) at its centre, which the host's threads compute.
void fill(const State& state, double h, const std::function<Fields<double>(const Point&)>& fields,
          const Workers& workers);

// As in a message or a file: no padding and no ghosts.
Grid packed(double* data, const Box& cells);

// The bytes that a slab of this many cells takes in a state.
double slab_bytes(double nx, double ny, double nz);

// Copies between pieces, on whichever ranks they are. Where two write a cell, the later wins.
class Copies {
 public:
  // Those of `cells` that `from` owns and `to` stores. All ranks must add the same.
  void add(const Piece& from, const Piece& to, const Box& cells);
  // Collective. No copy may read what another writes.
  void run(const Workers& workers) const;

 private:
  struct Copy {
    const Piece *from, *to;
    Box cells;
  };
  std::vector<Copy> copies_;
};

// Fills the ghost planes below z = 0 with the mirror image.
void reflect(const State& state, const Workers& workers);

// Fills all ghost planes, from the patch's other slabs and from the mirror. Collective.
void fill_ghosts(const State& state, const Workers& workers);

}  // namespace tilewright::bbh
