// dump_checkpoint MODEL writes each tensor as a line "NAME ROWS COLUMNS" and then its raw floats.

#include <cstdio>

#include "base/error.h"
#include "models/checkpoint.h"

int main(int argc, char** argv) try {
  using namespace tandem;
  if (argc != 2) fail("usage: dump_checkpoint MODEL");
  const auto checkpoint = Checkpoint::open(argv[1]);
  for (const WeightSpec& weight : checkpoint->weights_in_use()) {
    for (int part = 0; part < weight.tensors(); ++part) {
      const Tensor tensor = checkpoint->files().read(weight.place_of(part));
      fmt::print("{} {} {}\n", weight.name_of(part), tensor.rows, tensor.columns);
      std::vector<float> values(tensor.columns);
      for (int64_t row = 0; row < tensor.rows; ++row) {
        decode_row(tensor.type, tensor.row(row), values);
        std::fwrite(values.data(), sizeof(float), values.size(), stdout);
      }
    }
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
