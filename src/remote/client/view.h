#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/hash.h"
#include "remote/client/task.h"

namespace millrace::remote {

// A device of the cluster.
struct Place {
  const NamedDevice* device;
  // Null in this process.
  std::shared_ptr<Task> task;
  uint64_t incarnation = 0;
};

// By name.
using Tasks = std::map<std::string, std::shared_ptr<Task>, std::less<>>;

// A cluster as one of its tasks sees it. It never changes: an update makes a new one.
class View {
 public:
  // Of `devices`, it leaves out those that belong neither to `local`, as that task, nor to one of `tasks`.
  View(const runtime::LocalDevices& local, const std::string& job, int task,
       std::span<const eager::DeviceAttributes> devices, Tasks tasks);

  const std::string& own_task() const { return own_task_; }
  const Tasks& tasks() const { return tasks_; }
  // This task's come first.
  const std::vector<eager::DeviceAttributes>& devices() const { return devices_; }
  const Place& cpu() const { return places_.front(); }
  // For work that nobody placed.
  const Place& preferred() const { return *preferred_; }

  // A partial name means this task where it can, and otherwise the first that fits. Null if none does.
  const Place* Find(std::string_view name) const;
  // Where a node that asks for `spec` runs, in a function that runs at `outer`.
  const Place& Within(const Place& outer, DeviceSpec spec) const;

 private:
  void Add(const eager::DeviceAttributes& attributes, const DeviceSpec& spec, Device* device,
           std::shared_ptr<Task> task);
  const Place* Find(DeviceSpec spec) const;
  const Place* OwnPlaceOf(const NamedDevice* device) const;

  const runtime::LocalDevices& local_;
  const std::string own_task_;
  const Tasks tasks_;
  std::vector<eager::DeviceAttributes> devices_;
  std::vector<Place> places_;
  StringMap<size_t> positions_;
  const Place* preferred_;
};

}  // namespace millrace::remote
