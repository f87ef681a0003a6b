#include "millrace/millrace.h"

#include <algorithm>
#include <deque>

#include "base/files.h"
#include "base/name_list.h"
#include "capi/session.h"
#include "capi/tensor.h"
#include "loader/model.h"

using namespace millrace;
using namespace millrace::capi;

struct millrace_model {
  millrace_model(const std::string& path, const char* tags, const TF_SessionOptions* options,
                 std::unique_ptr<MemoryFolder> folder = nullptr)
      : folder(std::move(folder)),
        model(path, {.tags = tags != nullptr ? std::optional(SplitTags(tags)) : std::nullopt,
                     .config = ConfigOf(options)}) {
    for (const Signature& signature : model.signatures()) {
      signatures.push_back({signature.name.c_str(), static_cast<int>(signature.inputs.size()),
                            Describe(signature.inputs), static_cast<int>(signature.outputs.size()),
                            Describe(signature.outputs)});
    }
  }

  const millrace_tensor_info* Describe(const std::vector<TensorInfo>& tensors) {
    std::vector<millrace_tensor_info>& list = tensor_lists.emplace_back();
    for (const TensorInfo& info : tensors) {
      list.push_back({info.key.c_str(), info.tensor.c_str(), ToDataType(info.dtype),
                      info.shape ? static_cast<int>(info.shape->size()) : -1,
                      info.shape ? info.shape->data() : nullptr});
    }
    return list.data();
  }

  std::unique_ptr<MemoryFolder> folder;
  Model model;
  // These point into the model's own signatures.
  std::deque<std::vector<millrace_tensor_info>> tensor_lists;
  std::vector<millrace_signature> signatures;
};

namespace {

const Signature& SignatureOf(const millrace_model* model, const char* name) {
  return Deref(model, "model").model.GetSignature(name != nullptr ? name : "");
}

std::vector<std::string_view> NamesOf(const char* const* names, int count,
                                      const std::vector<TensorInfo>& all) {
  std::vector<std::string_view> result;
  if (names != nullptr) {
    for (const char* name : ArrayOf(names, count)) result.push_back(TextOf(name));
    return result;
  }
  if (count != 0 && count != std::ssize(all)) {
    Fail(Code::kInvalidArgument, "{} tensors without names cannot stand for {}", count,
         ListOf(all, &TensorInfo::key));
  }
  for (int i = 0; i < count; ++i) result.emplace_back(all[i].key);
  return result;
}

// The graph and the weights are read once, while loading, so only the other files need a copy.
bool IsOnlyForLoading(std::string_view name) {
  return name.starts_with("saved_model.pb") || name.starts_with("variables/");
}

}  // namespace

millrace_model* millrace_load(const char* path, const char* tags, const TF_SessionOptions* options,
                              TF_Status* status) {
  return Guard(status, [&] { return new millrace_model(std::string(TextOf(path)), tags, options); });
}

millrace_model* millrace_load_from_memory(const millrace_file* files, int num_files, const char* tags,
                                          const TF_SessionOptions* options, TF_Status* status) {
  return Guard(status, [&] {
    auto folder = std::make_unique<MemoryFolder>();
    for (const millrace_file& file : ArrayOf(files, num_files)) {
      if (IsOnlyForLoading(TextOf(file.name))) {
        folder->Borrow(file.name, BytesOf(file.data, file.size));
      } else {
        folder->Add(file.name, BytesOf(file.data, file.size));
      }
    }
    const std::string path = folder->path();
    auto model = std::make_unique<millrace_model>(path, tags, options, std::move(folder));
    for (const millrace_file& file : ArrayOf(files, num_files)) {
      if (IsOnlyForLoading(file.name)) model->folder->Remove(file.name);
    }
    return model.release();
  });
}

void millrace_delete(millrace_model* model) { delete model; }

int millrace_num_signatures(const millrace_model* model) {
  return model != nullptr ? static_cast<int>(model->signatures.size()) : 0;
}

const millrace_signature* millrace_signature_at(const millrace_model* model, int index) {
  return index >= 0 && index < millrace_num_signatures(model) ? &model->signatures[index] : nullptr;
}

const millrace_signature* millrace_find_signature(const millrace_model* model, const char* name,
                                                  TF_Status* status) {
  return Guard(status, [&] {
    const Signature& signature = SignatureOf(model, name);
    return &model->signatures[&signature - model->model.signatures().data()];
  });
}

void millrace_run(millrace_model* model, const char* signature, const char* const* input_names,
                  TF_Tensor* const* inputs, int num_inputs, const char* const* output_names,
                  TF_Tensor** outputs, int num_outputs, TF_Status* status) {
  Guard(status, [&] {
    std::ranges::fill(ArrayOf(outputs, num_outputs), nullptr);
    const Signature& called = SignatureOf(model, signature);
    const std::vector<std::string_view> names = NamesOf(input_names, num_inputs, called.inputs);
    std::vector<NamedTensor> given;
    for (const TF_Tensor* input : ArrayOf(inputs, num_inputs))
      given.push_back({names[given.size()], ShareTensor(input)});
    std::vector<Tensor> results =
        model->model.Run(called, given, NamesOf(output_names, num_outputs, called.outputs));
    std::vector<std::unique_ptr<TF_Tensor>> made(num_outputs);
    for (int i = 0; i < num_outputs; ++i) made[i].reset(NewTensor(std::move(results[i])));
    for (int i = 0; i < num_outputs; ++i) outputs[i] = made[i].release();
  });
}
