// Runs the digit recogniser on a vertical stroke, by input name. usage: run_by_name examples/digits/model
#include <millrace/millrace.h>
#include <stdio.h>

int main(int argc, char** argv) {
  TF_Status* status = TF_NewStatus();
  millrace_model* model = millrace_load(argv[argc - 1], NULL, NULL, status);
  if (model == NULL) return puts(TF_Message(status)), 1;
  const millrace_signature* call = millrace_signature_at(model, 0);
  printf("%s: %s -> %s\n", call->name, call->inputs[0].name, call->outputs[0].name);

  TF_Tensor *image = TF_AllocateTensor(TF_FLOAT, (int64_t[]){1, 8, 8}, 3, sizeof(float[64])), *scores;
  for (int i = 0; i < 64; ++i) ((float*)TF_TensorData(image))[i] = i % 8 == 3 || i % 8 == 4 ? 16 : 0;
  millrace_run(model, "serving_default", (const char*[]){"pixels"}, &image, 1, NULL, &scores, 1, status);
  if (scores == NULL) return puts(TF_Message(status)), 1;
  printf("It is a one with probability %.2f\n", ((float*)TF_TensorData(scores))[1]);

  TF_DeleteTensor(image), TF_DeleteTensor(scores), TF_DeleteStatus(status);
  millrace_delete(model);
}
