#include <algorithm>

#include "capi/tensor.h"
#include "checkpoint/reader.h"
#include "tensorflow/c/c_api_experimental.h"

using namespace millrace;
using namespace millrace::capi;

struct TF_CheckpointReader {
  explicit TF_CheckpointReader(std::string_view prefix)
      : reader(std::string(prefix)), names(reader.Names()) {}

  checkpoint::Reader reader;
  std::vector<std::string_view> names;
};

namespace {

const BundleEntry& EntryOf(const TF_CheckpointReader* reader, const char* name) {
  return Deref(reader, "reader").reader.Get(TextOf(name));
}

}  // namespace

TF_CheckpointReader* TF_NewCheckpointReader(const char* filename, TF_Status* status) {
  return Guard(status, [&] { return new TF_CheckpointReader(TextOf(filename)); });
}

void TF_DeleteCheckpointReader(TF_CheckpointReader* reader) { delete reader; }

int TF_CheckpointReaderSize(TF_CheckpointReader* reader) {
  return reader != nullptr ? static_cast<int>(reader->names.size()) : 0;
}

const char* TF_CheckpointReaderGetVariable(TF_CheckpointReader* reader, int index) {
  return index >= 0 && index < TF_CheckpointReaderSize(reader) ? reader->names[index].data() : nullptr;
}

int TF_CheckpointReaderHasTensor(TF_CheckpointReader* reader, const char* name) {
  return reader != nullptr && name != nullptr && reader->reader.Find(name) != nullptr ? 1 : 0;
}

TF_DataType TF_CheckpointReaderGetVariableDataType(TF_CheckpointReader* reader, const char* name) {
  return Guard(nullptr, [&] { return ToDataType(EntryOf(reader, name).dtype); });
}

int TF_CheckpointReaderGetVariableNumDims(TF_CheckpointReader* reader, const char* name) {
  return Guard(
      nullptr, [&] { return static_cast<int>(EntryOf(reader, name).dims.size()); }, -1);
}

void TF_CheckpointReaderGetVariableShape(TF_CheckpointReader* reader, const char* name, int64_t* dims,
                                         int num_dims, TF_Status* status) {
  Guard(status, [&] {
    const Dims& saved = EntryOf(reader, name).dims;
    Require(std::ssize(saved) == num_dims, "'{}' has shape {}, which is not of rank {}", name, saved,
            num_dims);
    std::copy(saved.begin(), saved.end(), ArrayOf(dims, num_dims).begin());
  });
}

TF_Tensor* TF_CheckpointReaderGetTensor(TF_CheckpointReader* reader, const char* name, TF_Status* status) {
  return Guard(status, [&] { return NewTensor(Deref(reader, "reader").reader.Read(TextOf(name))); });
}
