// The matrix core as operators see it: one level's block product, with its buffers and packing.
#pragma once

#include "core/workspace.h"
#include "matrix/tables.h"
#include "tilewright/isa.h"
#include "tilewright/precision.h"

namespace tilewright::matrix {

// All levels' m_step and n_step divide this, as does k_step for floats. Buffers have room for the
// padding.
inline constexpr int kPadding = 32;

// An odd number of cache lines, so that the rows of a block spread over all of a cache's sets.
inline int64_t skewed(int64_t bytes) { return (ceil_div(bytes, kCacheLine) | 1) * kCacheLine; }

class Kernel {
 public:
  // The fastest kernel at `isa` for inputs of type `input`. That is the f32 kernel, whose packing
  // widens them, for f16 always and for bf16 where the level has no faster way.
  Kernel(DType input, Isa isa);

  // The fastest kernel whose B keeps the type of `weights`: a float or int8. Its A may be wider.
  static Kernel for_weights(DType weights, Isa isa);
  // The same for float weights, with an A that is f32 if `precision` asks for that.
  static Kernel for_weights(DType weights, Precision precision, Isa isa);

  DType operand() const { return products_->a_type; }
  DType b_type() const { return products_->b_type; }
  int m_step() const { return products_->m_step; }
  int n_step() const { return products_->n_step; }
  int k_step() const { return products_->k_step; }
  int panel_cols() const { return products_->panel_cols; }

  PanelA take_a(Arena& arena, int64_t m, int k) const;
  PanelB take_b(Arena& arena, int n, int k) const;
  // The least distance between panels, for weights that are packed once and kept.
  int64_t panel_bytes(int k) const {
    return round_up<int64_t>(k, k_step()) * panel_cols() * size_of(b_type());
  }
  static BlockC take_c(Arena& arena, int64_t m, int n);

  // Parts of operands. k is a multiple of k_step(), and col of panel_cols().
  PanelA part(PanelA a, int64_t row, int64_t k) const {
    return {a.data + row * a.stride + k * size_of(operand()), a.stride};
  }
  PanelB part(PanelB b, int64_t k, int col) const {
    return {b.data + col / panel_cols() * b.stride + k * panel_cols() * size_of(b_type()),
            b.stride};
  }

  void copy_a(Source from, Form form, int m, int k, PanelA to) const {
    transfers_->copy_a(operand(), from, form, m, k, k_step(), to);
  }
  void pack_b(Source from, Form form, int n, int k, PanelB to) const;
  // Undoes pack_b's transposed form for columns [col, col + n) of an f32 or bf16 B, bit for bit.
  // `to` has B's type.
  void unpack_b(PanelB from, int col, int n, int k, Destination to) const;
  // Widens the caller's matrix into C, for a product to add to.
  void load_c(Source from, int m, int n, BlockC to) const {
    transfers_->copy_a(DType::f32, from, Form::plain, m, n, 1, to.as_a());
  }
  void store_c(BlockC from, Form form, int m, int n, Destination to) const {
    transfers_->store_c(from, form, m, n, nullptr, to);
  }
  void store_scaled_c(BlockC from, int m, int n, const float* row_scales, Destination to) const {
    transfers_->store_c(from, Form::plain, m, n, row_scales, to);
  }
  // Adds `bias`, unless it is null, to each row on the way.
  void store_biased_c(BlockC from, int m, int n, const float* bias, BlockC to) const;
  // Zeroes at least the first n columns of a whole buffer's first m rows.
  static void clear(BlockC c, int64_t m, int n);

  // C = A B and C += A B, for k > 0. The thread must hold an Engaged.
  void multiply(Shape shape, PanelA a, PanelB b, BlockC c, bool accumulate = false) const {
    products_->multiply(shape, a, b, c, accumulate);
  }
  void multiply_add(Shape shape, PanelA a, PanelB b, BlockC c) const {
    multiply(shape, a, b, c, true);
  }

  // For a B that comes from memory. `then` is the panel that will be needed next, or null.
  void multiply_weights(Shape shape, PanelA a, PanelB b, BlockC c, const std::byte* then) const {
    products_->multiply_weights(shape, a, b, c, then);
  }

  double spin(int64_t rounds) const { return products_->spin(rounds); }

  // Readies the calling thread for products. Workers take one on every operator call, because
  // other libraries reconfigure or release AMX's tiles in between.
  class Engaged {
   public:
    explicit Engaged(const Kernel& kernel);
    ~Engaged();
    Engaged(const Engaged&) = delete;
    Engaged& operator=(const Engaged&) = delete;

   private:
    const Products* products_;
  };

 private:
  Kernel(const Products& products, Isa isa);

  const Products* products_;
  const Transfers* transfers_;
};

}  // namespace tilewright::matrix
