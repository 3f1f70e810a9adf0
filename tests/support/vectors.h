// Expected results made by the peers' own code. They are not part of the repository: the folder is
// TILEWRIGHT_VECTORS, or else shared/vectors beside the checkout.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "support/buffer.h"

namespace tilewright::test {

struct VectorFile {
  std::string name;
  std::map<std::string, std::string> text;  // the parameters that are strings
  std::map<std::string, double> numbers;    // the others; nested ones are "name[0]" and "name.key"
  std::map<std::string, Buffer> tensors;

  double number(const std::string& key, double if_absent) const {
    return numbers.contains(key) ? numbers.at(key) : if_absent;
  }
};

std::filesystem::path vector_folder(const std::string& family);

// Empty if the folder is absent.
std::vector<VectorFile> read_vectors(const std::string& family);

}  // namespace tilewright::test
