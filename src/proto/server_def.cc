#include "proto/server_def.h"

#include "base/error.h"

namespace millrace {
namespace {

namespace server_field {
enum : uint32_t { kCluster = 1, kJob = 2, kTask = 3, kConfig = 4, kProtocol = 5, kPort = 6 };
}

constexpr uint32_t kClusterJob = 1;
constexpr uint32_t kJobName = 1;
constexpr uint32_t kJobTasks = 2;
constexpr uint32_t kConfigIsolatesState = 15;

void ParseTask(WireReader reader, std::map<int, std::string>& tasks) {
  int index = 0;
  std::string_view address;
  while (reader.Next()) {
    if (reader.field() == kMapKey) index = reader.Int32();
    if (reader.field() == kMapValue) address = reader.Bytes();
  }
  Require(index >= 0, "a task cannot have the index {}", index);
  tasks[index] = address;
}

void ParseJob(WireReader reader, ServerDef& def) {
  std::string name;
  std::map<int, std::string> tasks;
  while (reader.Next()) {
    if (reader.field() == kJobName) name = reader.Bytes();
    if (reader.field() == kJobTasks) ParseTask(reader.Message(), tasks);
  }
  Require(!name.empty() && name.find_first_of("/:;*") == name.npos, "'{}' cannot be the name of a job", name);
  Require(def.jobs.emplace(name, std::move(tasks)).second, "the cluster has two jobs named '{}'", name);
}

void WriteJob(WireWriter& writer, const std::string& name, const std::map<int, std::string>& tasks) {
  writer.Bytes(kJobName, name);
  for (const auto& task : tasks) {
    writer.Nested(kJobTasks, [&] {
      writer.Int(kMapKey, task.first);
      writer.Bytes(kMapValue, task.second);
    });
  }
}

}  // namespace

ServerDef ParseServerDef(WireReader reader) {
  ServerDef def;
  while (reader.Next()) {
    switch (reader.field()) {
      case server_field::kCluster:
        for (WireReader cluster = reader.Message(); cluster.Next();) {
          if (cluster.field() == kClusterJob) ParseJob(cluster.Message(), def);
        }
        break;
      case server_field::kJob: def.job = reader.Bytes(); break;
      case server_field::kTask: def.task = reader.Int32(); break;
      case server_field::kConfig: def.config += reader.Bytes(); break;
      case server_field::kProtocol: def.protocol = reader.Bytes(); break;
      case server_field::kPort: def.port = reader.Int32(); break;
      default: def.other_fields += reader.Verbatim(); break;
    }
  }
  for (WireReader config(def.config); config.Next();) {
    if (config.field() == kConfigIsolatesState) def.isolates_state = config.Bool();
  }
  return def;
}

void Write(WireWriter& writer, const ServerDef& def) {
  writer.Nested(server_field::kCluster, [&] {
    for (const auto& job : def.jobs)
      writer.Nested(kClusterJob, [&] { WriteJob(writer, job.first, job.second); });
  });
  writer.BytesIfSet(server_field::kJob, def.job);
  writer.IntIfSet(server_field::kTask, def.task);
  writer.BytesIfSet(server_field::kConfig, def.config);
  writer.BytesIfSet(server_field::kProtocol, def.protocol);
  writer.IntIfSet(server_field::kPort, def.port);
  writer.Verbatim(def.other_fields);
}

}  // namespace millrace
