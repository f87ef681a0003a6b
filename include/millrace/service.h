// The compile service: build a computation, keep its data on devices, and run it on one replica or many.
// It needs C++17 and libmillrace. docs/service.md is the guide.

#ifndef MILLRACE_SERVICE_H_
#define MILLRACE_SERVICE_H_

#include <complex>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace millrace::service {

// The library's way in to the private parts of these classes.
struct Internals;

// Errors

// The numbers are those of TF_Code.
enum class StatusCode {
  kCancelled = 1,
  kInvalidArgument = 3,
  kNotFound = 5,
  kPermissionDenied = 7,
  kResourceExhausted = 8,
  kFailedPrecondition = 9,
  kAborted = 10,
  kOutOfRange = 11,
  kUnimplemented = 12,
  kInternal = 13,
  kDataLoss = 15,
};

// What every function here throws.
class StatusError : public std::runtime_error {
 public:
  StatusError(StatusCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  StatusCode code() const { return code_; }

 private:
  StatusCode code_;
};

// Shapes and host values

// The numbers are those of TF_DataType.
enum class ElementType {
  kTuple = 0,
  kBool = 10,
  kI8 = 6,
  kI16 = 5,
  kI32 = 3,
  kI64 = 9,
  kU8 = 4,
  kU16 = 17,
  kU32 = 22,
  kU64 = 23,
  kF16 = 19,
  kBF16 = 14,
  kF32 = 1,
  kF64 = 2,
  kC64 = 8,
  kC128 = 18,
};

template <typename T>
constexpr ElementType ElementTypeOf() {
  using E = ElementType;
  if constexpr (std::is_same_v<T, bool>) {
    return E::kBool;
  } else if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
    return sizeof(T) == 1 ? E::kI8 : sizeof(T) == 2 ? E::kI16 : sizeof(T) == 4 ? E::kI32 : E::kI64;
  } else if constexpr (std::is_integral_v<T>) {
    return sizeof(T) == 1 ? E::kU8 : sizeof(T) == 2 ? E::kU16 : sizeof(T) == 4 ? E::kU32 : E::kU64;
  } else if constexpr (std::is_same_v<T, float> || std::is_same_v<T, double>) {
    return sizeof(T) == 4 ? E::kF32 : E::kF64;
  } else {
    static_assert(std::is_same_v<T, std::complex<float>> || std::is_same_v<T, std::complex<double>>);
    return sizeof(T) == 8 ? E::kC64 : E::kC128;
  }
}

// Sizes, or axes. A negative axis counts from the end, except in DotAxes.
using Ints = std::vector<int64_t>;

// That of an array, or of a tuple.
struct Shape {
  Shape() = default;
  Shape(ElementType type, Ints dims) : type(type), dims(std::move(dims)) {}
  static Shape Tuple(std::vector<Shape> elements);

  bool is_tuple() const { return type == ElementType::kTuple; }
  // "(f32[2,3], s32[])"
  std::string ToString() const;

  ElementType type = ElementType::kTuple;
  Ints dims;
  std::vector<Shape> elements;
};
bool operator==(const Shape& a, const Shape& b);
inline bool operator!=(const Shape& a, const Shape& b) { return !(a == b); }

// A row-major array in host memory, or a tuple of literals. It never changes, and copies share the elements.
class Literal {
 public:
  // The empty tuple.
  Literal();
  // Copies the bytes, which must be as many as the shape has.
  Literal(const Shape& array, const void* bytes, size_t byte_count);
  static Literal Tuple(const std::vector<Literal>& elements);
  template <typename T>
  static Literal Scalar(T value) {
    return Literal({ElementTypeOf<T>(), {}}, &value, sizeof(T));
  }
  template <typename T>
  static Literal Array(Ints dims, const std::vector<T>& values) {
    using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
    if constexpr (std::is_same_v<T, Stored>) {
      return Literal({ElementTypeOf<T>(), std::move(dims)}, values.data(), values.size() * sizeof(T));
    } else {
      const std::vector<Stored> bytes(values.begin(), values.end());
      return Literal({ElementTypeOf<T>(), std::move(dims)}, bytes.data(), bytes.size());
    }
  }

  Shape shape() const;
  Literal element(int64_t index) const;

