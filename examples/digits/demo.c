// Recognises handwritten digits through TensorFlow's C API alone, so it links against either library.
//
// usage: digits_demo FOLDER, where FOLDER holds model/ and held_out.txt

#include <stdio.h>
#include <stdlib.h>
#include <tensorflow/c/c_api.h>
#include <time.h>
#include <unistd.h>

enum { kSide = 8, kDarkest = 16, kClasses = 10, kDigits = 360, kPerRow = 4, kShown = 8 };

static float pixels[kDigits][kSide][kSide];
static int labels[kDigits];

static void Check(const TF_Status* status) {
  if (TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "%s\n", TF_Message(status));
  exit(1);
}

static double Milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

// Each line is a digit's 64 pixels and its label.
static int ReadDigits(const char* path) {
  FILE* file = fopen(path, "r");
  if (file == NULL) return 0;
  int numbers = 0;
  for (int digit = 0; digit < kDigits; ++digit) {
    for (int i = 0; i < kSide * kSide; ++i)
      numbers += fscanf(file, "%f", &pixels[digit][i / kSide][i % kSide]);
    numbers += fscanf(file, "%d", &labels[digit]);
  }
  fclose(file);
  return numbers == kDigits * (kSide * kSide + 1);
}

static void KeepData(void* data, size_t size, void* context) { (void)data, (void)size, (void)context; }

// Returns the probabilities of the classes, one row for each digit. `millrace show` lists the tensors' names.
static TF_Tensor* Recognise(TF_Session* session, TF_Graph* graph, TF_Status* status) {
  const TF_Output feed = {TF_GraphOperationByName(graph, "serving_default_pixels"), 0};
  const TF_Output fetch = {TF_GraphOperationByName(graph, "StatefulPartitionedCall"), 0};
  const int64_t dims[] = {kDigits, kSide, kSide};
  TF_Tensor* input = TF_NewTensor(TF_FLOAT, dims, 3, pixels, sizeof(pixels), KeepData, NULL);
  TF_Tensor* output = NULL;
  TF_SessionRun(session, NULL, &feed, &input, 1, &fetch, &output, 1, NULL, 0, NULL, status);
  Check(status);
  TF_DeleteTensor(input);
  return output;
}

static int Likeliest(const float* probabilities, int digit) {
  const float* row = &probabilities[(size_t)digit * kClasses];
  int best = 0;
  for (int i = 1; i < kClasses; ++i) best = row[i] > row[best] ? i : best;
  return best;
}

static void DrawRow(const float* probabilities, int first) {
  static const char* const kShades[] = {"  ", "░░", "▒▒", "▓▓", "██"};
  for (int y = 0; y < kSide; ++y) {
    for (int digit = first; digit < first + kPerRow; ++digit) {
      printf("  ");
      for (int x = 0; x < kSide; ++x)
        printf("%s", kShades[((int)pixels[digit][y][x] * 4 + kDarkest / 2) / kDarkest]);
    }
    printf("\n");
  }
  for (int digit = first; digit < first + kPerRow; ++digit) {
    const int guess = Likeliest(probabilities, digit);
    printf("    %d (%3.0f%%) ", guess, 100 * probabilities[digit * kClasses + guess]);
    if (guess == labels[digit]) {
      printf("✓    ");
    } else {
      printf("✗ %d  ", labels[digit]);
    }
  }
  printf("\n\n");
}

int main(int argc, char** argv) {
  if (argc != 2 || chdir(argv[1]) != 0 || !ReadDigits("held_out.txt")) {
    fprintf(stderr, "usage: %s FOLDER, where FOLDER holds model/ and held_out.txt\n", argv[0]);
    return 2;
  }
  TF_Status* status = TF_NewStatus();
  TF_Graph* graph = TF_NewGraph();
  TF_SessionOptions* options = TF_NewSessionOptions();
  const char* tag = "serve";

  const double start = Milliseconds();
  TF_Session* session = TF_LoadSessionFromSavedModel(options, NULL, "model", &tag, 1, graph, NULL, status);
  Check(status);
  const double loaded = Milliseconds();
  TF_Tensor* output = Recognise(session, graph, status);
  const double finished = Milliseconds();

  const float* probabilities = TF_TensorData(output);
  printf("\n");
  for (int first = 0; first < kShown; first += kPerRow) DrawRow(probabilities, first);
  int right = 0;
  for (int digit = 0; digit < kDigits; ++digit) right += Likeliest(probabilities, digit) == labels[digit];
  printf("Recognised %d of %d handwritten digits that the model never saw (%.1f%%).\n", right, kDigits,
         100.0 * right / kDigits);
  printf("Loading the SavedModel took %.1f ms, and running it on all of them %.1f ms.\n", loaded - start,
         finished - loaded);

  TF_DeleteTensor(output);
  TF_DeleteSession(session, status);
  TF_DeleteSessionOptions(options);
  TF_DeleteGraph(graph);
  TF_DeleteStatus(status);
  return 0;
}
