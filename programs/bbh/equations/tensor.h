// Tensors in three dimensions, over any number type: double, or a vector of doubles.
//
// Formulas are written with their indices. vector(), symmetric() and matrix() bind the free ones
// and sum() the repeated ones, so that w_i = T_ij v^j reads
//
//   vector([&](int i) { return sum([&](int j) { return T(i, j) * v(j); }); })
//
// There are no loops: once inlined, every index is a constant and every component a register.
#pragma once

#include "bbh/equations/access.h"

namespace tilewright::bbh {

template <class T>
struct Vector {
  T x[3];

  TILEWRIGHT_POINTWISE T& operator()(int i) { return x[i]; }
  TILEWRIGHT_POINTWISE const T& operator()(int i) const { return x[i]; }
  bool operator==(const Vector&) const = default;
};

using Point = Vector<double>;

// In the order xx, xy, xz, yy, yz, zz.
template <class T>
struct Symmetric {
  T x[6];

  TILEWRIGHT_INLINE static constexpr int index(int i, int j) {
    return lesser(i, j) * (5 - lesser(i, j)) / 2 + greater(i, j);
  }
  TILEWRIGHT_POINTWISE T& operator()(int i, int j) { return x[index(i, j)]; }
  TILEWRIGHT_POINTWISE const T& operator()(int i, int j) const { return x[index(i, j)]; }
};

template <class T>
struct Matrix {
  Vector<T> row[3];

  TILEWRIGHT_POINTWISE const T& operator()(int i, int j) const { return row[i](j); }
};

template <class F>
TILEWRIGHT_POINTWISE auto vector(const F& f) {
  return Vector<decltype(f(0))>{{f(0), f(1), f(2)}};
}

template <class F>
TILEWRIGHT_POINTWISE auto symmetric(const F& f) {
  return Symmetric<decltype(f(0, 0))>{{f(0, 0), f(0, 1), f(0, 2), f(1, 1), f(1, 2), f(2, 2)}};
}

template <class F>
TILEWRIGHT_POINTWISE auto matrix(const F& f) {
  const auto row = [&](int i) { return vector([&](int j) { return f(i, j); }); };
  return Matrix<decltype(f(0, 0))>{{row(0), row(1), row(2)}};
}

// Over one index, or over two.
template <class F>
TILEWRIGHT_POINTWISE auto sum(const F& f) {
  if constexpr (requires { f(0); }) {
    return f(0) + f(1) + f(2);
  } else {
    return f(0, 0) + f(0, 1) + f(0, 2) + f(1, 0) + f(1, 1) + f(1, 2) + f(2, 0) + f(2, 1) + f(2, 2);
  }
}

// a^i b_i
template <class T>
TILEWRIGHT_POINTWISE T dot(const Vector<T>& a, const Vector<T>& b) {
  return sum([&](int i) { return a(i) * b(i); });
}

// a^ij b_ij
template <class T>
TILEWRIGHT_POINTWISE T dot(const Symmetric<T>& a, const Symmetric<T>& b) {
  return sum([&](int i) { return a(i, i) * b(i, i); }) +
         2 * (a(0, 1) * b(0, 1) + a(0, 2) * b(0, 2) + a(1, 2) * b(1, 2));
}

// a^ij v_j
template <class T>
TILEWRIGHT_POINTWISE Vector<T> operator*(const Symmetric<T>& a, const Vector<T>& v) {
  return vector([&](int i) { return sum([&](int j) { return a(i, j) * v(j); }); });
}

// a^ik b_kj
template <class T>
TILEWRIGHT_POINTWISE Matrix<T> operator*(const Symmetric<T>& a, const Symmetric<T>& b) {
  return matrix([&](int i, int j) { return sum([&](int k) { return a(i, k) * b(k, j); }); });
}

template <class T>
TILEWRIGHT_POINTWISE Symmetric<T> cofactors(const Symmetric<T>& a) {
  return symmetric([&](int i, int j) {
    const int k = (i + 1) % 3, l = (i + 2) % 3, m = (j + 1) % 3, n = (j + 2) % 3;
    return a(k, m) * a(l, n) - a(k, n) * a(l, m);
  });
}

template <class T>
TILEWRIGHT_POINTWISE T determinant(const Symmetric<T>& a) {
  const Symmetric<T> c = cofactors(a);
  return sum([&](int j) { return a(0, j) * c(0, j); });
}

template <class T>
TILEWRIGHT_POINTWISE Symmetric<T> inverse(const Symmetric<T>& a) {
  const Symmetric<T> c = cofactors(a);
  const T scale = 1 / determinant(a);
  return symmetric([&](int i, int j) { return scale * c(i, j); });
}

}  // namespace tilewright::bbh