  // These are for arrays. T must be the element type.
  int64_t size() const;
  const void* bytes() const;
  template <typename T>
  const T* data() const {
    return static_cast<const T*>(BytesOfType(ElementTypeOf<T>()));
  }
  template <typename T>
  std::vector<T> ToVector() const {
    return std::vector<T>(data<T>(), data<T>() + size());
  }

 private:
  friend Internals;
  struct State;
  explicit Literal(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  const void* BytesOfType(ElementType type) const;

  std::shared_ptr<const State> state_;
};

// Computations

// A function from parameters to one result, either of which may be a tuple. It never changes.
class Computation {
 public:
  // From HLO text. An error gives the line and column.
  static Computation FromHlo(std::string_view text, int replicas = 1);

  std::vector<Shape> parameter_shapes() const;
  Shape result_shape() const;

 private:
  friend Internals;
  struct State;
  explicit Computation(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

// A value in a builder. Adding an op that is wrong throws nothing: it gives an Op that is not valid(), and
// the builder keeps the first such error for Build.
class Op {
 public:
  Op() = default;

  bool valid() const;
  // Throws the builder's error if the op is not valid().
  Shape shape() const;

 private:
  friend Internals;
  struct State;
  explicit Op(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

// An op, or a number that takes the element type of the op beside it.
struct Operand {
  Operand(Op op) : op(std::move(op)) {}
  Operand(double number) : number(number) {}

  Op op;
  std::optional<double> number;
};

// Makes one computation, on one thread at a time.
class Builder {
 public:
  // The number of replicas matters only to ReplicaId and the collectives.
  explicit Builder(int replicas = 1);

  // Parameters are numbered as they are added.
  Op Parameter(const Shape& shape);
  Op Constant(const Literal& value);
  Op Full(const Shape& array, double number);
  // Each element is its own index along the axis.
  Op Iota(const Shape& array, int axis = 0);
  Op Tuple(const std::vector<Op>& elements);
  Op Call(const Computation& callee, const std::vector<Op>& arguments);
  // A uint32 scalar.
  Op ReplicaId();

  // Throws the first error that an op met. The builder takes no more ops afterwards.
  Computation Build(const Op& result);

 private:
  friend Internals;
  struct State;
  std::shared_ptr<State> state_;
};

// Elementwise ops. The operands must have one element type, and broadcast by NumPy's rule.

Op Abs(const Op& x);
Op Sign(const Op& x);
Op Floor(const Op& x);
Op Ceil(const Op& x);
// Halves go to the even neighbour.
Op Round(const Op& x);
Op Sqrt(const Op& x);
Op Rsqrt(const Op& x);
Op Exp(const Op& x);
Op Expm1(const Op& x);
Op Log(const Op& x);
Op Log1p(const Op& x);
Op Logistic(const Op& x);
Op Sin(const Op& x);
Op Cos(const Op& x);
Op Tanh(const Op& x);
Op Erf(const Op& x);
Op IsFinite(const Op& x);
Op Real(const Op& x);
Op Imag(const Op& x);
Op operator-(const Op& x);
Op operator~(const Op& x);

Op operator+(const Operand& a, const Operand& b);
Op operator-(const Operand& a, const Operand& b);
Op operator*(const Operand& a, const Operand& b);
Op operator/(const Operand& a, const Operand& b);
Op operator%(const Operand& a, const Operand& b);
Op operator&(const Operand& a, const Operand& b);
Op operator|(const Operand& a, const Operand& b);
Op operator^(const Operand& a, const Operand& b);
Op operator<(const Operand& a, const Operand& b);
Op operator<=(const Operand& a, const Operand& b);
inline Op operator>(const Operand& a, const Operand& b) { return b < a; }
inline Op operator>=(const Operand& a, const Operand& b) { return b <= a; }
Op Equal(const Operand& a, const Operand& b);
Op NotEqual(const Operand& a, const Operand& b);
Op Maximum(const Operand& a, const Operand& b);
Op Minimum(const Operand& a, const Operand& b);
Op Power(const Operand& a, const Operand& b);
Op Atan2(const Operand& a, const Operand& b);
Op Complex(const Operand& real, const Operand& imaginary);
Op ShiftLeft(const Operand& a, const Operand& b);
Op ShiftRightArithmetic(const Operand& a, const Operand& b);
Op ShiftRightLogical(const Operand& a, const Operand& b);

Op Select(const Op& condition, const Operand& if_true, const Operand& if_false);
// A float that an integer cannot hold becomes the nearest that it can, and NaN becomes 0.
Op Convert(const Op& x, ElementType type);
Op Bitcast(const Op& x, ElementType type);

// Data movement

// Axis i of x becomes axis axes[i] of the result.
Op Broadcast(const Op& x, const Ints& dims, const Ints& axes);
Op Reshape(const Op& x, const Ints& dims);
// Axis i of the result is axis order[i] of x.
Op Transpose(const Op& x, const Ints& order);
Op Reverse(const Op& x, const Ints& axes);
Op Slice(const Op& x, const Ints& starts, const Ints& counts, const Ints& strides = {});
// Negative padding crops.
Op Pad(const Op& x, const Operand& fill, const Ints& low, const Ints& high, const Ints& interior = {});
Op Concatenate(const std::vector<Op>& parts, int axis);
// The starts are integer scalars, and are clamped so that the block fits.
Op DynamicSlice(const Op& x, const std::vector<Op>& starts, const Ints& sizes);
Op DynamicUpdateSlice(const Op& x, const Op& update, const std::vector<Op>& starts);
// NumPy's take. Indices are clamped.
Op Gather(const Op& x, const Op& indices, int axis = 0);
// For each i in turn: x[indices[i]] = reducer(x[indices[i]], updates[i]). An index out of range is skipped.
Op Scatter(const Op& x, const Op& indices, const Op& updates, const Computation& reducer);
Op GetTupleElement(const Op& tuple, int64_t index);

// Reductions, products and sorting. A reducer is an associative computation of two scalars.

enum class Reduction { kSum, kProduct, kMaximum, kMinimum, kAll, kAny };

// One axis of a sliding window. The operand is spread out by base_dilation and then padded.
struct WindowAxis {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t pad_low = 0;
  int64_t pad_high = 0;
  int64_t base_dilation = 1;
  int64_t window_dilation = 1;
};
using Window = std::vector<WindowAxis>;

struct DotAxes {
  Ints batch;
  Ints contracted;
};

Op Reduce(const Op& x, Reduction reduction, const Ints& axes, bool keep_dims = false);
Op Reduce(const Op& x, const Op& initial, const Computation& reducer, const Ints& axes);
// Running results, each including its own element.
Op Scan(const Op& x, Reduction reduction, int axis);
Op ReduceWindow(const Op& x, Reduction reduction, const Window& window);
// [..., m, k] times [..., k, n]; the leading axes broadcast.
Op MatMul(const Op& left, const Op& right);
// The result has the batch axes, the other axes of `left`, and the other axes of `right`.
Op Dot(const Op& left, const DotAxes& left_axes, const Op& right, const DotAxes& right_axes);
// `labels` gives the axes of input, kernel and result as HLO does, such as "b01f_01io->b01f". The window has
// the spatial axes, and its sizes are taken from the kernel.
Op Convolution(const Op& input, const Op& kernel, std::string_view labels, const Window& window,
               int64_t groups = 1);
// A tuple of the arrays, in one stable order. The comparator takes two elements of each array in turn, and
// says whether the first goes before the second.
Op Sort(const std::vector<Op>& arrays, int axis, const Computation& comparator);
// A tuple of the k largest elements along the last axis, and their int32 indices.
Op TopK(const Op& x, int64_t k);

// Control flow

// Both computations take the state, and the body gives the next.
Op While(const Computation& condition, const Computation& body, const Op& initial);
// Runs branches[index] on operands[index]. An int32 out of range picks the last branch, and a bool picks the
// first of two if it is true.
Op Conditional(const Op& index, const std::vector<Computation>& branches, const std::vector<Op>& operands);
// Fails the execution with INVALID_ARGUMENT unless every element is true.
void Check(const Op& holds, std::string_view message);

// Collectives. Every replica of a group gets the same bits, on every run.

// Each replica is in one group, and all are of one size. No groups at all means one of every replica.
using ReplicaGroups = std::vector<Ints>;

Op AllReduce(const Op& x, Reduction reduction = Reduction::kSum, const ReplicaGroups& groups = {});
Op AllGather(const Op& x, int axis, const ReplicaGroups& groups = {});
// An all-reduce, of which the i-th replica of a group keeps the i-th part along the axis.
Op ReduceScatter(const Op& x, int axis, Reduction reduction = Reduction::kSum,
                 const ReplicaGroups& groups = {});
// The i-th replica of a group gets the i-th part of each one's value.
Op AllToAll(const Op& x, int axis, const ReplicaGroups& groups = {});
// Each pair is a source and a target. A replica that is no target gets zeros.
Op CollectivePermute(const Op& x, const std::vector<Ints>& pairs);

// TensorFlow models

// A signature as a pure computation. That takes the inputs and then the resources, and gives a tuple of the
// outputs and then the new values of the resources that it updates.
struct SignatureComputation {
  struct Resource {
    std::string name;
    Literal initial_value;
    // Its place in the result, or -1 if it is only read.
    int updated_result = -1;
  };

  Computation computation;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<Resource> resources;
};

// `path` is a SavedModel or a frozen graph, and the empty name means "serving_default" or the only signature.
// `input_dims` gives, by name, the sizes that the signature leaves open.
SignatureComputation CompileSignature(const std::string& path, std::string_view signature = "",
                                      const std::map<std::string, Ints>& input_dims = {});

// The service

// Where to run or keep something: one device for each replica, by its place in Service::devices().
struct DeviceHandle {
  std::vector<int> devices = {0};
};

// Names a value that the service keeps, with one buffer for each replica. The value never changes.
struct DataHandle {
  uint64_t id = 0;
};

struct ExecuteOptions {
  DeviceHandle on;
  // If it is given, the computation's must be the same.
  std::optional<Shape> result_shape;
};

struct ExecuteRequest {
  Computation computation;
  std::vector<DataHandle> arguments;
  ExecuteOptions options;
};

// A computation that has been started. It is safe from many threads.
class Execution {
 public:
  bool is_done() const;
  // The result, which is the same handle on every call; or else throws the first error of any replica.
  DataHandle Wait() const;
  // Unless it is done first, it stops at its next iteration or collective, with CANCELLED.
  void Cancel() const;

 private:
  friend Internals;
  struct State;
  explicit Execution(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

struct ServiceOptions {
  int cpu_devices = 1;
  // How many threads the replicas of one execution share; 0 for one on each core.
  int threads = 0;
  // How many GPU or SYCL devices there are at least, once they are asked for. If fewer are found, these share
  // them in turn.
  int other_devices = 0;
  // Under mpirun, whether replicas are spread over the processes. All must then make the same executions and
  // transfers from devices, in the same order.
  bool spans_mpi_job = true;
};

// Safe from many threads. Its destructor waits for what has been started.
class Service {
 public:
  explicit Service(const ServiceOptions& options = {});
  ~Service();
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;

  // The rank and size of the MPI job that it spans, or else 0 and 1.
  int process_index() const;
  int process_count() const;

  // "CPU:0", "CPU:1" and so on, and then those of the other types that FindDevices has been asked for.
  std::vector<std::string> devices() const;
  // The named device, and as many after it as the replicas need. "CPU" means "CPU:0", and so for "GPU" and
  // "SYCL".
  DeviceHandle FindDevices(std::string_view first, int replicas = 1) const;

  // The same value for every replica.
  DataHandle TransferToDevice(const Literal& value, const DeviceHandle& to = {});
  // values[r] for replica r. They must have one shape.
  DataHandle TransferToReplicas(const std::vector<Literal>& values, const DeviceHandle& to);
  Literal TransferFromDevice(DataHandle data, int replica = 0) const;
  Shape GetShape(DataHandle data) const;
  // A new handle for each element, on the same buffers. The tuple's own handle stays valid.
  std::vector<DataHandle> DeconstructTuple(DataHandle tuple);
  // The buffers are freed once no other handle or execution needs them.
  void Unregister(DataHandle data);
  size_t handle_count() const;

  // Does now what the first execution would otherwise do. The plan is kept for as long as the computation
  // lives.
  void Compile(const Computation& computation, const DeviceHandle& on = {});
  // How many times it has had to compile.
  int64_t compilation_count() const;

  // These check the whole request, and throw, before anything runs.
  DataHandle Execute(const Computation& computation, const std::vector<DataHandle>& arguments,
                     const ExecuteOptions& options = {});
  // Each device runs these in the order in which they came.
  Execution ExecuteAsync(const Computation& computation, const std::vector<DataHandle>& arguments,
                         const ExecuteOptions& options = {});
  // Runs them all at once, and so no two may share a device. If one fails, the others are stopped.
  std::vector<DataHandle> ExecuteParallel(const std::vector<ExecuteRequest>& requests);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace millrace::service

#endif  // MILLRACE_SERVICE_H_
