// Validation of what an output may share with the other tensors of a call.
#pragma once

#include <optional>

#include "core/check.h"
#include "core/overlap.h"

namespace tilewright {

class Writes {
 public:
  Writes(const Checker& check, std::string_view name, const MutableArray& output)
      : check_(check), name_(name), output_(read_only(output)) {
    check.that(!folds_onto_itself(output_), name,
               " is written, so its rows must not overlap, got strides ", output.strides);
  }

  void apart_from(std::string_view other, const Array& array) const {
    check_.that(!overlap(output_, array), name_, " must not overlap ", other,
                ", got tensors that share memory");
  }
  void apart_from(std::string_view other, const MutableArray& array) const {
    apart_from(other, read_only(array));
  }
  template <class T>
  void apart_from(std::string_view other, const std::optional<T>& array) const {
    if (array) apart_from(other, *array);
  }

  void in_place_or_apart_from(std::string_view other, const std::optional<Array>& array) const {
    check_.that(!array || coincide(output_, *array) || !overlap(output_, *array), name_,
                " must be ", other, " itself or not overlap it, got a partial overlap");
  }

 private:
  const Checker& check_;
  std::string_view name_;
  Array output_;
};

}  // namespace tilewright
