#pragma once

#include <vector>

#include "eager/cluster.h"
#include "tensorflow/c/c_api.h"

struct TF_DeviceList {
  std::vector<millrace::eager::DeviceAttributes> devices;
};
