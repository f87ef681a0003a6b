#include "runtime/engine.h"

#include "devices/discovery.h"
#include "runtime/executor.h"

namespace millrace::runtime {

const Program& Engine::ProgramOf(const FunctionAttr& function, const std::string& model_folder,
                                 Device* device) {
  const std::lock_guard lock(mutex_);
  std::vector<Entry>& entries = functions_[function.name];
  for (const Entry& entry : entries) {
    if (entry.attrs == function.attrs && entry.model_folder == model_folder && entry.device == device)
      return *entry.program;
  }
  std::unique_ptr<const Program> program =
      BuildProgram(Flatten(function, library_, model_folder), *this, device);
  entries.push_back({function.attrs, model_folder, device, std::move(program)});
  return *entries.back().program;
}

const Program& Engine::ProgramOf(const Step& step, size_t callee) {
  const Callee& own = step.callees[callee];
  if (const Program* ready = own.program.load(std::memory_order_acquire)) return *ready;
  const Program& program =
      ProgramOf(*own.function, *step.model_folder, step.is_device_optional ? nullptr : step.device);
  const bool is_loop = step.role == ops::Role::kWhile;
  RequireSignature(*program.owned->bodies.front(), *step.node, is_loop ? 0 : 1, is_loop && callee == 0);
  own.program.store(&program, std::memory_order_release);
  return program;
}

uint64_t Engine::alarms_version() const {
  uint64_t version = 0;
  for (const auto& instrument : instruments_) version += instrument->alarms_version();
  return version;
}

std::vector<Tensor> Run::Call(const FunctionAttr& function, std::span<const Tensor> arguments,
                              const std::string& model_folder) {
  const Program& program = engine.ProgramOf(function, model_folder, &TheCpu());
  Require(program.num_arguments == arguments.size(), "the function {} takes {} arguments, got {}",
          function.name, program.num_arguments, arguments.size());
  std::vector<Tensor> results(program.results.size());
  Execute(program, *this, PointersTo(arguments), results);
  for (Tensor& result : results) result.MoveToHost();
  return results;
}

}  // namespace millrace::runtime
