// Views of global and local memory, and the scalar unit's access to them.
#pragma once

#include "support/ascend/api/types.h"

namespace AscendC {

enum class TPosition { VECCALC, A1, B1, A2, B2, CO1 };

namespace model {

Place local_buffer(TPosition position, int64_t address, int64_t bytes, Site site);
void get_value(const Place& from, void* value, Site site);
void set_value(const Place& to, const void* value, Site site);

template <class T, template <class> class View>
struct Tensor {
  T GetValue(U64 index, Site site = Site()) const {
    T value;
    get_value(place + index, &value, site);
    return value;
  }

  Place place;

 protected:
  template <class U>
  static View<U> view_of(const Place& place) {
    View<U> view;
    view.place = place.as<U>();
    return view;
  }
};

}  // namespace model

template <class T>
struct GlobalTensor : model::Tensor<T, GlobalTensor> {
  void SetGlobalBuffer(T* data) {
    this->place =
        model::Place{model::Memory::gm, reinterpret_cast<int64_t>(data), INT64_MAX}.as<T>();
  }
  void SetGlobalBuffer(T* data, model::U64 count) {
    SetGlobalBuffer(data);
    this->place.end = (this->place + count).address;
  }
  GlobalTensor operator[](model::U64 offset) const {
    return this->template view_of<T>(this->place + offset);
  }
};

template <class T>
struct LocalTensor : model::Tensor<T, LocalTensor> {
  LocalTensor() = default;
  // For kernels without a TPipe.
  LocalTensor(TPosition position, model::U32 address, model::U32 count,
              model::Site site = model::Site()) {
    this->place = model::local_buffer(position, address, count * sizeof(T), site).template as<T>();
  }

  LocalTensor operator[](model::U32 offset) const {
    return this->template view_of<T>(this->place + offset);
  }
  template <class U>
  LocalTensor<U> ReinterpretCast() const {
    return this->template view_of<U>(this->place);
  }
  void SetValue(model::U32 index, T value, model::Site site = model::Site()) const {
    model::set_value(this->place + index, &value, site);
  }
};

template <TPosition kPosition>
struct TBuf {
  template <class T>
  LocalTensor<T> Get() const {
    LocalTensor<T> tensor;
    tensor.place = place.as<T>();
    return tensor;
  }

  model::Place place;
};

}  // namespace AscendC
