#include "capi/devices.h"

#include "capi/status.h"

namespace millrace::capi {
namespace {

const eager::DeviceAttributes& DeviceAt(const TF_DeviceList* list, int index) {
  const auto& devices = Deref(list, "device list").devices;
  Require(index >= 0 && index < std::ssize(devices), "index out of bounds: the list has {} devices",
          devices.size());
  return devices[index];
}

}  // namespace
}  // namespace millrace::capi

using namespace millrace::capi;

void TF_DeleteDeviceList(TF_DeviceList* list) { delete list; }
int TF_DeviceListCount(const TF_DeviceList* list) { return static_cast<int>(list->devices.size()); }

const char* TF_DeviceListName(const TF_DeviceList* list, int index, TF_Status* status) {
  return Guard(status, [&] { return DeviceAt(list, index).name.c_str(); });
}

const char* TF_DeviceListType(const TF_DeviceList* list, int index, TF_Status* status) {
  return Guard(status, [&] { return DeviceAt(list, index).type.c_str(); });
}

int64_t TF_DeviceListMemoryBytes(const TF_DeviceList* list, int index, TF_Status* status) {
  return Guard(
      status, [&] { return DeviceAt(list, index).memory_bytes; }, int64_t{-1});
}

uint64_t TF_DeviceListIncarnation(const TF_DeviceList* list, int index, TF_Status* status) {
  return Guard(status, [&] { return DeviceAt(list, index).incarnation; });
}
