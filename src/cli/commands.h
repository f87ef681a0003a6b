#pragma once

#include <optional>
#include <string>
#include <vector>

// Each subcommand is a function in a file of its own. main.cc alone includes CLI11, which is slow to compile.

namespace millrace::cli {

struct ModelArguments {
  std::string path;
  std::optional<std::string> tags;
  int threads = 0;
};

// How a model is to be called.
struct CallArguments {
  ModelArguments model;
  std::string signature;
  // Each is NAME=FILE.npy.
  std::vector<std::string> inputs;
  std::vector<std::string> fetches;
};

struct ShowArguments {
  ModelArguments model;
  bool json = false;
};
void Show(const ShowArguments& arguments);

struct RunArguments {
  CallArguments call;
  std::string output_folder;
};
void Run(const RunArguments& arguments);

struct BenchArguments {
  CallArguments call;
  double seconds = 1;
  bool json = false;
};
void Bench(const BenchArguments& arguments);

// Prints docs/ops.md.
void Ops();

}  // namespace millrace::cli
