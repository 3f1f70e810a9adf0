#include "support/vectors.h"

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

namespace tilewright::test {
namespace {

void add_parameter(VectorFile& file, const std::string& key, const nlohmann::json& value) {
  if (value.is_string()) file.text[key] = value;
  if (value.is_number()) file.numbers[key] = value;
  if (value.is_boolean()) file.numbers[key] = value.get<bool>() ? 1 : 0;
  if (value.is_object()) {
    for (const auto& item : value.items())
      add_parameter(file, key + "." + item.key(), item.value());
  }
  for (size_t i = 0; value.is_array() && i < value.size(); ++i) {
    file.numbers[key + "[" + std::to_string(i) + "]"] = value[i];
  }
}

// A safetensors file: the header's length, the header as JSON, then the data.
VectorFile read_file(const std::filesystem::path& path) {
  static const std::map<std::string, DType> kTypes{
      {"F32", DType::f32}, {"BF16", DType::bf16}, {"F16", DType::f16}, {"F64", DType::f64},
      {"I8", DType::i8},   {"I32", DType::i32},   {"I64", DType::i64}};
  std::ifstream stream(path, std::ios::binary);
  stream.exceptions(std::ios::failbit);
  int64_t length = 0;
  stream.read(reinterpret_cast<char*>(&length), sizeof length);
  std::string text(length, ' ');
  stream.read(text.data(), length);
  auto header = nlohmann::json::parse(text);

  VectorFile file{path.stem(), {}, {}, {}};
  const auto parameters =
      nlohmann::json::parse(header["__metadata__"]["params"].get<std::string>());
  for (const auto& item : parameters.items()) add_parameter(file, item.key(), item.value());
  header.erase("__metadata__");
  for (const auto& item : header.items()) {
    const auto& entry = item.value();
    const DType dtype = kTypes.at(entry["dtype"]);
    Buffer& buffer =
        file.tensors[item.key()] = {dtype, Dims(entry["shape"].get<std::vector<int64_t>>())};
    stream.seekg(8 + length + entry["data_offsets"][0].get<int64_t>());
    stream.read(static_cast<char*>(buffer.tensor().data), buffer.size() * size_of(dtype));
  }
  return file;
}

}  // namespace

std::filesystem::path vector_folder(const std::string& family) {
  const char* chosen = std::getenv("TILEWRIGHT_VECTORS");
  const bool is_set = chosen != nullptr && *chosen != '\0';
  return std::filesystem::path(is_set ? chosen : TILEWRIGHT_DEFAULT_VECTORS) / family;
}

std::vector<VectorFile> read_vectors(const std::string& family) {
  const auto folder = vector_folder(family);
  if (!std::filesystem::is_directory(folder)) return {};
  std::vector<VectorFile> files;
  const std::filesystem::directory_iterator entries(folder);
  for (const auto& path : std::set<std::filesystem::path>(begin(entries), end(entries))) {
    if (path.extension() == ".safetensors") files.push_back(read_file(path));
  }
  return files;
}

}  // namespace tilewright::test
