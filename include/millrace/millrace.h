// What TensorFlow's C API lacks: a model's signatures without a protobuf library, loading from memory, and
// runs by signature and input name. These functions are in libtensorflow, and use its tensors and statuses.

#ifndef MILLRACE_MILLRACE_H_
#define MILLRACE_MILLRACE_H_

#include <stddef.h>
#include <stdint.h>

#include "tensorflow/c/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

// Any number of threads may use one model at once.
typedef struct millrace_model millrace_model;

// Loads a SavedModel, given its folder or its saved_model.pb, or a frozen graph. Returns null on an error.
//
// `tags` picks a SavedModel's meta graph, as in "serve" or "serve,gpu". With null it is the only one, or else
// "serve". `options` may be null.
TF_CAPI_EXPORT millrace_model* millrace_load(const char* path, const char* tags,
                                             const TF_SessionOptions* options, TF_Status* status);

typedef struct millrace_file {
  // Within the model's folder: "saved_model.pb", "variables/variables.index", "assets/words.txt".
  const char* name;
  const void* data;
  size_t size;
} millrace_file;

// Loads a SavedModel from the contents of its files, without touching the disk. You may free them on return.
TF_CAPI_EXPORT millrace_model* millrace_load_from_memory(const millrace_file* files, int num_files,
                                                         const char* tags, const TF_SessionOptions* options,
                                                         TF_Status* status);

// Tensors that the model returned stay valid. Null is ignored.
TF_CAPI_EXPORT void millrace_delete(millrace_model* model);

typedef struct millrace_tensor_info {
  // The signature's name for it, which millrace_run takes.
  const char* name;
  // The graph's name for it, such as "serving_default_x:0", which leads to a TF_Output.
  const char* tensor;
  TF_DataType dtype;
  // -1 for an unknown rank, and in `dims` for an unknown size.
  int rank;
  const int64_t* dims;
} millrace_tensor_info;

typedef struct millrace_signature {
  const char* name;
  int num_inputs;
  const millrace_tensor_info* inputs;
  int num_outputs;
  const millrace_tensor_info* outputs;
} millrace_signature;

// Signatures are in the order of their names, and last as long as the model. A frozen graph has one, made of
// its likely inputs and outputs.
TF_CAPI_EXPORT int millrace_num_signatures(const millrace_model* model);
// Null for an index out of range.
TF_CAPI_EXPORT const millrace_signature* millrace_signature_at(const millrace_model* model, int index);
// Here and in millrace_run, a null name means "serving_default", or else the only signature.
TF_CAPI_EXPORT const millrace_signature* millrace_find_signature(const millrace_model* model,
                                                                 const char* name, TF_Status* status);

// Computes the named outputs. The inputs stay yours, and `outputs` receives new tensors, or nulls on an
// error. Either array of names may be null, which stands for all of the signature's, in its order.
TF_CAPI_EXPORT void millrace_run(millrace_model* model, const char* signature, const char* const* input_names,
                                 TF_Tensor* const* inputs, int num_inputs, const char* const* output_names,
                                 TF_Tensor** outputs, int num_outputs, TF_Status* status);

#ifdef __cplusplus
}
#endif

#endif  // MILLRACE_MILLRACE_H_
