#include "harness.h"

#include <dlfcn.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <sstream>
#include <utility>

namespace tandem::cpu {
namespace {

template <class Function>
Function* symbol(void* library, const char* name) {
  return reinterpret_cast<Function*>(::dlsym(library, name));
}

int64_t emulated_products(void* library) {
  auto* count = symbol<int64_t()>(library, "tandem_pack_emulated_products");
  return count == nullptr ? 0 : count();
}

}  // namespace

std::vector<std::string> pack_files() {
  std::vector<std::string> files{TANDEM_PORTABLE_FILE};
  std::istringstream list(TANDEM_PACK_FILES);
  for (std::string file; std::getline(list, file, ':');) files.push_back(file);
  return files;
}

std::string pack_name(const ::testing::TestParamInfo<std::string>& info) {
  std::string name = info.param.substr(info.param.rfind("pack-") + 5);
  name.resize(name.size() - 3);
  std::ranges::replace(name, '-', '_');
  return name;
}

double f16_value(uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  const double size =
      exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
  return (bits & 0x8000) != 0 ? -size : size;
}

void EachPack::SetUp() {
  library = ::dlopen(GetParam().c_str(), RTLD_NOW | RTLD_LOCAL);
  ASSERT_NE(library, nullptr) << ::dlerror();
  tandem_error error{sizeof error, ""};
  if (symbol<decltype(tandem_pack_supported)>(library, "tandem_pack_supported")(&error) != 0) {
    GTEST_SKIP() << error.message;
  }
  pack = symbol<decltype(tandem_pack_get)>(library, "tandem_pack_get")();
  matrix_products_ = emulated_products(library);
}

void EachPack::expect_matrix_products() {
  if (std::string_view(pack->name) != "amx-emulated") return;
  EXPECT_LT(std::exchange(matrix_products_, emulated_products(library)),
            emulated_products(library));
}

void* EachPack::memory(int64_t bytes) {
  std::vector<Line>& buffer = buffers_.emplace_back(bytes / sizeof(Line) + 1);
  return std::memset(buffer.data(), 0xFF, buffer.size() * sizeof(Line));
}

const tandem_tensor& EachPack::tensor(int64_t rows, int64_t width, uint32_t type) {
  return tensors_.emplace_back(tandem_tensor{
      sizeof(tandem_tensor), type, memory(rows * padded(width) * 4), 2, {rows, width}});
}

const tandem_tensor& EachPack::random_tensor(int64_t rows, int64_t width, float spread) {
  const tandem_tensor& result = tensor(rows, width);
  std::normal_distribution<float> normal(0, spread);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < padded(width); ++i) at(result, row, i) = i < width ? normal(random) : 0;
  }
  return result;
}

const tandem_tensor& EachPack::random_vector(int64_t width) {
  return tensors_.emplace_back(
      tandem_tensor{sizeof(tandem_tensor), TANDEM_F32, random_tensor(1, width).data, 1, {width}});
}

tandem_op EachPack::make_op(tandem_op_kind kind) {
  tandem_op op{};
  op.size = sizeof op;
  op.kind = kind;
  return op;
}

tandem_step EachPack::make_step(int rows) {
  tandem_step step{};
  step.size = sizeof step;
  step.threads = 1;
  step.rows = rows;
  return step;
}

std::vector<int64_t> EachPack::run(const tandem_op& op, const tandem_step& step) {
  tandem_kernel kernel{};
  kernel.size = sizeof kernel;
  tandem_error error{sizeof error, ""};
  if (pack->prepare(&op, &kernel, &error) != TANDEM_OK) {
    ADD_FAILURE() << "the pack does not offer op " << op.kind;
    return {};
  }
  tandem_task task{
      sizeof task, 0, 0, &step, memory(kernel.scratch_bytes), memory(kernel.workspace_bytes)};
  std::vector<int64_t> counts;
  for (; task.phase < kernel.phases; ++task.phase) {
    counts.push_back(pack->count_tasks(kernel.state, &step, task.phase));
    for (task.index = counts.back() - 1; task.index >= 0; --task.index) {
      pack->run(kernel.state, &task);
    }
  }
  pack->destroy(kernel.state);
  buffers_.resize(buffers_.size() - 2);
  return counts;
}

const tandem_tensor& EachPack::quantize(const tandem_tensor& input, uint32_t type) {
  tandem_op op = make_op(TANDEM_OP_QUANTIZE);
  op.inputs[0] = &input;
  op.outputs[0] = &tensor(input.shape[0], input.shape[1], type);
  run(op, make_step(static_cast<int>(input.shape[0])));
  return *op.outputs[0];
}

TEST_P(EachPack, AnswersItsProbeWithThreeForThreeElements) {
  auto* probe = symbol<decltype(tandem_pack_abi_probe)>(library, "tandem_pack_abi_probe");
  ASSERT_NE(probe, nullptr);
  tandem_error error{sizeof error, ""};
  int64_t elements = 0;
  EXPECT_EQ(probe(&random_vector(3), &elements, &error), TANDEM_OK);
  EXPECT_EQ(elements, 3);

  tandem_tensor shorter = random_vector(3);
  shorter.size -= 8;
  EXPECT_EQ(probe(&shorter, &elements, &error), TANDEM_FAILED);
}

TEST_P(EachPack, DeclinesWhateverALaterVersionAddsToAnOp) {
  struct LaterOp {
    tandem_op op;
    int64_t new_field;
  };
  const auto status = [&](const auto& change) {
    LaterOp later{make_op(TANDEM_OP_ADD), 0};
    later.op.size = sizeof later;
    later.op.inputs[0] = later.op.inputs[1] = later.op.outputs[0] = &tensor(1, 32);
    change(later);
    tandem_kernel kernel{};
    tandem_error error{sizeof error, ""};
    const int result = pack->prepare(&later.op, &kernel, &error);
    if (result == TANDEM_OK) pack->destroy(kernel.state);
    return result;
  };
  EXPECT_EQ(status([](LaterOp&) {}), TANDEM_OK);
  EXPECT_EQ(status([](LaterOp& later) { later.new_field = 1; }), TANDEM_UNSUPPORTED);
  const tandem_params params{sizeof params};
  EXPECT_EQ(status([&](LaterOp& later) { later.op.params = &params; }), TANDEM_UNSUPPORTED);
  EXPECT_EQ(status([](LaterOp& later) { later.op.kind = 999; }), TANDEM_UNSUPPORTED);
  EXPECT_EQ(status([](LaterOp& later) { later.op.flags = 1 << 20; }), TANDEM_UNSUPPORTED);
  EXPECT_EQ(status([&](LaterOp& later) { later.op.inputs[2] = &tensor(1, 32); }),
            TANDEM_UNSUPPORTED);
  EXPECT_EQ(status([&](LaterOp& later) { later.op.outputs[0] = &tensor(1, 32, TANDEM_F16); }),
            TANDEM_UNSUPPORTED);
}

INSTANTIATE_TEST_SUITE_P(Cpu, EachPack, ::testing::ValuesIn(pack_files()), pack_name);

}  // namespace tandem::cpu
