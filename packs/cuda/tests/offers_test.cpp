// These tests check what the pack declines, through its C ABI alone.

#include <dlfcn.h>
#include <gtest/gtest.h>

#include "stand_in/stand_in.h"
#include "tandem/kernel_pack.h"

namespace {

const tandem_pack& emulated_table() {
  void* library = ::dlopen(TANDEM_EMULATED_CUDA_FILE, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw std::runtime_error(::dlerror());
  return *reinterpret_cast<decltype(&tandem_pack_get)>(::dlsym(library, "tandem_pack_get"))();
}

TEST(CudaOffers, LoadingTheLibraryCallsNothing) {
  stand_in::take_calls();
  EXPECT_EQ(emulated_table().device, TANDEM_DEVICE_CUDA);
  EXPECT_TRUE(stand_in::take_calls().empty());
}

TEST(CudaOffers, LeaveOutOtherOpsAndWhateverALaterVersionAdds) {
  struct LaterOp {
    tandem_op op;
    int64_t new_field;
  };
  const tandem_pack& pack = emulated_table();
  const tandem_tensor rows{sizeof rows, TANDEM_F32, nullptr, 2, {1, 32}};
  const tandem_tensor halves{sizeof rows, TANDEM_F16, nullptr, 2, {1, 32}};
  const tandem_tensor image{sizeof rows, TANDEM_F32, nullptr, 3, {2, 2, 32}};
  const auto status = [&](const auto& change) {
    LaterOp later{};
    later.op.size = sizeof later;
    later.op.kind = TANDEM_OP_ADD;
    later.op.inputs[0] = later.op.inputs[1] = later.op.outputs[0] = &rows;
    change(later);
    tandem_kernel kernel{};
    tandem_error error{sizeof error, ""};
    const int result = pack.prepare(&later.op, &kernel, &error);
    if (result == TANDEM_OK) pack.destroy(kernel.state);
    return result;
  };
  EXPECT_EQ(status([](LaterOp&) {}), TANDEM_OK);
  EXPECT_EQ(status([](LaterOp& later) { later.new_field = 1; }), TANDEM_UNSUPPORTED);
  const tandem_params params{sizeof params};
  EXPECT_EQ(status([&](LaterOp& later) { later.op.params = &params; }), TANDEM_UNSUPPORTED);
  EXPECT_EQ(status([](LaterOp& later) { later.op.kind = TANDEM_OP_EXPERTS; }), TANDEM_UNSUPPORTED);
  EXPECT_EQ(status([](LaterOp& later) { later.op.flags = 1 << 20; }), TANDEM_UNSUPPORTED);
  EXPECT_EQ(status([&](LaterOp& later) { later.op.inputs[2] = &rows; }), TANDEM_UNSUPPORTED);
  EXPECT_EQ(status([&](LaterOp& later) { later.op.outputs[0] = &halves; }), TANDEM_UNSUPPORTED);
  EXPECT_EQ(status([&](LaterOp& later) { later.op.outputs[0] = &image; }), TANDEM_UNSUPPORTED);
}

}  // namespace
